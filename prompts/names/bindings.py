"""Tells which declaration each use of a name refers to, as a rename must know."""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tree_sitter import Node

from geexmlx.prompts.names.expressions import operand_before, receiver_before
from geexmlx.prompts.names.lookup import Target
from geexmlx.prompts.names.meanings import Declaration, Meanings, Scope
from geexmlx.prompts.names.resolver import Resolver
from geexmlx.prompts.names.symbols import Symbol
from geexmlx.prompts.names.words import ParsedFile, Word


class Owner(NamedTuple):
    """The block, the type or the file in which a name is declared."""

    path: str
    start: int
    kind: Literal["block", "member", "method", "file", "absent", "foreign"]
    """Java's methods are apart from its other members."""


Binding = frozenset[Owner]
"""The owners of the declaration that a name refers to. It is empty if that cannot be told.

A method has an owner in each type that declares it.
"""

UNTOLD: Binding = frozenset()
ABSENT: Binding = frozenset({Owner("", 0, "absent")})
"""The binding of a name that nothing declares."""
FOREIGN: Binding = frozenset({Owner("", 0, "foreign")})
"""The binding of a library's or a module's name, which is not the user's to rename."""

_REACH = 2000
_DOTS = (".", "?.", "optional_chain", "::")
_KEYS = ("property_identifier", "field_identifier", "private_property_identifier")
_GO_COLLECTIONS = ("map_type", "slice_type", "array_type", "implicit_length_array_type")


