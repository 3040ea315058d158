"""What `complete` and `write` make of a model's text. `‸` is the cursor."""

import threading

import pytest
from support.scripted import says

import geexmlx
from geexmlx.prompts import repair

MORE = "\nunrelated = 1\n" + "".join(f"more_{n} = {n}\n" for n in range(40))


def suggest(scripted, document, language, continuation, family="llama", **options):
    prefix, suffix = document.split("‸")
    model = scripted(says(prefix.replace("\r", "")[-60:], continuation), family)
    stream = model.stream(prefix, suffix=suffix, language=language, max_tokens=400, **options)
    assert "".join(stream) == stream.result().text
    return stream.result()


@pytest.mark.parametrize("family", ["llama", "codegeex2", "chatglm2"])
@pytest.mark.parametrize(
    ("language", "document", "continuation", "expected"),
    [
        # One line.
        ("python", "total = su‸\n", "m(values)" + MORE, "m(values)"),
        ("python", "def f():\n    # add ‸\n", "them up\n    return 1" + MORE, "them up"),
        ("python", 'def f():\n    """Adds.\n\n    ‸\n    """\n', "Twice.\n    More." + MORE, "Twice."),
        ("python", "call(\n    first,\n    ‸\n)\n", "second,\n    third,\n)" + MORE, "second,"),
        ("java", "class A { void f() {\n    if (a‸\n}}\n", " > b) {\n        go();" + MORE, " > b) {"),
        # A block, or one statement where the block goes on.
        ("python", "def f(x):\n    ‸", "y = x\n\n    return y\n" + MORE, "y = x\n\n    return y"),
        ("python", "def f(x):‸\n\n\nz = 1\n", "\n    return [\nx,\n]" + MORE, "\n    return [\nx,\n]"),
        ("python", "def f():\n    ‸", 's = """\nleft\n"""\n    return s' + MORE, 's = """\nleft\n"""\n    return s'),
        ("python", "def f(x):\n    ‸\n    return x\n", "if x:\n        a()\n    else:\n        b()\n    c()" + MORE, "if x:\n        a()\n    else:\n        b()"),
        ("python", "def f(x):\n    ‸\n        a()\n", "if x:\n        b()" + MORE, "if x:"),
        ("python", "import os\n\n‸", "@cache\ndef f():\n    pass\n" + MORE, "@cache\ndef f():\n    pass"),
        ("go", "package a\nfunc f() int {\n\t‸\n}\n", "x := 1\n\treturn x\n}" + MORE, "x := 1\n\treturn x"),
        ("rust", "fn f<'a>(x: &'a str) {\n    ‸\n}\n", "a('}');\n    b();\n}" + MORE, "a('}');\n    b();"),
        ("c", "int f() {\n    ‸", "return 1;\n}" + MORE, "return 1;\n}"),
        ("c++", "void f() {\n  if (a) {\n    ‸\n  }\n}\n", "b();\n  } else {\n    c();\n  }\n}" + MORE, "b();\n  } else {\n    c();"),
        ("typescript", "function f(): number {‸}\n", "\n  return 1;\n}" + MORE, "\n  return 1;\n"),
        ("lua", "function f(x)\n  ‸\nend\n", "y = x\n  return y\nend" + MORE, "y = x\n  return y"),
        ("ruby", "def f(x)\n  ‸", "x + 1\nend" + MORE, "x + 1\nend"),
        ("kotlin", "fun f() {\n    ‸\n}\n", "a()\n    b()\n}" + MORE, "a()\n    b()"),
        # No doubled closer, and no repeat of what follows.
        ("python", "print(‸)\n", "len(x))" + MORE, "len(x)"),
        ("python", "print(len(‸)\n", "x))" + MORE, "x)"),
        ("python", "if ok(‸):\n    pass\n", "a) and b:" + MORE, "a"),
        ("python", 'name = "‸"\n', 'Ada" + rest' + MORE, "Ada"),
        ("python", "x = [‸]\n", "1, 2]  # two" + MORE, "1, 2"),
        ("javascript", "f(‸, 2);\n", "g(1), 3);" + MORE, "g(1)"),
        ("java", "class A { void f() {\n    ‸}\n}\n", "go();" + MORE, "go();\n    "),
        ("php", "<?php f(‸);\n", "$a, g($b));" + MORE, "$a, g($b)"),
        ("python", "x = f(\n    a‸\n)\n", ", b)" + MORE, ", b"),
        ("python", "def f():\n‸    return x\n", "    x = 1\n    return x" + MORE, "    x = 1\n"),
        # A statement that its author has yet to finish.
        ("python", "for i in range(‸)\n", "len(a)):" + MORE, "len(a)"),
        ("python", "def fib(‸)", "n):" + MORE, "n"),
        ("python", 'def f():\n    with open("‸")\n    return 1\n', 'a.txt") as f:' + MORE, "a.txt"),
        ("python", "if len(‸)\nx = 1\n", "a) > 1:" + MORE, "a"),
        ("javascript", "function add(‸)\n", "a, b) {" + MORE, "a, b"),
        ("javascript", "function f() {\n  for (let i‸)\n}\n", " = 0; i < n; i++) {" + MORE, " = 0; i < n; i++"),
        ("java", "class A {\n    void main(‸)\n}\n", "String[] args) {" + MORE, "String[] args"),
        ("java", "class A { void f() {\n    go(‸)\n}}\n", "a, b);" + MORE, "a, b"),
        ("c", "void f() {\n    while (‸)\n}\n", "i < n) {" + MORE, "i < n"),
        ("rust", "fn f() {\n    match x {\n        Some(‸)\n    }\n}\n", "y) => y," + MORE, "y"),
        ("go", "package a\nfunc f() {\n\tif ok(‸)\n}\n", "a) {" + MORE, "a"),
        ("python", "@functools.‸\n", "cache\ndef f():" + MORE, "cache"),
        ("python", "class A:\n    @static‸\n", "method\n    def f():" + MORE, "method"),
        ("java", "class A {\n    @Overr‸\n}\n", "ide\n    void f() {" + MORE, "ide"),
        ("c++", "template <‸\n", "typename T>\nclass A {" + MORE, "typename T>"),
        ("c", "#ifndef FOO‸\n", "_H\n#define FOO_H" + MORE, "_H"),
        ("java", "class A {\n    /**\n     * Adds ‸\n}\n", "them.\n     */" + MORE, "them."),
        ("python", 'def f():\n    """Adds ‸\n', "them.\n\n    Twice." + MORE, "them."),
        ("c", "int f()\n{\n}\n\nint g(‸\n", "int a)\n{" + MORE, "int a)"),
        # Blocks that a keyword opens.
        ("latex", "\\begin{document}\nHi.\n‸\nBye.\n\\end{document}\n", "\\begin{equation}\nx = 1\n\\end{equation}" + MORE, "\\begin{equation}\nx = 1\n\\end{equation}"),
        ("latex", "\\begin{ite‸\n", "mize}\n\\item a\n\\begin{b}\nc\n\\end{b}\n\\end{itemize}" + MORE, "mize}\n\\item a\n\\begin{b}\nc\n\\end{b}\n\\end{itemize}"),
        ("latex", "\\begin{document}\nA.\nB.\n\\begin{equ‸\ny = 2\nz\n\\end{equation}\n\\end{document}\n", "ation}\nx = 1\n\\end{equation}" + MORE, "ation}\nx = 1"),
        ("julia", "ys = ‸\n", "map(xs) do x\n    x + 1\nend" + MORE, "map(xs) do x\n    x + 1\nend"),
        ("julia", "ys = ‸\n", "if a\n    1\nelse\n    2\nend" + MORE, "if a\n    1\nelse\n    2\nend"),
        ("julia", "ys = ‸\n", "sum(xs)" + MORE, "sum(xs)"),
        ("julia", "f‸\n    go(x)\nend\n", "or x in xs\n    stop(x)\nend" + MORE, "or x in xs"),
        ("ruby", "ys = ‸\n", "case a\nwhen 1 then 2\nend" + MORE, "case a\nwhen 1 then 2\nend"),
        ("matlab", "wh‸\n", "ile a < 3\n  a = a + 1;\nend" + MORE, "ile a < 3\n  a = a + 1;\nend"),
        ("cmake", "f‸\n", "oreach(a b)\n  message(a)\nendforeach()" + MORE, "oreach(a b)\n  message(a)\nendforeach()"),
        ("fortran", "d‸\n", "o i = 1, 3\n  print *, i\nend do" + MORE, "o i = 1, 3\n  print *, i\nend do"),
        ("c", "int a;\n‸\nint b;\n", "#ifdef X\nint c;\n#else\nint d;\n#endif" + MORE, "#ifdef X\nint c;\n#else\nint d;\n#endif"),
        ("c", "int a;\n#ifdef ‸\nint b;\n", "X\nint c;\n#endif" + MORE, "X\nint c;\n#endif"),
        ("cpp", "int a;\n#if‸\nint b;\n", "ndef X\n#if Y\n#define X 1\n#endif\n#endif" + MORE, "ndef X\n#if Y\n#define X 1\n#endif\n#endif"),
        ("c", "#if‸\nint b;\n#endif\n", "def X\nint c;\n#endif" + MORE, "def X"),
        ("make", "A = 1\nife‸\nB = 1\n", "q ($(A),1)\nC = 1\nendif" + MORE, "q ($(A),1)\nC = 1\nendif"),
        ("make", "ife‸\nB = 1\nendif\n", "q ($(A),1)\nC = 1\nendif" + MORE, "q ($(A),1)"),
        ("verilog", "‸\nwire b;\n", "`ifdef X\nwire c;\n`endif" + MORE, "`ifdef X\nwire c;\n`endif"),
        ("python", "‸\nb = 2\n", "#if a\nc = 1" + MORE, "#if a"),
        ("sql", "SELECT ‸\nFROM t;\n", "CASE\n  WHEN a THEN 1\nEND AS b" + MORE, "CASE\n  WHEN a THEN 1\nEND AS b"),
        ("sql", "SELECT ‸\nFROM t;\n", "CASE a\nWHEN 1 THEN 2\nELSE 3\nEND" + MORE, "CASE a\nWHEN 1 THEN 2\nELSE 3\nEND"),
        ("pascal", "if x ‸\ny := 2;\n", "then\nbegin\n  y := 1;\nend;" + MORE, "then\nbegin\n  y := 1;\nend;"),
        ("ruby", "‸\nb = 2\n", "a = 1\nbegin\n  f\nend" + MORE, "a = 1"),
        # The file's own indentation and line ends.
        ("python", "def f(x):\n\t‸", "if x:\n        return 1" + MORE, "if x:\n\t\treturn 1"),
        ("javascript", "function f() {\n  ‸\n}", "a();\n\tb();\n}" + MORE, "a();\n  b();"),
        ("python", "def f(x):\r\n    ‸\r\n", "y = x\n    return y" + MORE, "y = x\r\n    return y"),
        ("python", "s = '排‸'\n", "序🙂'" + MORE, "序🙂"),
    ],
)  # fmt: skip
def test_a_suggestion_fits_its_place(scripted, family, language, document, continuation, expected):
    done = suggest(scripted, document, language, continuation, family)
    assert (done.text, done.finish_reason) == (expected, "stop")
    assert "\r" not in done.prompt
    assert done.usage.completion_tokens <= len(continuation.removesuffix(MORE).encode()) + 12


