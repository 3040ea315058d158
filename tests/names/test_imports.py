"""An import comes with the text. The languages' own tools say whether the result is right."""

import subprocess
import sys

import pytest
from support.editors import program
from support.names import javac
from support.projects import write_files

PYTHON_FILES = {
    "tasker/__init__.py": "",
    "tasker/store.py": "def load_tasks(): return []\ndef overdue_tasks(): return []\n",
    "one.py": "def twin(): ...\n",
    "two.py": "def twin(): ...\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("opening", "written", "wanted"),
    [
        ("", "overdue_tasks()", "from tasker.store import overdue_tasks\n\n"),
        ('"""Doc."""\n\n', "Path('a')", '"""Doc."""\n\nfrom pathlib import Path\n\n'),
        ("import abc\nimport sys\n\n", "os.getcwd()", "import abc\nimport os\nimport sys\n\n"),
        (
            "from .store import load_tasks\n",
            "overdue_tasks()",
            "from .store import load_tasks, overdue_tasks\n",
        ),
        (
            "from .store import (\n    overdue_tasks,\n)\n",
            "load_tasks()",
            "from .store import (\n    load_tasks,\n    overdue_tasks,\n)\n",
        ),
        (
            "from .store import load_tasks; y = 2\n",
            "overdue_tasks()",
            "from .store import overdue_tasks\nfrom .store import load_tasks; y = 2\n",
        ),
        ("import abc\n\n", "json.dumps(os.sep)", "import abc\nimport json\nimport os\n\n"),
    ],
)
def test_python(at, root, opening, written, wanted, newline):
    document = f"{opening}x = 1\nprint(‸)\n".replace("\n", newline)
    accepted = at("tasker/cli.py", document, PYTHON_FILES).accepted(written)
    assert accepted == f"{wanted}x = 1\nprint({written})\n".replace("\n", newline)
    write_files(root, {"tasker/cli.py": accepted})
    subprocess.run([sys.executable, "-Sm", "tasker.cli"], cwd=root, check=True)


@pytest.mark.parametrize(
    ("opening", "wanted"),
    [
        ("def f():\n", "import json\nimport os\n\n\ndef f():\n"),
        ("\n\nasync def f():\n", "import json\nimport os\n\n\nasync def f():\n"),
        ("@f\nclass A:\n", "import json\nimport os\n\n\n@f\nclass A:\n"),
        ('"""Doc."""\n\nclass A:\n', '"""Doc."""\n\nimport json\nimport os\n\n\nclass A:\n'),
        ("default = 1\ndef f():\n", "import json\nimport os\n\ndefault = 1\ndef f():\n"),
    ],
)
def test_two_blank_lines_part_the_first_imports_from_a_definition(at, opening, wanted):
    accepted = at("a.py", f"{opening}    print(‸)\n").accepted("json.dumps(os.sep)")
    assert accepted == f"{wanted}    print(json.dumps(os.sep))\n"


@pytest.mark.parametrize(
    ("header", "comment"),
    [
        ("", ""),
        ("", "# A point.\n# It is flat.\n"),
        ("#!/usr/bin/env python\n# -*- coding: utf-8 -*-\n", "# A point.\n"),
        ("# Copyright Ada\n# All rights reserved.\n", ""),
        ("# Shapes.\n\n", "# A point.\n"),
    ],
)
@pytest.mark.parametrize(
    ("typed", "written"),
    [("def f(a=", "os.sep):"), ("de", "f f(a=os.sep):"), ("def f():\n    ", "os.sep")],
)
def test_the_first_import_goes_below_a_header_and_above_a_definitions_comment(
    at, header, comment, typed, written
):
    accepted = at("a.py", f"{header}{comment}{typed}‸\n").accepted(written)
    opening = f"{header.strip()}\n\n" if header else ""
    assert accepted == f"{opening}import os\n\n\n{comment}{typed}{written}\n"


def test_a_name_with_two_homes_gets_no_import(at):
    done = at("main.py", "x = 1\nprint(‸)\n", PYTHON_FILES).result("twin()")
    assert (done.text, done.edits) == ("twin()", ())


def test_java(at, root):
    program("javac")
    document = (
        "package app;\n\nimport java.util.Set;\n\n"
        "class Main {\n    void f() {\n        Set<Object> seen = ‸\n    }\n}\n"
    )
    files = {"app/tools/Clock.java": "package app.tools;\npublic class Clock {}\n"}
    written = "new HashSet<>();\n        seen.add(Instant.now());\n        seen.add(new Clock());"
    accepted = at("app/Main.java", document, files).accepted(written)
    assert written in accepted and "import app.tools.Clock;" in accepted
    assert "import java.time.Instant;\nimport java.util.HashSet;\nimport java.util.Set;" in accepted
    javac(write_files(root, {"app/Main.java": accepted}))


