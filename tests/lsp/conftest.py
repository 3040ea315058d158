import json
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.lsp_client import INLINE, Client


@pytest.fixture
def bridge(converted, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))
    clients = []

    def start(
        after="for name in names:\n",
        says="    print(name)\n    total += len(name)\nprint(total)\n",
        capabilities=INLINE,
        **more,
    ):
        script = json.dumps({"after": after, "continuations": [says], **more})
        command = [sys.executable, "-m", "support.scripted_bridge", converted("llama"), script]
        clients.append(running.enter_context(Client(command, capabilities)))
        return clients[-1]

    with ExitStack() as running:
        yield start
    for client in clients:
        client.replies.pop(None, None)  # the errors for messages that had no readable id
        assert not client.garbage and all(len(each) == 1 for each in client.replies.values())
