"""What leaving gputape on costs: --keep beside a plain recording, and --sample beside none."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cuda.run import TAPE, recorded
from cuda.workers import Command, Worker, started
from measure import GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = True
PROGRAM = Path(__file__).with_name("workloads.py")
UNTRACED, PLAIN, KEEP, SAMPLE = "untraced", "gputape", "--keep 30s", "--sample 2%"
PREFIXES: Mapping[str, Command] = {
    UNTRACED: [],
    PLAIN: recorded(),
    KEEP: recorded("--keep", "30s"),
    SAMPLE: recorded("--sample", "2%"),
}
# Windows come every two seconds or so, and a long step needs more of them to be seen whole.
TURN_SHARES = {"decode": 0.6, "train": 1, "small_ops": 0.4}
FULL_RECORDING_SHARE = 0.25


def turn_seconds(workload: str, contender: str, seconds: float) -> float:
    in_full = contender in (PLAIN, KEEP)
    return seconds * TURN_SHARES[workload] * (FULL_RECORDING_SHARE if in_full else 1)


def processor_seconds(pid: int) -> float:
    """Of all threads, from the clock that clock_getcpuclockid would give."""
    return time.clock_gettime(~pid << 3 | 2)


def take_turn(contender: str, worker: Worker) -> Figures:
    if contender == UNTRACED:
        return worker.measure()
    began, used = time.perf_counter(), processor_seconds(worker.process.pid)
    figures = worker.measure()
    used = processor_seconds(worker.process.pid) - used
    return {**figures, "collector, cores": used / (time.perf_counter() - began)}


def report(worker: Worker, from_s: float) -> Any:
    options = "--json", "--view", "health,kernels", "--from", f"{from_s:.3f}s"
    return json.loads(subprocess.check_output([GPUTAPE, "report", *options, worker.folder / TAPE]))


def describe(kernels: Any) -> dict[str, dict[str, float]]:
    """A wrong share of the time comes from a wrong share of the runs, or from their lengths."""
    total_ns, count = (sum(kernel[key] for kernel in kernels) for key in ("total_ns", "count"))
    return {
        kernel["name"]: {
            "share": kernel["total_ns"] / total_ns,
            "runs": kernel["count"] / count,
            "median": kernel["median_ns"],
            "longest": kernel["max_ns"],
        }
        for kernel in kernels
    }


def print_tapes(workload: str, full: Any, windows: Any, seconds: float) -> None:
    counts = [each["health"]["operations"] for each in (full, windows)]
    print(f"\n{workload}: {counts[0] / seconds:,.0f} operations a second, {counts[1]:,} sampled")
    for loss in "dropped", "unfinished", "invalid", "unlinked":
        print(f"  {loss}: {full['health'][loss]} and {windows['health'][loss]}")
    sampled = describe(windows["kernels"])
    for name, figures in list(describe(full["kernels"]).items())[:5]:
        ratios = ", ".join(
            f"{key} {sampled.get(name, {}).get(key, 0) / value:.3f}"
            for key, value in figures.items()
        )
        print(f"  {figures['share']:6.1%} of the time; sampled, x that: {ratios}  {name[:50]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of the longest turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for the full and sampled tapes")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    commands = {
        f"{workload}/{contender}": [
            *prefix,
            sys.executable,
            PROGRAM,
            workload,
            str(turn_seconds(workload, contender, arguments.seconds)),
        ]
        for workload in TURN_SHARES
        for contender, prefix in PREFIXES.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with started(commands, Path(folder) / "workers") as workers:
            # Until now they shared the GPU, which stretched their kernels.
            ready_s = time.perf_counter() - began
            for workload in TURN_SHARES:
                turns = {
                    contender: partial(take_turn, contender, workers[f"{workload}/{contender}"])
                    for contender in PREFIXES
                }
                print(f"\n{workload}")
                print_samples(interleave(turns, arguments.rounds), UNTRACED)
        for workload in TURN_SHARES:
            seconds = arguments.rounds * turn_seconds(workload, PLAIN, arguments.seconds)
            full, windows = (report(workers[f"{workload}/{c}"], ready_s) for c in (PLAIN, SAMPLE))
            print_tapes(workload, full, windows, seconds)
            for kind, contender in (("full", PLAIN), ("sampled", SAMPLE)) if arguments.keep else ():
                tape = workers[f"{workload}/{contender}"].folder / TAPE
                shutil.copy(tape, arguments.keep / f"{workload}-{kind}.tape")
