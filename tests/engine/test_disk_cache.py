"""Prompts kept on disk. A model that has no disk cache says what is right."""

import json
import os
import random
import resource
import shutil
import stat

import pytest
from support import checkpoints
from support.commands import geex
from support.mutations import mutated_bytes
from support.waiting import eventually

import geexmlx
from geexmlx.backends.cpu.backend import choose_kernels
from geexmlx.engine import scheduler
from geexmlx.settings.home import cache_home, prompts_folder

TEXT = checkpoints.CORPUS[:1000]
OTHER = checkpoints.CORPUS[1000:2000]
PAGE = 128


def ask(folder, text=TEXT, backend="cpu", disk_cache="1GB"):
    with geexmlx.load(folder, backend=backend, disk_cache=disk_cache) as model:
        return model.complete(text, raw=True, max_tokens=6, logprobs=0)


def restorable(done):
    """Its last page counts in steps of 16, and the last token is always computed."""
    assert done.usage.prompt_tokens > PAGE + 16
    return (done.usage.prompt_tokens - 1) // 16 * 16


def pages():
    """Those of one prompt come in its order."""
    return sorted(prompts_folder().glob("*"), key=lambda file: -file.stat().st_mtime_ns)


def test_restored_text_is_computed_text(converted, backend):
    folder = converted("llama")
    computed, restored = (ask(folder, TEXT[:340], backend) for _ in range(2))
    assert (computed.usage.cached_tokens, restored.usage.cached_tokens) == (0, restorable(computed))
    assert restored.text == computed.text
    if backend == "cpu":
        assert restored.logprobs == computed.logprobs


def test_load_writes_nothing_unless_it_is_asked_to(converted):
    with geexmlx.load(converted("llama"), backend="cpu") as model:
        model.complete(TEXT, raw=True, max_tokens=1)
    assert not cache_home().exists()


def test_only_the_pages_before_a_change_are_used(converted):
    folder, edited = converted("llama"), TEXT[:600] + "#" + TEXT[600:]
    ask(folder)
    with geexmlx.load(folder, backend="cpu") as model:
        pairs = zip(*map(model.tokenizer.encode, (TEXT, edited)), strict=False)
    shared = [old == new for old, new in pairs].index(False)
    done = ask(folder, edited)
    assert done.usage.cached_tokens == shared // PAGE * PAGE > 0
    assert done.logprobs == ask(folder, edited, disk_cache=None).logprobs


def test_a_prompt_may_go_on_from_where_a_stored_one_ended(converted):
    folder = converted("llama")
    stored = restorable(ask(folder))
    for longer in (TEXT + " x", TEXT + OTHER):
        done = ask(folder, longer)
        assert done.usage.cached_tokens >= stored
        assert done.logprobs == ask(folder, longer, disk_cache=None).logprobs


def flip_a_bit(file, other):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda file, other: os.truncate(file, file.stat().st_size - 1),
        lambda file, other: os.truncate(file, 0),
        lambda file, other: shutil.copyfile(other, file),
        lambda file, other: file.unlink(),
    ],
)
def test_a_damaged_page_is_computed_and_written_again(converted, damage):
    folder = converted("llama")
    computed = ask(folder)
    damage(pages()[1], pages()[0])
    done = ask(folder)
    assert (done.usage.cached_tokens, done.logprobs) == (PAGE, computed.logprobs)
    assert ask(folder).usage.cached_tokens == restorable(computed)


def test_no_damage_to_the_pages_changes_an_answer(converted):
    folder, chance, restored = converted("llama"), random.Random(0), set()
    expected = ask(folder).logprobs
    for _ in range(20):
        files = pages()
        for file in chance.sample(files, 2):
            other = chance.choice(files).read_bytes()
            file.write_bytes(
                chance.choice([mutated_bytes(other, chance), other[:32], other + b"\0", other])
            )
        done = ask(folder)
        assert done.logprobs == expected
        restored.add(done.usage.cached_tokens)
    assert len(restored) > 2


