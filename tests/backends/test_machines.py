"""Planning memory, choosing a backend, and leaving cleanly."""

import os
import signal
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import numpy as np
import psutil
import pytest
from packaging.requirements import Requirement
from support import checkpoints
from support.commands import GEEX
from support.steps import fresh_logits

import geexmlx
from geexmlx.backends import choose, devices, host
from geexmlx.backends.cpu import _native
from geexmlx.backends.cpu.backend import CpuBackend
from geexmlx.backends.devices import Device
from geexmlx.backends.plan import make_plan
from geexmlx.convert import convert
from geexmlx.library.install import open_model
from geexmlx.library.locations import locate
from geexmlx.library.planned import planned_folder

GB = 10**9
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is about Linux")


@pytest.mark.parametrize(
    ("device", "memory", "gpu_memory", "backend", "streams"),
    [
        (None, 16 * GB, None, "cpu", False),
        (None, 2 * GB, None, "cpu", True),
        (Device("metal", "M1", int(5.3 * GB)), int(5.3 * GB), None, "metal", False),
        (Device("metal", "M1", 11 * GB), 2 * GB, None, "cpu", True),
        (Device("cuda", "T4", 15 * GB), 1 * GB, None, "cuda", False),
        (Device("cuda", "T4", 15 * GB), 16 * GB, 3 * GB, "cuda+cpu", False),
        (Device("cuda", "T4", 3 * GB), 1 * GB, None, "cuda+cpu", True),
        (Device("cuda", "T4", GB // 2), 16 * GB, None, "cpu", False),
    ],
)
def test_the_plan_for_codegeex2(device, memory, gpu_memory, backend, streams):
    plan = make_plan(planned_folder(locate("codegeex2-6b")), device, memory, gpu_memory)
    assert (plan.backend, bool(plan.streamed_layers)) == (backend, streams)
    assert plan.peak_bytes <= memory and plan.gpu_bytes <= (
        gpu_memory or (device.memory if device else 0)
    )
    assert plan.cache_bytes == 28 * 1024 * 8192


def test_what_cannot_fit_is_refused_with_what_would():
    with pytest.raises(
        geexmlx.BackendError, match=r"fit in 700 MB.*--memory \d+MB.*--context-length \d+"
    ):
        make_plan(planned_folder(locate("codegeex2-6b")), None, 700_000_000)


@linux_only
def test_streaming_keeps_layers_out_of_memory_and_changes_no_bit(tmp_path):
    sizes = {"num_hidden_layers": 8, "hidden_size": 512, "intermediate_size": 4096, "head_dim": 64}
    convert(checkpoints.write(tmp_path / "a", "llama", **sizes), tmp_path / "b", bits=16)

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(tmp_path) in m.path)

    def run(layers):
        backend = CpuBackend(open_model(tmp_path / "b"), 2, resident_layers=layers)
        return fresh_logits(backend, [5, 6, 7]), resident()

    (whole, all_bytes), (streamed, few_bytes) = run(8), run(2)
    assert np.array_equal(whole, streamed) and few_bytes < 0.4 * all_bytes

    with geexmlx.load(tmp_path / "b", backend="cpu") as model:
        next(abandoned := model.generate([5]))
        assert resident() > 0.9 * all_bytes
    assert resident() == 0 and abandoned


def test_a_gpu_budget_splits_the_layers(converted, mlx_backend, caplog):
    folder, device = open_model(converted("llama", 16)), devices.find_device(mlx_backend)
    budget = make_plan(folder, device, 1 << 40, context=256).gpu_bytes - 900_000
    with geexmlx.load(
        folder.path, backend=mlx_backend, gpu_memory=budget, context_length=256
    ) as split:
        assert split.backend == f"{mlx_backend}+cpu" and "on the CPU" in caplog.text
        with geexmlx.load(folder.path, backend="cpu") as whole:
            assert np.abs(split.logits([5, 6, 7]) - whole.logits([5, 6, 7])).max() < 0.05
    with pytest.raises(geexmlx.BackendError, match="--backend auto"):
        geexmlx.load(folder.path, backend=mlx_backend, gpu_memory="1MB")


@linux_only
def test_container_limits_count(tmp_path):
    (tmp_path / "cpu.max").write_text("100000 100000")
    (tmp_path / "memory.max").write_text("3000000")
    (tmp_path / "memory.stat").write_text("anon 1000000\nfile 1900000")
    assert (host.usable_cores(tmp_path), host.free_memory(tmp_path)) == (1, 2_000_000)
    (tmp_path / "cpu.max").write_text("max 100000")
    assert host.usable_cores(tmp_path) == host.usable_cores(tmp_path / "none")


@pytest.mark.parametrize(
    ("driver", "builds", "remedy"),
    [
        ((535, 1), ["mlx-cuda-12"], "550.54.14"),
        ((560, 1), [], r".[cuda12]"),
        ((590, 1), ["mlx-cpu"], "pip uninstall mlx mlx-cpu"),
        ((590, 1), ["mlx-cpu", "mlx-cuda-13"], "overwrite each other"),
        ((560, 1), ["mlx-cuda-13"], r".[cuda12]"),
    ],
)
@linux_only
def test_an_unusable_nvidia_card_gets_its_remedy(monkeypatch, caplog, driver, builds, remedy):
    monkeypatch.setattr(devices, "nvidia_driver", lambda: driver)
    monkeypatch.setattr(devices, "installed_mlx_builds", lambda: builds)
    assert choose.choose_device("auto") is None
    assert len(caplog.messages) == 1 and remedy in caplog.messages[0]
    with pytest.raises(geexmlx.BackendError):
        choose.choose_device("cuda")


def test_the_freest_capable_card_is_chosen(monkeypatch):
    def card(memory, major):
        return {
            "device_name": "x",
            "free_memory": memory,
            "compute_capability_major": major,
            "compute_capability_minor": 0,
        }

    cards = [card(4, 8), card(9, 7), card(6, 9)]
    mx = types.SimpleNamespace(
        gpu=None, cuda=types.SimpleNamespace(is_available=lambda: True),
        device_count=lambda kind: 3,
        Device=lambda kind, index: index, device_info=cards.__getitem__,
    )  # fmt: skip
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(devices, "nvidia_driver", lambda: (590,))
    monkeypatch.setattr(devices, "installed_mlx_builds", lambda: ["mlx-cuda-13"])
    monkeypatch.setattr(devices, "_import_mlx", lambda remedy: mx)
    assert [devices.find_device(name).index for name in ("cuda", "cuda:0")] == [2, 0]


@pytest.mark.parametrize(
    ("machine", "translated", "version", "remedy"),
    [
        ("x86_64", "1", "14.5", "arm64 Python"),
        ("arm64", "0", "13.6", "macOS 14"),
        ("x86_64", "", "13.6", None),
    ],
)
def test_macs_without_mlx_use_the_cpu(monkeypatch, caplog, machine, translated, version, remedy):
    monkeypatch.setattr(devices, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(devices.platform, "machine", lambda: machine)
    monkeypatch.setattr(devices.platform, "mac_ver", lambda: (version,))
    monkeypatch.setattr(host, "sysctl", lambda name: translated)
    assert choose.choose_device("auto") is None
    assert remedy in caplog.text if remedy else not caplog.text


@pytest.mark.parametrize(
    ("system", "machine", "release", "wanted"),
    [
        ("darwin", "arm64", "23.0.0", True), ("darwin", "arm64", "25.2.0", True),
        ("darwin", "arm64", "22.6.0", False), ("darwin", "x86_64", "24.1.0", False),
        ("linux", "x86_64", "6.1.0-13-amd64", False),
    ],
)  # fmt: skip
def test_mlx_is_required_only_where_it_installs(system, machine, release, wanted):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (mlx,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "mlx")
    environment = {"sys_platform": system, "platform_machine": machine, "platform_release": release}
    assert mlx.marker.evaluate(environment) == wanted


ENDINGS = {
    "closed": "model.complete('a', raw=True, max_tokens=3); model.close()",
    "never closed": "model.complete('a', raw=True, max_tokens=3)",
    "abandoned stream": "stream = model.stream('a', raw=True); next(stream)",
    "busy daemon thread": (
        "import threading, contextlib; started = threading.Event()\n"
        "def work():\n"
        "    with contextlib.suppress(geexmlx.GeexError):\n"
        "        while True: [started.set() for _ in model.generate([5], max_tokens=99)]\n"
        "threading.Thread(target=work, daemon=True).start(); started.wait()"
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_python_exits_cleanly(converted, backend, ending, request):
    code = f"import geexmlx, sys\nmodel = geexmlx.load(sys.argv[1], backend='{backend}')\n"
    code += ENDINGS[ending]
    for _ in range(request.config.getoption("--cycles")):
        done = subprocess.run(
            [sys.executable, "-c", code, converted("llama")], capture_output=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (None, 1)]
)
def test_the_command_stops_quietly(converted, backend, stop, status, request):
    flags = f"--backend {backend} --raw a --max-tokens 4000 --temperature 0.2 --seed 1".split()
    for _ in range(request.config.getoption("--cycles")):
        command = [*GEEX, "complete", "-m", converted("codegeex2"), *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.read(1)
            process.send_signal(stop) if stop else process.stdout.close()
            assert (process.stderr.read(), process.wait(60)) == (b"", status)


@linux_only
def test_streaming_never_drops_memory_that_is_no_mapped_file(converted, monkeypatch):
    def copied(value):
        if isinstance(value, memoryview):
            return memoryview(bytearray(value))
        return type(value)(map(copied, value)) if isinstance(value, tuple | list) else value

    folder, build = open_model(converted("llama", 16)), _native.Decoder
    expected = fresh_logits(CpuBackend(folder, 2), [5, 6, 7])
    monkeypatch.setattr(_native, "Decoder", lambda *arguments: build(*copied(arguments)))
    backend = CpuBackend(folder, 2, resident_layers=0)
    for _ in range(2):
        assert np.array_equal(fresh_logits(backend, [5, 6, 7]), expected)


@pytest.mark.parametrize(
    ("levels", "cores"),
    [
        ([("Performance", 8), ("Efficiency", 4)], 8),
        ([("Super", 6), ("Performance", 12)], 18),
        ([], psutil.cpu_count(logical=False)),
    ],
)
def test_every_fast_core_of_a_mac_counts(monkeypatch, levels, cores):
    values = {"hw.nperflevels": str(len(levels) or "")}
    for level, (name, count) in enumerate(levels):
        values[f"hw.perflevel{level}.name"] = name
        values[f"hw.perflevel{level}.physicalcpu"] = str(count)
    monkeypatch.setattr(host, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(host, "sysctl", lambda name: values.get(name, ""))
    assert host.usable_cores() == cores
