"""Types real files at 8 keys a second, into `geex lsp`, a release of it and llama.cpp's server.

Each key cancels the request before it, as editors do. A key's latency runs until the first answer
to it or to a later key, so a key whose request was overtaken is not left out. Indentation comes
with the Enter key. Each engine starts with the file's earlier text cached.
"""

import ast
import http.client
import inspect
import json
import re
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from workspace import argument_parser, gguf_file, print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.lsp_client import Client, end_of

MODEL = "smollm2-360m"
URI = "file:///project/typed.py"
KEY_SECONDS = 1 / 8
KEYS = 160  # from each file


def passages(files):
    """The body of a function from the middle of each file, with the file's text before it."""
    for path in files:
        source = path.read_text()
        functions = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)]
        long_ones = [each for each in functions if each.end_lineno - each.body[0].end_lineno > 8]
        function = long_ones[len(long_ones) // 2]
        first = function.body[0 if ast.get_docstring(function) is None else 1]
        lines = source.splitlines(keepends=True)
        code = re.sub(r" *#.*\n", "\n", "".join(lines[first.lineno - 1 :]))
        yield "".join(lines[: first.lineno - 1]), re.findall(r"^ +|\n\s*|.", code)[:KEYS]


def at_typing_speed(keys, press):
    began, pressed = time.perf_counter(), []
    for index, key in enumerate(keys):
        time.sleep(max(0, began + index * KEY_SECONDS - time.perf_counter()))
        pressed.append(time.perf_counter())
        press(index, key)
    return pressed


def latencies(pressed, answered):
    return [min(filter(None, answered[index:])) - at for index, at in enumerate(pressed)]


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


def compare(commands, arguments):
    """`commands` start the bridges, by name."""
    times = defaultdict(list)
    with ExitStack() as held:
        if arguments.llama_server:
            server, port = start_llama_cpp(arguments.llama_server, arguments.threads)
            held.callback(server.kill)
        for text, keys in passages(arguments.files):
            for name, command in commands.items():
                with Client(command, options={"timeout": 0}) as client:  # to read all of `text`
                    seconds, hits = type_into_geex(client, text, keys)
                times[name] += seconds
                misses = (each for each, hit in zip(seconds, hits, strict=True) if not hit)
                times[f"{name}, misses only"] += misses
            if arguments.llama_server:
                times["llama-server"] += type_into_llama_cpp(port, text, keys)
    rows = [
        (name, len(each), *(f"{1000 * value:.0f}" for value in np.percentile(each, [50, 95])))
        for name, each in times.items()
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
    parser.add_argument("files", nargs="*", type=Path, help="Python files to type from")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--release", metavar="PYTHON", help="an installation to compare with")
    parser.add_argument("--llama-server", help="llama.cpp's server, compiled for this processor")
    parser.add_argument("--soak", action="store_true", help="watch memory over 2,000 requests")
    chosen = parser.parse_args()
    if not (chosen.soak or chosen.files):
        parser.error("name some files, or give --soak")
    flags = ["-m", chosen.model, "--threads", str(chosen.threads)]
    bridges = {"geex lsp": [sys.executable, "-m", "geexmlx", "lsp", *flags]}
    if chosen.release:
        bridges["the release"] = [chosen.release, "-P", "-m", "geexmlx", "lsp", *flags]
    if chosen.soak:
        soak(bridges["geex lsp"])
    else:
        compare(bridges, chosen)
