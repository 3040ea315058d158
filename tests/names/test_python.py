"""Python's names, in a small project with two installed libraries."""

import re
import textwrap
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import jedi
import pytest
from support.projects import write_files
from support.scripted import says

from geexmlx.api.options import read_options
from geexmlx.api.results import Completion
from geexmlx.api.service import Handle
from geexmlx.workspace.reader import DocumentReader

SITE = ".venv/lib/python3.12/site-packages"
STORE = """\
from dataclasses import dataclass


@dataclass
class Task:
    headline: str
    due: int

    @property
    def label(self) -> str:
        return self.headline


def load_tasks(path) -> list[Task]:
    return []


def overdue_tasks(path, *, grace_hours=0) -> list[Task]:
    return []
"""
FILES = {
    "tasker/__init__.py": "",
    "tasker/store.py": STORE,
    f"{SITE}/whenever/__init__.py": "from ._native import *\n",
    f"{SITE}/whenever/__init__.pyi": (
        "class Instant:\n"
        "    @classmethod\n    def now(cls) -> Instant: ...\n"
        "    @classmethod\n    def from_timestamp(cls, i: int) -> Instant: ...\n"
        "    @classmethod\n    def from_utc(cls, year: int) -> Instant: ...\n"
        "    def subtract(self, *, hours: float = 0) -> Instant: ...\n"
    ),
    f"{SITE}/cyclopts/__init__.py": (
        "from cyclopts.core import App\nfrom cyclopts.parameter import Parameter\n"
    ),
    f"{SITE}/cyclopts/core.py": "raise SystemExit('run')\nclass App: ...\n",
    f"{SITE}/cyclopts/parameter.py": "class Parameter: ...\n",
}
CLI = "tasker/cli.py"
OPENING = "import math\n\nfrom tasker import store\nfrom tasker.store import load_tasks\n\n\n"


@pytest.fixture(autouse=True)
def project(root):
    write_files(root, FILES)


def test_a_name_that_goes_on_after_the_cursor_is_not_judged_by_its_start(at):
    document = "from whenever import Instant\n\nwhen = ‸stamp(0)\n"
    assert at(CLI, document).result("Instant.from_time").text == "Instant.from_time"
    assert at(CLI, document.replace("stamp", "")).result("Instant.from_time").text != (
        "Instant.from_time"
    )


def test_a_librarys_members_are_the_only_ones_allowed(at):
    cursor = at(CLI, "from whenever import Instant\n\nwhen = Instant.from_‸\n")
    assert (cursor.expected, cursor.is_closed) == ({"timestamp", "utc"}, True)
    assert cursor.result("row(task.headline)").text == ""
    assert cursor.result("timestamp(0)").text == "timestamp(0)"


def test_a_model_that_wants_an_invented_member_writes_a_real_one(scripted, root):
    prefix = "from whenever import Instant\n\nwhen = Instant.from_"
    model = scripted(says("Instant.from_", "row(task)\n"))
    done = model.complete(prefix, path=root / CLI, project=root)
    assert re.match(r"(timestamp|utc)\b", done.text)


def test_a_librarys_name_ends_an_import(at):
    assert at(CLI, "from cyclopts import App, Par‸\n").result("ameters, Task").text == "ameter"


def test_a_loop_variable_has_the_fields_of_the_lists_element(at):
    body = "for task in store.load_tasks(DB):\n    print(task.headline, task.‸)\n"
    cursor = at(CLI, OPENING + body)
    assert (cursor.expected, cursor.is_closed) == ({"headline", "due", "label"}, True)
    assert cursor.shown("outline") == "Task has: headline, due, label"


def test_the_only_match_needs_no_model(at):
    done = at(CLI, f"{OPENING}late = store.ov‸\n").result("")
    assert done.text == "erdue_tasks(" and done.confidence > 0.9


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("math.is_finite(value)", "math."),
        ("math.isfinite(value)", "math.isfinite(value)"),
        ("load_tasks(path)[0].overdue", "load_tasks(path)[0]."),
        ("load_tasks(path)[0].label.upper()", "load_tasks(path)[0].label.upper()"),
        ("len(settings.tasks)", "len("),
        ("[each.anything for each in value]", "[each.anything for each in value]"),
        ("value.anything", "value.anything"),
        ("'math.is_finite'  # math.is_finite()", "'math.is_finite'  # math.is_finite()"),
    ],
)
def test_a_suggestion_ends_before_a_name_that_is_not_there(at, written, kept):
    assert at(CLI, f"{OPENING}def f(value, path):\n    return ‸\n").result(written).text == kept


