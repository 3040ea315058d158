"""Two cards, each played by a worker on MLX's CPU device."""

import json
import subprocess
import sys
import urllib.request

import psutil
import pytest
from support import numpy_models
from support.commands import serving
from support.numpy_models import rms
from support.waiting import eventually

import geexmlx
from geexmlx.backends.cards import process
from geexmlx.backends.cards.placing import plan_cards
from geexmlx.backends.devices import Device
from geexmlx.library import locations
from geexmlx.library.install import open_model
from geexmlx.library.planned import planned_folder

pytest.importorskip("mlx.core", reason="MLX is not installed")

BOTH = "mlx-cpu:0,1"
IDS = list(range(5, 85))


def workers(parent=None):
    children = psutil.Process(parent).children()
    living = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return {c.cmdline()[-1]: c for c in living if "cards.worker" in " ".join(c.cmdline())}


def kill(worker):
    worker.kill()
    assert eventually(lambda: worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1)


def two_cards(backend, *sizes):
    return Device(backend, "", sum(sizes), cards=tuple(Device(backend, "", n) for n in sizes))


def too_little_for_one(folder):
    plan = plan_cards(open_model(folder), two_cards("mlx-cpu", 1 << 40, 1 << 40), None, None)
    return plan.gpu_bytes // 2 - 1


def test_a_model_is_copied_if_it_fits_and_shared_by_room_if_not():
    small, large = (
        planned_folder(locations.locate(name)) for name in ("codegeex2-6b", "qwen3-coder-30b-a3b")
    )
    cards = two_cards("cuda", 16 * 10**9, 8 * 10**9)
    assert plan_cards(small, cards, None, None).card_layers == (28, 28)
    first, second = plan_cards(large, cards, None, None).card_layers
    assert first + second == 48 and first > 2 * second
    assert first * large.layer_bytes(0) < 16e9 and second * large.layer_bytes(0) < 8e9
    with pytest.raises(geexmlx.BackendError, match=r"does not fit.*--backend cuda to put the rest"):
        plan_cards(large, cards, 8 * 10**9, None)


def test_layers_that_are_shared_give_the_models_logits_and_outlive_a_death(generated, converted):
    folder = converted("llama", 16)
    expected = numpy_models.checkpoint_logits(generated("llama"), "llama", IDS)
    with geexmlx.load(folder, backend=BOTH, gpu_memory=too_little_for_one(folder)) as model:
        assert model._service.plan.card_layers == (2, 1)
        assert rms(model.logits(IDS) - expected) < 0.01
        tokens = list(model.generate(IDS, max_tokens=12))
        assert tokens[0] == expected[-1].argmax()

        kill(workers()["mlx-cpu:0"])  # between requests, which none of them notices
        assert list(model.generate(IDS, max_tokens=12)) == tokens

        stream = model.generate(IDS, max_tokens=200)
        next(stream)
        kill(workers()["mlx-cpu:1"])
        with pytest.raises(geexmlx.BackendError, match=r"mlx-cpu:1 was killed.*Ask again"):
            list(stream)
        assert list(model.generate(IDS, max_tokens=12)) == tokens
    assert not workers()


def test_each_client_of_one_port_keeps_its_replica(converted, monkeypatch):
    monkeypatch.setenv("GEEX_DISK_CACHE", "0")

    def ask(client):
        body = {
            "prompt": f"{client} wrote: " + "def wrap(text): " * 8,
            "max_tokens": 4,
            "temperature": 0,
            "user": client,
        }
        request = urllib.request.Request(
            f"{url}/v1/completions", json.dumps(body).encode(), {"content-type": "application/json"}
        )
        reply = json.load(urllib.request.urlopen(request))
        return reply["choices"][0]["text"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    with serving(converted("llama"), "--backend", BOTH) as (server, url):
        first, second = ask("ann"), ask("bob")
        again = [ask(client) for client in ("bob", "ann")]
        assert [text for text, _ in again] == [second[0], first[0]]
        assert all(cached > 30 for _, cached in again)

        kill(workers(server.pid)["mlx-cpu:1"])
        assert ask("ann")[1] > 30  # on the other card
        assert ask("bob") == (second[0], 0)
        left = list(workers(server.pid).values())
        server.kill()
    assert len(left) == 2
    assert eventually(
        lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in left)
    )


def test_clients_leave_a_card_that_cannot_start_again(converted, monkeypatch):
    with geexmlx.load(converted("llama"), backend=BOTH) as model:
        tokens = list(model.generate(IDS, max_tokens=3))
        kill(workers()["mlx-cpu:0"])
        monkeypatch.setattr(sys, "executable", "false")
        with pytest.raises(geexmlx.BackendError, match="mlx-cpu:0 left with status 1"):
            list(model.generate(IDS, max_tokens=3))
        assert list(model.generate(IDS, max_tokens=3)) == tokens


def test_cards_are_numbered_among_the_visible_ones(monkeypatch):
    seen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 3")
    monkeypatch.setattr(
        subprocess, "Popen", lambda *_, env, **__: seen.append(env["CUDA_VISIBLE_DEVICES"])
    )
    for card in (1, 0, 2):
        process.WorkerProcess("cuda", card)
    assert seen == ["3", "5", ""]


@pytest.mark.parametrize(
    ("backend", "message"), [("cuda:0,0", "twice"), ("cuda:8,9", "cuda:8 cannot be used")]
)
def test_cards_that_cannot_be_used_are_refused(converted, backend, message):
    with pytest.raises(geexmlx.GeexError, match=message):
        geexmlx.load(converted("llama"), backend=backend)