@pytest.mark.parametrize(
    ("language", "opening", "body"),
    [("c", "#ifdef X", "int f() {\n  g();\n}\nint c;\n"), ("make", "ifdef X", "C = 1\nD = 2\n")],
)
def test_a_directive_that_the_model_never_closes_comes_alone(scripted, language, opening, body):
    done = suggest(scripted, "a = 1;\n‸\nb = 2;\n", language, f"{opening}\n{body}", "llama")
    assert done.text == opening


@pytest.mark.parametrize(
    ("document", "continuation", "reason"),
    [
        ("x = 1‸\n", "", "nothing to add"),
        ("x = 1‸\n", MORE, "went on to the next"),
        ("x = 1\n‸", "\n" * 9, "only blank lines"),
        ("a = 1\n‸\nb = 2\n", "b = 2" + MORE, "next line"),
        ("total = 1\n‸", "total = 1" + MORE, "line above"),
        ("x = ‸\ny = 2\n", "= = 3" + MORE, "break the code"),
        ("def f(x):\n    ‸\n        a()\n", "b()" + MORE, "break the code"),
        ("print(x‸)\n", ")" + MORE, "after the cursor"),
        ("def main(‸)\n", "):" + MORE, "after the cursor"),
        ("print(‸)\n", "= = 3)" + MORE, "break the code"),
        ("x = 1\n‸", "# language: Go\npackage a" + MORE, "another file"),
    ],
)
def test_no_suggestion_comes_with_its_reason(scripted, document, continuation, reason):
    done = suggest(scripted, document, "python", continuation)
    assert done.text == "" and reason in done.empty_reason