@pytest.mark.parametrize(
    ("opening", "wanted"),
    [
        (
            "import {one} from './one.js'\n",
            "import {one} from './one.js'\nimport {two} from './lib/two.js'\n",
        ),
        ('import { other } from "./lib/two.js";\n', 'import { other, two } from "./lib/two.js";\n'),
    ],
)
def test_javascript(at, root, opening, wanted):
    files = {
        "package.json": '{"type": "module"}',
        "one.js": "export function one() {}\n",
        "lib/two.js": "export function two() {}\nexport const other = 1;\n",
    }
    accepted = at("main.js", f"{opening}\nconsole.log(‸)\n", files).accepted("two()")
    assert accepted == f"{wanted}\nconsole.log(two())\n"
    write_files(root, {"main.js": accepted})
    subprocess.run([program("node"), "main.js"], cwd=root, check=True)


def test_a_global_that_the_file_already_uses_is_not_imported(at):
    files = {"b.test.ts": "import { expect } from 'vitest';\nexpect(1);\n"}
    assert not at("a.test.ts", "expect(1);\n‸\n", files).result("expect(2);").edits


def test_go(at, tmp_path, monkeypatch):
    standard = {
        "src/builtin/builtin.go": "package builtin\ntype error interface{}\n",
        "src/fmt/print.go": "package fmt\nfunc Println() {}\n",
        "src/net/http/client.go": "package http\nfunc Get(url string) {}\n",
    }
    monkeypatch.setenv("GOROOT", str(write_files(tmp_path / "go", standard)))
    document = 'package main\n\nimport (\n\t"fmt"\n\n\t"example.com/x"\n)\n\nfunc f() {\n\t‸\n}\n'
    assert '\t"fmt"\n\t"net/http"\n\n' in at("main.go", document).accepted('http.Get("")')


@pytest.mark.parametrize(
    ("header", "comment"),
    [
        ("// @ts-nocheck\n", ""),
        ('/// <reference types="node" />\n', "// The answer.\n"),
        ("/**\n * Copyright Ada\n\n */\n", "/** The answer. */\n"),
        ("", "/**\n * The answer.\n\n * It is long.\n */\n"),
    ],
)
def test_a_scripts_first_import_goes_below_its_pragmas(at, header, comment):
    files = {"two.ts": "export function two() {}\n"}
    accepted = at("a.ts", f"{header}{comment}const x = ‸\n", files).accepted("two();")
    gap = "\n" if header else ""
    assert accepted == f'{header}{gap}import {{ two }} from "./two";\n\n{comment}const x = two();\n'


def test_a_comment_in_an_imports_list_stays_with_its_name(at):
    opening = "from .store import (\n    load_tasks,  # noqa\n"
    accepted = at("tasker/cli.py", f"{opening})\nx = ‸\n", PYTHON_FILES).accepted("overdue_tasks()")
    assert accepted == f"{opening}    overdue_tasks,\n)\nx = overdue_tasks()\n"


def test_a_static_import_of_everything_does_not_stop_other_imports(at, root):
    program("javac")
    document = "import static java.lang.Math.*;\n\nclass A {\n    Object all = ‸\n}\n"
    accepted = at("A.java", document).accepted("List.of(abs(PI));")
    javac(write_files(root, {"A.java": accepted}))


def test_no_import_goes_inside_what_the_packages_line_opens(at):
    program("javac")
    done = at("a/A.java", "package a; class A {\n    Object x = ‸\n}\n").result("List.of();")
    assert (done.text, done.edits) == ("List.of();", ())


def test_no_import_hides_one_of_the_runtimes_classes(at):
    files = {"api.ts": "export class Response {}\nexport class Reply {}\n"}
    cursor = at("a.ts", "const x = ‸\n", files)
    assert cursor.result("new Reply();").edits
    assert not cursor.result("new Response();").edits


def test_javascript_imports_nothing_that_exists_only_as_a_type(at):
    files = {
        "api.ts": "export interface Reply {}\nexport interface Error {}\nexport class Call {}\n"
    }
    cursor = at("a.js", "const x = ‸\n", files)
    assert cursor.result("new Call();").edits
    assert not cursor.result("new Reply(new Error());").edits
