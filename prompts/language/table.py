"""Lists the languages. Code elsewhere asks a row for a fact, and never compares a name.

The tags are spelt exactly as CodeGeeX2 was trained on them, mistakes included.
"""

from geexmlx.prompts.language import literals as lit
from geexmlx.prompts.language.facts import Language, row
from geexmlx.prompts.language.untrained import UNTRAINED

__all__ = ["LANGUAGES", "Language"]

_C = "//  /* */"
_ML = "(* *)"
_XML = "<!-- -->"
_HASKELL = "--  {- -}"

_SLASHES = "// language: %s"
_XML_TAG = "<!--language: %s-->"
_STAR_TAG = "/* language: %s */"

_ANYTHING = r"\S"
"""The gaps of a grammar that knows only some dialects. It can prove code right, but not wrong."""
_MACROS = r"\b[A-Z_]{2}|^\s*#|\\$"

_SHELL_COMMANDS = (
    "apt apt-get awk brew cat cd chmod chown cp curl docker echo export git grep kubectl ln ls "
    "mkdir mv npm pip printf rm rsync scp sed set source ssh sudo tar touch wget xargs"
)
_BASIC_COMMANDS = "dim function imports module option print private public sub"

LANGUAGES = (
    row("Abap", '*  "', ".abap", strings=lit.PLAIN_QUOTES),
    row("ActionScript", _C, ".as", strings=lit.JS_STRINGS),
    row("Ada", "--", ".adb .ads .ada", strings=lit.PLAIN_DOUBLE),
    row("Agda", _HASKELL, ".agda", strings=lit.ML_STRINGS),
    row("Alloy", f"{_C}  --", ".als", tag=_STAR_TAG),
    row("ANTLR", _C, ".g4", strings=lit.BOTH_QUOTES),
    row("AppleScript", f"--  #  {_ML}", ".applescript .scpt", strings=lit.ML_STRINGS),
    row("Assembly", ";  #", ".asm .s .nasm", "asm nasm",
        commands="add call cmp dec extern global inc jmp lea mov pop push ret section sub xor",
        strings=lit.BOTH_QUOTES, has_free_text=True),
    # Tcl was trained under this tag too, so its comments must survive here.
    row("Augeas", f"{_ML}  #", ".aug", tag=_SLASHES),
    row("AWK", "#", ".awk", "gawk", tag=_SLASHES, commands="print", strings=lit.PERL_STRINGS),
    row("Basic", "'", ".bas", commands=_BASIC_COMMANDS, strings=lit.PLAIN_DOUBLE),
    row("Bluespec", _C, ".bsv"),
    # A `.h` file may hold C++.
    row("C", _C, ".c .h", blocks="braces", grammar="c cpp", grammar_gaps=_MACROS),
    row("C#", _C, ".cs .csx", "csharp", strings=lit.CSHARP_STRINGS, grammar="c_sharp",
        grammar_gaps=r"^\s*#"),
    row("C++", _C, ".cpp .cc .cxx .hpp .hh .hxx", "cplusplus", blocks="braces", grammar="cpp",
        strings=lit.CPP_STRINGS, grammar_gaps=_MACROS),
    row("Clojure", ";", ".clj .cljs .cljc .edn", "clojurescript", strings=lit.LISP_STRINGS),
    row("CMake", "#", ".cmake cmakelists.txt", strings=lit.LISP_STRINGS),
    row("Cobol", "*>", ".cob .cbl .cpy", tag=_SLASHES, strings=lit.PLAIN_QUOTES),
    row("CoffeeScript", "#", ".coffee", strings=lit.PYTHON_STRINGS),
    row("Common Lisp", ";  #| |#", ".lisp .cl .asd", strings=lit.LISP_STRINGS),
    row("CSS", "/* */", ".css .scss .less", "sass postcss stylus", tag=_STAR_TAG,
        kind="style", strings=lit.BOTH_QUOTES, grammar="css", grammar_gaps=_ANYTHING),
    row("Cuda", _C, ".cu .cuh", "cuda-cpp", strings=lit.CPP_STRINGS),
    row("Dart", _C, ".dart", has_directives=False, strings=lit.DART_STRINGS),
    row("Delphi", f"//  {{ }}  {_ML}", ".dpr .dpk", "objectpascal", tag="{language: %s}",
        strings=lit.PLAIN_QUOTES),
    row("Dockerfile", "#", ".dockerfile dockerfile containerfile", "docker", lead_in="FROM",
        strings=lit.SHELL_STRINGS, has_free_text=True, has_case_patterns=True,
        is_configuration=True),
    row("Elixir", "#", ".ex .exs", lead_in="defmodule", strings=lit.ELIXIR_STRINGS),
    row("Elm", _HASKELL, ".elm", strings=lit.ML_STRINGS),
    row("Emacs Lisp", ";", ".el .emacs", "elisp", strings=lit.EMACS_STRINGS),
    row("Erlang", "%", ".erl .hrl", strings=lit.ERLANG_STRINGS),
    row("Excel", "'", ".xlf", strings=lit.PLAIN_DOUBLE),
    row("F#", f"//  {_ML}", ".fs .fsi .fsx", "fsharp", strings=lit.ML_STRINGS),
    row("Fortran", "!", ".f90 .f95 .f03 .f .for", "fortranfreeform", tag="!language: %s",
        strings=lit.PLAIN_QUOTES),
    row("GDScript", "#", ".gd", has_docstrings=True, strings=lit.PYTHON_STRINGS),
    row("GLSL", _C, ".glsl .vert .frag"),
    row("Go", _C, ".go", "golang", blocks="braces", grammar="go", has_directives=False,
        strings=lit.GO_STRINGS),
    row("Groovy", _C, ".groovy .gradle jenkinsfile", has_directives=False,
        strings=lit.DART_STRINGS),
    row("Haskell", _HASKELL, ".hs", strings=lit.ML_STRINGS),
    row("HTML", _XML, ".html .htm .xhtml", tag=_XML_TAG, kind="markup", strings=lit.MARKUP_STRINGS,
        grammar="html", grammar_gaps=_ANYTHING),
    row("Idris", _HASKELL, ".idr", strings=lit.ML_STRINGS),
    row("Isabelle", _ML, ".thy", tag="(*language: %s*)", strings=lit.ML_STRINGS),
    row("Java", _C, ".java", lead_in="public class", blocks="braces", grammar="java",
        has_directives=False, strings=lit.JAVA_STRINGS),
    row("Java Server Pages", f"<%-- --%>  {_XML}", ".jsp", tag=_SLASHES,
        strings=lit.MARKUP_STRINGS, kind="markup"),
    row("JavaScript", _C, ".js .mjs .cjs .jsx", "node nodejs javascriptreact javascript.jsx",
        blocks="braces", grammar="javascript", strings=lit.JS_STRINGS,
        grammar_gaps=r"\b(?:class|for|default)="),
    row("Julia", "#  #= =#", ".jl", has_docstrings=True, strings=lit.ML_STRINGS),
    row("Kotlin", _C, ".kt .kts", has_directives=False, strings=lit.KOTLIN_STRINGS,
        grammar="kotlin", has_splats=True),
    row("Lean", "--  /- -/", ".lean", "lean4", strings=lit.ML_STRINGS),
    row("Lisp", ";  #| |#", ".lsp", strings=lit.LISP_STRINGS),
    row("Literate Agda", _HASKELL, ".lagda", has_free_text=True),
    row("Literate CoffeeScript", "#", ".litcoffee", has_free_text=True),
    row("Literate Haskell", "--", ".lhs", "lhaskell", tag="> language: %s", has_free_text=True),
    row("Lua", "--  --[[ ]]", ".lua", "luau", tag=_SLASHES, strings=lit.LUA_STRINGS, grammar="lua"),
    row("Makefile", "#", ".mk .mak makefile gnumakefile", "make", has_free_text=True,
        has_case_patterns=True, needs_tabs=True, grammar="make", grammar_gaps=_ANYTHING),
    row("Maple", "#", ".mpl", strings=lit.ML_STRINGS),
    row("Markdown", _XML, ".md .markdown .mdx .qmd", "quarto juliamarkdown", tag=_XML_TAG,
        kind="prose", has_fences=True, strings=lit.FENCES, grammar="markdown",
        grammar_gaps=_ANYTHING),
    row("Mathematica", _ML, ".wl .wls .nb", "wolfram", tag=_SLASHES, strings=lit.ML_STRINGS),
    row("Matlab", "%  %{ %}", ".matlab", "octave", strings=lit.PLAIN_QUOTES),
    row("Objective-C", _C, ".m", "objc"),
    row("Objective-C++", _C, ".mm", "objcpp objective-cpp", strings=lit.CPP_STRINGS),
    row("OCaml", _ML, ".ml .mli", tag="(*language: %s*)", strings=lit.ML_STRINGS),
    row("Pascal", f"//  {{ }}  {_ML}", ".pas .pp", strings=lit.PLAIN_QUOTES),
    row("Perl", "#", ".pl .pm", "perl6 raku", commands="my our print", strings=lit.PERL_STRINGS,
        has_free_text=True),
    row("PHP", f"{_C}  #", ".php .phtml", lead_in="<?php", strings=lit.PHP_STRINGS,
        grammar="php:language_php_only", grammar_gaps=r"<\?|\?>"),
    row("PowerShell", "#  <# #>", ".ps1 .psm1", "pwsh", kind="shell", commands=_SHELL_COMMANDS,
        strings=lit.POWERSHELL_STRINGS),
    row("Prolog", "%  /* */", ".pro .prolog", strings=lit.LONG_QUOTES),
    row("Protocol Buffer", _C, ".proto", "protobuf proto3", strings=lit.BOTH_QUOTES),
    row("Python", "#", ".py .pyi .pyw", "python3", blocks="indentation", grammar="python",
        has_docstrings=True, strings=lit.PYTHON_STRINGS, grammar_gaps=r"(?:^|=)\s*[%!?]|\?$",
        has_splats=True),
    row("R", "#", ".r", strings=lit.LONG_QUOTES),
    row("Racket", ";  #| |#", ".rkt", strings=lit.LISP_STRINGS),
    row("reStructuredText", "..", ".rst", kind="prose", strings=()),
    row("RMarkdown", _XML, ".rmd", tag="# language: %s", kind="prose", has_fences=True,
        strings=lit.FENCES),
    row("Ruby", "#", ".rb .rake gemfile rakefile", commands="print puts", strings=lit.RUBY_STRINGS,
        grammar="ruby", has_splats=True),
    row("Rust", _C, ".rs", blocks="braces", grammar="rust", strings=lit.RUST_STRINGS),
    row("SAS", "/* */", ".sas", tag="* language: %s", strings=lit.PLAIN_QUOTES),
    row("Scala", _C, ".scala .sbt .sc", has_directives=False, strings=lit.KOTLIN_STRINGS),
    row("Scheme", ";  #| |#", ".scm .ss", strings=lit.LISP_STRINGS),
    row("Shell", "#", ".sh .bash .zsh .ksh .bashrc .zshrc", "shellscript", kind="shell",
        commands=_SHELL_COMMANDS, strings=lit.SHELL_STRINGS, has_case_patterns=True,
        grammar="bash", grammar_gaps=_ANYTHING),
    row("Smalltalk", '" "', ".st", tag="'' language: %s", strings=lit.PLAIN_QUOTES),
    row("Solidity", _C, ".sol", lead_in="pragma solidity", has_directives=False,
        strings=lit.BOTH_QUOTES),
    row("SPARQL", "#", ".sparql .rq", strings=lit.PYTHON_STRINGS),
    row("SQL", "--  /* */", ".sql", "mysql postgresql postgres sqlite plsql", kind="query",
        commands="alter create delete drop insert select update", has_directives=False,
        strings=lit.SQL_STRINGS, grammar="sql", grammar_gaps=_ANYTHING),
    row("Stan", _C, ".stan"),
    row("Standard ML", _ML, ".sml .sig", tag="(*language:%s*)", strings=lit.ML_STRINGS),
    row("Stata", _C, ".do .ado", tag="* language: %s", strings=lit.PLAIN_QUOTES),
    row("Swift", _C, ".swift", tag="// language: swift", strings=lit.SWIFT_STRINGS,
        grammar="swift", grammar_gaps=r"^\s*#"),
    row("SystemVerilog", _C, ".sv .svh"),
    row("Tcl", "#", ".tcl", tag="// language: Augeas", commands="puts", strings=lit.LISP_STRINGS,
        has_free_text=True),
    row("TCSH", "#", ".tcsh .csh", kind="shell", commands=_SHELL_COMMANDS,
        strings=lit.SHELL_STRINGS, has_free_text=True, has_case_patterns=True),
    row("TeX", "%", ".tex .sty .cls", "latex plaintex", strings=(lit.ESCAPED,), has_free_text=True,
        has_environments=True),
    row("Thrift", f"{_C}  #", ".thrift", tag=_STAR_TAG, strings=lit.BOTH_QUOTES),
    row("TypeScript", _C, ".ts .mts .cts .tsx", "typescriptreact typescript.tsx", blocks="braces",
        grammar="typescript:language_typescript typescript:language_tsx",
        strings=lit.JS_STRINGS),
    row("Verilog", _C, ".v .vh"),
    row("VHDL", "--", ".vhd .vhdl", strings=lit.PLAIN_DOUBLE),
    row("Visual Basic", "'", ".vb .vbs .vba", "vb.net", commands=_BASIC_COMMANDS,
        strings=lit.PLAIN_DOUBLE),
    row("Vue", _XML, ".vue", "vue-html", tag=_XML_TAG, strings=lit.MARKUP_STRINGS, kind="markup"),
    row("XSLT", _XML, ".xslt .xsl", tag=_XML_TAG, strings=lit.MARKUP_STRINGS, kind="markup"),
    row("YAML", "#", ".yaml .yml", "dockercompose helm ansible github-actions-workflow",
        kind="data", strings=lit.YAML_STRINGS, has_free_text=True, grammar="yaml",
        grammar_gaps=r"\{[{%]|^\t", is_configuration=True),
    row("Zig", "//", ".zig", has_directives=False, strings=lit.ZIG_STRINGS),
    *UNTRAINED,
)  # fmt: skip
