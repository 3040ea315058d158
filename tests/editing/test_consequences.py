"""What a change has broken, in its own file and in the project's others."""

import subprocess
import sys
from dataclasses import replace

import pytest
from support.editors import program
from support.edits import take_every_edit
from support.names import javac
from support.projects import write_files
from support.scripted import says

from geexmlx import RequestError
from geexmlx.editing.edit_query import edit_query
from geexmlx.editing.next_edit import find_edit
from geexmlx.prompts.edit.places import unfinished_renames
from geexmlx.prompts.edit.steps import steps_between
from geexmlx.text.difference import difference

STORE = "def load_tasks(path, limit):\n    return [path][:limit]\n"
TASKER = {
    "store.py": STORE,
    "cli.py": "from store import load_tasks\r\n\r\nprint('load_tasks', load_tasks('a', 1))\r\n",
    "tests/test_it.py": "import store\n\nassert store.load_tasks(limit=1, path='a')\n",
    "other.py": "def load_tasks(a, b): ...\n\nload_tasks('a', 1)\n",
    "hidden/plans.py": "from store import load_tasks\n\nload_tasks('a', 1)\n",
    ".geexignore": "hidden/\n",
}


@pytest.fixture
def model(scripted):
    return scripted(says("never", ""))


@pytest.fixture
def change(model, tmp_path):
    """Changes one file, takes every edit, and gives the files that are then different."""

    def change(files, name, old, new, across_files=True):
        root = write_files(tmp_path / "project", files)
        asked = {"path": root / name, "project": root, "across_files": across_files}
        text, _ = take_every_edit(model, files[name], files[name].replace(old, new, 1), **asked)
        write_files(root, {name: text})
        now = {each: (root / each).read_bytes().decode() for each in files}
        return {each: text for each, text in now.items() if text != files[each]}

    return change


@pytest.mark.parametrize(
    ("old", "new", "files"),
    [
        ("load_tasks", "read_tasks", {"store.py", "cli.py", "tests/test_it.py"}),
        ("limit", "most", {"store.py", "tests/test_it.py"}),
        ("path, limit):\n    return [path][:limit]", "limit):\n    return [limit]", {"store.py", "cli.py", "tests/test_it.py"}),
    ],
)  # fmt: skip
def test_callers_and_imports_follow_in_other_files(change, tmp_path, old, new, files):
    changed = change(TASKER, "store.py", old, new)
    assert changed.keys() == files
    assert "'load_tasks'" in changed.get("cli.py", TASKER["cli.py"])
    command = [sys.executable, "-c", "import cli, tests.test_it"]
    subprocess.run(command, cwd=tmp_path / "project", check=True)


def test_only_a_caller_that_asks_gets_edits_for_other_files(change, model):
    assert change(TASKER, "store.py", "load_", "read_", across_files=False).keys() == {"store.py"}
    with pytest.raises(RequestError, match="needs a path and a project"):
        model.next_edit("", cursor=0, history=[], across_files=True)


def test_a_java_field_takes_its_accessors_their_callers_and_its_mapper_along(change, tmp_path):
    files = {
        "shop/Role.java": (
            "package shop;\npublic class Role {\n    private int adminCount;\n\n"
            "    public void setAdminCount(int count) {\n        adminCount = count;\n    }\n}\n"
        ),
        "shop/Use.java": "package shop;\nclass Use {\n    void f(Role role) { role.setAdminCount(1); }\n}\n",
        "mapper/RoleMapper.xml": (
            '<mapper namespace="shop.RoleMapper">\n'
            '<resultMap type="shop.Role">\n<result property="adminCount"/>\n</resultMap>\n'
            '<resultMap type="shop.Menu">\n<result property="adminCount"/>\n</resultMap>\n</mapper>\n'
        ),
    }
    changed = change(files, "shop/Role.java", "adminCount", "userCount")
    assert "role.setUserCount(1)" in changed["shop/Use.java"]
    mapper = "mapper/RoleMapper.xml"
    assert changed[mapper] == files[mapper].replace("adminCount", "userCount", 1)
    javac(tmp_path / "project")


def test_a_repeated_change_goes_on_in_the_next_file(change):
    use = "def %s(row):\n    stamp = datetime.utcnow().isoformat()\n    return row, stamp\n"
    files = {"a.py": use % "first", "b.py": use % "second"}
    assert "datetime.now(UTC).isoformat()" in change(files, "a.py", "utcnow()", "now(UTC)")["b.py"]


