"""Finds the declarations of a name: in scopes, in modules, and along imports."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from geexmlx.prompts.names.meanings import Declaration, Meaning, Members, Scope
from geexmlx.prompts.names.symbols import Module, Source, Symbol, World

Target = Declaration | Meaning
"""The declaration or module that a name leads to.

An import that leads nowhere is its own target.
"""

_MOST_STEPS = 3000  # for one question
_MOST_STARRED_SYMBOLS = 10_000
"""Imports of `*` can lead through a whole project. Past this, a module's names are left open."""


class TooInvolved(Exception):
    """A question has taken too many steps, as declarations that lead to each other do."""


@dataclass
class _Seen:
    """What one walk along imports of `*` has been through."""

    paths: set[str] = field(default_factory=set)
    starred_symbols: int = 0


class Lookup:
    def __init__(self, world: World) -> None:
        self._world = world
        self.steps_left = _MOST_STEPS

    def begin_question(self) -> None:
        self.steps_left = _MOST_STEPS

    def spend(self) -> None:
        """Counts one step of the question in hand, and raises `TooInvolved` after too many."""
        self.steps_left -= 1
        if self.steps_left < 0:
            raise TooInvolved

    def local(self, name: str, scope: Scope, depth: int) -> list[Target]:
        """Finds a name in the function or block `scope.around[depth]`."""
        block, found = scope.around[depth], list[Target]()
        outer = scope.up_to(depth + 1)
        for symbol in block.members:
            is_hoisted = symbol.kind not in ("value", "import")
            if symbol.name == name and (is_hoisted or symbol.end <= scope.offset):
                found += self.followed(symbol, replace(outer, offset=symbol.start))
        return found

    def top_level(self, name: str, source: Source) -> list[Target]:
        """Finds a name among all that a file sees outside its own types and functions."""
        naming = source.naming
        if source.is_library and naming.modules == "node":
            # TypeScript's own files each add to the same types.
            prelude = self._world.module(naming.prelude, source)
            if prelude and source in prelude.sources:
                return self.in_module(name, prelude)
        if found := self._in_source(name, source, _Seen()):
            return found
        if naming.modules == "java":
            packages = filter(None, (source.top.name, naming.prelude))
            names = [f"{each}.{name}" for each in packages] + [name] * (not source.top.name)
            return next(filter(None, (self.java_class(each, source) for each in names)), [])
        if naming.modules == "by name":
            sources = list(islice(self._world.declaring(name), 1))
            return [target for each in sources for target in self._in_source(name, each, _Seen())]
        if naming.modules == "go" and (found := self.in_module(name, self._world.package(source))):
            return found
        prelude = self._world.module(naming.prelude, source)
        return self.in_module(name, prelude) if prelude else []

    def sees_all_names(self, source: Source, *, only_classes: bool = False) -> bool:
        """Tells whether all the names that a file sees at its top level are known.

        For Java's classes it is enough to know a class from which the file imports `*`. For its
        other names that is not, since the class may inherit some.
        """
        if source.naming.modules == "java":
            homes = ("java.lang", *(each.declared for each in source.by_name.get("*", ())))
            return all(
                self._world.module(f"{each}.*", source)
                or (only_classes and self._java_import(each, source))
                for each in homes
            )
        modules = [self._world.package(source), self._world.module(source.naming.prelude, source)]
        return all(each and self.members(each).is_closed for each in modules)

    def in_module(self, name: str, module: Module, seen: _Seen | None = None) -> list[Target]:
        seen, found = seen or _Seen(), list[Target]()
        for source in module.sources:
            has_own_imports = source.naming.modules in ("go", "java")
            symbols = source.by_name.get(name, ())
            if not has_own_imports:
                found += self._in_source(name, source, seen)
            else:
                found += [Declaration(it, Scope(source)) for it in symbols if it.kind != "import"]
        return found

    def within(self, module: Meaning, name: str) -> list[Target]:
        """Finds a name in a module, or else a submodule of that name."""
        assert module.module and module.importer
        importer, path = module.importer, module.module.name
        if found := self.in_module(name, module.module):
            return found
        inner = f"{path}{name}" if path.endswith(".") or not path else f"{path}.{name}"
        if importer.naming.modules == "java":
            return self.java_class(inner, importer) or [_package(inner, importer)] * name.islower()
        return self._module(inner, importer) if importer.naming.modules == "python" else []

    def java_class(self, full_name: str, importer: Source) -> list[Target]:
        name = full_name.rpartition(".")[2]
        module = self._world.module(full_name, importer) if name[:1].isupper() else None
        return self.in_module(name, module) if module else []

    def members(self, module: Module, seen: _Seen | None = None) -> Members:
        seen = seen or _Seen()
        members = Members(is_closed=bool(module.sources) and not module.is_open)
        for source in module.sources:
            if source.path in seen.paths:
                continue
            seen.paths.add(source.path)
            members.is_closed &= not source.top.is_open
            members.by_name |= {each.name: each for each in _offered_by(source)}
            for star in source.by_name.get("*", ()):
                other = self._starred(star, source, seen)
                theirs = self.members(other, seen) if other else Members(is_closed=False)
                members.is_closed &= theirs.is_closed
                members.by_name = theirs.by_name | members.by_name
        members.by_name = {it: Symbol("import", it) for it in module.children} | members.by_name
        return members

    def followed(self, symbol: Symbol, scope: Scope) -> list[Target]:
        """Follows an import to what it names. Any other symbol is its own declaration."""
        own: list[Target] = [Declaration(symbol, scope)]
        if symbol.kind != "import":
            return own
        self.spend()
        source, taken = scope.source, symbol.initial
        if not symbol.declared:  # another name for something in the same file
            is_other = taken != symbol.name
            return (self._in_source(taken, source, _Seen()) if is_other else []) or own
        if source.naming.modules == "java":
            return self._java_import(f"{symbol.declared}.{taken}", source) or own
        found = self._module(symbol.declared, source)
        if not taken:
            return found or own
        module = found[0] if found else _package(symbol.declared, source)
        assert isinstance(module, Meaning) and module.module
        if any(each.path == source.path for each in module.module.sources):
            module = _package(symbol.declared, source)  # as in a package's `from . import x`
        return self.within(module, taken) or (found if taken == "default" else []) or own

    def _module(self, name: str, importer: Source) -> list[Target]:
        module = self._world.module(name, importer)
        return [Meaning("module", name, module=module, importer=importer)] if module else []

    def _starred(self, star: Symbol, importer: Source, seen: _Seen) -> Module | None:
        if seen.starred_symbols > _MOST_STARRED_SYMBOLS:
            return None
        module = self._world.module(star.declared, importer)
        for source in module.sources if module else ():
            if source.path not in seen.paths:
                seen.starred_symbols += source.size
        return module

    def _in_source(self, name: str, source: Source, seen: _Seen) -> list[Target]:
        if source.path in seen.paths:
            return []
        seen.paths.add(source.path)
        found: list[Target] = []
        for symbol in source.by_name.get(name, ()):
            found += self.followed(symbol, Scope(source, offset=symbol.start))
        for star in () if found else source.by_name.get("*", ()):
            self.spend()
            if source.naming.modules == "java":
                found = self._java_import(f"{star.declared}.{name}", source)
            elif module := self._starred(star, source, seen):
                found = self.in_module(name, module, seen)
            if found:
                break
        return found

    def _java_import(self, full_name: str, importer: Source) -> list[Target]:
        """Finds a class, or a member of one, by its full name."""
        parts = full_name.split(".")
        count = next((at for at, part in enumerate(parts, 1) if part[:1].isupper()), 0)
        found = self.java_class(".".join(parts[:count]), importer)
        for name in parts[count:]:
            outer = [each for each in found if isinstance(each, Declaration)]
            found = [
                Declaration(member, each.scope.inside(each.symbol))
                for each in outer
                for member in each.symbol.members
                if member.name == name
            ]
        return found


def _package(name: str, importer: Source) -> Meaning:
    """Makes a stand-in for a package of which only the name is known."""
    return Meaning("module", name, module=Module(name, is_open=True), importer=importer)


def _offered_by(source: Source) -> Iterator[Symbol]:
    modules = source.naming.modules
    for symbol in source.top.members:
        if symbol.owner or symbol.name in ("*", ""):
            continue
        if modules != "go" or symbol.kind != "import":
            yield symbol
