"""The languages of CodeGeeX2: each one's tag as it was trained, and its real comment syntax."""

import difflib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from geexmlx.errors import RequestError


@dataclass(frozen=True)
class Language:
    name: str
    tag: str
    comments: tuple[tuple[str, str], ...]
    """Opening and closing markers; a line comment has no closing one. We write the first kind."""
    aliases: tuple[str, ...]
    files: tuple[str, ...]
    """Extensions, with their dot, and whole file names."""
    lead_in: str
    """The start of a program, which keeps a model from writing more comments or other languages."""

    def comment(self, text: str) -> str:
        opening, closing = self.comments[0]
        if closing:  # the text must not end its own comment
            text = text.replace(closing, " ".join(closing) if len(closing) > 1 else " ")
        return " ".join(filter(None, (opening, text.rstrip(), closing)))


_C = "//  /* */"
_ML = "(* *)"
_XML = "<!-- -->"
_HASKELL = "--  {- -}"


def _language(
    name: str, comments: str, files: str, aliases: str = "", *, tag: str = "", lead_in: str = ""
) -> Language:
    """`comments` has two spaces between kinds. `tag` is needed where the first kind won't do."""
    kinds = tuple(kind.partition(" ")[::2] for kind in comments.split("  "))
    template = tag or f"{kinds[0][0]} language: %s"
    trained = template.replace("%s", name)
    return Language(name, trained, kinds, tuple(aliases.split()), tuple(files.split()), lead_in)


_SLASHES = "// language: %s"
_XML_TAG = "<!--language: %s-->"
_STAR_TAG = "/* language: %s */"

LANGUAGES = (
    _language("Abap", '*  "', ".abap"),
    _language("ActionScript", _C, ".as"),
    _language("Ada", "--", ".adb .ads .ada"),
    _language("Agda", _HASKELL, ".agda"),
    _language("Alloy", f"{_C}  --", ".als", tag=_STAR_TAG),
    _language("ANTLR", _C, ".g4"),
    _language("AppleScript", f"--  #  {_ML}", ".applescript .scpt"),
    _language("Assembly", ";  #", ".asm .s .nasm", "asm nasm"),
    # Tcl was trained under this tag too, so its comments must survive here.
    _language("Augeas", f"{_ML}  #", ".aug", tag=_SLASHES),
    _language("AWK", "#", ".awk", "gawk", tag=_SLASHES),
    _language("Basic", "'", ".bas"),
    _language("Bluespec", _C, ".bsv"),
    _language("C", _C, ".c .h"),
    _language("C#", _C, ".cs .csx", "csharp"),
    _language("C++", _C, ".cpp .cc .cxx .hpp .hh .hxx", "cplusplus"),
    _language("Clojure", ";", ".clj .cljs .cljc .edn"),
    _language("CMake", "#", ".cmake cmakelists.txt"),
    _language("Cobol", "*>", ".cob .cbl .cpy", tag=_SLASHES),
    _language("CoffeeScript", "#", ".coffee"),
    _language("Common Lisp", ";  #| |#", ".lisp .cl .asd"),
    _language("CSS", "/* */", ".css .scss .less", tag=_STAR_TAG),
    _language("Cuda", _C, ".cu .cuh", "cuda-cpp"),
    _language("Dart", _C, ".dart"),
    _language("Delphi", f"//  {{ }}  {_ML}", ".dpr .dpk", "objectpascal", tag="{language: %s}"),
    _language("Dockerfile", "#", ".dockerfile dockerfile containerfile", "docker", lead_in="FROM"),
    _language("Elixir", "#", ".ex .exs", lead_in="defmodule"),
    _language("Elm", _HASKELL, ".elm"),
    _language("Emacs Lisp", ";", ".el .emacs", "elisp"),
    _language("Erlang", "%", ".erl .hrl"),
    _language("Excel", "'", ".xlf"),
    _language("F#", f"//  {_ML}", ".fs .fsi .fsx", "fsharp"),
    _language("Fortran", "!", ".f90 .f95 .f03 .f .for", tag="!language: %s"),
    _language("GDScript", "#", ".gd"),
    _language("GLSL", _C, ".glsl .vert .frag"),
    _language("Go", _C, ".go", "golang"),
    _language("Groovy", _C, ".groovy .gradle jenkinsfile"),
    _language("Haskell", _HASKELL, ".hs"),
    _language("HTML", _XML, ".html .htm .xhtml", tag=_XML_TAG),
    _language("Idris", _HASKELL, ".idr"),
    _language("Isabelle", _ML, ".thy", tag="(*language: %s*)"),
    _language("Java", _C, ".java", lead_in="public class"),
    _language("Java Server Pages", f"<%-- --%>  {_XML}", ".jsp", tag=_SLASHES),
    _language("JavaScript", _C, ".js .mjs .cjs .jsx", "node nodejs javascriptreact"),
    _language("Julia", "#  #= =#", ".jl"),
    _language("Kotlin", _C, ".kt .kts"),
    _language("Lean", "--  /- -/", ".lean", "lean4"),
    _language("Lisp", ";  #| |#", ".lsp"),
    _language("Literate Agda", _HASKELL, ".lagda"),
    _language("Literate CoffeeScript", "#", ".litcoffee"),
    _language("Literate Haskell", "--", ".lhs", "lhaskell", tag="> language: %s"),
    _language("Lua", "--  --[[ ]]", ".lua", tag=_SLASHES),
    _language("Makefile", "#", ".mk .mak makefile gnumakefile", "make"),
    _language("Maple", "#", ".mpl"),
    _language("Markdown", _XML, ".md .markdown", tag=_XML_TAG),
    _language("Mathematica", _ML, ".wl .wls .nb", "wolfram", tag=_SLASHES),
    _language("Matlab", "%  %{ %}", ".matlab", "octave"),
    _language("Objective-C", _C, ".m", "objc"),
    _language("Objective-C++", _C, ".mm", "objcpp objective-cpp"),
    _language("OCaml", _ML, ".ml .mli", tag="(*language: %s*)"),
    _language("Pascal", f"//  {{ }}  {_ML}", ".pas .pp"),
    _language("Perl", "#", ".pl .pm"),
    _language("PHP", f"{_C}  #", ".php .phtml", lead_in="<?php"),
    _language("PowerShell", "#  <# #>", ".ps1 .psm1", "pwsh"),
    _language("Prolog", "%  /* */", ".pro .prolog"),
    _language("Protocol Buffer", _C, ".proto", "protobuf proto3"),
    _language("Python", "#", ".py .pyi .pyw", "python3"),
    _language("R", "#", ".r"),
    _language("Racket", ";  #| |#", ".rkt"),
    _language("reStructuredText", "..", ".rst"),
    _language("RMarkdown", _XML, ".rmd", tag="# language: %s"),
    _language("Ruby", "#", ".rb .rake gemfile rakefile"),
    _language("Rust", _C, ".rs"),
    _language("SAS", "/* */", ".sas", tag="* language: %s"),
    _language("Scala", _C, ".scala .sbt .sc"),
    _language("Scheme", ";  #| |#", ".scm .ss"),
    _language("Shell", "#", ".sh .bash .zsh .ksh .bashrc .zshrc", "shellscript"),
    _language("Smalltalk", '" "', ".st", tag="'' language: %s"),
    _language("Solidity", _C, ".sol", lead_in="pragma solidity"),
    _language("SPARQL", "#", ".sparql .rq"),
    _language("SQL", "--  /* */", ".sql", "mysql postgresql postgres sqlite plsql"),
    _language("Stan", _C, ".stan"),
    _language("Standard ML", _ML, ".sml .sig", tag="(*language:%s*)"),
    _language("Stata", _C, ".do .ado", tag="* language: %s"),
    _language("Swift", _C, ".swift", tag="// language: swift"),
    _language("SystemVerilog", _C, ".sv .svh"),
    _language("Tcl", "#", ".tcl", tag="// language: Augeas"),
    _language("TCSH", "#", ".tcsh .csh"),
    _language("TeX", "%", ".tex .sty .cls", "latex plaintex"),
    _language("Thrift", f"{_C}  #", ".thrift", tag=_STAR_TAG),
    _language("TypeScript", _C, ".ts .mts .cts .tsx", "typescriptreact"),
    _language("Verilog", _C, ".v .vh"),
    _language("VHDL", "--", ".vhd .vhdl"),
    _language("Visual Basic", "'", ".vb .vbs .vba", "vb.net"),
    _language("Vue", f"{_XML}  {_C}", ".vue", tag=_XML_TAG),
    _language("XSLT", _XML, ".xslt .xsl", tag=_XML_TAG),
    _language("YAML", "#", ".yaml .yml"),
    _language("Zig", "//", ".zig"),
)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


