"""How a streamed layer leaves memory on macOS. Linux can run the same calls."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import psutil

from geexmlx.backends.cpu.weights import MappedFile

SOURCE = Path(__file__).parents[2] / "geexmlx" / "backends" / "cpu" / "native" / "mapping.c"
SIZE = 32 << 20


class File(ctypes.Structure):
    _fields_ = [("base", ctypes.c_void_p), ("descriptor", ctypes.c_int)]


def test_pages_that_are_mapped_anew_leave_memory_and_read_the_same(tmp_path):
    flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-DGEEX_MAP_ANEW"]
    subprocess.run(["cc", *flags, SOURCE, "-o", tmp_path / "mapping.so"], check=True)
    library = ctypes.CDLL(str(tmp_path / "mapping.so"))
    written = np.arange(SIZE // 4, dtype=np.uint32)
    written.tofile(tmp_path / "weights")
    mapped = MappedFile(tmp_path / "weights")
    (tmp_path / "weights").unlink()  # as when a running model is removed
    seen = np.frombuffer(mapped, np.uint32)
    file, start = File(seen.ctypes.data, mapped.descriptor), SIZE // 4 + 13
    part = ctypes.byref(file), ctypes.c_void_p(file.base + start), ctypes.c_size_t(SIZE - start)

    library.fetch_pages(*part)
    assert np.array_equal(seen, written)
    before = psutil.Process().memory_info().rss
    library.release_pages(*part)
    assert 0.6 * SIZE < before - psutil.Process().memory_info().rss < 0.9 * SIZE
    assert np.array_equal(seen, written)


def test_the_file_is_closed_with_its_map(tmp_path):
    (tmp_path / "weights").write_bytes(b"1234")
    view = memoryview(MappedFile(tmp_path / "weights"))
    assert os.pread(view.obj.descriptor, 4, 0) == b"1234"
    held = psutil.Process().num_fds()
    del view
    assert psutil.Process().num_fds() == held - 2  # Python's map keeps a descriptor of its own
