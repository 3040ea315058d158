import json
import sys
from contextlib import ExitStack

import pytest
from support import forked
from support.lsp_client import INLINE


@pytest.fixture
def bridge(converted):
    clients = []

    def start(
        after="for name in names:\n",
        says="    print(name)\n    total += len(name)\nprint(total)\n",
        capabilities=INLINE,
        options=None,
        initialize=True,
        **more,
    ):
        script = json.dumps({"after": after, "continuations": [says], **more})
        command = [sys.executable, "-m", "support.scripted_bridge", converted("llama"), script]
        client = forked.client(command, capabilities, options, initialize=initialize)
        clients.append(running.enter_context(client))
        return client

    with ExitStack() as running:
        yield start
    for client in clients:
        client.replies.pop(None, None)  # the errors for messages that had no readable id
        assert not client.garbage and all(len(each) == 1 for each in client.replies.values())
