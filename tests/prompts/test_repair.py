import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference

import geexmlx
from geexmlx.prompts import repair, strip_echo
from geexmlx.prompts.language.lookup import language_of_file, require_language
from geexmlx.prompts.language.table import LANGUAGES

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
        ("python", "text = (greeting\n    % name\n    // count"),
        ("javascript", "x = a\n  % name"),
        ("shell", "cat <<EOF\n// not a comment here\n"),
        ("sql", "select id, name\nfrom users"),
        ("sql", "insert into users values"),
        ("sql", "create table users"),
        ("shell", "mkdir build"),
        ("shell", "ls -la"),
        ("shell", "find . -name"),
        ("shell", "echo this is the end"),
        ("assembly", "mov eax, 1"),
        ("vb", "Sub Main"),
        ("java", "boolean isPrime"),
        ("java", "String userName"),
        ("java", "public static void"),
        ("java", "public class A extends"),
        ("python", "assert x"),
        ("python", "from os.path import"),
        ("python", '"""Sorts.\n\nTwice.\n"""\nimport os'),
        ("rust", "match x"),
        ("c#", "public sealed class Account"),
        ("solidity", "contract Token is ERC20"),
        ("css", "#nav ul li"),
        ("yaml", "- first item"),
    ],
)
def test_code_stays_as_typed(language, code):
    assert repair(code, language) == f"{require_language(language).tag}\n{code}"


@pytest.mark.parametrize("language", ["python", "java", "javascript", "go"])
@pytest.mark.parametrize(
    "typed",
    [
        "print hello world", "class for linked list", "set up logging", "data loader for MNIST",
        "new user signup form", "import csv and compute averages", "interface for user repository",
        "class Student with name and age", "quicksort, O(n log n)", 'write "hello" to file',
        "parse JSON (with error handling)", "implement get() and put()",
        "write a function that returns {}", "1. open it\n2. count words", "排序(升序)",
        "print 九九乘法表", "implement binarySearch", "- read file\n- sort lines",
    ],
)  # fmt: skip
def test_a_request_that_looks_a_little_like_code_becomes_a_comment(language, typed):
    marker = "#" if language == "python" else "//"
    comments = "".join(f"{marker} {line}\n" for line in typed.split("\n"))
    assert repair(typed, language).partition("\n")[2].startswith(comments)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("# language: Java 8\n# sort", f"{JAVA}// Java 8\n// sort\n"),
        ("// language: C++17\n// sort", "// language: C++\n// C++17\n// sort\n"),
        ("# language: R\n/**\n * Sorts.\n * Twice.\n */", "# language: R\n# Sorts.\n# Twice.\n"),
        (f'{JAVA}"""\nSorts.\n"""\n', f"{JAVA}// Sorts.\n"),
        (f"{JAVA}#sort", f"{JAVA}// sort\n"),
        (f"{JAVA}#define a function to sort", f"{JAVA}// define a function to sort\n"),
        ("-- language: SQL\nselect users older than 30", "-- language: SQL\n-- select users older"),
        ("# language: Shell\nfind large files", "# language: Shell\n# find large files\n"),
        ("write a Go function to sort", "// language: Go\n"),
        ("C语言冒泡排序", "// language: C\n"),
        ("parse SQL in Python", "# language: Python\n"),
        ("a basic function in Rust", "// language: Rust\n"),
    ],
)  # fmt: skip
def test_versions_other_comments_and_languages_in_words(typed, expected):
    assert repair(typed).startswith(expected)
    assert repair(repair(typed)) == repair(typed)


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
    "<!-- a b -->", "- read it", "class for a list", "cat <<EOF", "EOF", "# language: C 11",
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
        ("def f():", "def f():\n    pass", "\n    pass"),
        ("冒泡排序", "冒泡排序\nx = 1\n冒泡排序", "\nx = 1\n"),
        ("x", "x + x", "x + x"),
        ("", "abc", "abc"),
    ],
)
def test_strip_echo(prompt, output, expected):
    assert strip_echo(prompt, output) == expected
