"""The bridge's threads share one heap, as glibc's own report shows."""

import platform
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, sys, threading
from geexmlx.lsp.heap import use_one_heap

if sys.argv[1] == "one":
    use_one_heap()
thread = threading.Thread(target=bytearray, args=(10_000,))
thread.start()
thread.join()
ctypes.CDLL(None).malloc_stats()
"""


def heaps(choice):
    done = subprocess.run([sys.executable, "-c", SCRIPT, choice], capture_output=True, check=True)
    return done.stderr.count(b"Arena ")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has a heap a thread")
def test_a_thread_gets_no_heap_of_its_own(monkeypatch):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    assert heaps("usual") > heaps("one") == 1
