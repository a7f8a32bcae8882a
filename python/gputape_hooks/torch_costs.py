"""What --torch costs this process, from tiny operators timed before and after its hooks go in.

A real program's code is neither as warm as in a loop nor as cold as after all caches have been
filled. So each figure is the mean of those two, and its error half their difference."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from . import _hooks

TURNS, WARM_CALLS, FILLER_BYTES = 9, 8, 4 << 20
OPERATORS = 6  # that Trials.run_operators calls
Times = tuple[float, float]


def warm_and_cold_ns(run: Callable[[], object], filler: bytearray) -> Times:
    warm, cold = [], []
    for _ in range(TURNS):
        filler.find(1)
        began = time.perf_counter_ns()
        run()
        cold.append(time.perf_counter_ns() - began)
        began = time.perf_counter_ns()
        for _ in range(WARM_CALLS):
            run()
        warm.append((time.perf_counter_ns() - began) / WARM_CALLS)
    return statistics.median(warm), statistics.median(cold)


class Trials:
    """They draw no random number, and start none of PyTorch's threads."""

    def __init__(self, torch: Any) -> None:
        self.tensor = torch.ones(2, 4, device="cpu")
        self.module = type("Trial", (torch.nn.Module,), {"forward": lambda self: None})()
        self.filler = bytearray(b"\x02") * FILLER_BYTES
        self.before = self.take_times()

    def run_operators(self) -> None:
        """Like most, some call others, and PyTorch does an observer's work for those too."""
        tensor = self.tensor
        tensor.add(tensor).t().reshape(8).double().sum().neg()

    def take_times(self) -> dict[str, Times]:
        _hooks.rehearse_torch(True)
        try:
            warm, cold = warm_and_cold_ns(self.run_operators, self.filler)
            module = warm_and_cold_ns(self.module, self.filler)
            return {"operator": (warm / OPERATORS, cold / OPERATORS), "module": module}
        finally:
            _hooks.rehearse_torch(False)

    def costs(self) -> dict[str, str]:
        """Once the hooks are in: the properties that format/costs.h describes."""
        properties = {}
        for name, after in self.take_times().items():
            warm, cold = (max(a - b, 0) for a, b in zip(after, self.before[name], strict=True))
            mean = (warm + cold) / 2
            properties[f"cost.{name}"] = f"{mean:.0f} {max(abs(cold - warm) / 2, mean / 4):.0f}"
        return properties
