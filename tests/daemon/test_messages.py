"""Damaged messages to a real daemon. Each is answered or refused, and none harms the next."""

import json
import random
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
from support.daemons import end_daemons
from support.mutations import mutated_bytes, mutated_message

from geexmlx.api.options import read_options
from geexmlx.api.progress import silent
from geexmlx.api.requests import Chat, Rate, Raw, Snippet, Write, request_to_json
from geexmlx.service.connect import connect
from geexmlx.service.daemon_process import DaemonFiles
from geexmlx.service.documents import DocumentReader
from geexmlx.settings.values import Settings

OPTIONS = read_options({"stop": ["x"], "logprobs": 1, "logit_bias": {5: 1}}, 2)


@pytest.fixture
def service(converted, home, monkeypatch):
    monkeypatch.delenv("GEEX_SHARED")
    settings = Settings(model=str(converted("glm4")), backend="cpu", context_length=256, threads=1)
    try:
        with closing(connect(settings, silent)) as connected:
            yield connected
    finally:
        end_daemons(home)


def first_line(path, data):
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(DaemonFiles().socket))
        connection.request("POST", path, data, {"X-Geex-Client": "test"})
        response = connection.getresponse()
        line = response.readline()
        if path != "/daemon/hold":  # whose reply has no end
            assert all(map(json.loads, response.read().splitlines()))
        return response.status, line


def messages(service, model):
    other = "def area(radius):\n    return radius\n"
    before = "total = 1\nprint(total)\n"
    with closing(DocumentReader()) as reader:
        suggest = reader.suggest(
            "sum = area(", ")\nprint(total)\n", "python", "a.py", {"b.py": other}, None, [before]
        )
    requests = [
        suggest,
        Raw("a", heals=True),
        Raw((5, 6)),
        Rate("a", ("b", "c")),
        Write("sort", "python", (Snippet("b.py", other),)),
        Chat([{"role": "user", "content": "hi"}]),
    ]
    prefix, steering = f"/models/{service._id}", {"id": "a", "priority": "chat"}
    for request in requests:
        asked = {"request": request_to_json(request)}
        yield f"{prefix}/geex/request", asked | {"max_tokens": 2}
        yield f"{prefix}/geex/prompt", asked
    yield f"{prefix}/geex/request", {"request": request_to_json(suggest), **OPTIONS.to_json()}
    yield f"{prefix}/geex/control", steering | {"cancel": True}
    yield f"{prefix}/tokenize", {"content": "a", "parse_special": True}
    yield f"{prefix}/detokenize", {"tokens": [5, 6]}
    yield "/daemon/release", {"id": service._id, "client": "other"}
    settings = {"model": model, "backend": "cpu", "threads": 1, "memory": 10**9, "idle_minutes": 1}
    yield "/daemon/hold", {"settings": settings, "borrows": True}


def test_each_is_answered_or_refused(service, converted, request):
    chance, statuses = random.Random(0), set()
    expected = service.submit(Raw("def"), OPTIONS).result().logprobs
    for path, message in messages(service, str(converted("glm4"))):
        message = json.loads(whole := json.dumps(message).encode())
        assert first_line(path, whole)[0] == 200
        for turn in range(40 * request.config.getoption("--cycles")):
            if turn % 8:
                data = json.dumps(mutated_message(message, chance)).encode()
            else:
                data = mutated_bytes(whole, chance)
            if path == "/daemon/hold" and b'"borrows": true' not in data:
                continue  # it could start a download
            status, line = first_line(path, data)
            assert status in (200, 400, 503) and isinstance(json.loads(line), dict), (path, data)
            statuses.add(status)
    assert {200, 400} <= statuses
    assert service.submit(Raw("def"), OPTIONS).result().logprobs == expected
    assert "Traceback" not in DaemonFiles().log.read_text()