class Binder:
    """Finds the bindings of one file's names. Any call may raise `NotReadYet` or `TooInvolved`."""

    def __init__(self, file: ParsedFile, resolver: Resolver) -> None:
        self._file, self._resolver, self._naming = file, resolver, file.source.naming

    def binding(self, name: str, word: Word) -> Binding:
        self._resolver.lookup.begin_question()
        node, symbol, scope = word.node, word.declares, word.scope
        if symbol and self._is_member(symbol, word):
            if symbol.owner:
                return self._member(self._resolver.instances(symbol.owner, scope), name, word)
            own = self._resolver.own_type(scope)
            return self._member([own], name, word) if own else UNTOLD
        if imported := self._import_taking(name, word):
            return self._imported(imported, scope)
        if symbol is None and _is_in_module_name(node):
            return FOREIGN
        if _follows_dot(node):
            return self._member(self._receiver(word), name, word)
        if _is_field(node, "keyword_argument", "name"):
            return self._keyword(name, word)
        if (literal := _go_literal_with_key(node)) is not None:
            return self._member(self._resolver.instances(literal, scope), name, word)
        if (subject := _java_switch_with_label(node)) is not None:
            constant = self._member(self._resolver.meanings(subject, scope), name, word)
            if constant not in (UNTOLD, ABSENT):  # or else the label is an ordinary constant
                return constant
        if node.type in _KEYS or _is_field(node, "element_value_pair", "key"):
            return UNTOLD
        return self._plain(name, word)

    def _is_member(self, symbol: Symbol, word: Word) -> bool:
        around = word.scope.around
        is_in_type = bool(around) and around[-1].kind == "type" and symbol.kind != "generic"
        return bool(symbol.owner) or is_in_type or _follows_dot(word.node)

    def _import_taking(self, name: str, word: Word) -> Symbol | None:
        """Returns the import that gives this word another name, like `a` in `import a as b`."""
        scope = word.scope
        imports = (it for each in (scope.source.top, *scope.around) for it in each.members)
        around = (it for it in imports if it.kind == "import" and it.start <= scope.offset < it.end)
        return next((it for it in around if it.initial == name != it.name and it.declared), None)

    def _imported(self, symbol: Symbol, scope: Scope) -> Binding:
        return self._owners(self._resolver.lookup.followed(symbol, scope))

    def _receiver(self, word: Word) -> Meanings:
        dot = word.node.prev_sibling
        if dot and dot.type == "::" and dot.prev_sibling:
            text: str | None = (dot.prev_sibling.text or b"").decode(errors="replace")
        else:
            text = receiver_before(self._file.code[max(0, word.start - _REACH) : word.start])
        return self._resolver.meanings(text, word.scope) if text else []

    def _member(self, receivers: Meanings, name: str, word: Word) -> Binding:
        resolver, found = self._resolver, list[Target]()
        for receiver in receivers:
            for each in [receiver] if receiver.module else resolver.ancestry(receiver):
                found += resolver.member(each, name)
        if found := [each for each in found if self._fits(each, word)]:
            return self._owners(found)
        return ABSENT if resolver.members(receivers).is_closed else UNTOLD

    def _fits(self, target: Target, word: Word) -> bool:
        """Tells whether the word may mean `target`.

        In Java a field and a method may share a name.
        """
        if self._naming.modules != "java" or not isinstance(target, Declaration):
            return True
        node, symbol = word.node, target.symbol
        is_reference = node.prev_sibling is not None and node.prev_sibling.type == "::"
        is_called = any(
            _is_field(node, f"method_{it}", "name") for it in ("invocation", "declaration")
        )
        return symbol.kind == "import" or (symbol.kind == "function") == (is_called or is_reference)

    def _keyword(self, name: str, word: Word) -> Binding:
        """Binds a keyword argument to its function's parameter, or to a data class's field."""
        arguments = word.node.parent.parent if word.node.parent else None
        assert arguments
        before = (arguments.text or b"")[: word.node.start_byte - arguments.start_byte]
        bracket = word.start - len(before.decode(errors="replace"))
        called = operand_before(self._file.code[:bracket], bracket)
        meanings = self._resolver.meanings(called, word.scope) if called else []
        owners = {
            Owner(each.scope.source.path, each.symbol.start, "block")
            for each in self._resolver.functions_called(meanings)
            if any(it.name == name for it in each.symbol.members_of_kind("parameter"))
        }
        return frozenset(owners) or self._member(meanings, name, word)

    def _plain(self, name: str, word: Word) -> Binding:
        """Binds a name with no receiver, by looking outwards from its block."""
        scope, path = word.scope, word.scope.source.path
        for depth in reversed(range(len(scope.around))):
            block, inside = scope.around[depth], scope.up_to(depth + 1)
            own = [each for each in block.members if each.name == name]
            if block.kind == "type" and not any(each.kind == "generic" for each in own):
                if self._naming.modules == "python":  # a class's body sees only what it has run
                    own = [each for each in own if each.end <= scope.offset]
                sees_members = self._naming.has_implicit_this or depth == len(scope.around) - 1
                type_ = self._resolver.own_type(inside) if sees_members else None
                is_there = type_ and (self._naming.has_implicit_this or own)
                found = self._member([type_], name, word) if type_ and is_there else UNTOLD
                if found not in (UNTOLD, ABSENT):
                    return found
            elif own := [each for each in own if self._is_seen(each, word, inside)]:
                if own[0].kind == "import" and own[0].initial == name:
                    return self._imported(own[0], inside)
                if "global" in own[0].modifiers:
                    break
                if "nonlocal" not in own[0].modifiers:
                    local = Owner(path, self._home_of(name, inside).start, "block")
                    return frozenset({local, *_as_property(own[0], inside)})
        aliases = (it for it in scope.source.by_name.get(name, ()) if it.kind == "import")
        if any(each.initial != name for each in aliases):
            return frozenset({Owner(path, 0, "file")})
        targets = self._resolver.lookup.top_level(name, scope.source)
        return self._owners(each for each in targets if self._fits(each, word)) or ABSENT

    def _is_seen(self, symbol: Symbol, word: Word, scope: Scope) -> bool:
        """Tells whether the word can see a local, which it cannot before or in its declaration."""
        byte = word.scope.offset
        if not self._fits(Declaration(symbol, scope), word):
            return False
        is_ordered = self._naming.modules not in ("python", "node") and symbol.kind == "value"
        if is_ordered and byte < symbol.name_start:
            return False
        return (
            not (is_ordered or symbol.kind == "parameter")
            or not symbol.name_end <= byte < symbol.end
        )

    def _home_of(self, name: str, scope: Scope) -> Symbol:
        """Returns the block that owns a local.

        In Go, `:=` in a function's body may assign to a parameter.
        """
        *outer, block = scope.around
        parameters = outer[-1].members_of_kind("parameter") if outer else []
        is_body = self._naming.modules == "go" and any(each.name == name for each in parameters)
        return outer[-1] if is_body and block.end == outer[-1].end else block

    def _owners(self, targets: Iterable[Target]) -> Binding:
        targets, owners = list(targets), set[Owner]()
        for target in targets:
            if isinstance(target, Declaration) and not target.scope.source.is_library:
                owners.add(_owner_of(target))
        return frozenset(owners) or (FOREIGN if targets else UNTOLD)


