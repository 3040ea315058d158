"""Finds and ends the daemons of one `GEEX_HOME`, without the product's help."""

import os
from contextlib import suppress

import psutil

from support.waiting import eventually


def daemons_of(home):
    command_end = ["geexmlx.daemon", os.path.join(os.path.realpath(home), "daemon")]
    processes = psutil.process_iter(["cmdline"])
    return [each for each in processes if (each.info["cmdline"] or [])[-2:] == command_end]


def end_daemons(home):
    for process in daemons_of(home):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            process.resume()
    assert eventually(lambda: not daemons_of(home))