def test_a_line_must_open_the_bracket_that_the_lines_under_it_close(scripted):
    document = "function f() {\n  const p = lin‸\n    a: 1,\n    b: 2,\n  })\n}\n"
    assert suggest(scripted, document, "javascript", "k(x)" + MORE).text == ""
    assert suggest(scripted, document, "javascript", "k({" + MORE).text == "k({"


def test_a_fault_elsewhere_does_not_silence_suggestions(scripted):
    assert suggest(scripted, "def (:\n\nx = le‸\n", "python", "n(y)" + MORE).text == "n(y)"


def test_stop_strings_span_tokens_and_are_never_shown(scripted):
    stream = scripted(says("abc", " the width of the text")).stream(
        "abc", raw=True, stop=["zz", "th of t"]
    )
    assert "".join(stream) == " the wid" and stream.result().finish_reason == "stop"


def test_a_stop_string_may_cut_code_anywhere(scripted):
    assert suggest(scripted, "x = le‸\n", "python", "n(a, b)" + MORE, stop=",").text == "n(a"
    assert suggest(scripted, "f(‸)\n", "python", "a)" + MORE, stop="\n").text == "a"
    done = write(scripted, "bubble sort", "python", SORT, stop="swap")
    assert (done.text, done.finish_reason) == ("def bubble_sort(a):\n    ", "stop")


