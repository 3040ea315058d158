"""A rename follows bindings. In each document, `«name»` marks the uses of one declaration."""

import random
import re
from pathlib import Path

import httpx
import pytest
from support.edits import take_every_edit
from support.renames import random_renames
from support.scripted import says

from geexmlx.prompts.language.lookup import require_language

SAME_NAME = {
    "a string": ("python", 'def load(row):\n    «width» = 80\n    «width» = row.get("width", «width»)\n    return «width»\n'),
    "a keyword": ("python", "def fetch(url):\n    «timeout» = 5\n    return get(\n        url,\n        timeout=«timeout»,\n    )\n"),
    "a member": ("python", "def show(user):\n    «name» = user.name\n    print(«name», user.name, {'name': «name»}, f'name {«name»}')\n"),
    "a parameter's keyword": ("python", "def area(«w»):\n    return «w»\n\n\narea(«w»=3)\nother(w=3)\n"),
    "a default": ("python", "«size» = 1\ndef f(size=«size»):\n    return size\ndef g():\n    global «size»\n    «size» = 2\n"),
    "a class's body": ("python", "«model» = 1\nclass Meta:\n    model = «model»\n    other = model\n"),
    "a closure": ("python", "def f():\n    «n» = 0\n    def g():\n        nonlocal «n»\n        «n» = 1\n    def h(n):\n        return [n for n in n]\n    return «n»\n"),
    "a field": ("python", "class A:\n    def __init__(self, size):\n        self.«size» = size\n\n    def f(self, b):\n        return self.«size» + b.size\n"),
    "an override": ("python", "class A:\n    def «run»(self): ...\nclass B(A):\n    def «run»(self):\n        super().«run»()\nclass C:\n    def run(self): ...\n"),
    "another's method": ("javascript", "class Store {\n  «get»(key) {\n    return this.map.get(key);\n  }\n\n  has(key) {\n    return this.«get»(key) !== undefined;\n  }\n}\n"),
    "a block": ("typescript", "function f() {\n  const «a» = 1;\n  try {\n    const a = 2;\n    g(a);\n  } finally {\n    g({ a: «a» });\n  }\n}\n"),
    "a shadow": ("go", "package a\nfunc f(«err» error) {\n\tx, «err» := g()\n\tif err := h(«err»); err != nil {\n\t\tk(T{err: err})\n\t}\n\tk(x, T{err: «err»})\n}\n"),
    "a struct's field": ("go", "package a\ntype T struct{ «n» int }\ntype U struct{ n int }\nfunc (t T) f(u U) T {\n\treturn T{«n»: t.«n» + u.n}\n}\n"),
    "an enum's constant": ("java", "enum C { «RED», BLUE }\nenum D { RED }\nclass A {\n    int f(C c, D d) {\n        switch (d) { case RED: break; }\n        switch (c) { case «RED»: return 1; }\n        return switch (c) { case BLUE, «RED» -> 2; };\n    }\n}\n"),
    "a constant in a label": ("java", "class A {\n    static final int «ONE» = 1;\n    void f(int n) {\n        switch (n) { case «ONE»: break; }\n    }\n}\n"),
    "a record's component": ("java", "record P(int «x», int y) {\n    int sum() { return «x» + «x»() + y; }\n}\nclass A {\n    int x;\n    int f(P p) { return p.«x»() + x; }\n}\n"),
    "a parameter's property": ("typescript", "class A {\n  constructor(private «size»: number) { g(«size»); }\n  f(size: number) { return this.«size» + size; }\n}\n"),
    "a plain parameter": ("typescript", "class A {\n  size = 1;\n  constructor(«size»: number) { this.size = «size»; }\n}\n"),
    "a method and a field": ("java", "class A {\n    int «size»;\n    A(int size) {\n        this.«size» = size;\n    }\n    int size() {\n        return «size» + size();\n    }\n}\n"),
}  # fmt: skip


@pytest.fixture
def model(scripted):
    return scripted(says("never", ""))


def renamed(document, chosen=None):
    """With all the marked uses renamed, or only those with these numbers."""
    numbers = iter(range(99))
    return re.sub(
        r"«(\w+)»",
        lambda it: "fresh" if chosen is None or next(numbers) in chosen else it[1],
        document,
    )


@pytest.mark.parametrize(("language", "document"), SAME_NAME.values(), ids=SAME_NAME)
def test_every_use_is_taken_and_nothing_else(model, language, document):
    text, _ = take_every_edit(
        model, renamed(document, ()), renamed(document, [0]), language=language
    )
    assert text == renamed(document)


@pytest.mark.parametrize("begun", [[1], [0, 1]], ids=["at a use", "with two cursors"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rename_may_begin_anywhere(model, begun, newline):
    document = "def f():\n    «n» = 1\n    g(«n», «n»)\n    g(«n»)\n".replace("\n", newline)
    text, _ = take_every_edit(model, renamed(document, ()), renamed(document, begun), path="a.py")
    assert text == renamed(document)


def test_a_long_series_counts_down_to_its_end(model):
    document = "def f():\n    «n» = 1\n" + "\n    g(«n»)\n" * 14
    text, edits = take_every_edit(model, renamed(document, ()), renamed(document, [0]), path="a.py")
    assert text == renamed(document) and [each.left for each in edits] == list(range(14, 0, -1))


def test_a_shorthand_keeps_its_key(model):
    before = "function send(user) {\n  const method = 'POST';\n  return fetch(user.url, { method });\n}\n"
    text, _ = take_every_edit(model, before, before.replace("t method", "t verb"), path="a.js")
    assert "{ method: verb }" in text


def test_a_member_of_something_unknown_is_a_later_and_less_certain_offer(model):
    document = "class A:\n    def «load_all»(self): ...\n\ndef f(b):\n    b.«load_all»()\n\n    A().«load_all»()\n"
    text, edits = take_every_edit(model, renamed(document, ()), renamed(document, [0]), path="a.py")
    assert text == renamed(document) and edits[0].start > edits[1].start
    assert edits[0].confidence > 0.9 > edits[1].confidence


@pytest.mark.parametrize(
    ("language", "before", "change"),
    [
        ("go", 'func run() {\n\tlog.Println("starting")\n\tif err := open(); err != nil {\n\t\tlog.Println(err)\n\t}\n\tlog.Println("ready")\n}\n', ("Println(err", "Fatalln(err")),
        ("python", "def f(low, high):\n    print(low)\n\n    return low + high\n", ("print(low", "print(high")),
        ("python", "def f(items):\n    a = len(items)\n\n    return a * len(str(a))\n", ("len(items", "max(items")),
    ],
)  # fmt: skip
def test_choosing_another_name_is_no_rename(model, language, before, change):
    assert take_every_edit(model, before, before.replace(*change), language=language)[1] == []


@pytest.mark.slow
def test_random_renames_in_a_real_librarys_files_equal_jedis(model):
    folder, python = Path(httpx.__file__).parent, require_language("python")
    outcomes = list(random_renames(model, folder, python, 12, random.Random(0)))
    assert len(outcomes) > 20 and [each for each in outcomes if each[0] != "same"] == []
