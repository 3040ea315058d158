"""What a model would be given, and would need, without downloading, converting or loading it."""

import logging
from pathlib import Path

from geexmlx import library
from geexmlx.convert.layouts import translate_config
from geexmlx.convert.quantize import Format
from geexmlx.convert.recognise import recognise_family
from geexmlx.convert.writer import lay_out
from geexmlx.errors import ModelError
from geexmlx.prompter import Prompter, prompt_budget
from geexmlx.prompts.templates import INFILL_CONTROLS, Document, document_prompt
from geexmlx.store.catalogue import CATALOGUE
from geexmlx.store.config import DEFAULT_CONTEXT, parse_config
from geexmlx.store.families import Traits
from geexmlx.store.fields import Fields
from geexmlx.store.folder import ModelFolder, assemble_folder, read_config
from geexmlx.store.settings import Settings
from geexmlx.store.tensors import Tensor

log = logging.getLogger(__name__)


def preview_prompt(document: Document, settings: Settings, max_tokens: float) -> str:
    location = library.locate(settings.model)
    if location.folder.exists():
        folder = library.open_model(location.folder)
        context = folder.config.context_length(settings.context_length)
        return "".join(
            Prompter(folder, context, settings.prompt_tokens).document_parts(document, max_tokens)
        )

    family = location.family
    if location.checkpoint:
        family = recognise_family(location.checkpoint, read_config(location.checkpoint))
    budget = prompt_budget(
        settings.prompt_tokens, settings.context_length or DEFAULT_CONTEXT, max_tokens
    )
    if len(document.prefix) > budget or document.others:
        log.info(
            "%s is not converted yet, so where the prompt is cut is an estimate.", location.name
        )
    controls = INFILL_CONTROLS.get(family or "", ())
    return "".join(document_prompt(document, controls, budget, lambda text: len(text) // 3))


def planned_folder(location: library.Location) -> ModelFolder:
    """The stored model, or else the sizes that converting it would give."""
    if location.folder.exists():
        return library.open_model(location.folder)
    entry = CATALOGUE.get(location.name)
    if location.checkpoint:
        fields = read_config(location.checkpoint)
        family = recognise_family(location.checkpoint, fields)
        settings = translate_config(fields, family)
    elif entry:
        family, settings = entry.family, entry.sizes
    else:
        raise ModelError(
            f"It is not stored yet. Run `geex models pull {location.name}` for a plan."
        )
    config = parse_config(Fields(settings, location.name))
    layout = lay_out(config, Format(4, 64, "F16"))
    tensors = {name: Tensor(Path(), 0, dtype, shape) for name, (dtype, shape) in layout.items()}
    return assemble_folder(location.folder, config, Traits(family, (), (), (), {}), tensors)
