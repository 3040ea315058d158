"""The table of languages. Code elsewhere asks a row for a fact, and never compares a name.

The tags are spelt exactly as CodeGeeX2 was trained on them, mistakes included.
"""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Language:
    name: str
    tag: str
    comments: tuple[tuple[str, str], ...]
    """Opening and closing markers; a line comment has no closing one. We write the first kind."""
    aliases: tuple[str, ...]
    files: tuple[str, ...]
    """Extensions, with their dot, and whole file names."""

    kind: Literal["code", "shell", "query", "style", "markup", "data", "prose"] = "code"
    blocks: Literal["braces", "indentation"] | None = None
    quotes: str = '"'
    """The marks that open a string, with spaces between. Triple ones and backticks span lines."""
    raw_quotes: str = ""
    """Those within which a backslash escapes nothing."""
    has_regex_literals: bool = False
    grammar: str = ""
    """A tree-sitter package without its prefix, then the functions that give its dialects."""
    annotated: tuple[str, ...] = ()
    """Definitions that can follow a decorator or a template's head."""

    # For telling a request in words from code.
    lead_in: str = ""
    """The start of a program, which keeps a model from writing more comments or other languages."""
    commands: str = ""
    """Where statements are bare words, the words that start one, in any case."""
    has_directives: bool = True
    """A line such as `#define` may be code."""
    has_docstrings: bool = False
    has_fences: bool = False
    """As in Markdown, where three backticks start code and `#` starts a heading."""

    def comment(self, text: str) -> str:
        opening, closing = self.comments[0]
        if closing:  # the text must not end its own comment
            text = text.replace(closing, " ".join(closing) if len(closing) > 1 else " ")
        return " ".join(filter(None, (opening, text.rstrip(), closing)))


def _language(
    name: str, comments: str, files: str, aliases: str = "", *, tag: str = "", **facts: Any
) -> Language:
    """`comments` has two spaces between kinds. `tag` is needed where the first kind won't do."""
    kinds = tuple(kind.partition(" ")[::2] for kind in comments.split("  "))
    template = tag or f"{kinds[0][0]} language: %s"
    trained = template.replace("%s", name)
    return Language(name, trained, kinds, tuple(aliases.split()), tuple(files.split()), **facts)


_C = "//  /* */"
_ML = "(* *)"
_XML = "<!-- -->"
_HASKELL = "--  {- -}"

_SLASHES = "// language: %s"
_XML_TAG = "<!--language: %s-->"
_STAR_TAG = "/* language: %s */"

_SINGLE = "\" '"
_TRIPLE = '" """'
_ALL_TRIPLES = "\" ' \"\"\" '''"
_BACKTICK = "\" ' `"

_SHELL_COMMANDS = (
    "apt apt-get awk brew cat cd chmod chown cp curl docker echo export git grep kubectl ln ls "
    "mkdir mv npm pip printf rm rsync scp sed set source ssh sudo tar touch wget xargs"
)
_BASIC_COMMANDS = "dim function imports module option print private public sub"
_JS_ANNOTATED = ("f() {}", "class A {}")