@pytest.mark.parametrize(
    ("document", "written"),
    [
        ("class A:\n    def __init__(self):\n        self.old = 1\n        self.‸\n", "new = 2"),
        ("def f():\n    ‸\n", "fresh = 1\n    print(fresh)"),
        ("def f(a):\n    pair = a, a\n    print(pair[²].‸)\n", "anything"),
        ("def ‸\n", "fresh(first, second):"),
        ("class A:\n    @property\n    def x(self) -> int: ...\n    @x.‸\n", "setter"),
        ("class A:\n    def __getattr__(self, name): ...\n    b = 1\nA().‸\n", "anything"),
        ("from unknown import Base\nclass A(Base):\n    b = 1\nprint(A().‸)\n", "inherited"),
        ("from unknown import *\n‸\n", "theirs()"),
        ("import store\nprint(store.‸)\n", "of_a_library_that_is_not_installed"),
        ("def f(a: int):\n    if hasattr(a, 'b'):\n        return a.‸\n", "b"),
    ],
)
def test_a_name_that_may_be_new_or_unseen_is_left_alone(at, document, written):
    assert at("main.py", document).result(written).text == written


@pytest.mark.parametrize(("modules", "is_closed"), [(3, True), (60, False)])
def test_imports_of_everything_are_followed_only_so_far(at, root, modules, is_closed):
    files = {"big/__init__.py": "".join(f"from .m{n} import *\n" for n in range(modules))}
    for n in range(modules):
        files[f"big/m{n}.py"] = "".join(f"name_{n}_{each} = 0\n" for each in range(500))
    write_files(root, files)
    cursor = at("main.py", "import big\nprint(big.‸)\n")
    last = f"name_{modules - 1}_0"
    assert cursor.is_closed == is_closed and cursor.result(last).text == last
    assert (cursor.result("invented").text == "") == is_closed


def test_an_import_list_gets_the_name_that_the_file_lacks(at):
    cursor = at(CLI, "from tasker.store import load_tasks,‸\n\nprint(overdue_tasks(load_tasks))\n")
    assert cursor.result("").text == " overdue_tasks"


def test_a_long_import_list_does_not_take_its_own_names_for_lacking(at):
    document = "from tasker.store import (\n    ‸\n    overdue_tasks,\n)\n"
    assert at(CLI, document).result("load_tasks,").text == "load_tasks,"


def test_keyword_arguments_are_favoured(at):
    cursor = at(CLI, f"{OPENING}store.overdue_tasks(path=1, ‸)\n")
    assert (cursor.expected, cursor.is_closed) == ({"grace_hours="}, False)


def test_the_names_in_scope_are_favoured_where_no_new_one_belongs(at):
    document = f"{OPENING}def a():\n    lost = 1\ndef b(low):\n    %s\n"
    assert at(CLI, document % "return lo‸").expected == {"ad_tasks", "w", "cals"}
    assert at(CLI, document % "for lo‸").expected == set()


def test_a_line_that_was_just_deleted_is_expected_elsewhere(at):
    line = "    cutoff = Instant.now().subtract(hours=grace_hours)\n"
    history = [f"def a():\n{line}    pass\ndef b():\n", "def a():\n    pass\ndef b():\n"]
    cursor = at(CLI, "def a():\n    pass\ndef b():\n    cutoff = ‸\n", history=history)
    assert cursor.expected == {"Instant.now().subtract(hours=grace_hours)"}


def test_an_abstract_method_is_still_to_implement(at):
    base = "from abc import *\nclass Base(ABC):\n  @abstractmethod\n  def run(self, n: int): ...\n"
    cursor = at(CLI, "from base import Base\nclass Job(Base):\n    def ‸\n", {"base.py": base})
    assert cursor.expected == {"run(self, n: int):"}


