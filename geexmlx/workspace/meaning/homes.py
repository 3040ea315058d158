"""Finds where a name that a document lacks can be imported from."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from geexmlx.prompts.names.importing import Home
from geexmlx.prompts.names.symbols import Source, Symbol
from geexmlx.workspace.meaning.insight import Insight, Spot

_MOST_USERS = 12  # files that mention the name
_MAJORITY = 0.75
_MOST_HOMES = 12  # past a few, none is likely enough to be imported
_JAVASCRIPT = re.compile(r"\.[cm]?jsx?$")
_SCRIPT_EXTENSION = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")


def homes_of(name: str, member: str, spot: Spot, insight: Insight) -> list[Home]:
    """Lists the modules that a name could be imported from, by the best evidence that finds any.

    `member` is the name after its dot, if it has one. A clear majority is returned alone.
    """
    for find in (_as_others_import_it, _in_project, _in_imported_modules, _in_libraries):
        homes = (it for it in find(name, spot, insight) if _has_member(it, member, spot))
        if counts := Counter(islice(homes, _MOST_HOMES)):
            best, count = counts.most_common(1)[0]
            return [best] if count >= _MAJORITY * counts.total() else list(counts)
    return []


def _has_member(home: Home, member: str, spot: Spot) -> bool:
    """Whether a home fits the way its name is used.

    A word such as `time` or `path` is taken for a module only if that module has the `member`.
    """
    if home.taken:
        return True
    module = spot.world.module(home.module, spot.view.source)
    return bool(member) and (
        module is None or member in spot.resolver.lookup.members(module).by_name
    )


def _as_others_import_it(name: str, spot: Spot, insight: Insight) -> Iterator[Home]:
    own = spot.view.source
    users = insight.search.files_mentioning(name)[:_MOST_USERS]
    for source in filter(None, map(insight.search.source, users)):
        for each in source.by_name.get(name, ()):
            is_of_class = own.naming.modules == "java" and not each.declared.islower()
            if each.kind != "import" or not each.declared or is_of_class or source.path == own.path:
                continue
            if not each.declared.startswith("."):
                yield Home(each.declared, each.initial)
                continue
            module = spot.world.module(each.declared, source)
            if module and module.sources and module.sources[0].path != own.path:
                yield Home(_spelling(module.sources[0], own), each.initial)


def _in_project(name: str, spot: Spot, insight: Insight) -> Iterator[Home]:
    own = spot.view.source
    for source in spot.world.declaring(name) if own.naming.modules != "go" else ():
        is_test = "test" in source.path.lower() and "test" not in own.path.lower()
        symbol = source.by_name[name][0]
        is_only_a_type = symbol.kind == "alias" or "interface" in symbol.modifiers
        if source.path == own.path or is_test or (is_only_a_type and _JAVASCRIPT.search(own.path)):
            continue
        if _is_importable(symbol, source):
            is_default = any(each.initial == name for each in source.by_name.get("default", ()))
            yield Home(_spelling(source, own), "default" if is_default else name)


def _is_importable(symbol: Symbol, source: Source) -> bool:
    if source.naming.modules == "node":
        return "export" in symbol.modifiers
    if source.naming.modules == "java":
        return bool(source.top.name) and "public " in symbol.signature
    # A script's variable, such as `app` or `logger`, is seldom the one that is meant.
    return symbol.name[0] != "_" and (symbol.kind != "value" or symbol.name[0].isupper())


def _in_imported_modules(name: str, spot: Spot, insight: Insight) -> Iterator[Home]:
    own = spot.view.source
    if own.naming.modules in ("python", "node"):
        imports = own.top.members_of_kind("import")
        for module in dict.fromkeys(each.declared for each in imports if each.initial):
            if _offers(module, name, spot):
                yield Home(module, name)


def _offers(module_name: str, name: str, spot: Spot) -> bool:
    """Whether a module offers a name to others, and does not just import it for its own use."""
    module = spot.world.module(module_name, spot.view.source)
    symbol = spot.resolver.lookup.members(module).by_name.get(name) if module else None
    if symbol is None or name[0] == "_":
        return False
    if spot.view.source.naming.modules == "node":
        return "export" in symbol.modifiers
    if symbol.kind != "import":
        return symbol.kind != "value" or name[0].isupper()
    is_relative = symbol.declared.startswith(".")
    return bool(symbol.initial) and (
        is_relative or module_name.partition(".")[0] in symbol.declared
    )


def _in_libraries(name: str, spot: Spot, insight: Insight) -> Iterator[Home]:
    kind = insight.naming.modules
    if kind == "python":
        if name in sys.stdlib_module_names:
            yield Home(name, "")
        elif module := next(
            (it for it in insight.naming.usual_modules if _offers(it, name, spot)), None
        ):
            yield Home(module, name)
        return
    packages = [package for package, names in insight.listing().items() if f" {name} " in names]
    if kind == "java":
        public = [it for it in packages if not re.search(r"\b(?:internal|impl|shaded)\b", it)]
        usual = [
            it
            for it in public
            if it.startswith("java.") and it not in ("java.sql", "java.security")
        ]
        packages = usual or public
    yield from (Home(package, name if kind == "java" else "") for package in packages)


def _spelling(target: Source, own: Source) -> str:
    """Spells the module `target` as `own` would import it, going by the imports that it has."""
    if own.naming.modules == "java":
        return target.top.name
    spellings = [each.declared for each in own.top.members_of_kind("import")]
    relative = [each for each in spellings if each.startswith(".")]
    path = re.sub(r"(?:/__init__)?\.pyi?$", "", _SCRIPT_EXTENSION.sub("", target.path))
    from_here = posixpath.relpath(f"/{path}", f"/{posixpath.dirname(own.path)}")
    if own.naming.modules == "node":
        spelling = from_here if from_here.startswith("..") else f"./{from_here}"
        has_extension = any(each.endswith(".js") for each in relative)
        return f"{spelling}.js" if has_extension else spelling.removesuffix("/index")
    parts = path.split("/")
    if relative and parts[0] == own.path.partition("/")[0]:
        steps = [each for each in from_here.split("/") if each != "."]
        return "." * (1 + steps.count("..")) + ".".join(each for each in steps if each != "..")
    tops = {each.partition(".")[0] for each in spellings}
    start = next((at for at in reversed(range(len(parts))) if parts[at] == "src"), -1) + 1
    return ".".join(parts[next((at for at, it in enumerate(parts[:-1]) if it in tops), start) :])
