"""What `geex doctor` finds out. The report names no file and no user, so it can be posted."""

import platform
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from geexmlx import __version__
from geexmlx.backends import host
from geexmlx.backends.choose import BACKENDS, Resources, choose_device, open_backend, plan_for
from geexmlx.backends.cpu.backend import choose_kernels
from geexmlx.backends.devices import installed_mlx_builds, nvidia_driver
from geexmlx.backends.protocol import Backend
from geexmlx.engine.model_thread import ModelThread
from geexmlx.errors import GeexError
from geexmlx.evaluate import selftest
from geexmlx.library import locations
from geexmlx.library.planned import planned_folder
from geexmlx.settings.values import Settings
from geexmlx.store.folder import ModelFolder
from geexmlx.store.tensors import Floats

Cases = dict[str, tuple[ModelFolder, Floats]]


def examine(settings: Settings) -> dict[str, Any]:
    resources = Resources.from_settings(settings)
    with selftest.generated_models() as folders:
        cases = {
            name: (folder, selftest.expected_logits(folder)) for name, folder in folders.items()
        }
        backends = {name: _examine_backend(name, cases) for name in BACKENDS}
    packages = ("numpy", "mlx", "tokenizers", "sentencepiece", *installed_mlx_builds())
    found = (d for name in packages for d in metadata.distributions(name=name))
    return {
        "versions": {"geexmlx": __version__, **{d.name: d.version for d in found}},
        "machine": {
            "system": platform.platform(),
            "python": f"{platform.python_version()} ({platform.machine()})",
            "processor": host.processor_name(),
            "cores": host.usable_cores(),
            "free_memory_bytes": host.free_memory(),
            "nvidia_driver": ".".join(map(str, nvidia_driver() or ())) or None,
        },
        "backends": backends,
        "model": _examine_model(settings, resources),
    }


def _examine_backend(name: str, cases: Cases) -> dict[str, Any]:
    try:
        device = choose_device(name)
        described = device.name if device else f"{choose_kernels()} kernels"
    except GeexError as error:
        return {"usable": False, "reason": str(error)}

    def start(folder: ModelFolder) -> Backend:
        return open_backend(folder, device, Resources(name))[0]

    errors: dict[str, float | str] = {}
    for case, (folder, expected) in cases.items():
        worker = ModelThread()  # as in real use, the backend lives and dies on a thread of its own
        try:
            errors[case] = worker.call(partial(selftest.error_of, partial(start, folder), expected))
        except GeexError as error:
            errors[case] = str(error)
        finally:
            worker.stop(lambda: None)
    passed = all(
        isinstance(error, float) and error < selftest.TOLERANCE for error in errors.values()
    )
    return {"usable": True, "device": described, "passed": passed, "self_test": errors}


def _examine_model(settings: Settings, resources: Resources) -> dict[str, Any]:
    name = Path(settings.model).name
    try:
        location = locations.locate(settings.model)
        plan = plan_for(planned_folder(location), choose_device(resources.backend), resources)
    except GeexError as error:
        return {"name": name, "plan": str(error).replace(str(Path.home()), "~")}
    return {
        "name": location.name,
        "stored": location.folder.exists(),
        "plan": str(plan),
        "backend": plan.backend,
        "gpu_layers": plan.gpu_layers,
        "streamed_layers": plan.streamed_layers,
        "weight_bytes": plan.weight_bytes,
        "cache_bytes": plan.cache_bytes,
        "peak_bytes": plan.peak_bytes,
        "gpu_bytes": plan.gpu_bytes,
    }
