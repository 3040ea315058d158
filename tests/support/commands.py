"""Runs `geex` as a user would."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

GEEX = [sys.executable, "-m", "geexmlx"]


def geex(*arguments, input=b"", **variables):
    command = [*GEEX, *map(str, arguments)]
    done = subprocess.run(
        command, input=input, capture_output=True, env=os.environ | variables, timeout=240
    )
    return as_text(done)


def as_text(done):
    """No command may end in a traceback."""
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def serving(model, *flags, geex=GEEX):
    """A real `geex serve`: its process and its address."""
    command = [*geex, "serve", "-m", str(model), "--backend", "cpu", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert "http://" in line, line
            yield process, re.search(r"http://\S+", line)[0]
        finally:
            process.terminate()
