"""The conversion from start to finish: check everything, then write, then rename."""

import json
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from geexmlx.api.progress import Progress, silent
from geexmlx.backends import host
from geexmlx.convert.families.layouts import Origin, image_rows, locate_modules, translate_config
from geexmlx.convert.families.recognise import recognise_family
from geexmlx.convert.families.vocabulary import has_tokenizer, read_vocabulary
from geexmlx.convert.quantize.rounding import Format
from geexmlx.convert.quantize.weighted import memory_needed, sample_tokens, write_weighted
from geexmlx.convert.readers.checkpoint import read_checkpoint
from geexmlx.convert.readers.lora import Adapter, read_adapter
from geexmlx.convert.readers.tying import EMBEDDING_WEIGHT, HEAD_WEIGHT, separate_head
from geexmlx.convert.readers.weights import SourceWeights
from geexmlx.convert.writer import WeightsWriter, format_of, lay_out
from geexmlx.errors import ModelError, RequestError
from geexmlx.store.config import EMBEDDING, Config, parse_config
from geexmlx.store.families import FAMILIES
from geexmlx.store.fields import Fields
from geexmlx.store.folder import GROUP_SIZES, read_config
from geexmlx.store.integrity import sha256_of, with_own_hash
from geexmlx.store.staging import staged
from geexmlx.store.tensors import byte_size
from geexmlx.store.traits import Traits
from geexmlx.text.sizes import size_text
from geexmlx.tokenizer import load_tokenizer
from geexmlx.workspace.privacy import StrPath

log = logging.getLogger(__name__)

_WEIGHTS_FILE = "model.safetensors"


def convert(
    source: StrPath,
    destination: StrPath,
    *,
    bits: int | None = None,
    group_size: int = 64,
    family: str | None = None,
    lora: StrPath | None = None,
    calibrate: bool | StrPath = False,
    plain_rounding: bool = False,
    progress: Progress = silent,
) -> None:
    """Converts the checkpoint in the folder `source` to the new folder `destination`.

    `bits` is 4, 8 or 16; the default is 4, or 8 for a publisher's int8 checkpoint. `lora` is an
    adapter to merge. `calibrate` is a folder of code to fit the rounding to, or True for Python's
    own library. `plain_rounding` skips the quick fit to a sample that 4 bits get by default.
    """
    check_request(bits, group_size, family, bool(calibrate), plain_rounding)
    folder = Path(source).absolute()
    fields = read_config(folder)
    if "geexmlx" in fields or "quantization" in fields:
        remedy = "Merge the adapter into the publisher's checkpoint" if lora else "Use it with -m"
        raise ModelError(f"{folder} is converted already. {remedy}.")
    family = recognise_family(folder, fields, family)
    packed_bits = fields.integer("quantization_bit", 0, low=0)
    if packed_bits not in (0, 4, 8):
        raise fields.refuse("quantization_bit", "0, 4 or 8")

    adapter = read_adapter(Path(lora), family) if lora is not None else Adapter()
    settings, weights = _open_source(folder, fields, family, adapter, packed_bits)
    config, bits = weights.config, bits or packed_bits or 4
    if bits < packed_bits or (packed_bits and adapter.updates and bits < 16):
        log.warning("These weights are rounded already; the original checkpoint would lose less.")
    layers = Format(bits, group_size, _choose_dtype(weights, family, bits, packed_bits, adapter))
    size = sum(byte_size(*entry) for entry in lay_out(config, layers).values())

    own_tokenizer = adapter.folder and has_tokenizer(adapter.folder)
    vocabulary = read_vocabulary((own_tokenizer and adapter.folder) or folder, fields, family)
    with staged(Path(destination).absolute(), size) as partial:
        for name, content in vocabulary.files.items():
            (partial / name).write_bytes(content)
        tokenizer = load_tokenizer(partial, vocabulary.traits.control_tokens)
        _check_vocabulary(config, tokenizer.codec.size, vocabulary.traits)
        _copy_licences(folder, partial)

        # A damaged checkpoint's NaNs are reported by the writer, not by NumPy.
        with (partial / _WEIGHTS_FILE).open("wb") as file, np.errstate(all="ignore"):
            writer = WeightsWriter(file, weights, layers)
            writer.copy_vectors()
            if calibrate:
                from geexmlx.convert.quantize.calibrate import calibration_tokens, write_calibrated

                corpus = None if calibrate is True else Path(calibrate)
                tokens = calibration_tokens(corpus, tokenizer, vocabulary.traits, config)
                write_calibrated(writer, weights, layers, tokens, progress)
            elif not plain_rounding and _can_weight(config, bits, packed_bits):
                tokens = sample_tokens(tokenizer, vocabulary.traits, config)
                write_weighted(writer, weights, layers, tokens, progress)
            else:
                _write_rounded(writer, config, progress)

        hashes = {path.name: sha256_of(path) for path in sorted(partial.iterdir())}
        traits = replace(vocabulary.traits, source=_source_name(folder), sha256=hashes)
        settings |= _closing_settings(config, layers, traits)
        (partial / "config.json").write_text(json.dumps(with_own_hash(settings), indent=2) + "\n")


