"""The manual's links lead somewhere, and its examples print what it says that they print."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
from support.forked import geex

from geexmlx.backends.choose import Resources, plan_for
from geexmlx.library.locations import locate
from geexmlx.library.planned import planned_folder
from geexmlx.settings.values import Settings, read_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", ["completing.md", "python.md"])
def test_the_examples_without_a_model_print_their_comments(page, capsys):
    (example,) = [code for code in blocks(page, "python") if "geexmlx.prompts" in code]
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"(?m)^print\(.*?\)  # (.*)", example)


def test_the_repaired_prompt_is_as_shown():
    (command,) = [code for code in blocks("completing.md", "sh") if code.startswith("printf")]
    typed, arguments = re.fullmatch(r"printf '(.*)' \| geex (.*)\n", command).groups()
    done = geex(*arguments.split(), input=typed.replace("\\n", "\n").encode())
    assert [f"{done.stdout}\n"] == blocks("completing.md", "text")


def test_the_example_of_a_settings_file_is_accepted(home, caplog):
    home.mkdir()
    (home / "settings.toml").write_text(*blocks("settings.md", "toml"))
    assert read_settings().disabled_languages == ("markdown",) and not caplog.text


def test_every_setting_is_described():
    page = (ROOT / "docs/settings.md").read_text()
    assert [each.name for each in fields(Settings) if f"`{each.name}`" not in page] == []


def planned_gigabytes(name):
    resources = Resources(memory=1 << 50, threads=2)
    return f"{plan_for(planned_folder(locate(name)), None, resources).peak_bytes / 1e9:.1f}"


def test_the_catalogues_memory_is_what_the_plan_gives():
    page = (ROOT / "docs/models.md").read_text()
    listed = dict(re.findall(r"(?m)^\| `([\w.-]+)`[^|]*\| [\d.]+ GB \| ([\d.]+) GB \|", page))
    assert len(listed) > 20 and listed == {name: planned_gigabytes(name) for name in listed}
