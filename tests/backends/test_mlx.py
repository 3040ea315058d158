"""What can be counted about the MLX decoder's speed and memory without a GPU."""

from contextlib import closing

import numpy as np
import pytest
from support import checkpoints, numpy_models, reference
from support.numpy_models import rms
from support.steps import GREEDY, decode, filled, fresh_logits, logits_after, run_one

from geexmlx.backends.cpu.backend import CpuBackend
from geexmlx.backends.devices import find_device
from geexmlx.backends.protocol import Choose, Nudge, Row, Sampling, Steer, memory_of, warm_up
from geexmlx.convert import convert
from geexmlx.engine.model_thread import ModelThread
from geexmlx.library.install import open_model

mx = pytest.importorskip("mlx.core", reason="MLX is not installed")

from geexmlx.backends.mlx import backend as module  # noqa: E402
from geexmlx.backends.mlx.weights import Weights  # noqa: E402
from geexmlx.backends.split import SplitBackend  # noqa: E402

IDS = list(range(5, 45))


@pytest.fixture
def run(mlx_backend):
    """Calls a function with an MLX backend, on a thread of its own as in real use."""

    def call(folder, function, layers=None):
        def job():
            with closing(
                module.MlxBackend(open_model(folder), find_device(mlx_backend), layers)
            ) as backend:
                return function(backend)

        worker = ModelThread()
        try:
            return worker.call(job)
        finally:
            worker.stop(lambda: None)

    return call


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(0.8, 40, 0.9)])
@pytest.mark.parametrize("steer", [Steer(), Steer(nudges={7: Nudge(1.2, 1, 0.1)})])
def test_each_token_is_one_host_read_after_the_next_step_is_queued(
    converted, run, monkeypatch, sampling, steer
):
    events = []

    def spy(owner, name, label):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: events.append(label) or original(*a, **k))

    def steps(backend):
        spy(mx, "async_eval", "queue")
        for name in ("tolist", "item", "__bool__", "__int__", "__float__"):
            spy(mx.array, name, "read")
        spy(mx, "eval", "wait")
        decode(backend, backend.new_cache(), 10, sampling, steer=steer)

    run(converted("codegeex2"), steps)
    assert events == ["queue", "queue", "read"] * 10  # the choice, and then the next step


@pytest.mark.parametrize(
    ("family", "dtype"), [("codegeex2", "float16"), ("qwen2", "bfloat16"), ("chatglm1", "float16")]
)
def test_nothing_is_promoted_to_float32(converted, run, family, dtype):
    def types(backend):
        cache = backend.new_cache()
        cache.reserve(len(IDS))
        with backend.running():
            hidden = backend._append(backend.embedding.rows(mx.array([IDS])), [Row(cache, IDS)])
            logits = backend.head(backend.model.final_norm(hidden))
            return {array.dtype for array in (hidden, logits, *cache.slab.arrays)}

    assert run(converted(family), types) == {getattr(mx, dtype)}


def test_prefill_never_computes_the_head(converted, run):
    def prefill(backend):
        backend.head = None
        return filled(backend, IDS).length

    assert run(converted("llama"), prefill) == len(IDS)


def test_the_cache_is_written_in_place(converted, run):
    def addresses(backend):
        cache, seen = filled(backend, IDS), set()
        for _ in range(5):
            decode(backend, cache, 3)
            with backend.running():
                mx.eval(cache.slab.arrays)
                mx.synchronize()
                seen.add(tuple(np.asarray(a).ctypes.data for a in cache.slab.arrays))
        return seen

    assert len(run(converted("codegeex2"), addresses)) == 1


@pytest.mark.slow
def test_memory_is_flat_but_for_the_cache_over_2000_tokens(converted, run):
    def overheads(backend):
        cache, token, seen = backend.new_cache(), 5, []
        for _ in range(8):
            token = decode(backend, cache, 250, token=token)[-1]
            with backend.running():
                mx.synchronize()
            seen.append((mx.get_active_memory() - memory_of([cache]), mx.get_cache_memory()))
        return seen

    active, pooled = zip(*run(converted("llama", 16), overheads), strict=True)
    assert max(active) - min(active) < 200_000
    assert max(pooled) <= module.BUFFER_CACHE_BYTES


def test_a_step_queued_ahead_never_leaks_into_the_next_call(converted, run):
    def both_ways(backend):
        ahead = backend.new_cache()
        first = decode(backend, ahead, 4)
        plain = filled(backend, [5, *first[:-1]])
        for tokens in ([first[-1], 7, 8], [6], [9, 10], [6], [6]):  # the queued token, then others
            plain.ahead = None
            want = Choose(GREEDY, [Steer()] * len(tokens))
            yield [run_one(backend, cache, tokens, want) for cache in (ahead, plain)]
        assert ahead.length == plain.length

    for ours, expected in run(converted("llama", 16), lambda backend: list(both_ways(backend))):
        assert [c.logprob for c in ours] == pytest.approx([c.logprob for c in expected], abs=0.02)


def test_padding_the_mlp_for_metal_changes_nothing(tmp_path, run, monkeypatch):
    source = checkpoints.write(tmp_path / "a", "llama", intermediate_size=6528, num_hidden_layers=1)
    convert(source, tmp_path / "b")
    monkeypatch.setattr(module, "Weights", lambda folder, pad_mlp: Weights(folder, pad_mlp=True))

    def padded(backend):
        with backend.running():
            up = Weights(backend.folder, pad_mlp=True).linear("model.layers.0.mlp.up_proj")
        return up.weight.shape[0], fresh_logits(backend, IDS[:6])

    rows, logits = run(tmp_path / "b", padded)
    assert rows == 6656
    assert (
        rms(logits - numpy_models.llama(*numpy_models.dequantised(tmp_path / "b"), IDS[:6])) < 0.05
    )


def split_logits(run, folder, layers, ids):
    def logits(front):
        backend = SplitBackend(CpuBackend(open_model(folder), 2, first_layer=layers), front)
        warm_up(backend)
        cache = filled(backend, ids[:-1] if "chatglm1" in folder.name else [*ids[:-4], 1, 2, 3])
        start = -1 if "chatglm1" in folder.name else -4
        return logits_after(backend, cache.fork(len(ids) + start), ids[start:])

    return run(folder, logits, layers)


@pytest.mark.parametrize("name", ["codegeex2", "chatglm1", "glm4", "llama", "qwen2"])
@pytest.mark.parametrize("layers", [0, 1, 2])
def test_the_split_matches_the_publisher_at_every_point(converted_reference, run, name, layers):
    expected = reference.expected(name)
    logits = split_logits(
        run, converted_reference(name, 16), layers, expected["input_ids"].tolist()
    )
    assert rms(logits - expected["logits"][-len(logits) :]) < 0.1


@pytest.mark.parametrize("layers", [0, 1, 2, 3])
def test_the_split_matches_numpy_at_every_point(converted, run, layers):
    exact = numpy_models.llama(*numpy_models.dequantised(converted("llama")), IDS)[-4:]
    assert rms(split_logits(run, converted("llama"), layers, IDS) - exact) < 0.05


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("cudaMallocAsync(&data, size, stream) failed: out of memory", MemoryError),
        ("[metal::malloc] Attempting to allocate 9 bytes which is greater than…", MemoryError),
        (
            "cudaStreamSynchronize failed: an illegal memory access was encountered",
            module.BackendError,
        ),
    ],
)
def test_a_gpus_failures_are_told_apart(converted, run, message, kind):
    def fail(backend):
        with pytest.raises(kind), backend.running():
            raise RuntimeError(message)

    run(converted("llama"), fail)
