"""Models by name: downloaded once, converted once, then found with no network."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from geexmlx.api.progress import Progress, silent
from geexmlx.errors import GeexError, ModelError
from geexmlx.library.catalogue import CATALOGUE, SMALL_MODELS
from geexmlx.library.locations import Location, folder_size, locate, plain_files
from geexmlx.settings.home import data_home, models_folder
from geexmlx.settings.values import DEFAULT_MODEL
from geexmlx.store.families import FAMILIES
from geexmlx.store.folder import ModelFolder, open_folder, read_config, sha256_of
from geexmlx.store.staging import explained_write_errors, reclaim_leftovers, remove_folder, staged
from geexmlx.text.sizes import size_text

log = logging.getLogger(__name__)


def obtain(location: Location, progress: Progress = silent) -> ModelFolder:
    """The model's folder, after whatever download and conversion it still needs."""
    if not location.folder.exists():
        with _exclusive(location):
            if not location.folder.exists():  # unless the process that we waited for made it
                _install(location, progress)
    with _naming_the_remedy(location.folder):
        return open_model(location.folder)


@contextmanager
def _naming_the_remedy(folder: Path) -> Iterator[None]:
    try:
        yield
    except GeexError as error:
        if folder.parent != models_folder():
            raise
        name = folder.name.replace("--", "/")
        raise ModelError(f"{error} `geex models remove {name}` clears the stored copy.") from None


def open_model(folder: Path) -> ModelFolder:
    fields = read_config(folder)
    if "geexmlx" in fields:
        return open_folder(folder)
    from geexmlx.convert.families.recognise import recognise_family
    from geexmlx.convert.families.vocabulary import read_vocabulary

    family = recognise_family(folder, fields)  # converted by someone else, for mlx-lm
    if FAMILIES[family].layout != "transformers":
        raise ModelError(f"{folder} was converted by another tool. Use the publisher's checkpoint.")
    return open_folder(folder, read_vocabulary(folder, fields, family).traits)


@contextmanager
def _exclusive(location: Location) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        with explained_write_errors(data_home()):
            (data_home() / "locks").mkdir(parents=True, exist_ok=True)
            lock = FileLock(data_home() / "locks" / location.folder.name)
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                log.info("Another process is preparing %s. Waiting for it.", location.name)
                held.enter_context(lock)
        yield


def _install(location: Location, progress: Progress) -> None:
    from geexmlx.convert import convert

    source = find_checkpoint(location, progress)
    if "quantization" in read_config(source):
        with staged(location.folder, folder_size(source)) as partial:
            for file in plain_files(source):
                shutil.copyfile(file, partial / file.name)
            open_model(partial)
        return
    log.info("Converting %s. This happens once.", location.name)
    convert(source, location.folder, family=location.family, progress=progress)
    if location.checkpoint:
        for older in models_folder().glob(f"{location.folder.name[:-8]}????????"):
            if older != location.folder:
                remove_folder(older)


def find_checkpoint(location: Location, progress: Progress = silent) -> Path:
    """The publisher's files: on this machine if they are here already, else downloaded."""
    if location.repository is None:
        return location.checkpoint or location.folder
    from geexmlx.library import hub

    for folder in (location.downloads, *hub.cached_snapshots(location.repository)):
        if _is_whole_checkpoint(folder):
            return folder
    try:
        _download(location, location.repository, progress)
    except ModelError as error:
        if location.name != DEFAULT_MODEL:
            raise
        raise ModelError(f"{error} Smaller models: -m {SMALL_MODELS}.") from None
    return location.downloads


def checkpoint_for_conversion(reference: str, progress: Progress) -> tuple[Path, str | None]:
    """The folder and the known family of `geex convert`'s source."""
    location = locate(reference)
    if location.repository is None:
        return find_checkpoint(location), None
    with _exclusive(location):
        return find_checkpoint(location, progress), location.family


def _is_whole_checkpoint(folder: Path) -> bool:
    from geexmlx.convert.families.vocabulary import has_tokenizer
    from geexmlx.convert.readers.checkpoint import read_checkpoint

    try:
        return bool(read_config(folder).raw and has_tokenizer(folder) and read_checkpoint(folder))
    except GeexError:
        return False


def _download(location: Location, repository: str, progress: Progress) -> None:
    from geexmlx.convert.families.layouts import translate_config
    from geexmlx.convert.families.recognise import recognise_family
    from geexmlx.library import hub

    notice = "Downloading %s from %s: %s. Licence: %s."
    if entry := CATALOGUE.get(location.name):
        log.warning(notice, location.name, repository, size_text(entry.download), entry.licence)
    files = hub.list_files(repository)
    if not entry:
        size = size_text(sum(file.size for file in files))
        log.warning(notice, "the model", repository, size, "see its page")

    try:  # learn that we cannot run a model before fetching its weights
        hub.download(repository, [f for f in files if not f.is_weights], location.downloads, silent)
        fields = read_config(location.downloads)
        if "quantization" not in fields:
            translate_config(fields, recognise_family(location.downloads, fields, location.family))
    except ModelError:
        if not any(file.stat().st_size > 50e6 for file in plain_files(location.downloads)):
            shutil.rmtree(location.downloads, ignore_errors=True)
        raise
    hub.download(repository, files, location.downloads, progress)


def remove(location: Location, *, only_source: bool = False) -> int:
    """Deletes what geexmlx itself stored for a model, and returns the bytes freed."""
    ours = [location.downloads]
    if not only_source and location.folder.parent == models_folder():
        ours.append(location.folder)
    with _exclusive(location):
        present = [folder for folder in ours if folder.exists()]
        freed = sum(map(folder_size, present))
        for folder in present:
            remove_folder(folder)
    reclaim_leftovers(models_folder())
    return freed


def verify(folder: Path) -> bool:
    """Raises for a damaged model. False means that it is well formed but records no hashes."""
    with _naming_the_remedy(folder):
        hashes, faults = open_model(folder).traits.sha256, []
        for name, expected in hashes.items():
            path = folder / Path(name).name
            if not path.is_file():
                faults.append(f"{path} is missing.")
            elif sha256_of(path) != expected:
                faults.append(f"{path} is damaged: it has changed since conversion.")
        if faults:
            raise ModelError(f"{' '.join(faults)} Pull or convert the model again.")
    return bool(hashes)
