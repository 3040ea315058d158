"""A searchable store of source files, in SQLite: their pieces, outlines and symbols.

A project has one on disk, and the open files share one in memory.
"""

import sqlite3
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from geexmlx.prompts.context.definitions import Definition, find_definitions
from geexmlx.prompts.context.pieces import split_pieces
from geexmlx.prompts.credentials.hiding import hide_credentials
from geexmlx.prompts.language.syntax import Syntax
from geexmlx.prompts.language.table import Language
from geexmlx.prompts.names.reading import symbols_in, symbols_of
from geexmlx.prompts.names.symbols import Symbol
from geexmlx.prompts.names.table import naming_of

VERSION = 4
"""The number of the layout. It is in the file's name, so no other layout is ever opened."""

COMMON = 200
"""A phrase that occurs in this many pieces is too common to say anything about them."""

MOST_IN_FOLDER = 400

_PIECE_BITS = 13  # a row's id is its file's id, followed by this many bits that count within it
_MOST_DEFINITIONS = 24
_OPENING_PIECES = 3
_PARSE_SECONDS = 1
_SYMBOLS = msgspec.msgpack.Decoder(Symbol)
_PACKAGE_FILES = ("__init__", "index", "mod")
_RELATIVES = {"TypeScript": "JavaScript", "C++": "C", "Kotlin": "Java"}
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY, name TEXT UNIQUE, family TEXT, module TEXT, stamp TEXT, rules TEXT);
    CREATE INDEX IF NOT EXISTS files_by_module ON files (module);
    CREATE TABLE IF NOT EXISTS pieces (id INTEGER PRIMARY KEY, text TEXT);
    CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (
        text, content = pieces, content_rowid = id, tokenize = "unicode61 tokenchars '_'");
    CREATE TABLE IF NOT EXISTS definitions (
        id INTEGER PRIMARY KEY, name TEXT, is_member INTEGER, outline TEXT);
    CREATE INDEX IF NOT EXISTS definitions_by_name ON definitions (name);
    CREATE TABLE IF NOT EXISTS symbols (id INTEGER PRIMARY KEY, content BLOB);
"""


class Origin(NamedTuple):
    name: str
    stamp: str
    """The file's `Stamp` when it was read, as text. Empty for a text that is not from the disk."""
    rules: str
    """A hash of the stamps of the ignore files above it, from when they last let it in."""

    @property
    def changed_at(self) -> int:
        _, changed, _ = self.stamp.split(", ")
        return int(changed)


def family_of(language: Language | None) -> str:
    """Names the family of a language. Files of one family may inform each other's suggestions."""
    return _RELATIVES.get(language.name, language.name) if language else ""


def file_of(row: int) -> int:
    return row >> _PIECE_BITS


def _rows_of(file: int) -> tuple[int, int]:
    return file << _PIECE_BITS, ((file + 1) << _PIECE_BITS) - 1


