"""Finds the device behind an MLX backend's name, or says why there is none and what to do."""

import os
import platform
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from geexmlx.backends import host
from geexmlx.errors import BackendError

_REINSTALL = "In geexmlx's folder, run"
_CUDA_DRIVERS = {"mlx-cuda-12": (550, 54, 14), "mlx-cuda-13": (580,)}


@dataclass(frozen=True)
class Device:
    backend: str
    name: str
    memory: int
    index: int = 0
    cards: "tuple[Device, ...]" = ()
    """If it stands for several."""

    @property
    def shares_memory(self) -> bool:
        return self.backend != "cuda"


def gpu_in_sight() -> str | None:
    """The backend for the hardware that is here, usable or not. This imports no MLX."""
    if sys.platform == "darwin":
        return "metal" if _is_apple_silicon() else None
    return "cuda" if nvidia_driver() is not None else None


def find_device(backend: str) -> Device:
    name, _, index = backend.partition(":")
    if name == "metal":
        return _metal()
    if name == "cuda":
        return _cuda(int(index) if index else None)
    _import_mlx(f'{_REINSTALL} `pip install ".[mlx-cpu]"`, or use --backend cpu.')
    return Device(name, host.processor_name(), host.free_memory())


@cache
def _first_process_to_use_mlx() -> int:
    return os.getpid()


def _import_mlx(remedy: str) -> ModuleType:
    try:
        import mlx.core
    except ImportError as error:
        raise BackendError(f"MLX does not load ({str(error).splitlines()[0]}). {remedy}") from None
    if _first_process_to_use_mlx() != os.getpid():  # its threads and the GPU stayed with the parent
        raise BackendError(
            "MLX cannot run in a process that was forked after using it. "
            "Start children with the `spawn` method."
        )
    return mlx.core


def _is_apple_silicon() -> bool:
    return platform.machine() == "arm64" or host.sysctl("sysctl.proc_translated") == "1"


def _metal() -> Device:
    if sys.platform != "darwin" or not _is_apple_silicon():
        raise BackendError("Metal needs a Mac with Apple Silicon. Use --backend auto.")
    if platform.machine() != "arm64":
        raise BackendError(
            "This Python is built for Intel and runs under Rosetta, where MLX cannot. "
            "Install geexmlx with an arm64 Python."
        )
    version = platform.mac_ver()[0]
    if 11 <= int(version.partition(".")[0] or 0) < 14:
        raise BackendError(
            f"MLX needs macOS 14, and this is {version}. Update macOS, then install geexmlx again."
        )
    mx = _import_mlx("Run `pip install 'mlx>=0.32.2,<0.33'`.")
    if not mx.metal.is_available():
        raise BackendError("MLX finds no Metal device. Run outside any virtual machine or sandbox.")
    info = mx.device_info(mx.gpu)
    memory = info.get("max_recommended_working_set_size") or host.free_memory()
    return Device("metal", str(info.get("device_name", "Apple GPU")), int(memory))


def nvidia_driver() -> tuple[int, ...] | None:
    """The driver's version: empty if it is unknown, as under WSL, and None without a driver."""
    text = host.read_system_file(Path("/proc/driver/nvidia/version"))
    if version := re.search(r"\s(\d{3}(?:\.\d+)+)\s", text):
        return tuple(map(int, version[1].split(".")))
    signs = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
    return () if any(Path(sign).exists() for sign in signs) else None


def installed_mlx_builds() -> list[str]:
    from importlib import metadata

    names = ("mlx-cpu", *_CUDA_DRIVERS)
    return [name for name in names if next(iter(metadata.distributions(name=name)), None)]


def _cuda(index: int | None) -> Device:
    driver, builds = nvidia_driver(), installed_mlx_builds()
    if driver is None:
        raise BackendError("No NVIDIA driver is loaded. Install one, or use --backend auto.")
    extra = "cuda13" if driver >= _CUDA_DRIVERS["mlx-cuda-13"] else "cuda12"
    install = f'`pip install ".[{extra}]"`'
    clean_install = f"{_REINSTALL} `pip uninstall mlx {' '.join(builds)}`, then {install}."
    if driver and driver < _CUDA_DRIVERS["mlx-cuda-12"]:
        raise BackendError(
            f"NVIDIA driver {driver[0]} is too old for MLX. Install 550.54.14 or later."
        )
    if not builds:
        raise BackendError(f"MLX's CUDA build is not installed. {_REINSTALL} {install}.")
    if len(builds) > 1:
        raise BackendError(
            f"{' and '.join(builds)} overwrite each other's library. {clean_install}"
        )
    if builds == ["mlx-cpu"] or (driver and driver < _CUDA_DRIVERS[builds[0]]):
        raise BackendError(f"{builds[0]} cannot use this GPU and driver. {clean_install}")

    # Each keystroke brings a new shape. cuDNN would build an attention plan for every one, and MLX
    # would take the misses in its graph cache for a fault.
    os.environ.setdefault("MLX_CUDA_USE_CUDNN_SDPA", "0")
    os.environ.setdefault("MLX_ENABLE_CACHE_THRASHING_CHECK", "0")
    mx = _import_mlx(clean_install)
    try:
        count = mx.device_count(mx.gpu) if mx.cuda.is_available() else 0
        cards = {
            i: mx.device_info(mx.Device(mx.gpu, i)) for i in range(count) if index in (None, i)
        }
    except RuntimeError as error:
        raise BackendError(f"CUDA does not start ({error}). Check `nvidia-smi`.") from None
    if not cards:
        raise BackendError(
            f"MLX sees {count} CUDA devices. Check CUDA_VISIBLE_DEVICES and --backend."
        )
    usable = [
        Device("cuda", str(info["device_name"]), int(info["free_memory"]), i)
        for i, info in cards.items()
        if (info["compute_capability_major"], info["compute_capability_minor"]) >= (7, 5)
    ]
    if not usable:
        raise BackendError(
            "MLX needs compute capability 7.5 (RTX 20 or T4) or later. Use --backend cpu."
        )
    return max(usable, key=lambda device: device.memory)
