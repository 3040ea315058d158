"""Keeps the bridge's memory from growing with the number of its threads."""

import ctypes

_M_ARENA_MAX = -8  # from glibc's malloc.h


def use_one_heap() -> None:
    """Has all threads allocate from one heap. Call it before any thread starts.

    glibc gives each thread a heap, and no other thread can use what is freed in it. Any thread may
    parse a large file, so each heap would grow to fit the largest. Other C libraries need nothing.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
