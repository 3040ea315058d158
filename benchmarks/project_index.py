"""Measures what a project costs: indexing it, looking things up, and tokens read again."""

import argparse
import random
import re
import resource
import sys
import time
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from workspace import converted, index_project, print_table

from geexmlx.api.options import read_options
from geexmlx.engine.prefix_cache import shared_length
from geexmlx.library.install import open_model
from geexmlx.service.prompt_builder import PromptBuilder
from geexmlx.workspace.reader import DocumentReader
from geexmlx.workspace.walking import source_files

HEALED = 2  # tokens that are generated again at every request


def processor_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def index(reader, folder):
    """Times the indexing. Clear the cache first, or this measures only a check for changes."""
    began = processor_seconds()
    index_project(reader, folder)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    megabytes = sum(usage.ru_maxrss for usage in usages) / 1000
    return [("Indexing", f"{processor_seconds() - began:.0f} s of CPU time, {megabytes:.0f} MB")]


def type_files(reader, folder, count):
    """Types `count` files from nothing, with a request after every word, and reports the costs."""
    builder = PromptBuilder(open_model(converted("smollm2-360m")), 8192, 2048)
    files = source_files(folder, random.Random(0))
    seconds, recomputed = [], []
    for file in islice((file for file in files if 2000 < len(file.text) < 8000), count):
        prompts = []
        for word in re.finditer(r"\S+", file.text):
            began = time.thread_time()
            request = reader.ask(file.text[: word.end()], "", None, file.path, None, folder).request
            seconds.append(time.thread_time() - began)
            prompts.append(builder.task(request, read_options({}, 128)).ids)
        for last, this in pairwise(prompts):
            recomputed.append(len(this) - shared_length(last, this, len(last) - HEALED))
    if not seconds:
        sys.exit(f"{folder} has no files to type. If it is ignored, copy it somewhere else.")
    median, slow = 1000 * np.percentile(seconds, [50, 95])
    over = np.mean(np.array(recomputed) > 350)
    return [
        ("A look-up", f"{median:.1f} ms of CPU time, and {slow:.1f} at the 95th percentile"),
        ("Tokens read again", f"{np.mean(recomputed):.1f} a request, over {len(recomputed)}"),
        ("Requests that read over 350", f"{over:.2%}"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=8, help="to type")
    chosen, reader = parser.parse_args(), DocumentReader()
    rows = index(reader, chosen.folder) + type_files(reader, chosen.folder, chosen.files)
    print_table(("", ""), rows)
