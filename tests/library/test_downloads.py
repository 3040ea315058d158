"""Downloading, from a hub that the test serves on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.commands import GEEX
from support.damage import contents, flip_a_byte
from support.forked import geex

import geexmlx
from geexmlx.library import install, locations, references

DROPPED = -1


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        status, headers = 200, {"X-Repo-Commit": "0" * 40}
        if trouble := hub.trouble(self.command, name):
            status, body = trouble, b"{}"
        elif "absent" in self.path:
            status, body = 404, b"{}"
        elif self.path.startswith("/api/models/"):
            files = [{"rfilename": file} for file in hub.files]
            body = json.dumps({"id": "acme/tiny", "sha": "0" * 40, "siblings": files}).encode()
        else:
            body = hub.files[name]
            git_hash = hashlib.sha1(b"blob %d\0%s" % (len(body), body))
            headers["ETag"] = (
                f'"{(hashlib.sha256(body) if len(body) > 1e5 else git_hash).hexdigest()}"'
            )
            if start := int(self.headers.get("Range", "bytes=0-")[6:-1]):
                status, body = 206, body[start:]
            if self.command == "GET":
                hub.downloads.append((name, start))
        if status == DROPPED:
            return
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(
                hub.spoil(body) if name == "model.safetensors" and not trouble else body
            )

    do_HEAD = do_GET


@pytest.fixture
def hub(generated, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {path.name: path.read_bytes() for path in generated("codegeex2").iterdir()}
        server.files |= dict.fromkeys(
            ["pytorch_model.bin", "modeling.py", "onnx/model.onnx"], b"unwanted"
        )
        server.downloads, server.spoil = [], lambda body: body
        server.trouble = lambda method, name: None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stored(name):
    return next(row for row in json.loads(geex("models", "--json").stdout) if row["name"] == name)


def test_a_hub_model_is_fetched_once_listed_freed_and_removed(hub):
    assert geex("models", "pull", "acme/tiny").returncode == 0
    assert sorted(name for name, _ in hub.downloads) == [
        "config.json",
        "model.safetensors",
        "tokenizer.model",
    ]
    assert stored("acme/tiny")["source_kept"] > stored("acme/tiny")["stored"] > 0

    hub.files.clear()
    assert geex("models", "remove", "acme/tiny", "--source").returncode == 0
    assert stored("acme/tiny")["source_kept"] == 0
    assert geex("complete", "-m", "acme/tiny", "--raw", "x", "--max-tokens", 2).returncode == 0
    assert geex("models", "remove", "acme/tiny").returncode == 0
    assert references.stored_names() == []


def test_pull_repairs_what_verify_finds_even_if_the_download_is_damaged_too(hub, home):
    folder = Path(geex("models", "pull", "acme/tiny").stdout.strip())
    sound = contents(folder)
    flip_a_byte(folder / "model.safetensors")
    flip_a_byte(home / "sources" / "acme--tiny" / "model.safetensors")
    found = geex("models", "verify")
    assert found.returncode == 1 and "`geex models pull acme/tiny` repairs" in found.stderr
    assert geex("models", "pull", "acme/tiny").returncode == 0
    assert contents(folder) == sound and os.listdir(home / "models") == ["acme--tiny"]

    shutil.rmtree(home / "sources")
    (folder / "config.json").unlink()
    assert geex("models", "pull", "acme/tiny", HF_HUB_OFFLINE="1").returncode == 1
    assert (folder / "model.safetensors").read_bytes() == sound["model.safetensors"]


def test_two_processes_convert_once(hub):
    pulls = [
        subprocess.Popen([*GEEX, "models", "pull", "acme/tiny"], stderr=subprocess.PIPE)
        for _ in "ab"
    ]
    notices = b"".join(pull.communicate()[1] for pull in pulls)
    assert [pull.returncode for pull in pulls] == [0, 0]
    assert notices.count(b"This happens once") == 1 and len(hub.downloads) == 3


@pytest.fixture
def pull_without_waiting(hub, monkeypatch):
    """Pulls in this process, where the pauses between retries are added up and not slept."""
    endpoint, pauses = os.environ["HF_ENDPOINT"], []
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(time, "sleep", pauses.append)
    hub.waited = lambda: sum(pauses)
    return lambda: install.pull(locations.locate("acme/tiny"))


def kept_weights(home):
    return (home / "sources" / "acme--tiny" / "model.safetensors").read_bytes()


def test_a_download_outlasts_any_number_of_drops(hub, home, pull_without_waiting):
    hub.spoil = lambda body: body[:50_000]
    pull_without_waiting()
    assert kept_weights(home) == hub.files["model.safetensors"] and len(hub.downloads) > 20


@pytest.mark.parametrize("status", [DROPPED, 429, 503])
@pytest.mark.parametrize(
    "moment", [("GET", "tiny"), ("HEAD", "config.json"), ("GET", "model.safetensors")]
)
def test_a_download_outlasts_an_outage(hub, home, pull_without_waiting, status, moment):
    hub.trouble = lambda *request: request == moment and hub.waited() < 3 and status
    pull_without_waiting()
    assert kept_weights(home) == hub.files["model.safetensors"] and hub.waited() >= 3


@pytest.mark.parametrize("status", [DROPPED, 503])
def test_a_download_that_gave_up_resumes_in_a_later_process(hub, pull_without_waiting, status):
    hub.spoil = lambda body: body[:100_000]
    hub.trouble = lambda method, name: ("model.safetensors", 0) in hub.downloads and status
    with pytest.raises(geexmlx.ModelError, match=r"Cannot reach.*resumes"):
        pull_without_waiting()
    assert references.stored_names() == [] and hub.waited() < 30
    hub.spoil, hub.trouble = lambda body: body, lambda method, name: None
    assert geex("models", "pull", "acme/tiny").returncode == 0
    name, start = hub.downloads[-1]
    assert name == "model.safetensors" and 80_000 < start <= 100_000


def test_a_download_is_checked_against_the_hubs_hash(hub):
    hub.spoil = lambda body: body[:-1] + bytes([body[-1] ^ 1])
    failed = geex("models", "pull", "acme/tiny")
    assert "model.safetensors does not match the hub's hash" in failed.stderr
    assert references.stored_names() == []


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(hub, home):
    hub.files["config.json"] = b'{"model_type": "bert"}'
    assert "'bert' is not supported" in geex("models", "pull", "acme/tiny").stderr
    assert "model.safetensors" not in dict(hub.downloads) and not list(home.glob("sources/*"))


def test_the_default_model_states_its_size_and_licence_and_is_never_swapped(hub):
    hub.trouble = lambda method, name: 400
    done = geex("complete", "-l", "python", "# sort\n")
    assert (done.returncode, done.stdout) == (1, "")
    for phrase in ("12.5 GB", "requires registration", "Cannot reach", "smollm2-360m"):
        assert phrase in done.stderr


def test_absent_and_offline(hub):
    assert "HTTP 404" in geex("models", "pull", "acme/absent").stderr
    assert "HF_HUB_OFFLINE" in geex("models", "pull", "acme/tiny", HF_HUB_OFFLINE="1").stderr


def test_a_copy_in_the_transformers_cache_is_used_offline(hub, generated, tmp_path):
    repository = tmp_path / "hf" / "hub" / "models--THUDM--codegeex2-6b"
    shutil.copytree(generated("codegeex2"), repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    assert geex("models", "pull", HF_HUB_OFFLINE="1").returncode == 0
    assert references.stored_names() == ["codegeex2-6b"]
