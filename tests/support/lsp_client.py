"""A small LSP client that speaks raw JSON-RPC, independent of pygls."""

import itertools
import json
import subprocess
import threading
import time
from collections import defaultdict

INLINE = {
    "textDocument": {"inlineCompletion": {}},
    "window": {"workDoneProgress": True},
    "experimental": {"geexState": True},
}


def end_of(text):
    """The line and the column after its last character."""
    return text.count("\n"), len(text.rpartition("\n")[2])


class Client:
    def __init__(
        self, command, capabilities=INLINE, options=None, *, initialize=True, start=subprocess.Popen
    ):
        self.process = start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.replies = defaultdict(list)
        self.notifications = []
        self.garbage = []
        self.answers_requests = True
        self._ids = itertools.count(1)
        self._arrived = threading.Condition()
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()
        if initialize:
            self.initialize(capabilities, options)

    def initialize(self, capabilities=INLINE, options=None, editor_pid=None):
        parameters = {"processId": editor_pid, "rootUri": None, "capabilities": capabilities}
        reply = self.call("initialize", parameters | {"initializationOptions": options})
        self.capabilities = reply["capabilities"]
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def _read(self):
        length = 0
        while line := self.process.stdout.readline():
            if line.startswith(b"Content-Length: "):
                length = int(line.split()[1])
            elif line == b"\r\n":
                self._receive(json.loads(self.process.stdout.read(length)))
            elif not line.startswith(b"Content-Type: "):
                self.garbage.append(line)

    def _receive(self, message):
        message["at"] = time.perf_counter()
        if "method" in message and "id" in message and self.answers_requests:
            self.send({"id": message["id"], "result": None})
        with self._arrived:
            (self.notifications if "method" in message else self.replies[message["id"]]).append(
                message
            )
            self._arrived.notify_all()

    def send_bytes(self, body):
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def send(self, message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, params):
        self.send({"method": method, "params": params})

    def request(self, method, params):
        self.send({"id": (number := next(self._ids)), "method": method, "params": params})
        return number

    def wait_for(self, condition):
        with self._arrived:
            result = self._arrived.wait_for(condition, timeout=120)
        assert result, "the server did not answer"
        return result

    def reply(self, number):
        return self.wait_for(lambda: self.replies[number])[0]

    def call(self, method, params):
        return self.reply(self.request(method, params))["result"]

    def sent(self, method):
        return [message["params"] for message in self.notifications if message["method"] == method]

    def wait_until_loaded(self):
        self.wait_for(lambda: any(state["state"] == "ready" for state in self.sent("geex/state")))

    def open(self, uri, text, language="python"):
        document = {"uri": uri, "languageId": language, "version": 1, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": document})

    def type(self, uri, line, column, text):
        position = {"line": line, "character": column}
        change = {"range": {"start": position, "end": position}, "text": text}
        document = {"uri": uri, "version": next(self._ids)}
        self.notify(
            "textDocument/didChange", {"textDocument": document, "contentChanges": [change]}
        )

    def ask(self, uri, line, column, invoked=True, **context):
        where = {"textDocument": {"uri": uri}, "position": {"line": line, "character": column}}
        context["triggerKind"] = 1 if invoked else 2
        return self.request("textDocument/inlineCompletion", where | {"context": context})

    def suggestion(self, *arguments, **keywords):
        items = self.reply(self.ask(*arguments, **keywords))["result"]["items"]
        return items[0]["insertText"] if items else ""

    def status(self):
        return self.call("workspace/executeCommand", {"command": "geex.status"})