def test_cancelling_a_block_keeps_its_whole_lines(scripted):
    cancel, prefix = threading.Event(), "def f(x):\n    "
    body = "\n    ".join(f"value_{n} = {n}" for n in range(50))
    stream = scripted(says(prefix, body)).stream(
        prefix, language="python", cancel=cancel, max_tokens=900
    )
    next(stream)
    cancel.set()
    assert stream.result().finish_reason == "cancelled"
    assert body.startswith(stream.result().text + "\n") and len(stream.result().text) < 60


@pytest.mark.parametrize("path", [None, "T.java"])
@pytest.mark.parametrize("filler", [0, 3000])
def test_a_tag_in_the_text_is_sent_once_and_as_trained(scripted, path, filler):
    body = "".join(f"int a{n};\n" for n in range(filler)) + "int b"
    prompt = scripted(says("b", ";\n")).complete(f"# language: java\n{body}", path=path).prompt
    assert prompt.startswith("// language: Java\n") and prompt.count("language") == 1


def test_an_infill_model_gets_its_own_format(scripted):
    model = scripted(says("<|fim_middle|>", "f(g(1))<|file_sep|>junk"), "qwen2")
    done = model.complete("f(", suffix=")\n", path="src/a.py")
    assert (done.prompt, done.text) == ("<|fim_prefix|><|fim_suffix|>\n<|fim_middle|>f(", "g(1)")
    done = model.complete(
        "f(", suffix=")\n", path="src/a.py", context={"src/b.py": "def g(x): ..."}
    )
    assert done.prompt == (
        "<|repo_name|>src\n<|file_sep|>src/b.py\ndef g(x): ...\n<|file_sep|>src/a.py\n"
        "<|fim_prefix|><|fim_suffix|>\n<|fim_middle|>f("
    )


def write(scripted, request, language, *continuations, **options):
    model = scripted(says(repair(request, language), *continuations), "codegeex2")
    stream = model.stream_write(request, language=language, **options)
    assert "".join(stream) == stream.result().text
    return stream.result()


