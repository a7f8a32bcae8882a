"""What the benchmarks share: interleaved rounds, and tables of medians, spread and ratios."""

import os
import random
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("GPUTAPE_BUILD", ROOT / "build"))
GPUTAPE = BUILD / "bin" / "gputape"

Figures = Mapping[str, float]
Samples = dict[str, dict[str, list[float]]]


def interleave(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> Samples:
    """Runs each contender once a round, in a new order. Gives values by figure and contender."""
    samples: Samples = defaultdict(lambda: {name: [] for name in contenders})
    order = list(contenders)
    shuffler = random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            for figure, value in contenders[name]().items():
                samples[figure][name].append(value)
    return samples


def print_samples(samples: Samples, reference: str) -> None:
    """Spread is the range between the quartiles, as a share of the median."""
    for figure, by_contender in samples.items():
        medians = {name: statistics.median(v) for name, v in by_contender.items() if v}
        print(f"\n{figure:<34}{'median':>12}{'spread':>9}{'x ' + reference:>20}")
        for name, median in medians.items():
            values = by_contender[name]
            low, _, high = statistics.quantiles(values) if len(values) > 1 else (median,) * 3
            spread = f"{(high - low) / median:.1%}" if median and len(values) > 1 else ""
            ratio = f"{median / medians[reference]:.3f}" if medians.get(reference) else ""
            print(f"  {name:<32}{median:>12.4g}{spread:>9}{ratio:>20}", flush=True)


def cost_of(*command: str | Path, cores: int | None = None, times_itself: bool = False) -> Figures:
    """On the first few of our cores, or on all. Its peak memory is never less than ours."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=partial(os.sched_setaffinity, 0, allowed)
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    if times_itself:
        return {"time, s": float(output)}
    return {
        "time, s": time.perf_counter() - began,
        "processor time, s": usage.ru_utime + usage.ru_stime,
        "memory, MB": usage.ru_maxrss * 1024 / 1e6,
    }
