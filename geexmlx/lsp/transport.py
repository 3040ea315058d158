"""Runs the server on standard input and output, and keeps all else off them."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from lsprotocol import types as lsp
from pygls.io_ import StdoutWriter, run_async

from geexmlx.client.connect import connect
from geexmlx.client.loader import Connect
from geexmlx.errors import GeexError
from geexmlx.lsp.heap import use_one_heap
from geexmlx.lsp.protocol import Protocol
from geexmlx.lsp.server import Server
from geexmlx.settings.values import Settings

_LENGTH_HEADER = re.compile(rb"content-length: *(\d+)\s*$", re.IGNORECASE)


class _Input(asyncio.StreamReader):
    _has_ended = False

    def feed_eof(self) -> None:
        self._has_ended = True
        super().feed_eof()

    def feed(self, data: bytes) -> None:
        if not self._has_ended:  # an editor's death may be noticed before its last words
            self.feed_data(data)

    async def readline(self) -> bytes:
        await asyncio.sleep(0)  # a request must see its document before the next edit is applied
        line = await super().readline()
        # pygls takes one spelling only, and would stay deaf after a message of the wrong length.
        length = _LENGTH_HEADER.search(line[-64:])
        return b"Content-Length: %s\r\n" % length[1] if length else line


class _Output(StdoutWriter):
    def __init__(self, server: Server) -> None:
        self._server, self._descriptor = server, os.dup(1)
        super().__init__(os.fdopen(self._descriptor, "wb"))

    def write(self, data: bytes) -> None:
        try:
            super().write(data)
        except BrokenPipeError:  # the editor has gone
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._descriptor)
            self._server.end_input()


class _EditorMessages(logging.Handler):
    def __init__(self, server: Server) -> None:
        super().__init__(logging.WARNING)
        self._server, self._loop = server, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        kind = lsp.MessageType.Error if record.levelno >= logging.ERROR else lsp.MessageType.Warning
        message = lsp.ShowMessageParams(kind, f"geex: {record.getMessage()}")
        with suppress(RuntimeError):  # the server has ended
            self._loop.call_soon_threadsafe(self._server.window_show_message, message)


def serve_stdio(read_settings: Callable[[], Settings], connect: Connect = connect) -> int:
    """Serves an editor until it leaves, and returns the exit status.

    Settings that could not be read are reported in the editor.
    """
    use_one_heap()
    logging.getLogger("pygls").setLevel(logging.CRITICAL)  # its errors quote the documents
    return asyncio.run(_serve(read_settings, connect))


async def _serve(read_settings: Callable[[], Settings], connect: Connect) -> int:
    try:
        server = Server(read_settings(), None, connect, read_settings)
    except GeexError as error:
        # The file that could not be read may list what must stay out of the index.
        server = Server(Settings(project_context=False), str(error), connect, read_settings)
    server.protocol.set_writer(_Output(server))
    os.dup2(2, 1)  # whatever a library prints now goes to stderr
    reader, loop = _Input(limit=1 << 30), asyncio.get_running_loop()

    def read_input() -> None:
        with suppress(RuntimeError):
            with suppress(OSError):
                while data := os.read(0, 1 << 16):
                    loop.call_soon_threadsafe(reader.feed, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    server.end_input = reader.feed_eof
    logging.getLogger("geexmlx").addHandler(_EditorMessages(server))
    threading.Thread(target=read_input, daemon=True).start()
    try:
        protocol, log = cast(Protocol, server.protocol), logging.getLogger("pygls")
        await run_async(threading.Event(), reader, protocol, log, protocol.report_unreadable)
    except asyncio.IncompleteReadError:
        pass
    except SystemExit as request:  # pygls's answer to `exit`, or SIGTERM
        return int(request.code or 0)
    finally:
        server.session.end()
    return 0