@pytest.mark.slow
def test_jedi_knows_no_public_member_that_a_closed_list_lacks(at, root):
    text, compared = Path(textwrap.__file__).read_text(), 0
    for dot in list(re.finditer(r"\b(?:self|text|w)\.(?=\w)", text))[::6]:
        prefix, suffix = text[: dot.end()], text[text.index("\n", dot.end()) :]
        cursor = at("wrapping.py", f"{prefix}‸{suffix}")
        if cursor.is_closed:
            lines, compared = prefix.split("\n"), compared + 1
            script = jedi.Script(text, environment=jedi.InterpreterEnvironment())
            theirs = {each.name for each in script.complete(len(lines), len(lines[-1]))}
            assert {it for it in theirs if it[0] != "_"} <= cursor.expected
    assert compared >= 5


def test_a_cancelled_stream_keeps_back_what_it_had_found_unsound():
    sound, unsound = "\n    a = os.sep", "\n    b = os.get_home()"

    def pieces():
        yield from (sound, unsound)
        return replace(Completion.of(sound + unsound), finish_reason="cancelled")

    with closing(DocumentReader()) as reader:
        asked = reader.ask("import os\n\ndef main():", "\n", "python")
        stream = asked.vetted(Handle(pieces(), Mock()), read_options({}, 128))
        assert "".join(stream) == stream.result().text == sound


@pytest.mark.parametrize(
    ("options", "text"), [({}, "rial("), ({"max_tokens": 0}, ""), ({"stop": ["(", "al"]}, "ri")]
)
def test_a_certain_name_obeys_the_callers_limits(scripted, options, text):
    model = scripted(says("facto", "rial("))
    done = model.complete("import math\nx = math.facto", suffix="\n", language="python", **options)
    assert done.text == text


def test_a_certain_name_ends_at_a_stop_string_that_leaves_nothing(scripted):
    model = scripted(says("facto", "rial("))
    done = model.complete("import math\nx = math.facto", language="python", stop="ri")
    assert (done.text, done.stop_string) == ("", "ri")


@pytest.mark.parametrize(
    ("above", "written"),
    [
        ("from collections import namedtuple\nP = namedtuple('P', 'a b')\n", "P(1, 2).b"),
        ("from enum import Enum\nColour = Enum('Colour', 'RED BLUE')\n", "Colour.RED.name"),
        ("P = type('P', (), {'a': 1})\n", "P.a"),
        ("def start():\n    global jobs\n    jobs = [1]\nstart()\n", "jobs.pop()"),
        ("class A:\n    __slots__ = ('n',)\n", "A.n"),
        ("class A:\n    def __init__(self):\n        (self.m, self.n) = 1, 2\n", "A().n"),
        ("class A:\n    def __init__(self):\n        for self.n in [1]: pass\n", "A().n"),
        ("class A:\n  def __init__(self):\n    with memoryview(b'') as self.n: pass\n", "A().n"),
        ("class A:\n    def __init__(self):\n        vars(self).update(n=1)\n", "A().n"),
        ("class A:\n    def __init__(self):\n        object.__setattr__(self, 'n', 1)\n", "A().n"),
        ("class A:\n    def __init__(self):\n        self.__dict__['n'] = 1\n", "A().n"),
        ("class A:\n    def __init__(self):\n        self.__dict__ = {'n': 1}\n", "A().n"),
    ],
)  # fmt: skip
def test_a_name_that_python_makes_as_it_runs_is_not_cut(at, above, written):
    accepted = at("a.py", f"{above}x = ‸\n").accepted(written)
    assert accepted == f"{above}x = {written}\n"
    exec(accepted, {})


@pytest.mark.parametrize(
    ("document", "written"),
    [
        ("class LoginMixin:\n    def f(self):\n        x = ‸\n", "self.request"),
        ("def f[T, U: int](a: T):\n    x = ‸\n", "T.__name__ + U.__name__"),
    ],
)
def test_a_mixins_host_and_a_functions_type_parameters_are_not_cut(at, document, written):
    assert at("a.py", document).result(written).text == written


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("self.x, self.y = 1, 2", "self.x, self.y = 1, 2"),
        ("self.x = self.y = 0", "self.x = self.y = 0"),
        ("self.x = self.y", "self.x = self."),
        ("a = self.y == 1", "a = self."),
    ],
)
def test_each_target_of_an_assignment_may_be_a_new_member(at, written, shown):
    document = "class A:\n    def __init__(self):\n        self.n = 1\n        ‸\n"
    assert at("a.py", document).result(written).text == shown