def check_request(
    bits: int | None, group_size: int, family: str | None, calibrate: bool, plain_rounding: bool
) -> None:
    if bits not in (None, 4, 8, 16):
        raise RequestError(f"bits must be 4, 8 or 16, not {bits}.")
    if group_size not in GROUP_SIZES:
        raise RequestError(f"The group size must be 32, 64 or 128, not {group_size}.")
    if family is not None and family not in FAMILIES:
        raise RequestError(f"Unknown family {family!r}. Choose from {', '.join(FAMILIES)}.")
    if calibrate and bits == 16:
        raise RequestError("At 16 bits nothing is rounded, so there is nothing to calibrate.")
    if calibrate and plain_rounding:
        raise RequestError("Rounding is either calibrated or plain. Ask for one of the two.")


def _can_weight(config: Config, bits: int, packed_bits: int) -> bool:
    """At 8 bits plain rounding loses next to nothing, and a publisher's own codes are kept."""
    if bits != 4 or packed_bits == 4 or config.architecture.decoder != "llama":
        return False
    needed, free = memory_needed(config), host.free_memory()
    if needed > free:
        log.warning(
            "Using plain rounding, which loses more: weighted rounding needs %s of memory, and %s "
            "is free. For better weights, convert the model again when there is more.",
            size_text(needed),
            size_text(free),
        )
    return needed <= free


def _open_source(
    folder: Path, fields: Fields, family: str, adapter: Adapter, packed_bits: int
) -> tuple[dict[str, Any], SourceWeights]:
    settings, tensors = translate_config(fields, family), read_checkpoint(folder)

    def read() -> tuple[Config, dict[str, Origin]]:
        config = parse_config(Fields(settings, fields.origin))
        return config, locate_modules(config, family, image_rows(fields))

    config, origins = read()
    embedding = adapter.replacements.get(f"{origins[EMBEDDING].module}.weight")
    if embedding and len(embedding.shape) == 2:
        settings["vocab_size"] = embedding.shape[0] - image_rows(fields)
    if config.tie_word_embeddings and FAMILIES[family].layout == "transformers":
        if HEAD_WEIGHT in tensors:  # some tools keep only the head of the two
            tensors.setdefault(EMBEDDING_WEIGHT, tensors[HEAD_WEIGHT])
        if head := separate_head(tensors, adapter):
            tensors[HEAD_WEIGHT], settings["tie_word_embeddings"] = head, False
    config, origins = read()
    return settings, SourceWeights(config, origins, tensors, adapter, packed_bits)


def _choose_dtype(
    weights: SourceWeights, family: str, bits: int, packed: int, adapter: Adapter
) -> str:
    saved = weights.dtype if weights.dtype in ("F16", "BF16") else None
    if bits == 16 and (adapter.folder or packed):
        return "F16"  # bfloat16 would round much of an update away
    if saved and (bits == 16 or packed):
        return saved  # so that nothing is rounded
    return FAMILIES[family].dtype or saved or "F16"


def _check_vocabulary(config: Config, pieces: int, traits: Traits) -> None:
    needed = max(pieces, *(token + 1 for token in (0, *traits.prefix_ids, *traits.suffix_ids)))
    if needed > config.vocab_size:
        raise ModelError(
            f"The tokenizer has {needed} tokens and the model only {config.vocab_size}. "
            "Use the tokenizer that came with these weights."
        )


def _source_name(folder: Path) -> str:
    """No path, as folders get shared. The hub's cache has `models--NAME/snapshots/COMMIT`."""
    if folder.parent.name == "snapshots":
        return f"{folder.parent.parent.name.removeprefix('models--')}@{folder.name}"
    return folder.name


def _copy_licences(source: Path, destination: Path) -> None:
    for name in ("MODEL_LICENSE", "LICENSE"):
        if (source / name).is_file():
            (destination / name).write_bytes((source / name).read_bytes())


def _write_rounded(writer: WeightsWriter, config: Config, progress: Progress) -> None:
    sizes = {name: math.prod(shape) for name, shape in config.matrices()}
    done, total = 0, sum(sizes.values())
    progress("Converting", done, total)
    for name, size in sizes.items():
        writer.copy_matrix(name)
        done += size
        progress("Converting", done, total)


def _closing_settings(config: Config, layers: Format, traits: Traits) -> dict[str, Any]:
    settings: dict[str, Any] = {"eos_token_id": list(traits.stop_ids)}
    if layers.bits < 16:
        quantization: dict[str, Any] = {"group_size": layers.group_size, "bits": layers.bits}
        for name in (EMBEDDING, config.head):
            quantization[name] = {
                "group_size": layers.group_size,
                "bits": format_of(name, layers).bits,
            }
        settings["quantization"] = quantization
    return settings | {"geexmlx": traits.to_json()}
