"""Types a real file at 8 keys a second, into `geex lsp` and into llama.cpp's server.

Each key cancels the request before it, as editors do. A key's latency runs until the first answer
to it or to a later key, so a key whose request was overtaken is not left out. Indentation comes
with the Enter key. Both engines start with the file's earlier text cached.
"""

import http.client
import inspect
import json
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from workspace import argument_parser, converted, gguf_file, print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.lsp_client import Client

MODEL = "smollm2-360m"
URI = "file:///project/typed.py"
KEY_SECONDS = 1 / 8


def passages():
    """Three functions' bodies, each with the 3,000 characters of its file before it."""
    import bisect
    import heapq

    places = (
        (textwrap, "    lines = []\n"),
        (heapq, "    endpos = len(heap)\n"),
        (bisect, "    if lo < 0:\n"),
    )
    for module, line in places:
        source = inspect.getsource(module)
        start = source.rindex("\n", 0, source.rindex(line) + 1) + 1
        code = re.sub(r" *#.*\n", "\n", source[start:])
        keys = re.findall(r"^ +|\n\s*|.", code)[:160]
        yield source[source.index("\n", max(0, start - 3000)) + 1 : start], keys


def at_typing_speed(keys, press):
    began, pressed = time.perf_counter(), []
    for index, key in enumerate(keys):
        time.sleep(max(0, began + index * KEY_SECONDS - time.perf_counter()))
        pressed.append(time.perf_counter())
        press(index, key)
    return pressed


def latencies(pressed, answered):
    return [min(filter(None, answered[index:])) - at for index, at in enumerate(pressed)]


def end_of(text):
    return text.count("\n"), len(text.rpartition("\n")[2])


def type_into_geex(client, text, keys):
    """The latencies, and which keys were answered from the suggestion before them."""
    client.open(URI, text)
    client.suggestion(URI, *end_of(text))
    numbers, statuses = [], []

    def press(index, key):
        nonlocal text
        client.type(URI, *end_of(text), key)
        text += key
        numbers.append(client.ask(URI, *end_of(text), invoked=False))
        statuses.append(client.request("workspace/executeCommand", {"command": "geex.status"}))

    pressed = at_typing_speed(keys, press)
    replies, statuses = list(map(client.reply, numbers)), list(map(client.reply, statuses))
    hits = [
        reply["result"] is not None and reply["at"] < status["at"]
        for reply, status in zip(replies, statuses, strict=True)
    ]
    return latencies(
        pressed, [reply["result"] is not None and reply["at"] for reply in replies]
    ), hits


def ask_llama_cpp(port, text):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = {
        "prompt": f"# language: Python\n{text}",
        "n_predict": 128,
        "stop": ["\n"],
        "temperature": 0,
    }
    connection.request(
        "POST",
        "/completion",
        json.dumps(body | {"cache_prompt": True, "id_slot": 0, "stream": True}),
    )
    return connection


def type_into_llama_cpp(port, text, keys):
    """It is asked for one line, and streamed so that it sees a hang-up at the next token."""
    ask_llama_cpp(port, text).getresponse().read()
    answered, sockets, readers = [None] * len(keys), [], []

    def read(index, connection):
        with suppress(OSError, http.client.HTTPException):
            if b'"stop":true' in connection.getresponse().read():
                answered[index] = time.perf_counter()
        connection.close()

    def press(index, key):
        nonlocal text
        text += key
        with suppress(OSError, IndexError):
            sockets.pop().shutdown(socket.SHUT_RDWR)
        connection = ask_llama_cpp(port, text)
        sockets.append(connection.sock)
        readers.append(threading.Thread(target=read, args=(index, connection)))
        readers[-1].start()

    pressed = at_typing_speed(keys, press)
    for reader in readers:
        reader.join()
    return latencies(pressed, answered)


def start_llama_cpp(program, threads):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["-m", gguf_file(MODEL), "-t", threads, "--host", "127.0.0.1", "--port", port, "-np", 1]
    process = subprocess.Popen(
        [program, *map(str, flags)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    for _ in range(300):
        with suppress(OSError):
            if ask_llama_cpp(port, "x").getresponse().status == 200:
                return process, port
        time.sleep(0.2)
    process.kill()
    sys.exit("llama-server did not start")


def compare(command, arguments):
    ours, hits, theirs = [], [], []
    server, port = start_llama_cpp(arguments.llama_server, arguments.threads)
    try:
        for text, keys in passages():
            with Client(command) as client:
                times, were_hits = type_into_geex(client, text, keys)
            ours, hits = ours + times, hits + were_hits
            theirs += type_into_llama_cpp(port, text, keys)
    finally:
        server.kill()
    misses = [seconds for seconds, hit in zip(ours, hits, strict=True) if not hit]
    rows = [
        (name, len(times), *(f"{1000 * value:.0f}" for value in np.percentile(times, [50, 95])))
        for name, times in (
            ("geex lsp", ours),
            ("geex lsp, misses only", misses),
            ("llama-server", theirs),
        )
    ]
    print_table(("", "keys", "p50 ms", "p95 ms"), rows)


def soak(command):
    """2,000 requests across 200 files, all left open."""
    source, sizes = inspect.getsource(inspect), []
    with Client(
        command, options={"maxTokens": 2, "promptTokens": 256, "prefetch": False}
    ) as client:
        for file in range(200):
            uri, text = f"file:///project/{file}.py", source[500 * file :][:120]
            client.open(uri, text)
            for key in source[500 * file + 120 :][:10]:
                client.type(uri, *end_of(text), key)
                client.suggestion(uri, *end_of(text := text + key))
            if file % 25 == 24:
                sizes.append(f"{psutil.Process(client.process.pid).memory_info().rss / 1e6:.0f}")
    print(f"Resident MB after each 250 requests: {', '.join(sizes)}")


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--llama-server", help="llama.cpp's server, compiled for this processor")
    parser.add_argument("--soak", metavar="MODEL", help="watch memory over 2,000 requests instead")
    chosen = parser.parse_args()
    if not (chosen.soak or chosen.llama_server):
        parser.error("give --llama-server or --soak")
    flags = ["-m", str(converted(chosen.soak or MODEL)), "--threads", str(chosen.threads)]
    lsp = [sys.executable, "-m", "geexmlx", "lsp", *flags]
    soak(lsp) if chosen.soak else compare(lsp, chosen)