def test_pages_of_other_weights_or_kernels_are_not_used(converted, tmp_path, monkeypatch):
    folder = shutil.copytree(converted("llama"), tmp_path / "model")
    ask(folder)
    weights = next(folder.glob("*.safetensors"))
    before = weights.stat()
    with weights.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(64))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ask(folder).usage.cached_tokens == 0
    if choose_kernels() != "scalar":
        monkeypatch.setenv("GEEX_KERNELS", "scalar")
        assert ask(folder).usage.cached_tokens == 0


def test_the_cap_holds_and_the_least_used_go_first(converted):
    folder = converted("llama")
    whole = restorable(ask(folder))
    count, size = len(pages()), pages()[0].stat().st_size
    cap = (2 * count + 1) * size
    for text in (OTHER, TEXT, checkpoints.CORPUS[2000:3000]):
        ask(folder, text, disk_cache=cap)
        assert len(pages()) * size <= cap
    assert ask(folder).usage.cached_tokens == whole
    assert (pushed_out := ask(folder, OTHER)).usage.cached_tokens < restorable(pushed_out)


def test_a_cap_smaller_than_a_prompt_keeps_its_start(converted):
    folder = converted("llama")
    ask(folder)
    size = pages()[0].stat().st_size
    shutil.rmtree(cache_home())
    ask(folder, disk_cache=2 * size + 100)
    assert ask(folder).usage.cached_tokens == 2 * PAGE


def test_a_disk_that_takes_nothing_costs_only_speed(converted, caplog):
    folder, limits = converted("llama"), resource.getrlimit(resource.RLIMIT_FSIZE)
    computed = ask(folder, disk_cache=None)
    with geexmlx.load(folder, backend="cpu", disk_cache="1GB") as model:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            done = model.complete(TEXT, raw=True, max_tokens=6, logprobs=0)
            model.close()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.logprobs == computed.logprobs and pages() == []
    assert caplog.text.count("costs only speed") == 1


def test_a_pause_saves_what_a_crash_would_lose(converted, monkeypatch):
    monkeypatch.setattr(scheduler, "_PAUSE_SECONDS", 0.01)
    with geexmlx.load(converted("llama"), backend="cpu", disk_cache="1GB") as model:
        whole = model.complete(TEXT, raw=True, max_tokens=1).usage.prompt_tokens // PAGE
        assert eventually(lambda: len(list(prompts_folder().glob("?" * 64))) == whole)


def test_a_prompt_that_is_read_both_ways_is_not_stored(converted):
    ask(converted("chatglm1"), TEXT[:500])
    assert pages() == []


def test_the_commands_keep_prompts_privately_and_clear_them(converted, tmp_path):
    (file := tmp_path / "long.py").write_text(checkpoints.CORPUS[:3000])
    command = ["complete", "-m", converted("llama"), "--backend", "cpu", "--file", file, "--json"]
    first, second = (json.loads(geex(*command, "--max-tokens", 4).stdout) for _ in range(2))
    assert second["usage"]["prompt_tokens"] - second["usage"]["cached_tokens"] <= 16 + 8
    assert first["usage"]["cached_tokens"] == 0 and first["text"] == second["text"]
    for path in (cache_home(), prompts_folder(), *pages()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0

    geex(*command, "--show-prompt", "--project", tmp_path)
    assert list(cache_home().glob("indexes/*.sqlite"))
    report = json.loads(geex("cache", "--json").stdout)
    assert report["prompts"]["bytes"] == sum(page.stat().st_size for page in pages())
    assert geex("cache", "clear").returncode == 0
    assert not [path for path in cache_home().rglob("*") if path.is_file()]


def test_a_size_that_is_none_is_refused():
    with pytest.raises(geexmlx.RequestError, match="disk_cache must be a size such as 2GB, or 0"):
        geexmlx.load("smollm2-360m", disk_cache="lots")