@pytest.mark.parametrize(
    ("before", "old", "new", "ending"),
    [
        ("def pad(text, fill, width):\n    return text\n\npad('a', width=8, fill='-')\n", "text, fill,", "text,", "pad('a', width=8)\n"),
        ("def dump(data):\n    return data\n\ndump([1])\n", "(data)", "(data, indent: int)", "dump([1])\n"),
        ("import abc\n\nx = 1\nprint(x)\n", "x = 1", "x = os.getcwd()", "import os\n\nx = os.getcwd()\nprint(x)\n"),
        ("import math\nx = 1\n", "x = 1", "x = math.flor(1)", "math.floor(1)\n"),
        ("def cut(a, b):\n    return a[b]\n\ncut('x', 0)\n\ncut('y', 1)\n", "a, b", "b, a", "cut(0, 'x')\n\ncut(1, 'y')\n"),
        ("def get():\n    pass\n\nasync def f():\n    x = get()\n", "def get", "async def get", "x = await get()\n"),
        ("def get():\n    pass\n\ndef f():\n    x = get()\n", "def get", "async def get", "x = get()\n"),
    ],
    ids=["an argument by its name", "no argument that is undefined", "an import", "a slip", "a new order", "await", "no await where none may stand"],
)  # fmt: skip
def test_a_mend_that_needs_no_model(change, before, old, new, ending):
    assert change({"a.py": before}, "a.py", old, new)["a.py"].endswith(ending)


@pytest.mark.parametrize("text", ["','", 'f"a,b"', r'"\",x"', '"""a,\nb"""'])
@pytest.mark.parametrize("dropped", ["fill='-'", "'-'"])
def test_a_comma_in_a_string_does_not_part_two_arguments(change, text, dropped):
    before = f"def pad(text, fill):\n    return text\n\npad({text}, {dropped})\n"
    assert change({"a.py": before}, "a.py", "text, fill", "text")["a.py"].endswith(f"pad({text})\n")


@pytest.mark.parametrize("text", ["')'", '"("', "'], ['", '"""(\n"""', "a // 2"])
def test_a_bracket_in_a_string_neither_opens_nor_ends_a_list(change, text):
    before = f"def pad(text, fill):\n    return text\n\na = 1\npad({text}, '-')\n"
    assert change({"a.py": before}, "a.py", "text, fill", "text")["a.py"].endswith(f"pad({text})\n")


@pytest.mark.parametrize(
    ("new", "given", "wanted"),
    [
        ("text", "\n    'a',  # it's one, (or\n    '-',\n", "\n    'a',  # it's one, (or\n"),
        ("text", "\n    'a',\n    # above\n    fill='-',  # beside\n", "\n    'a',\n    # above\n    # beside\n"),
        ("fill", "  # first\n    'a',\n    '-'  # last\n", "  # first\n    '-'  # last\n"),
        ("fill, text", "\n    'a',  # text\n    # fill\n    '-'\n", "\n    # fill\n    '-',\n    'a'  # text\n"),
        ("text", "'a',  # why\n    '-'", "'a',  # why\n    '-'"),
        ("text", "\n    'a',\n    [  # why\n    ],\n", "\n    'a',\n    [  # why\n    ],\n"),
    ],
)  # fmt: skip
def test_a_comment_among_arguments_is_never_lost(change, new, given, wanted):
    before = f"def pad(text, fill):\n    pass\n\npad({given})\n"
    after = change({"a.py": before}, "a.py", "text, fill", new)["a.py"]
    assert after.endswith(f"\npad({wanted})\n")


def test_a_list_of_fields_keeps_its_comments(change):
    fields = "type Size struct {\n\twidth int\n\theight int\n\tdepth int\n}\n"
    items = "\twidth: 1, // in mm\n\theight: 2,\n\tdepth: 3,\n"
    before = f"package a\n\n{fields}\nvar size = Size{{\n{items}}}\n"
    after = change({"a.go": before}, "a.go", "\theight int\n", "")["a.go"]
    assert after.endswith("Size{\n\twidth: 1, // in mm\n\tdepth: 3,\n}\n")


TAGS = "def tags_of(posts):\n    seen = []\n    for post in posts:\n        seen.append(post.tag)\n"
PATHS = (
    "from pathlib import Path\n\n\ndef load(path: Path):\n    return path.exists()\n\n\n"
    "def save(path: Path):\n    pass\n\n\ndef drop(path: Path):\n    pass\n"
)


def offered_in_an_editor(model, before, text, **asked):
    """One that can go to a place."""
    cursor = difference(before, text)[2]
    query = edit_query(model._documents, text, cursor, [before], "python", **asked)
    return find_edit(replace(query, may_jump=True), model._service)


def test_the_model_mends_the_line_that_a_new_type_broke(base_model):
    text, _ = take_every_edit(base_model, TAGS, TAGS.replace("[]", "set()"), path="a.py")
    assert text == TAGS.replace("[]", "set()").replace("append", "add")


def test_the_line_that_broke_goes_first_and_a_mend_must_resolve(scripted):
    model = scripted(says("    return path.", "is_there()\n", logprob=-0.001))
    text = PATHS.replace("path: Path", "path: str", 1)
    edit = offered_in_an_editor(model, PATHS, text)
    assert (edit.start, edit.end, edit.text) == (*[text.index("return")] * 2, "")


def test_a_finished_rename_has_broken_nothing_however_it_surprises(scripted, monkeypatch):
    monkeypatch.setattr(
        "geexmlx.editing.next_edit.floor", lambda name: -1e9 if name == "surprise" else 0.5
    )
    model, before = scripted(says("", "")), TAGS + "    print(len(posts))\n    return seen\n"
    uses_first = before.replace("seen.", "found.").replace("return seen", "return found")
    assert offered_in_an_editor(model, uses_first, before.replace("seen", "found")) is None


