import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference

import geexmlx
from geexmlx.prompts import repair, strip_echo
from geexmlx.prompts.languages import LANGUAGES, language_of_file, require_language

JAVA = "// language: Java\n"
LONG = "使用Mybatis-plus 实现用户分页查询, return a page of users sorted by name(asc) " * 3


@pytest.mark.parametrize(
    ("typed", "language", "request_line"),
    [
        (
            "# language: Java\n# write a bubble sort function\n",
            None,
            "write a bubble sort function",
        ),
        ("# language：Java\n# 写一个冒泡排序函数", None, "写一个冒泡排序函数"),
        (
            "language: Java\n# 使用Mybatis-plus 的分页查询用户\n",
            None,
            "使用Mybatis-plus 的分页查询用户",
        ),
        ("// language: java\n// sort a list", None, "sort a list"),
        ("使用Mybatis-plus 的分页查询用户", "java", "使用Mybatis-plus 的分页查询用户"),
        ("// language: Java\n// sort\n\npublic class", None, "sort"),
        (f"# language: Java\n# {LONG}", None, LONG.strip()),
        ("\ufeff\r\n#Language : JAVA \r\n#sort a list\r\n", None, "sort a list"),
        (r"# language: Java\n# sort a list", None, "sort a list"),
        ("# language: Python\n# language: Go\n# sort", "java", "sort"),
        ("# language: Java, sort a list", None, "sort a list"),
        ("bubble sort in Java", None, "bubble sort in Java"),
        ("用Java写冒泡排序", None, "用Java写冒泡排序"),
        ("return the sum of a and b", "java", "return the sum of a and b"),
        ("write add(a, b) that adds the two", "java", "write add(a, b) that adds the two"),
    ],
)
def test_requests_as_people_type_them(typed, language, request_line):
    repaired = repair(typed, language)
    assert repaired == f"{JAVA}// {request_line}\n\npublic class"
    assert repair(repaired) == repaired


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("c", "#include <stdio.h>\n# define MAX 3\n#pragma once\nint main("),
        ("rust", "#[derive(Debug)]\n#![allow(dead_code)]\nstruct"),
        ("javascript", "#!/usr/bin/env node\nclass A {\n  #count = 0;\n"),
        ("c#", "#region all of the helpers\n"),
        ("python", "x = (7\n    // 2)\ny = 7 // 2"),
        ("python", "7 // 2"),
        ("python", "def area(r):\n    "),
        ("python", "import os"),
        ("python", "for a in items"),
        ("python", 'print("你好")'),
        ("python", 's = """\n// this is a string\n'),
        ("css", "#header a {"),
        ("markdown", "# The title of this\n"),
        ("sql", "SELECT name FROM users"),
        ("java", "int x = 1; // the first of them"),
        ("java", "/* an open comment\n# with this in it"),
        ("go", "package main"),
    ],
)
def test_code_stays_as_typed(language, code):
    assert repair(code, language) == f"{require_language(language).tag}\n{code}"


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("lua", "// language: Lua\n-- sort a list\n"),
        ("awk", "// language: AWK\n# sort a list\n"),
        ("py", "# language: Python\n# sort a list\n"),
        ("Swift", "// language: swift\n// sort a list\n"),
        ("html", "<!--language: HTML-->\n<!-- sort a list -->\n"),
        ("ocaml", "(*language: OCaml*)\n(* sort a list *)\n"),
        ("tcl", "// language: Augeas\n# sort a list\n"),
    ],
)
def test_the_tag_is_as_trained_and_the_comment_is_real(language, expected):
    assert repair("sort a list", language) == repair("// sort a list", language) == expected


def test_every_trained_tag_is_in_the_table():
    for key, tag in reference.read_json("language_tags.json").items():
        assert require_language(key).tag == tag


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.name)
def test_every_language_repairs_once_and_for_all(language):
    for typed in ("sort a list", "# sort a list", "// 排序 */ --> }\nx = 1"):
        repaired = repair(typed, language.name)
        assert repaired.startswith(f"{language.tag}\n") and repaired.count("language:") == 1
        assert repair(repaired) == repair(repaired, language.name) == repaired
    assert language_of_file(f"dir/x{language.files[0]}") is language


LINES = st.sampled_from([
    "", " ", "# language: Go", "language: c", "# sort a list", "// 排序", "-- x", "bubble sort",
    "#include <a>", "x = 7 // 2", "/* open", "*/", '"""', "def f(", "#!/bin/sh", "#",
    "<!-- a b -->",
])  # fmt: skip


@given(st.lists(LINES, max_size=6), st.sampled_from(["java", "python", "lua", "html", "yaml", "c"]))
def test_repairing_twice_changes_nothing(lines, language):
    try:
        repaired = repair("\n".join(lines), language)
    except geexmlx.RequestError:
        return
    assert repair(repaired) == repaired


@pytest.mark.parametrize(
    ("typed", "language", "message"),
    [
        ("sort", "pyhton", "Did you mean Python"),
        ("# language: Jaav\n# sort", None, "Did you mean Java"),
        ("go through a list", None, "Name it with -l"),
        (" \n", None, "empty"),
    ],
)
def test_what_cannot_be_repaired_says_what_to_do(typed, language, message):
    with pytest.raises(geexmlx.GeexError, match=message):
        repair(typed, language)


PROMPT = f"{JAVA}// sort a list\n\npublic class"


@pytest.mark.parametrize(
    ("prompt", "output", "expected"),
    [
        (PROMPT, f"{PROMPT} A {{}}", " A {}"),
        (PROMPT, f"\n\n{PROMPT}\n{PROMPT} A {{}}", " A {}"),
        (PROMPT, "\n// sort a list\npublic class A {}", " A {}"),
        (PROMPT, f" A {{}}\n{PROMPT} B", " A {}\n"),
        (PROMPT, " A {}", " A {}"),
        (PROMPT, PROMPT[:-4], ""),
        ("# sort a list\n", "# sort a list\n    x = 1", "    x = 1"),
        ("# sort a list\n", "# sort a list of names\n", "# sort a list of names\n"),
        ("def area(r):\n    ", "def area(r):\n    return", "return"),
        ("import os\nx = 1\n", "import os\ny = 2\n", "import os\ny = 2\n"),
        ("x", "x + x", "x + x"),
        ("", "abc", "abc"),
    ],
)
def test_strip_echo(prompt, output, expected):
    assert strip_echo(prompt, output) == expected
