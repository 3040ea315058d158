"""Downloads from the Hugging Face hub, or from the mirror in `HF_ENDPOINT`.

huggingface_hub supplies addresses, tokens and the connection. The transfer is ours, because its
own neither resumes in a later process nor checks the result against the hub's hash.
"""

import fnmatch
import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hf
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from geexmlx.api.progress import Progress
from geexmlx.errors import GeexError, ModelError
from geexmlx.library.catalogue import former_name
from geexmlx.store.staging import explained_write_errors, require_space

_TIMEOUT_SECONDS = 30
_ATTEMPTS = 3
_DESCRIPTIONS = (
    "config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json",
    "tokenizer.model", "ice_text.model", "chat_template.jinja", "special_tokens_map.json",
    "MODEL_LICENSE", "LICENSE",
)  # fmt: skip
_WEIGHTS = (
    ("model*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model*.bin", "pytorch_model.bin.index.json"),
)


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    size: int
    digest: str
    """SHA-256 for large files, Git's SHA-1 for small ones."""

    @property
    def is_weights(self) -> bool:
        return self.name.endswith((".safetensors", ".bin"))


def needed_files(names: Collection[str]) -> list[str]:
    """The config, the tokenizer, the licence and one set of weights. Never code."""
    plain = [name for name in names if "/" not in name]
    descriptions = [name for name in _DESCRIPTIONS if name in plain]
    for pattern, index in _WEIGHTS:
        if weights := sorted(fnmatch.filter(plain, pattern)):
            return descriptions + [index] * (index in plain) + weights
    return descriptions


def cached_snapshots(repository: str) -> Iterator[Path]:
    """Where transformers would have put this model. The folders may be incomplete."""
    for name in dict.fromkeys((repository, former_name(repository))):
        config = hf.try_to_load_from_cache(name, "config.json")
        if isinstance(config, str):
            yield Path(config).parent


def list_files(repository: str) -> list[RemoteFile]:
    if hf.constants.HF_HUB_OFFLINE:
        raise ModelError(
            f"{repository} is not stored and HF_HUB_OFFLINE is set. Unset it, or name a folder."
        )
    with _explained_network_errors(repository):
        info = hf.model_info(repository, timeout=_TIMEOUT_SECONDS)
        files = []
        for name in needed_files([file.rfilename for file in info.siblings or []]):
            url = hf.hf_hub_url(repository, name, revision=info.sha)
            metadata = hf.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
            files.append(RemoteFile(name, url, metadata.size or 0, metadata.etag or ""))
    if not any(file.is_weights for file in files):
        raise ModelError(
            f"{repository} has no model*.safetensors or pytorch_model*.bin. "
            "Name the repository of the original weights, not a GGUF or an adapter."
        )
    return files


def download(repository: str, files: list[RemoteFile], folder: Path, progress: Progress) -> None:
    """Fetches what `folder` lacks. A file gets its name only once it is whole and checked."""
    total, done = sum(file.size for file in files), 0

    def report(received: int) -> None:
        progress(f"Downloading {repository}", done + received, total)

    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        require_space(folder, total - sum(path.stat().st_size for path in folder.iterdir()))
        for file in files:
            path = folder / file.name
            if not (path.exists() and _matches(path, file)):
                with _explained_network_errors(repository):
                    _fetch(file, path, report)
            report(file.size)
            done += file.size


def _fetch(file: RemoteFile, path: Path, report: Callable[[int], None]) -> None:
    partial = path.with_name(f"{path.name}.partial")
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            _resume(file, partial, report)
        except Exception as error:
            if not attempts_left or _is_ours(error) or _status(error):
                raise
            continue
        if _matches(partial, file):
            partial.replace(path)
            return
        partial.unlink()
    raise ModelError(
        f"{file.name} does not match the hub's hash after {_ATTEMPTS} tries. "
        "Check any proxy or HF_ENDPOINT mirror, then try again."
    )


def _resume(file: RemoteFile, partial: Path, report: Callable[[int], None]) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    if have and have >= file.size:
        return
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
    timeout = hf.constants.HF_HUB_DOWNLOAD_TIMEOUT
    with hf.get_session().stream("GET", file.url, headers=headers, timeout=timeout) as response:
        response.raise_for_status()
        with partial.open("ab" if response.status_code == 206 else "wb") as output:
            for chunk in response.iter_bytes():
                output.write(chunk)
                report(output.tell())


def _matches(path: Path, file: RemoteFile) -> bool:
    size = path.stat().st_size
    if file.size and size != file.size:
        return False
    if re.fullmatch("[0-9a-f]{64}", file.digest):
        hasher = hashlib.sha256()
    elif re.fullmatch("[0-9a-f]{40}", file.digest):
        hasher = hashlib.sha1(f"blob {size}\0".encode(), usedforsecurity=False)
    else:
        return True  # a mirror that gives no hash
    with path.open("rb") as content:
        return hashlib.file_digest(content, lambda: hasher).hexdigest() == file.digest


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_ours(error: Exception) -> bool:
    """Not the network's fault: our own refusal, or the disk's."""
    return isinstance(error, GeexError) or (isinstance(error, OSError) and bool(error.errno))


@contextmanager
def _explained_network_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the HTTP library, and so its errors, differ between versions
        if _is_ours(error):
            raise
        if _status(error) in (401, 403, 404):
            raise ModelError(
                f"The hub does not give out {repository} (HTTP {_status(error)}). Check the name; "
                "for a private or gated model, set HF_TOKEN."
            ) from None
        cause = f"HTTP {_status(error)}" if _status(error) else str(error) or type(error).__name__
        raise ModelError(
            f"Cannot reach {hf.constants.ENDPOINT} for {repository} ({cause.splitlines()[0]}). "
            "Check the network, set HF_ENDPOINT to a mirror, or name a folder with -m."
        ) from None
