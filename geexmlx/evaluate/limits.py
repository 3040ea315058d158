"""Runs a command with limits on time, memory and output. It is no security boundary."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MEMORY_BYTES = 2 << 30
_FILE_BLOCKS = 400_000  # of 512 bytes
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "JAVA_HOME", "NODE_PATH", "CARGO", "RUSTUP", "GO")


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    output: str


def run_limited(
    command: Sequence[str], folder: Path, seconds: float, variables: Mapping[str, str]
) -> Outcome:
    """Memory is watched, not capped: Java, Node and Go reserve far more than they use."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT_VARIABLES)}
    with (folder / "output.log").open("w+", errors="replace") as log:
        process = subprocess.Popen(
            ["/bin/sh", "-c", f'ulimit -f {_FILE_BLOCKS}; exec "$@"', "sh", *command],
            cwd=folder,
            env={"TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1", **variables, **kept},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        deadline = time.monotonic() + seconds
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if _resident(process.pid) > MEMORY_BYTES:
                    break
                time.sleep(0.02)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        succeeded = process.wait() == 0
        log.seek(0)
        return Outcome(succeeded, log.read(2000))


def _resident(pid: int) -> int:
    try:
        process = psutil.Process(pid)
        return sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
    except psutil.Error:
        return 0