def test_a_line_that_became_surprising_is_found_in_another_file(base_model, tmp_path):
    before = "class Song:\n    title: str\n"
    make = "from song import Song\n\n\ndef make(title, year):\n    return Song(title=title)\n"
    root = write_files(tmp_path / "project", {"song.py": before, "make.py": make})
    asked = {"path": root / "song.py", "project": root, "is_across": True}
    edit = offered_in_an_editor(base_model, before, before + "    year: int\n", **asked)
    assert (edit.path, edit.start) == ("make.py", make.index("return"))


TASK = """\
class Task:
    title: str
    owner: str
    done: bool

    def to_row(self):
        return {"title": self.title, "owner": self.owner, "done": self.done}

    @classmethod
    def from_row(cls, row):
        return cls(
            title=row["title"],
            owner=row["owner"],
            done=bool(row["done"]),
        )
"""


@pytest.mark.parametrize(
    ("new", "fields"),
    [
        ("    owner: str\n    due: str\n", ["title", "owner", "due", "done"]),
        ("", ["title", "done"]),
    ],
)
def test_both_ways_between_a_dataclass_and_its_row_follow_a_field(change, new, fields):
    names = {}
    text = change({"a.py": TASK}, "a.py", "    owner: str\n", new)["a.py"]
    exec(f"from dataclasses import dataclass\n@dataclass\n{text}", names)
    row = dict.fromkeys(fields, True)
    assert list(names["Task"].from_row(row).to_row().items()) == list(row.items())


def test_a_tests_own_example_goes_to_its_assert_alone(change):
    test = 'def test_%s(store):\n    task = store.add("milk")\n    assert %s\n\n\n'
    before = (
        test % ("add", 'task.title == "milk"') + test % ("count", "store") + test % ("id", "task")
    )
    assert change({"a.py": before}, "a.py", "milk", "bread")["a.py"] == before.replace(
        "milk", "bread", 2
    )


def test_the_note_of_a_rename_ends_with_it_and_keeps_to_its_function():
    before = "def f(id):\n    print(id)\n    \n\ndef is_valid(id):\n    "
    begun = before.replace("id)", "key)", 1)
    steps, within = steps_between([before], begun), begun.index("    \n") + 4
    assert unfinished_renames(steps, begun, within) == {"id": "key"}
    assert unfinished_renames(steps, begun, len(begun)) == {}
    done = before.replace("id)", "key)", 2)
    assert unfinished_renames(steps_between([before, begun], done), done, within + 1) == {}


@pytest.mark.parametrize("new", ["(host):", "(port, host):", "(host, port, host2):"])
def test_a_call_that_spreads_its_arguments_is_left_alone(model, new):
    calls = "host2 = 1\nsend('a', *rest)\nsend('a', **options)\nsend(*pair, 1)\n"
    before = f"def send(host, port):\n    return host\n{calls}"
    after = before.replace("(host, port):", new)
    assert take_every_edit(model, before, after, language="python")[0] == after


def test_a_pointers_value_is_an_argument_like_any_other(model):
    before = "void send(int host, int port) {}\nvoid f(int *p) {\n    send(1, *p);\n}\n"
    after = before.replace(", int port", "")
    assert "send(1);" in take_every_edit(model, before, after, language="c")[0]


def test_await_is_offered_only_where_python_allows_it(model):
    before = (
        "def get(n):\n    pass\n\nasync def f():\n    if 1:\n        a = get(1)\n"
        "    b = lambda: get(2)\n    def inner():\n        return get(3)\n"
    )
    after = before.replace("def get", "async def get")
    text, _ = take_every_edit(model, before, after, language="python")
    assert text == after.replace("get(1)", "await get(1)")
    compile(text, "a.py", "exec")


def test_await_is_offered_only_where_javascript_allows_it(model):
    before = (
        "function get(n) {}\nasync function f(xs) {\n  if (xs) {\n    x = get(1);\n  }\n"
        "  xs.map(async (x) => get(2));\n  xs.map((x) => get(3));\n  x = get(4)?.a;\n"
        "  xs.forEach(function (x) {\n    get(5);\n  });\n"
        "  return {\n    run() {\n      get(6);\n    },\n  };\n}\n"
    )
    after = before.replace("function get", "async function get")
    text, _ = take_every_edit(model, before, after, language="javascript")
    assert text == after.replace("get(1)", "await get(1)").replace("get(2)", "await get(2)")
    subprocess.run([program("node"), "--check"], input=text, text=True, check=True)


def test_go_parameters_that_share_a_type_lose_the_right_argument(model):
    before = 'package a\n\nfunc f(a, b int, c string) {}\n\nfunc g() {\n\tf(1, 2, "x")\n}\n'
    after = before.replace("a, b int", "a int")
    assert 'f(1, "x")' in take_every_edit(model, before, after, language="go")[0]