_BY_FILE = {file: language for language in LANGUAGES for file in language.files}
_BY_NAME = {_key(file.lstrip(".")): language for file, language in _BY_FILE.items()} | {
    _key(name): language for language in LANGUAGES for name in (*language.aliases, language.name)
}


def language_named(name: str) -> Language | None:
    """By its name, an alias, an editor's language id or an extension, in any case."""
    return _BY_NAME.get(_key(name).lstrip("."))


def require_language(name: str) -> Language:
    if language := language_named(name):
        return language
    close = difflib.get_close_matches(_key(name)[:40], _BY_NAME, n=6, cutoff=0.55)
    nearest = list(dict.fromkeys(_BY_NAME[key].name for key in close))[:3]
    advice = f"Did you mean {' or '.join(nearest)}?" if nearest else "Try Python, Java or C++."
    raise RequestError(f"Unknown language {name[:40]!r}. {advice}")


def language_of_file(path: str) -> Language | None:
    file = PurePosixPath(path.replace("\\", "/").lower())
    return _BY_FILE.get(file.name) or _BY_FILE.get(file.suffix)


def language_of_script(text: str) -> Language | None:
    """From a first line such as `#!/usr/bin/env python3`."""
    found = re.match(r"#!\s*\S*/(?:env +(?:-S +)?)?([a-z]+)|<\?(php)", text)
    return language_named(found[1] or found[2]) if found else None


_TAG = re.compile(
    r"[ \t]*(?P<marker>[#/;%*!'\"<>({.-]{0,4})[ \t]*language[ \t]*[:：][ \t]*(?P<name>.*?)"
    r"[ \t]*(?:-->|\*/|\*\)|\})?[ \t]*",
    re.IGNORECASE,
)


def read_tag(line: str) -> tuple[str, str] | None:
    """The comment marker and the name in a tag line, however it was typed."""
    found = _TAG.fullmatch(line) if len(line) < 2000 else None
    return (found["marker"], found["name"]) if found else None


def language_of_tag(text: str) -> Language | None:
    """From a whole first line that is a tag in a comment."""
    marker, name = read_tag(text[: max(0, text.find("\n", 0, 200))]) or ("", "")
    return language_named(name) if marker else None
