"""Models by name, against a hub that the test serves on loopback."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import checkpoints
from support.commands import GEEX, geex

import geexmlx
from geexmlx.convert import convert
from geexmlx.library import locations
from geexmlx.library.install import open_model


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        status, headers = 200, {"X-Repo-Commit": "0" * 40}
        if "absent" in self.path:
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
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(hub.spoil(body) if name == "model.safetensors" else body)

    do_HEAD = do_GET


@pytest.fixture
def hub(generated, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {path.name: path.read_bytes() for path in generated("codegeex2").iterdir()}
        server.files |= dict.fromkeys(
            ["pytorch_model.bin", "modeling.py", "onnx/model.onnx"], b"unwanted"
        )
        server.downloads, server.spoil = [], lambda body: body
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
    assert locations.stored_names() == []


def test_a_stored_model_without_its_config_is_reported_with_the_remedy(hub):
    folder = Path(geex("models", "pull", "acme/tiny").stdout.strip())
    (folder / "config.json").unlink()
    for done in (geex("models", "verify"), geex("models", "pull", "acme/tiny")):
        assert done.returncode == 1 and "geex models remove acme/tiny" in done.stderr
    assert geex("models", "remove", "acme/tiny").returncode == 0 and not folder.exists()


def test_two_processes_convert_once(hub):
    pulls = [
        subprocess.Popen([*GEEX, "models", "pull", "acme/tiny"], stderr=subprocess.PIPE)
        for _ in "ab"
    ]
    notices = b"".join(pull.communicate()[1] for pull in pulls)
    assert [pull.returncode for pull in pulls] == [0, 0]
    assert notices.count(b"This happens once") == 1 and len(hub.downloads) == 3


def test_a_download_resumes_in_a_later_process(hub, home):
    hub.spoil = lambda body: body[:100_000]
    failed = geex("models", "pull", "acme/tiny")
    assert (
        failed.returncode == 1
        and "Cannot reach" in failed.stderr
        and locations.stored_names() == []
    )
    hub.spoil = lambda body: body
    assert geex("models", "pull", "acme/tiny").returncode == 0
    assert hub.downloads[-1] == ("model.safetensors", 300_000)


def test_a_download_is_checked_against_the_hubs_hash(hub):
    hub.spoil = lambda body: body[:-1] + bytes([body[-1] ^ 1])
    failed = geex("models", "pull", "acme/tiny")
    assert "model.safetensors does not match the hub's hash" in failed.stderr
    assert locations.stored_names() == []


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(hub, home):
    hub.files["config.json"] = b'{"model_type": "bert"}'
    assert "'bert' is not supported" in geex("models", "pull", "acme/tiny").stderr
    assert "model.safetensors" not in dict(hub.downloads) and not list(home.glob("sources/*"))


def test_the_default_model_states_its_size_and_licence_and_is_never_swapped(hub):
    hub.shutdown()
    hub.server_close()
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
    assert locations.stored_names() == ["codegeex2-6b"]


def test_a_publishers_folder_is_converted_once_and_again_when_it_changes(generated, tmp_path):
    source = shutil.copytree(generated("llama"), tmp_path / "我的 模型")
    (source / "configuration.json").write_text('{"framework": "pytorch"}')  # as ModelScope has it
    (source / ".msc").write_bytes(b"\x80\x04")
    (source / "._____temp").mkdir()
    seen = []
    for _ in range(2):
        geexmlx.load(
            source, backend="cpu", progress=lambda task, done, total: seen.append(done)
        ).close()
    assert seen.count(0) == 1

    checkpoints.edit_json(source / "config.json", max_position_embeddings=512)
    with geexmlx.load(source, backend="cpu") as model:
        assert model.context_length == 512
    assert len(locations.stored_names()) == 1


def test_remove_never_touches_the_users_own_folder(converted):
    assert geex("models", "remove", converted("llama")).returncode == 1
    assert open_model(converted("llama"))


def test_verify_names_the_damaged_file(converted, tmp_path):
    folder = shutil.copytree(converted("codegeex2"), tmp_path / "model")
    assert geex("models", "verify", folder).stdout == "model: ok\n"
    with (folder / "model.safetensors").open("r+b") as file:
        file.seek(-9000, 2)
        file.write(b"rot")
    done = geex("models", "verify", folder)
    assert done.returncode == 1 and "model.safetensors is damaged" in done.stderr


def test_a_near_miss_gets_the_right_name():
    with pytest.raises(geexmlx.ModelError, match="Did you mean smollm2-360m"):
        geexmlx.load("smolm2-360m", backend="cpu")


@pytest.mark.parametrize("moment", [0, 5, 15])
def test_a_killed_conversion_leaves_nothing_in_the_way(generated, tmp_path, moment):
    code = (
        "import os, sys, itertools, geexmlx.convert as c; calls = itertools.count()\n"
        f"die = lambda *a: next(calls) == {moment} and os.kill(os.getpid(), 9)\n"
        "c.convert(*sys.argv[1:], progress=die)"
    )
    killed = subprocess.run(
        [sys.executable, "-c", code, generated("codegeex2"), tmp_path / "out" / "model"]
    )
    assert killed.returncode == -signal.SIGKILL and not (tmp_path / "out" / "model").exists()
    convert(generated("codegeex2"), tmp_path / "out" / "model")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model"]