SORT = "def bubble_sort(a):\n    swap(a)\n\n    return a\n"
SWAP = "def swap(a):\n    pass\n"
CLASS = " Sorter {\n    void sort() {\n    }\n}\n"


@pytest.mark.parametrize(
    ("request_", "language", "continuation", "expected"),
    [
        ("bubble sort", "python", f"\n{SORT}\nprint(1){MORE}", SORT),
        ("bubble sort", "python", f"{SORT}\n# insertion sort\ndef other(a):{MORE}", SORT),
        ("bubble sort", "python", f"{SORT}\n\n{SWAP}{MORE}", f"{SORT}\n\n{SWAP}"),
        ("冒泡排序", "python", f"import os\n\n{SWAP}\n{SORT}\ndef other():\n    pass\n{MORE}", f"import os\n\n{SWAP}\n{SORT}"),
        ("bubble sort", "python", f"{SORT}# language: Go\n{MORE}", SORT),
        ("bubble sort", "python", f"x = 1\n```\nThat is it.{MORE}", "x = 1\n"),
        ("bubble sort", "python", f"# language: Python\n# bubble sort\n{SORT}{MORE}", SORT),
        ("def area(r):", "python", f"\n    return r\n\ndef other():{MORE}", "\n    return r\n"),
        (f"{SWAP}\n# bubble sort\n", "python", SORT + MORE, SORT),
        (SWAP, "python", f"\n{SORT}{MORE}", SORT),
        ("a ruler", "c", f"{'*' * 60}\nint f() {{\n}}\n{MORE}", f"{'*' * 60}\nint f() {{\n}}\n"),
        ("sort", "java", f"{CLASS}\n// more{MORE}", f"public class{CLASS}"),
        ("sort", "java", f"\n// language: Java\n// sort\n\npublic class{CLASS}{MORE}", f"public class{CLASS}"),
        ("// sort\n\npublic class", "java", CLASS + MORE, CLASS),
        ("add two numbers", "c", f"#include <a.h>\n\nint add(int a)\n{{\n  return a;\n}}\n\nint main() {{{MORE}", "#include <a.h>\n\nint add(int a)\n{\n  return a;\n}\n"),
        ("all the users", "sql", f"SELECT *\nFROM users;\n\n-- all the orders{MORE}", "SELECT *\nFROM users;\n"),
    ],
)  # fmt: skip
def test_write_ends_when_the_code_is_complete(scripted, request_, language, continuation, expected):
    done = write(scripted, request_, language, continuation)
    assert (done.text, done.finish_reason) == (expected, "stop")


DEMO = "\n\n\nunrelated()\n" + MORE


@pytest.mark.parametrize(
    ("request_", "language", "code"),
    [
        ("add up a table", "lua", "function total(t)\nlocal n = 0\nfor _, x in ipairs(t) do\nn = n + x\nend\nreturn n\nend\n"),
        ("double a number", "matlab", "function y = twice(x)\ny = 2 * x;\nend\n"),
        ("a program that greets", "c", "void hi(void);\n\nint main() {\n  hi();\n}\n\nvoid hi(void) {\n  puts(\"hi\");\n}\n"),
        ("a program that adds", "c", "int add(int a) {\n  return a;\n}\n\nint main() {\n  add(1);\n}\n"),
        ("a queue", "c", "struct ring {\n  int n;\n};\n\n#define SIZE 8\n\nvoid queue_add(struct ring *r) {\n  r->n++;\n}\n"),
        ("a user class", "c#", "namespace App;\n\npublic class User\n{\n    int id;\n}\n"),
        ("a factorial function", "haskell", "module Main where\n\nfact :: Int -> Int\nfact n = product [1..n]\n"),
        ("a size function", "haskell", "type Row = [Int]\n\nsize :: Row -> Int\nsize = length\n"),
        ("build a tree", "python", "class Node:\n    pass\n\n\nDEPTH = 3\n\n\ndef build():\n    return Node()\n"),
        ("a retry function", "python", "def retry():\n    return TRIES\n\n\nTRIES = 3\n"),
        ("print the lines of a file", "python", "PATH = [\n    'a',\n]\n\n\nprint(open(PATH[0]).read())\n"),
        ("a script that loads rows", "python", "def load():\n    pass\n\n\ndef main():\n    load()\n\n\nif __name__ == '__main__':\n    main()\n"),
        ("average the prices", "python", "def load():\n    pass\n\n\npath = 'a'\nrows = load()\nprint(mean(rows))\n"),
        ("default options", "typescript", "interface Options {\n  n: number;\n}\n\nexport const defaults: Options = {\n  n: 1,\n};\n"),
        ("a stack", "javascript", "function Stack() {\n  this.a = [];\n}\n\nStack.prototype.push = function (x) {\n  this.a.push(x);\n};\n"),
        ("back up my logs", "shell", "log() {\n  echo \"$1\"\n}\n\nmkdir backup\n\n# copy\ncp a backup\nlog done\n"),
        ("// a linked list\npublic class", "java", " LinkedList {\n    Node head;\n}\n\nclass Node {\n}\n"),
    ],
)  # fmt: skip
def test_write_keeps_every_part_of_its_answer(scripted, request_, language, code):
    done = write(scripted, request_, language, code + DEMO)
    assert (done.text, done.finish_reason) == (code, "stop")


