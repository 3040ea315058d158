"""What only a remote service has to get right: its connections."""

import socket
import subprocess
import sys
from contextlib import closing

import pytest
from support.commands import geex
from support.scripted import says
from support.servers import serving_scripted

from geexmlx import GeexError
from geexmlx.api.options import read_options
from geexmlx.api.requests import Raw
from geexmlx.service.remote import RemoteService


def ask(service):
    return service.submit(Raw("go:"), read_options({}, 9)).result().text


def test_one_connection_serves_every_request(scripted, monkeypatch):
    made, connect = [], socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *a: made.append(a) or connect(*a))
    with serving_scripted(scripted(says("go:", " on"))) as url:
        service = RemoteService(url, None)
        assert [ask(service) for _ in range(5)] == [" on"] * 5 and len(made) == 1
        service.close()


def test_it_finds_a_server_that_has_come_back(scripted):
    model = scripted(says("go:", " on"))
    with serving_scripted(model) as url:
        service = RemoteService(url, None)
    port = int(url.rpartition(":")[2])
    with closing(service):
        with serving_scripted(model, port=port):
            assert ask(service) == " on"
        with pytest.raises(GeexError, match="Cannot reach the server"):
            ask(service)


def test_chat_through_a_server(scripted):
    with serving_scripted(scripted(says("<|assistant|>", "\nHello."), "glm4")) as url:
        assert geex("chat", "--server", url, input=b"Hi\n").stdout == "Hello.\n"


def test_the_bridge_and_a_remote_service_load_no_numpy():
    code = (
        "import sys, geexmlx.lsp.transport, geexmlx.service.remote; print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