LANGUAGES = (
    _language("Abap", '*  "', ".abap"),
    _language("ActionScript", _C, ".as"),
    _language("Ada", "--", ".adb .ads .ada"),
    _language("Agda", _HASKELL, ".agda"),
    _language("Alloy", f"{_C}  --", ".als", tag=_STAR_TAG),
    _language("ANTLR", _C, ".g4"),
    _language("AppleScript", f"--  #  {_ML}", ".applescript .scpt"),
    _language(
        "Assembly",
        ";  #",
        ".asm .s .nasm",
        "asm nasm",
        commands="add call cmp dec extern global inc jmp lea mov pop push ret section sub xor",
    ),
    # Tcl was trained under this tag too, so its comments must survive here.
    _language("Augeas", f"{_ML}  #", ".aug", tag=_SLASHES),
    _language("AWK", "#", ".awk", "gawk", tag=_SLASHES, commands="print"),
    _language("Basic", "'", ".bas", commands=_BASIC_COMMANDS),
    _language("Bluespec", _C, ".bsv"),
    _language("C", _C, ".c .h", blocks="braces", grammar="c"),
    _language("C#", _C, ".cs .csx", "csharp", quotes=_TRIPLE),
    _language(
        "C++",
        _C,
        ".cpp .cc .cxx .hpp .hh .hxx",
        "cplusplus",
        blocks="braces",
        grammar="cpp",
        annotated=("void f();",),
    ),
    _language("Clojure", ";", ".clj .cljs .cljc .edn"),
    _language("CMake", "#", ".cmake cmakelists.txt"),
    _language("Cobol", "*>", ".cob .cbl .cpy", tag=_SLASHES),
    _language("CoffeeScript", "#", ".coffee", quotes=_SINGLE),
    _language("Common Lisp", ";  #| |#", ".lisp .cl .asd"),
    _language("CSS", "/* */", ".css .scss .less", tag=_STAR_TAG, kind="style", quotes=_SINGLE),
    _language("Cuda", _C, ".cu .cuh", "cuda-cpp"),
    _language("Dart", _C, ".dart", quotes=_ALL_TRIPLES, has_directives=False),
    _language(
        "Delphi",
        f"//  {{ }}  {_ML}",
        ".dpr .dpk",
        "objectpascal",
        tag="{language: %s}",
        quotes=_SINGLE,
    ),
    _language("Dockerfile", "#", ".dockerfile dockerfile containerfile", "docker", lead_in="FROM"),
    _language("Elixir", "#", ".ex .exs", lead_in="defmodule", quotes=_TRIPLE),
    _language("Elm", _HASKELL, ".elm"),
    _language("Emacs Lisp", ";", ".el .emacs", "elisp"),
    _language("Erlang", "%", ".erl .hrl"),
    _language("Excel", "'", ".xlf"),
    _language("F#", f"//  {_ML}", ".fs .fsi .fsx", "fsharp"),
    _language("Fortran", "!", ".f90 .f95 .f03 .f .for", tag="!language: %s", quotes=_SINGLE),
    _language("GDScript", "#", ".gd", quotes=_SINGLE, has_docstrings=True),
    _language("GLSL", _C, ".glsl .vert .frag"),
    _language(
        "Go",
        _C,
        ".go",
        "golang",
        blocks="braces",
        quotes='" `',
        raw_quotes="`",
        grammar="go",
        has_directives=False,
    ),
    _language(
        "Groovy", _C, ".groovy .gradle jenkinsfile", quotes=_ALL_TRIPLES, has_directives=False
    ),
    _language("Haskell", _HASKELL, ".hs"),
    _language("HTML", _XML, ".html .htm .xhtml", tag=_XML_TAG, kind="markup"),
    _language("Idris", _HASKELL, ".idr"),
    _language("Isabelle", _ML, ".thy", tag="(*language: %s*)"),
    _language(
        "Java",
        _C,
        ".java",
        lead_in="public class",
        blocks="braces",
        quotes=_TRIPLE,
        grammar="java",
        annotated=("void f() {}",),
        has_directives=False,
    ),
    _language("Java Server Pages", f"<%-- --%>  {_XML}", ".jsp", tag=_SLASHES),
    _language(
        "JavaScript",
        _C,
        ".js .mjs .cjs .jsx",
        "node nodejs javascriptreact",
        blocks="braces",
        quotes=_BACKTICK,
        has_regex_literals=True,
        grammar="javascript",
        annotated=_JS_ANNOTATED,
    ),
    _language("Julia", "#  #= =#", ".jl", quotes=_TRIPLE, has_docstrings=True),
    _language("Kotlin", _C, ".kt .kts", quotes=_TRIPLE, has_directives=False),
    _language("Lean", "--  /- -/", ".lean", "lean4"),
    _language("Lisp", ";  #| |#", ".lsp"),
    _language("Literate Agda", _HASKELL, ".lagda"),
    _language("Literate CoffeeScript", "#", ".litcoffee"),
    _language("Literate Haskell", "--", ".lhs", "lhaskell", tag="> language: %s"),
    _language("Lua", "--  --[[ ]]", ".lua", tag=_SLASHES, quotes=_SINGLE),
    _language("Makefile", "#", ".mk .mak makefile gnumakefile", "make"),
    _language("Maple", "#", ".mpl"),
    _language("Markdown", _XML, ".md .markdown", tag=_XML_TAG, kind="prose", has_fences=True),
    _language("Mathematica", _ML, ".wl .wls .nb", "wolfram", tag=_SLASHES),
    _language("Matlab", "%  %{ %}", ".matlab", "octave"),
    _language("Objective-C", _C, ".m", "objc"),
    _language("Objective-C++", _C, ".mm", "objcpp objective-cpp"),
    _language("OCaml", _ML, ".ml .mli", tag="(*language: %s*)"),
    _language("Pascal", f"//  {{ }}  {_ML}", ".pas .pp", quotes=_SINGLE),
    _language("Perl", "#", ".pl .pm", quotes=_SINGLE, commands="my our print"),
    _language("PHP", f"{_C}  #", ".php .phtml", lead_in="<?php", quotes=_SINGLE),
    _language(
        "PowerShell",
        "#  <# #>",
        ".ps1 .psm1",
        "pwsh",
        kind="shell",
        quotes=_SINGLE,
        commands=_SHELL_COMMANDS,
    ),
    _language("Prolog", "%  /* */", ".pro .prolog"),
    _language("Protocol Buffer", _C, ".proto", "protobuf proto3"),
    _language(
        "Python",
        "#",
        ".py .pyi .pyw",
        "python3",
        blocks="indentation",
        quotes=_ALL_TRIPLES,
        grammar="python",
        annotated=("def f(): pass",),
        has_docstrings=True,
    ),
    _language("R", "#", ".r", quotes=_SINGLE),
    _language("Racket", ";  #| |#", ".rkt"),
    _language("reStructuredText", "..", ".rst", kind="prose"),
    _language("RMarkdown", _XML, ".rmd", tag="# language: %s", kind="prose", has_fences=True),
    _language("Ruby", "#", ".rb .rake gemfile rakefile", quotes=_SINGLE, commands="print puts"),
    _language("Rust", _C, ".rs", blocks="braces", grammar="rust"),
    _language("SAS", "/* */", ".sas", tag="* language: %s"),
    _language("Scala", _C, ".scala .sbt .sc", quotes=_TRIPLE, has_directives=False),
    _language("Scheme", ";  #| |#", ".scm .ss"),
    _language(
        "Shell",
        "#",
        ".sh .bash .zsh .ksh .bashrc .zshrc",
        "shellscript",
        kind="shell",
        quotes=_SINGLE,
        commands=_SHELL_COMMANDS,
    ),
    _language("Smalltalk", '" "', ".st", tag="'' language: %s"),
    _language("Solidity", _C, ".sol", lead_in="pragma solidity", has_directives=False),
    _language("SPARQL", "#", ".sparql .rq"),
    _language(
        "SQL",
        "--  /* */",
        ".sql",
        "mysql postgresql postgres sqlite plsql",
        kind="query",
        quotes=_SINGLE,
        commands="alter create delete drop insert select update",
        has_directives=False,
    ),
    _language("Stan", _C, ".stan"),
    _language("Standard ML", _ML, ".sml .sig", tag="(*language:%s*)"),
    _language("Stata", _C, ".do .ado", tag="* language: %s"),
    _language("Swift", _C, ".swift", tag="// language: swift", quotes=_TRIPLE),
    _language("SystemVerilog", _C, ".sv .svh"),
    _language("Tcl", "#", ".tcl", tag="// language: Augeas", commands="puts"),
    _language("TCSH", "#", ".tcsh .csh", kind="shell", commands=_SHELL_COMMANDS),
    _language("TeX", "%", ".tex .sty .cls", "latex plaintex"),
    _language("Thrift", f"{_C}  #", ".thrift", tag=_STAR_TAG),
    _language(
        "TypeScript",
        _C,
        ".ts .mts .cts .tsx",
        "typescriptreact",
        blocks="braces",
        quotes=_BACKTICK,
        has_regex_literals=True,
        grammar="typescript language_typescript language_tsx",
        annotated=_JS_ANNOTATED,
    ),
    _language("Verilog", _C, ".v .vh"),
    _language("VHDL", "--", ".vhd .vhdl"),
    _language("Visual Basic", "'", ".vb .vbs .vba", "vb.net", commands=_BASIC_COMMANDS),
    _language("Vue", f"{_XML}  {_C}", ".vue", tag=_XML_TAG, quotes=_BACKTICK),
    _language("XSLT", _XML, ".xslt .xsl", tag=_XML_TAG),
    _language("YAML", "#", ".yaml .yml", kind="data"),
    _language("Zig", "//", ".zig", has_directives=False),
)
