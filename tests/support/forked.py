"""Processes that are forked from one that has imported geexmlx already.

A new interpreter spends a second or two on imports. A forked one has its own environment, streams,
signals and exit status all the same. Use a new one to test start-up, the locale or exit hooks.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection

from support.commands import GEEX, as_text
from support.lsp_client import Client

_CONTEXT = multiprocessing.get_context("forkserver")
# Nothing here may read the environment on import, as huggingface_hub does.
_CONTEXT.set_forkserver_preload([
    "geexmlx.cli", "geexmlx.lsp.transport", "geexmlx.service.local", "geexmlx.service.preview",
    "geexmlx.tokenizer.bpe", "geexmlx.tokenizer.pieces", "chardet", "pytest",
])  # fmt: skip


class Forked:
    """Like `subprocess.Popen`, for a command of the form `python -m MODULE ARGUMENTS`."""

    def __init__(self, command, *, stdin, stdout, stderr=None, env=None):
        assert command[:2] == [sys.executable, "-m"] and stdin == subprocess.PIPE
        reading, writing = os.pipe()
        self.stdin, descriptors = os.fdopen(writing, "wb"), [reading]
        if stdout == subprocess.PIPE:
            reading, writing = os.pipe()
            self.stdout = os.fdopen(reading, "rb")
            descriptors.append(writing)
        else:
            descriptors.append(os.dup(stdout.fileno()))
        descriptors.append(os.dup(stderr.fileno() if stderr else 2))

        streams = [Connection(descriptor) for descriptor in descriptors]  # which can be sent
        arguments = (list(map(str, command[2:])), dict(env or os.environ), streams)
        self._process = _CONTEXT.Process(target=_run_module, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid
        for stream in streams:
            stream.close()

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self._process.exitcode is None:
            self.kill()
            raise subprocess.TimeoutExpired("a forked process", timeout)
        return self._process.exitcode

    def kill(self):
        self._process.kill()


def _run_module(arguments, environment, streams):
    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")
    sys.stderr = os.fdopen(2, "w", buffering=1)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


def geex(*arguments, input=b"", **variables):
    """As `commands.geex`."""
    command = [*GEEX, *arguments]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": errors}
        process = Forked(command, env=os.environ | variables, **streams)
        with process.stdin:
            process.stdin.write(input)
        status = process.wait(240)
        output.seek(0)
        errors.seek(0)
        return as_text(subprocess.CompletedProcess(command, status, output.read(), errors.read()))


def client(command, *arguments, **keywords):
    """An editor whose language server is forked."""
    return Client(command, *arguments, start=Forked, **keywords)
