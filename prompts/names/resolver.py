"""Follows declared types from an expression to its members.

It is no type checker. What is not declared is unknown, and what is only likely leaves a list open.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from geexmlx.prompts.names import contents
from geexmlx.prompts.names.expressions import Expression, Step, read_expression
from geexmlx.prompts.names.lookup import Lookup, Target
from geexmlx.prompts.names.meanings import (
    UNKNOWN,
    Argument,
    Declaration,
    Meaning,
    Meanings,
    Members,
    Scope,
)
from geexmlx.prompts.names.symbols import Module, Symbol, World
from geexmlx.prompts.names.type_text import read_type

_NOTHING = ("None", "null", "undefined", "nil", "void", "never", "Never", "NoReturn")
_ANYTHING = ("", "Any", "any", "dynamic", "Incomplete", "Literal", "TypeAlias")
_NO_SUPERTYPES = ("Generic", "Protocol", "ABC", "object", "Object")
_CONSTRUCTORS = ("__init__", "constructor")
_CLASS_MAKERS = ("type", "Enum", "IntEnum", "StrEnum", "Flag", "IntFlag")  # when they are called
_MOST_MEANINGS = 24


class Resolver:
    """Works out what expressions and written types stand for, and which members they have.

    Any call may raise `NotReadYet` or `TooInvolved`.
    """

    def __init__(self, world: World) -> None:
        self.lookup, self._world = Lookup(world), world
        self._in_hand: set[Symbol] = set()  # those whose values are being worked out

    # Expressions.

    def meanings(self, text: str, scope: Scope) -> Meanings:
        self.lookup.spend()
        expression = read_expression(text)
        found, steps = self._start(expression, scope), expression.steps
        if expression.kind == "name" and steps[:1] == ("()",):
            given = partial(self.meanings, expression.arguments.partition(",")[0], scope)
            if like := contents.made_from(expression.parts[0], given, found, self):
                found, steps = like, steps[1:]
        found = self.after(found, steps)
        narrowed = self._narrowed(text, scope) if "." in text else []
        return narrowed + found

    def _start(self, expression: Expression, scope: Scope) -> Meanings:
        parts = expression.parts
        match expression.kind:
            case "name":
                return self._named(parts[0], scope)
            case "instance":
                return self.instances(parts[0], scope)
            case "either":
                return [each for part in parts for each in self.meanings(part, scope)]
            case "tuple":
                items = tuple(partial(self.meanings, part, scope) for part in parts)
                return [Meaning("instance", "tuple", arguments=items)]
        return [UNKNOWN]

    def _named(self, name: str, scope: Scope) -> Meanings:
        if name in _NOTHING:
            return []
        naming, own = scope.source.naming, self.own_type(scope)
        if name == naming.this or (name == "cls" and naming.this == "self"):
            return [replace(own, kind="type") if name == "cls" else own] if own else [UNKNOWN]
        if name in ("super", "base") and own:
            supertypes = [each for it in own.declarations for each in self._supertypes(it, own)]
            return [replace(each, name="super") for each in supertypes] or [UNKNOWN]
        return self._values(self.find(name, scope)) if name else [UNKNOWN]

    def _narrowed(self, text: str, scope: Scope) -> Meanings:
        depths = range(len(scope.around))
        found = [each for depth in depths for each in self.lookup.local(text, scope, depth)]
        return self._values(found) if found else []

    def after(self, found: Meanings, steps: tuple[Step, ...]) -> Meanings:
        """Returns what the alternatives in `found` lead to by these steps."""
        for step in steps:
            # In Java a field and a method may share a name.
            wanted = [each for each in found if (each.kind == "function") == (step == "()")]
            distinct = {_identity(each): each for each in wanted or found}.values()
            if len(distinct) > _MOST_MEANINGS:
                return [UNKNOWN]
            found = [result for each in distinct for result in self._step(each, step)]
        return found

    def _step(self, meaning: Meaning, step: Step) -> Meanings:
        self.lookup.spend()
        if meaning.kind == "unknown" or step == "?":
            return [UNKNOWN]
        if step[0] == ".":
            return self._values(self.member(meaning, step[1:]), meaning)
        if step == "()":
            return self._result(meaning)
        return contents.step(meaning, step, self)

    def _result(self, called: Meaning) -> Meanings:
        if called.name in _CLASS_MAKERS and _is_from_python(called):
            return [UNKNOWN]
        if called.kind == "type" or called.name == "super":
            return [replace(called, kind="instance", name=called.name.removeprefix("super"))]
        if called.kind != "function":
            return [UNKNOWN]
        if called.arguments:
            return called.arguments[0]()
        function = called.declarations[0]
        found = self.instances(function.symbol.declared, function.scope.inside(function.symbol))
        # A class that a function makes, as `namedtuple` does, has members that no stub can list.
        return found + [UNKNOWN] * any(each.kind == "type" for each in found)

    def functions_called(self, called: Meanings) -> list[Declaration]:
        """Lists the functions that a call would run. Calling a type runs its constructors."""
        found: list[Declaration] = []
        for meaning in called:
            if meaning.kind == "function":
                found += meaning.declarations
            elif meaning.kind == "type":
                members = (it for name in _CONSTRUCTORS for it in self.member(meaning, name))
                found += [each for each in members if isinstance(each, Declaration)]
        return found

    # Names.

    def find(self, name: str, scope: Scope, *, is_type: bool = False) -> list[Target]:
        """Finds the declarations of a plain name, by looking outwards from `scope`."""
        for depth in reversed(range(len(scope.around))):
            found = self._declared_at(depth, name, scope)
            if is_type:
                found = [each for each in found if _may_be_type(each, is_top_level=False)]
            if found:
                return found
        found = self.lookup.top_level(name, scope.source)
        return [each for each in found if not is_type or _may_be_type(each, is_top_level=True)]

    def _declared_at(self, depth: int, name: str, scope: Scope) -> list[Target]:
        block = scope.around[depth]
        if block.kind != "type":
            return self.lookup.local(name, scope, depth)
        inside = scope.up_to(depth + 1)
        has_this = scope.source.naming.has_implicit_this
        sees_members = has_this or depth == len(scope.around) - 1 or "namespace" in block.modifiers
        own = [it for it in block.members if it.name == name and "assigned" not in it.modifiers]
        own = [it for it in own if sees_members or it.kind == "generic"]
        if own or not has_this or block in self._in_hand:
            return [Declaration(each, inside) for each in own]
        type_ = self.own_type(inside)
        return self.member(type_, name) if type_ else []

    def own_type(self, scope: Scope) -> Meaning | None:
        """Returns an instance of the innermost type around `scope`."""
        for depth in reversed(range(len(scope.around))):
            if (symbol := scope.around[depth]).kind == "type":
                outer = scope.up_to(depth)
                return Meaning("instance", symbol.name, (Declaration(symbol, outer),))
        return None

    def _values(self, targets: list[Target], receiver: Meaning = UNKNOWN) -> Meanings:
        declarations = _deciding([each for each in targets if isinstance(each, Declaration)])
        found = [each for each in targets if isinstance(each, Meaning)]
        if types := tuple(each for each in declarations if each.symbol.kind == "type"):
            found.append(Meaning("type", types[0].symbol.name, types))
        for each in declarations:
            symbol = each.symbol
            # A property gives its value only as a member. Its plain name is the property itself.
            if symbol.kind == "function" and not (symbol.is_property and receiver is not UNKNOWN):
                found.append(Meaning("function", symbol.name, (each,)))
            elif symbol.kind != "type" and symbol not in self._in_hand:
                self._in_hand.add(symbol)
                try:
                    found += self._value(each, receiver)
                finally:
                    self._in_hand.remove(symbol)
        return found or [UNKNOWN] * (not declarations or receiver is not UNKNOWN)

    def _value(self, declaration: Declaration, receiver: Meaning) -> Meanings:
        symbol, scope = declaration.symbol, declaration.scope
        is_member = bool(scope.around) and scope.around[-1].kind == "type"
        if symbol.kind in ("import", "alias", "generic"):
            return [UNKNOWN]
        if symbol.declared and symbol.declared not in ("Final", "ClassVar"):
            own_steps = tuple(step for step in symbol.steps if step != "each")
            found = self.instances(symbol.declared, scope.inside(symbol) if is_member else scope)
            if is_member and any(self.member(each, "__get__") for each in found):
                return [UNKNOWN]  # a descriptor gives something other than itself
            return self.after(found, own_steps) + [UNKNOWN] * symbol.is_open
        is_class_level = is_member and "assigned" not in symbol.modifiers
        is_in_enum = is_class_level and "Enum" in " ".join(scope.around[-1].supertypes)
        if is_in_enum and receiver.declarations:
            return [replace(receiver, kind="instance")]
        found = self.meanings(symbol.initial, scope.inside(symbol) if is_member else scope)
        # What is `None` here, or is set in a class's body, is often given another value elsewhere.
        is_shared = is_member or not scope.around
        is_open = symbol.is_open or is_class_level or (is_shared and not found)
        return self.after(found, symbol.steps) + [UNKNOWN] * is_open

    # Types.

    def instances(self, text: str, scope: Scope) -> Meanings:
        """Returns what a value of the written type may be."""
        self.lookup.spend()
        shape = read_type(text)
        arguments = tuple(partial(self.instances, part, scope) for part in shape.parts)
        match shape.kind:
            case "either":
                return [each for argument in arguments for each in argument()]
            case "tuple":
                return [Meaning("instance", "tuple", arguments=arguments)]
            case "function":
                return [Meaning("function", arguments=arguments)]
            case "literal" if shape.literal:
                return [Meaning("instance", "", (Declaration(shape.literal, scope),))]
            case "named":
                return self._named_type(shape.name, arguments, scope)
        return [UNKNOWN]

    def _named_type(self, written: str, arguments: tuple[Argument, ...], scope: Scope) -> Meanings:
        naming = scope.source.naming
        written = re.sub(r"^(?:typing|typing_extensions|t)\.(?=[A-Z])", "", written)
        name = naming.synonyms.get(written, written)
        if name in _NOTHING or name in _ANYTHING:
            return [UNKNOWN] * (name in _ANYTHING)
        if name in ("Self", "this"):
            own = self.own_type(scope)
            return scope.bound["Self"]() if "Self" in scope.bound else [own or UNKNOWN]
        if arguments and name in naming.transparent:
            return arguments[0]()
        if arguments and naming.modules == "python":
            if name == "Union":
                return [each for argument in arguments for each in argument()]
            if name == "Callable":
                return [Meaning("function", arguments=arguments[-1:])]
            if name == "type":
                return [
                    replace(it, kind="type") if it.declarations else it for it in arguments[0]()
                ]

        targets = self._type_named(name, scope)
        declarations = [each for each in targets if isinstance(each, Declaration)]
        # A namespace may share a type's name, and no value has its members.
        declarations = [each for each in declarations if "namespace" not in each.symbol.modifiers]
        if types := tuple(each for each in declarations if each.symbol.kind == "type"):
            return [Meaning("instance", types[0].symbol.name, types, arguments)]
        if not declarations or declarations[0].symbol.kind == "import":
            return [Meaning("instance", name.rpartition(".")[2], arguments=arguments)]
        return self._aliased(declarations[0], arguments, scope)

    def _type_named(self, name: str, scope: Scope) -> list[Target]:
        first, *others = name.split(".")
        source = scope.source
        if others and first.islower() and source.naming.modules == "java":
            found: list[Target] = [Meaning("module", module=Module(first), importer=source)]
        else:
            found = self.find(first, scope, is_type=True)
        for part in others:
            found = [each for outer in self._values(found) for each in self.member(outer, part)]
        return found

    def _aliased(
        self, alias: Declaration, arguments: tuple[Argument, ...], user: Scope
    ) -> Meanings:
        symbol = alias.symbol
        if symbol.kind == "generic" or symbol.initial.startswith("TypeVar("):
            is_own = symbol.kind == "generic" and alias.scope.around[-1].kind == "function"
            if symbol.name in user.bound and not is_own:
                return user.bound[symbol.name]()
            limit = symbol.declared if symbol.kind == "generic" else ""
            return [*(self._unless_in_hand(symbol, limit, alias.scope) if limit else ()), UNKNOWN]
        names = (each.name for each in symbol.members_of_kind("generic"))
        scope = replace(alias.scope.inside(symbol), bound=dict(zip(names, arguments, strict=False)))
        text = symbol.declared if symbol.kind == "alias" else symbol.initial
        return self._unless_in_hand(symbol, text, scope)

    def _unless_in_hand(self, symbol: Symbol, text: str, scope: Scope) -> Meanings:
        if symbol in self._in_hand:
            return [UNKNOWN]
        self._in_hand.add(symbol)
        try:
            return self.instances(text, scope)
        finally:
            self._in_hand.remove(symbol)

    # Members.

    def member(self, meaning: Meaning, name: str) -> list[Target]:
        if meaning.module:
            return self.lookup.within(meaning, name)
        found: list[Target] = []
        for ancestor in self.ancestry(meaning):
            own = self._own_members(ancestor, meaning, name)
            found += own
            # A field that is only assigned here may be declared further up, and so may an overload.
            if any("assigned" not in each.symbol.modifiers for each in own):
                break
        return found

    def members(self, found: Meanings) -> Members:
        """Gathers the members of all the alternatives."""
        members = Members(is_closed=bool(found))
        wanted = [each for each in found if each.kind != "function"]
        for meaning in {_identity(each): each for each in wanted or found}.values():
            theirs = self.lookup.members(meaning.module) if meaning.module else self._all(meaning)
            members.by_name = theirs.by_name | members.by_name
            members.is_closed &= theirs.is_closed
        return members

    def _all(self, meaning: Meaning) -> Members:
        members = Members(is_closed=meaning.kind in ("instance", "type"))
        for ancestor in self.ancestry(meaning) if members.is_closed else ():
            parts = ancestor.declarations
            members.is_closed &= bool(parts) and not any(map(self._is_open, parts))
            for each in self._own_members(ancestor, meaning):
                # A private field must not hide a method of the same name.
                known = members.by_name.get(each.symbol.name)
                if known is None or "private" in known.modifiers:
                    members.by_name[each.symbol.name] = each.symbol
        return members

    def _is_open(self, type_: Declaration) -> bool:
        source = type_.scope.source
        if source.naming.modules == "go" and self._world.package(source).is_open:
            return True
        return type_.symbol.is_open or source.naming.has_open_types

    def ancestry(self, meaning: Meaning) -> Iterator[Meaning]:
        """Yields a type and then its supertypes, the nearest first."""
        waiting, seen = [meaning], set[Symbol]()
        while waiting:
            ancestor = waiting.pop(0)
            symbols = {each.symbol for each in ancestor.declarations}
            if symbols and symbols <= seen:
                continue
            seen |= symbols
            yield ancestor
            for declaration in ancestor.declarations:
                waiting += self._supertypes(declaration, ancestor)

    def _supertypes(self, type_: Declaration, meaning: Meaning) -> Meanings:
        symbol = type_.symbol
        if symbol in self._in_hand:
            return [UNKNOWN]
        names = [it for it in symbol.supertypes if _last_name(it) not in _NO_SUPERTYPES]
        scope = self._inside(type_, meaning, meaning)
        self._in_hand.add(symbol)  # so that their names are not looked for in themselves
        try:
            return [each for name in names for each in self.instances(name, scope)]
        finally:
            self._in_hand.remove(symbol)

    def _own_members(self, type_: Meaning, receiver: Meaning, name: str = "") -> list[Declaration]:
        """Lists the members that a type itself declares: all, or those of one name."""
        found: list[Declaration] = []
        for declaration in type_.declarations:
            symbol, source = declaration.symbol, declaration.scope.source
            members = [it for it in symbol.members if it.name and name in ("", it.name)]
            if members := [each for each in members if each.kind != "generic"]:
                scope = self._inside(declaration, type_, receiver)
                found += [Declaration(each, scope) for each in members]
            if source.naming.modules != "go":
                continue
            for other in self._world.package(source).sources:  # any of them may have its methods
                methods = other.by_name.get(f"{symbol.name}.", ())
                found += [Declaration(it, Scope(other)) for it in methods if name in ("", it.name)]
        return found

    def _inside(self, type_: Declaration, meaning: Meaning, receiver: Meaning) -> Scope:
        """Returns the scope within a type, with its parameters bound as in `meaning`."""
        bound = dict(type_.scope.bound)
        if meaning.arguments:
            bound |= zip(self._type_parameters(type_), meaning.arguments, strict=False)
        bound["Self"] = lambda: [replace(receiver, kind="instance")]
        return replace(type_.scope.inside(type_.symbol), bound=bound)

    def _type_parameters(self, type_: Declaration) -> list[str]:
        symbol = type_.symbol
        if generics := symbol.members_of_kind("generic"):
            return [each.name for each in generics]
        # Python's older spelling has them among the supertypes' arguments.
        listing = [it for it in symbol.supertypes if re.search(r"(Generic|Protocol)\[", it)]
        words = re.findall(r"(?<=[\[ ,\n])\w+", " ".join(["", *(listing or symbol.supertypes)]))
        return [word for word in dict.fromkeys(words) if self._is_type_variable(word, type_.scope)]

    def _is_type_variable(self, name: str, scope: Scope) -> bool:
        found = self.lookup.top_level(name, scope.source)[:1]
        return any(isinstance(it, Declaration) and "TypeVar(" in it.symbol.initial for it in found)


def _identity(meaning: Meaning) -> object:
    """Returns a key that is equal for two meanings if they are sure to lead to the same."""
    symbols = tuple(each.symbol for each in meaning.declarations)
    if meaning.kind == "function" and symbols:
        return symbols[0].declared, meaning.declarations[0].scope.around
    return meaning.kind, meaning.name, symbols, meaning.arguments, meaning.module


def _is_from_python(meaning: Meaning) -> bool:
    sources = (each.scope.source for each in meaning.declarations)
    return any(each.is_library and each.naming.modules == "python" for each in sources)


def _last_name(type_text: str) -> str:
    return type_text.partition("[")[0].rpartition(".")[2]


def _may_be_type(target: Target, *, is_top_level: bool) -> bool:
    if isinstance(target, Meaning):
        return True
    is_python = target.scope.source.naming.modules == "python"
    kind = target.symbol.kind
    return kind not in ("value", "parameter", "function") or (is_python and is_top_level)


def _deciding(declarations: list[Declaration]) -> list[Declaration]:
    """Picks, from the declarations of one name, those that say what its value is."""

    def those(*kinds: str) -> list[Declaration]:
        return [each for each in declarations if each.symbol.kind in kinds]

    if properties := [it for it in declarations if it.symbol.is_property]:
        return properties
    values = those("value", "parameter")
    typed = [it for it in values if it.symbol.declared and "narrowed" not in it.symbol.modifiers]
    if typed:  # a later assignment does not change a declared type
        values = [each for each in values if each.symbol.declared]
    elif likely := [each for each in those("parameter") if each.symbol.initial]:
        values = likely
    types = [it for it in those("type") if not (values and "interface" in it.symbol.modifiers)]
    return values + types + those("function") or declarations