class Index:
    """Stores source files for searching, at `path` or in memory.

    One thread at a time may use it.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._database = sqlite3.connect(path or ":memory:", timeout=10, check_same_thread=False)
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    # Writing. Nothing shows until `commit`.

    def put(self, origin: Origin, language: Language | None, text: str, *, outlines: bool) -> None:
        self.remove(origin.name)
        text = hide_credentials(text, language).encode(errors="replace").decode().replace("\0", "")
        path = PurePosixPath(origin.name)
        is_package = path.stem in _PACKAGE_FILES or path.suffix == ".go"
        module = path.parent.name if is_package else path.stem
        run, values = self._database.execute, (*origin, family_of(language), module)
        insert = "INSERT INTO files (name, stamp, rules, family, module) VALUES (?, ?, ?, ?, ?)"
        file = run(insert, values).lastrowid or 0
        first, last = _rows_of(file)
        pieces = list(zip(range(first, last), split_pieces(text), strict=False))
        self._database.executemany("INSERT INTO pieces VALUES (?, ?)", pieces)
        self._database.executemany("INSERT INTO search (rowid, text) VALUES (?, ?)", pieces)
        if outlines:
            self._put_declarations(file, text, language)

    def _put_declarations(self, file: int, text: str, language: Language | None) -> None:
        syntax, naming = Syntax(text, language, seconds=_PARSE_SECONDS), naming_of(language)
        found = zip(range(*_rows_of(file)), find_definitions(syntax), strict=False)
        rows = ((row, each.name, each.is_member, each.outline) for row, each in found)
        self._database.executemany("INSERT INTO definitions VALUES (?, ?, ?, ?)", rows)
        if naming:
            tree = syntax.tree if naming.language is language else None
            top = symbols_of(tree, text, naming) if tree else symbols_in(text, naming)
            self._database.execute(
                "INSERT INTO symbols VALUES (?, ?)", [file, msgspec.msgpack.encode(top)]
            )

    def remove(self, name: str) -> None:
        run = self._database.execute
        for file in self.ids_of([name]):
            within = "WHERE id BETWEEN ? AND ?"
            forget = (
                "INSERT INTO search (search, rowid, text) SELECT 'delete', id, text FROM pieces"
            )
            run(f"{forget} {within}", _rows_of(file))
            run(f"DELETE FROM pieces {within}", _rows_of(file))
            run(f"DELETE FROM definitions {within}", _rows_of(file))
            run("DELETE FROM symbols WHERE id = ?", [file])
            run("DELETE FROM files WHERE id = ?", [file])
            run("REPLACE INTO notes VALUES ('leftovers', x'01')")

    def note_rules(self, origin: Origin) -> None:
        update = "UPDATE files SET rules = ? WHERE name = ?"
        self._database.execute(update, [origin.rules, origin.name])

    def commit(self) -> None:
        self._database.commit()

    def scrub(self) -> None:
        """Commits, and rewrites the database so that no removed text is left in it.

        Even with `secure_delete`, removed words stay in the search tables, in the log, and in the
        unused parts of pages.
        """
        run = self._database.execute
        run("INSERT INTO search (search) VALUES ('optimize')")
        self.commit()
        run("VACUUM")
        is_blocked = run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if not is_blocked:
            self.set_note("leftovers", b"")

    def set_note(self, name: str, value: bytes) -> None:
        """Commits a fact about the index as a whole."""
        self._database.execute("REPLACE INTO notes VALUES (?, ?)", [name, value])
        self.commit()

    # Reading.

    @property
    def version(self) -> tuple[int, int]:
        """A value that changes whenever the contents do, in this process or another."""
        others = self._database.execute("PRAGMA data_version").fetchone()[0]
        return others, self._database.total_changes

    @property
    def has_leftovers(self) -> bool:
        """Whether anything has been removed since the last `scrub`."""
        return bool(self.note("leftovers"))

    def note(self, name: str) -> bytes | None:
        row = self._database.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return bytes(row[0]) if row else None

    def origins(self) -> dict[str, Origin]:
        rows = self._database.execute("SELECT name, stamp, rules FROM files")
        return {row[0]: Origin(*row) for row in rows}

    def ids_of(self, names: Iterable[str]) -> list[int]:
        select = "SELECT id FROM files WHERE name = ?"
        return [row[0] for name in names for row in self._database.execute(select, [name])]

    def origin(self, file: int, family: str) -> Origin | None:
        select = "SELECT name, stamp, rules FROM files WHERE id = ? AND family = ?"
        row = self._database.execute(select, [file, family]).fetchone()
        return Origin(*row) if row else None

    def hits(self, phrase: str) -> list[int]:
        """Returns the rows of up to `COMMON` pieces that have the words of `phrase` in a row."""
        select = "SELECT rowid FROM search WHERE search MATCH ? LIMIT ?"
        return [row[0] for row in self._database.execute(select, [f'"{phrase}"', COMMON])]

    def piece(self, row: int) -> str:
        found = self._database.execute("SELECT text FROM pieces WHERE id = ?", [row]).fetchone()
        return str(found[0]) if found else ""

    def definitions_named(self, name: str) -> list[tuple[int, Definition]]:
        """Returns the definitions of a name, each with the id of its file."""
        return self._definitions("name = ? LIMIT ?", name, _MOST_DEFINITIONS)

    def definitions_starting(self, start: str) -> list[tuple[int, Definition]]:
        return self._definitions("name > ? AND name < ? LIMIT ?", start, f"{start}\uffff", 8)

    def definitions_in(self, file: int) -> list[Definition]:
        found = self._definitions("id BETWEEN ? AND ? AND NOT is_member LIMIT 200", *_rows_of(file))
        return [definition for _, definition in found]

    def symbols(self, file: int) -> Symbol | None:
        row = self._database.execute("SELECT content FROM symbols WHERE id = ?", [file]).fetchone()
        try:
            return _SYMBOLS.decode(row[0]) if row else None
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError(error) from None

    def opening(self, file: int) -> str:
        first = _rows_of(file)[0]
        return "".join(map(self.piece, range(first, first + _OPENING_PIECES)))

    def files_under(self, folder: str) -> list[int]:
        """Returns the ids of the files at any depth below a folder, the shallowest first."""
        start = f"{folder}/" if folder else ""
        depth = "length(name) - length(replace(name, '/', ''))"
        select = f"SELECT id FROM files WHERE name > ? AND name < ? ORDER BY {depth}, name LIMIT ?"
        rows = self._database.execute(select, [start, f"{start}\U0010ffff", MOST_IN_FOLDER])
        return [row[0] for row in rows]

    def files_of_module(self, module: str) -> list[int]:
        select = "SELECT id FROM files WHERE module = ? ORDER BY name LIMIT 64"
        return [row[0] for row in self._database.execute(select, [module])]

    def _definitions(self, condition: str, *values: object) -> list[tuple[int, Definition]]:
        select = f"SELECT id, name, is_member, outline FROM definitions WHERE {condition}"
        rows = self._database.execute(select, values)
        return [(file_of(row[0]), Definition(row[1], bool(row[2]), row[3])) for row in rows]