def test_write_leaves_out_a_demonstration_of_the_function_asked_for(scripted):
    code = "def is_prime(n):\n    return n > 1\n"
    done = write(scripted, "写一个判断素数的函数", "python", f"{code}\nprint(is_prime(7)){MORE}")
    assert done.text == code


IMPORTS = "import java.util.List;\nimport java.util.Map;\n"


def test_a_model_that_loops_on_imports_still_gives_its_class(scripted):
    typed = "// page through users\npackage app;\n"
    done = write(scripted, typed, "java", IMPORTS * 30, f"{IMPORTS}class{CLASS}{MORE}")
    assert (done.text, done.finish_reason) == (f"{IMPORTS}class{CLASS}", "stop")


def test_a_model_that_goes_on_commenting_is_made_to_write_code(scripted):
    dates = "".join(f"# 2019-03-{day}\n" for day in range(99))
    done = write(scripted, "bubble sort", "python", dates, SORT + MORE)
    assert (done.text, done.finish_reason) == (SORT, "stop")


@pytest.mark.parametrize("opening", ["class LinkedList:\n", "class Chain:\n    head = Node()\n"])
def test_a_later_part_that_meets_the_token_limit_is_kept(scripted, opening):
    code = f"class Node:\n    pass\n\n{opening}" + "".join(f"    a{n} = {n}\n" for n in range(99))
    done = write(scripted, "a linked list", "python", code, max_tokens=150)
    assert opening in done.text and done.finish_reason == "length"


def test_a_blank_line_does_not_get_around_a_ban(scripted):
    typed = "// page through users\npackage app;\n"
    evasions = [IMPORTS + "\n" * blanks + IMPORTS * 30 for blanks in (0, 1)]
    done = write(scripted, typed, "java", *evasions, f"{IMPORTS}\nclass{CLASS}{MORE}")
    assert done.text == f"{IMPORTS}\nclass{CLASS}"


def test_escapes_from_loops_are_bounded(scripted):
    units = [IMPORTS, "a();\n", "b();\n", "c();\n", "d();\n"]
    loops = ["".join(units[:n]) + unit * 40 for n, unit in enumerate(units)]
    done = write(scripted, "// page\npackage app;\n", "java", *loops)
    assert (done.text, done.finish_reason) == ("".join(units[:4]), "repetition")


def test_raw_is_the_bare_model(scripted):
    done = scripted(says("x =", IMPORTS * 5)).complete(
        "x =", raw=True, language="c", max_tokens=500
    )
    assert (done.prompt, done.text) == ("x =", IMPORTS * 5)


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": -1},
        {"max_tokens": 1.5},
        {"temperature": float("nan")},
        {"top_p": 2},
        {"stop": [""]},
        {"seed": "a"},
        {"suffix": None},
        {"path": 5},
        {"context": 5},
    ],
)
def test_a_bad_option_is_named(scripted, options):
    with pytest.raises(geexmlx.RequestError, match=next(iter(options))):
        scripted(says("a", "b")).stream("a", **options)
