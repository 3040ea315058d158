"""`geex cache`"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import typer

from geexmlx.cli.options import Json
from geexmlx.cli.terminal import log, print_json, print_table
from geexmlx.settings.home import cache_home, prompts_folder
from geexmlx.settings.values import read_settings
from geexmlx.text.sizes import size_text

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, json: Json = False) -> None:
    """Show or clear the prompts and project indexes that are kept on disk."""
    if context.invoked_subcommand:
        return
    cap, report, rows = read_settings().disk_cache, {}, []
    for name, folder in _folders().items():
        sizes = [size for _, size in _files(folder)]
        report[name] = {"folder": str(folder), "files": len(sizes), "bytes": sum(sizes)}
        size = size_text(sum(sizes))
        if folder == prompts_folder():
            report[name]["limit"] = cap
            size += f" of {size_text(cap)}" if cap else " (off)"
        rows.append({"cache": name, "files": len(sizes), "size": size, "folder": folder})
    if json:
        print_json(report)
    else:
        print_table(rows)


@app.command()
def clear() -> None:
    """Delete them. They are made again as they are needed."""
    freed = 0
    for folder in _folders().values():
        for file, size in _files(folder):  # the folders stay, since an editor may be writing there
            file.unlink(missing_ok=True)
            freed += size
    log.info("Freed %s.", size_text(freed))


def _folders() -> dict[str, Path]:
    return {"prompts": prompts_folder(), "indexes": cache_home() / "indexes"}


def _files(folder: Path) -> Iterator[tuple[Path, int]]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                yield Path(parent, name), os.lstat(Path(parent, name)).st_size