def _as_property(local: Symbol, scope: Scope) -> list[Owner]:
    """Returns the class that also owns a parameter, as in TypeScript's `constructor(private a)`."""
    if local.kind != "parameter" or len(scope.around) < 2:
        return []
    outer = scope.around[-2]
    if outer.kind == "type" and any(it.name_start == local.name_start for it in outer.members):
        return [Owner(scope.source.path, outer.start, "member")]
    return []


def _owner_of(declaration: Declaration) -> Owner:
    source, around, symbol = declaration.scope.source, declaration.scope.around, declaration.symbol
    if around and around[-1].kind != "type":
        return Owner(source.path, around[-1].start, "block")
    if around:
        is_method = symbol.kind == "function" and source.naming.modules == "java"
        # A record's component and its accessor have to keep one name.
        is_accessor = any(it.name == symbol.name for it in around[-1].members_of_kind("parameter"))
        kind: Literal["method", "member"] = "method" if is_method and not is_accessor else "member"
        return Owner(source.path, around[-1].start, kind)
    if source.naming.modules == "go":  # its package has it, and not its file
        folder = posixpath.dirname(source.path)
        return Owner(f"{folder}/{symbol.owner}", 0, "member" if symbol.owner else "file")
    return Owner(source.path, 0, "file")


def respelt(word: Word, old: str, new: str) -> str:
    """Returns the text for a word once its variable is renamed. A shorthand keeps its key."""
    return f"{old}: {new}" if word.node.type.startswith("shorthand") else new


def _follows_dot(node: Node) -> bool:
    before = node.prev_sibling
    if before and before.type == "type_arguments":
        before = before.prev_sibling
    return before is not None and before.type in _DOTS


def _is_field(node: Node, parent_type: str, field: str) -> bool:
    parent = node.parent
    return bool(parent and parent.type == parent_type and parent.child_by_field_name(field) == node)


def _is_in_module_name(node: Node) -> bool:
    parent = node.parent
    while parent and parent.type in ("dotted_name", "scoped_identifier", "relative_import"):
        parent = parent.parent
    return bool(parent and re.search(r"import|package", parent.type))


def _java_switch_with_label(node: Node) -> str | None:
    """Returns what a `switch` tests, if `node` is one of its labels. An enum's constant may be."""
    if not node.parent or node.parent.type != "switch_label":
        return None
    switch: Node | None = node
    while switch and switch.type != "switch_expression":
        switch = switch.parent
    subject = switch.child_by_field_name("condition") if switch else None
    return (subject.text or b"").decode(errors="replace") if subject else None


def _go_literal_with_key(node: Node) -> str | None:
    """Returns the type of the Go literal in which `node` names a field, or None if it names none.

    The type is empty if the literal leaves it out.
    """
    element = node.parent
    pair = element.parent if element else None
    if not (pair and pair.type == "keyed_element" and pair.child(0) == element and pair.parent):
        return None
    literal = pair.parent.parent
    type_ = literal.child_by_field_name("type") if literal else None
    if type_ is None:
        return ""
    return None if type_.type in _GO_COLLECTIONS else (type_.text or b"").decode(errors="replace")
