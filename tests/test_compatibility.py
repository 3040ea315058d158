"""What users have stored, and what their programs call, keeps working.

The files in data/format-1 were written by the release that introduced that format. Never regenerate
them. Lines may be added to data/public-interface.txt, and none may be changed or removed.
"""

import dataclasses
import inspect
import shutil
from pathlib import Path

import pytest
import typer
from support import checkpoints, numpy_models

import geexmlx
import geexmlx.convert
import geexmlx.prompts
from geexmlx import cli
from geexmlx.api.options import OptionKeywords
from geexmlx.library import install
from geexmlx.server.app import ROUTES
from geexmlx.settings.values import Settings, read_settings

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize(
    ("name", "text_ids", "prefix"),
    [
        ("codegeex2", [339, 269, 316, 632, 340, 350], (701, 703)),
        ("llama", [349, 269, 319, 10, 359, 362], ()),
    ],
)
def test_a_format_1_folder_opens_whole(backend, name, text_ids, prefix):
    folder = DATA / "format-1" / name
    assert install.verify(folder) and install.open_model(folder).traits.prefix_ids == prefix
    exact = numpy_models.llama(*numpy_models.dequantised(folder), text_ids)
    with geexmlx.load(folder, backend=backend) as model:
        assert model.tokenizer.encode("def wrap(text):") == text_ids
        assert numpy_models.rms(model.logits(text_ids) - exact) < 0.05


def test_a_format_1_store_and_settings_file_open_whole(home, caplog):
    shutil.copytree(DATA / "format-1" / "llama", home / "models" / "acme--tiny")
    shutil.copy(DATA / "format-1" / "settings.toml", home)
    settings = read_settings()
    assert dataclasses.astuple(settings)[:19] == (
        "acme/tiny", "cpu", 3, 2 * 10**9, 1 << 30, 512, 256, False, "http://127.0.0.1:8012", "key",
        False, 64, 2.5, 0.4, False, False, 10, ("markdown",), ("*.lock",),
    )  # fmt: skip
    assert not caplog.text
    with geexmlx.load(settings.model, backend="cpu") as model:
        assert model.name == "acme/tiny"


def test_a_newer_format_is_refused_with_advice(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "llama", tmp_path / "model")
    checkpoints.edit_json(folder / "config.json", geexmlx={"format": 2}, model_type="unheard-of")
    with pytest.raises(geexmlx.ModelError, match=r"format 2.*Upgrade geexmlx"):
        geexmlx.load(folder, backend="cpu")


def parameters(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = position if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else "keyword"
        has_value = parameter.default is not parameter.empty and not callable(parameter.default)
        yield f"{name} {place} {parameter.name}{f'={parameter.default!r}' * has_value}"


def commands(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {option}" for option in parameter.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)


def public_interface():
    for module in (geexmlx, geexmlx.prompts, geexmlx.convert):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(item):
                yield from parameters(path, item)
                continue
            yield f"{path}({item.__base__.__name__})"
            for member in sorted({*vars(item), *getattr(item, "__annotations__", ())}):
                if inspect.isfunction(value := getattr(item, member, None)) and member[0] != "_":
                    yield from parameters(f"{path}.{member}", value)
                elif member[0] != "_":
                    yield f"{path}.{member}"
    yield from (f"option {name}" for name in OptionKeywords.__annotations__)
    yield from (f"setting {field.name}" for field in dataclasses.fields(Settings))
    yield from commands("geex", typer.main.get_command(cli.app))
    yield from (f"{min(route.methods)} {route.path}" for route in ROUTES)


def test_the_public_interface_is_as_pinned():
    assert sorted(public_interface()) == (DATA / "public-interface.txt").read_text().splitlines()
