"""What LSP requires of a server's life cycle, and what particular clients need of ours."""

import json
import sys
from pathlib import Path

import pytest
from support.lsp_client import INLINE, Client

TESTS = Path(__file__).parents[1]
URI = "file:///project/a.py"


@pytest.fixture
def bridge(converted, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    script = json.dumps({"after": "print(", "continuations": ["name)\n"]})
    return [sys.executable, "-m", "support.scripted_bridge", str(converted("llama")), script]


def test_the_life_cycle(bridge):
    with Client(bridge, initialize=False) as client:
        client.answers_requests = False
        client.open(URI, "print(")
        assert client.reply(client.ask(URI, 0, 6))["error"]["code"] == -32002
        client.send_bytes(b'{"jsonrpc": "2.0", "id"')
        assert client.reply(None)["error"]["code"] == -32700

        newer = {
            "inlineCompletion": None,
            "hover": {"contentFormat": ["asciidoc"]},
            "documentSymbol": {"symbolKind": {"valueSet": [1, 99]}},
        }
        client.initialize({"textDocument": newer, "window": INLINE["window"]})
        assert "completionProvider" not in client.capabilities
        assert client.suggestion(URI, 0, 6) == ""  # the early notification was dropped
        client.open(URI, "print(")
        assert client.suggestion(URI, 0, 6) == "name)"

        (creation,) = [message for message in client.notifications if "id" in message]
        assert not client.sent("$/progress")
        client.send({"id": creation["id"], "result": None})
        client.wait_for(lambda: len(client.sent("$/progress")) == 2)
        assert [each["value"]["kind"] for each in client.sent("$/progress")] == ["begin", "end"]
        assert not client.sent("geex/state")


def test_the_first_vs_code_extension_still_gets_the_state(bridge):
    with Client(bridge, {"textDocument": INLINE["textDocument"]}, {"enabled": False}) as client:
        client.notify("workspace/didChangeConfiguration", {"settings": {"geex": {"enabled": True}}})
        client.wait_for(lambda: len(client.sent("geex/state")) == 2)
        assert [each["state"] for each in client.sent("geex/state")] == ["loading", "ready"]
