"""Which model keeps up with typing on this machine.

Each token reads all of a model's weights, so the speed of memory foretells the speed of a model
that has not been downloaded yet.
"""

from dataclasses import dataclass

from geexmlx.backends import host
from geexmlx.backends.choose import Resources, choose_device, plan_for
from geexmlx.backends.devices import Device
from geexmlx.errors import GeexError
from geexmlx.evaluate.speed import gpu_bandwidth, memory_bandwidth
from geexmlx.library.locations import locate
from geexmlx.library.planned import planned_folder
from geexmlx.settings.values import DEFAULT_MODEL, Settings

LINE_TOKENS = 16
LINE_SECONDS = 0.4
"""A line that takes longer comes after the user has typed on."""

_BANDWIDTH_SHARE = 0.8  # of a plain read, which a decoder reaches
_MEMORY_SHARE = 0.6  # the editor and a compiler need the rest
_BUFFER_BYTES = 1 << 28
_BEST_FIRST = (
    "qwen2.5-coder-7b",
    DEFAULT_MODEL,
    "qwen2.5-coder-1.5b",
    "qwen2.5-coder-0.5b",
    "smollm2-360m",
    "smollm2-135m",
)


@dataclass(frozen=True)
class Machine:
    resources: Resources
    device: Device | None
    name: str
    memory: int
    bandwidth: float
    """In bytes a second."""


@dataclass(frozen=True)
class Estimate:
    name: str
    weight_bytes: int
    line_seconds: float
    fits: bool

    @property
    def suits_typing(self) -> bool:
        return self.fits and self.line_seconds <= LINE_SECONDS

    @property
    def verdict(self) -> str:
        if not self.fits:
            return "too big"
        return "yes" if self.suits_typing else "too slow"


def measure_machine(settings: Settings) -> Machine:
    resources = Resources.from_settings(settings)
    device = choose_device(resources.backend)
    if device and device.backend != "mlx-cpu":
        name = f"{device.name}, with {device.backend}"
        return Machine(resources, device, name, device.memory, gpu_bandwidth())
    threads, free = resources.thread_count, host.free_memory()
    bandwidth = memory_bandwidth(threads, min(_BUFFER_BYTES, max(free // 2, 1 << 20)))
    name = f"{host.processor_name()}, on {threads} of its cores"
    return Machine(resources, device, name, free, bandwidth)


def estimates(machine: Machine) -> list[Estimate]:
    """The best model first. CodeGeeX2 has no infill, so it is not worth its download for this."""
    names = [n for n in _BEST_FIRST if n != DEFAULT_MODEL or locate(n).folder.exists()]
    return [_estimate(name, machine) for name in names]


def recommended(options: list[Estimate]) -> list[Estimate]:
    """The best that suits typing, then those to fall back on. Failing that, the quickest."""
    return [each for each in options if each.suits_typing] or options[-1:]


def _estimate(name: str, machine: Machine) -> Estimate:
    folder = planned_folder(locate(name))
    weights = plan_for(folder, None, Resources(memory=1 << 50)).weight_bytes
    try:
        plan = plan_for(folder, machine.device, machine.resources)
        is_whole = plan.gpu_layers == plan.layers if machine.device else not plan.streamed_layers
    except GeexError:
        is_whole = False
    seconds = LINE_TOKENS * weights / (_BANDWIDTH_SHARE * machine.bandwidth)
    return Estimate(name, weights, seconds, is_whole and weights <= _MEMORY_SHARE * machine.memory)
