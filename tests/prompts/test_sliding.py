"""How much of a prompt a moving cursor leaves as it was. A word stands for a token."""

import inspect
import re
import textwrap
from itertools import pairwise

import pytest
from support import checkpoints
from support.scripted import says

from geexmlx.api.options import read_options
from geexmlx.prompts.cursor.window import fit_prefix
from geexmlx.prompts.language.syntax import Syntax
from geexmlx.server.excerpts import ExcerptSpotter
from geexmlx.server.state import State
from geexmlx.server.translation import cursor_request

LINES = inspect.getsource(inspect).splitlines(True)


def count(text):
    return len(text.split())


def unshared(earlier, later):
    same = [a == b for a, b in zip(earlier, later, strict=False)]
    return later[[*same, False].index(False) :]


def by_lines(number):
    return lambda row: "".join(LINES[row - number : row])


def by_characters(number):
    return lambda row: "# language: python\n" + "".join(LINES[:row])[-number:]


@pytest.mark.parametrize("send", [by_lines(256), by_lines(100), by_characters(12_000)])
@pytest.mark.parametrize("budget", [600, 4000])
def test_a_sliding_excerpt_seldom_moves_its_window(send, budget):
    windows = [
        fit_prefix(Syntax(send(row), None), budget, count, 0, "excerpt") for row in range(600, 840)
    ]
    moves = sum(not later.startswith(earlier) for earlier, later in pairwise(windows))
    assert 0 < moves <= len(windows) // 15
    for row, window in enumerate(windows, 600):
        assert send(row).endswith(window)
        assert min(budget, count(send(row))) // 4 < count(window) <= budget


@pytest.mark.parametrize("origin", ["excerpt", "unknown"])
def test_the_start_does_not_depend_on_how_much_lies_above_it(origin):
    for row in range(1200, 2000, 37):
        whole = "".join(LINES[:row])
        sent = [whole[-size:] for size in (30_000, 29_999, 21_000, 17_000)]
        assert len({fit_prefix(Syntax(text, None), 600, count, 0, origin) for text in sent}) == 1


def test_a_whole_file_that_fits_is_shown_whole():
    text = inspect.getsource(textwrap)
    assert fit_prefix(Syntax(text, None), 4000, count, 0, "unknown") == text


@pytest.mark.parametrize("send", [by_lines(256), by_lines(64), by_characters(3000)])
@pytest.mark.parametrize("step", [1, -1, 9])
def test_an_excerpt_is_known_once_it_has_slid(send, step):
    spotter = ExcerptSpotter()
    verdicts = [spotter.is_excerpt(send(row)) for row in range(900, 900 + 20 * step, step)]
    assert all(verdicts[1:]) and spotter.is_excerpt(send(900 + 19 * step))


def test_a_whole_file_is_no_excerpt_after_an_edit_at_its_top():
    for row in range(100, 200):
        spotter, lines = ExcerptSpotter(), LINES[:200]
        for typed in ("", "x", "x = "):
            lines[2] = f"#{lines[2]}"
            assert not spotter.is_excerpt("".join(lines[:row]) + typed)


@pytest.mark.slow
def test_llama_vims_next_line_keeps_the_prompt(scripted):
    model = scripted(says("never", ""))
    state, options = State(model._service, min_confidence=0), read_options({}, 1)
    asked = (cursor_request(state, "", by_lines(256)(row), "\n") for row in range(700, 731))
    prompts = [model._service.prompt(each.request, options) for each in asked]
    reread = [model.tokenizer.encode(unshared(*pair)) for pair in pairwise(prompts)]
    assert sum(map(len, reread)) / len(reread) < 120


@pytest.mark.parametrize(("family", "most"), [("qwen2", 64 + 8), ("codegeex4", 12)])
def test_a_key_costs_an_infill_model_little(scripted, family, most):
    model, typed = scripted(says("never", ""), family), "if ready: go()"
    above, below = checkpoints.CORPUS[:300] + "\n", "\n" + checkpoints.CORPUS[300:3000]
    prompts = [
        model.complete(above + typed[:end], suffix=below, language="python", timeout=0)
        for end in (0, 1, 2, 8, 9, 10, 13)
    ]
    for earlier, later in pairwise(done.prompt for done in prompts):
        text = re.sub(r"<\|\w+\|>", "\n", unshared(earlier, later))
        assert len(model.tokenizer.encode(text)) <= most
