"""What the host profile costs: the collector's processor time, and the tape's growth."""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False
LIBRARY = BUILD / "bench/libbench_stacks.so"
WARM_UP_SECONDS = 2
CONTENDERS = {"off": ["--samples", "off"], "default": [], "light": ["--light"]}


def used(collector: int, tape: Path) -> dict[str, float]:
    tasks = Path(f"/proc/{collector}/task").iterdir()
    times = [(task / "comm").read_text() + (task / "schedstat").read_text() for task in tasks]
    shares = [(text.split()[0], int(text.split()[1]) / 1e7) for text in times]
    return {
        "the sampler, % of a core": sum(ns for name, ns in shares if name == "gputape-sample"),
        "the whole collector, % of a core": sum(ns for _, ns in shares),
        "tape, kB a second": tape.stat().st_size / 1e3,
    }


def measure(flags: list[str], workload: str, seconds: float) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        tape = Path(folder) / "host.tape"
        program = [sys.executable, Path(__file__).with_name("workload.py")]
        command = [GPUTAPE, "record", "-q", "-o", tape, *flags, "--", *program, LIBRARY, workload]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as record:
            time.sleep(WARM_UP_SECONDS)
            before, began = used(record.pid, tape), time.perf_counter()
            time.sleep(seconds)
            after, elapsed = used(record.pid, tape), time.perf_counter() - began
    return {figure: (value - before[figure]) / elapsed for figure, value in after.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--workloads", nargs="+", default=["one", "resting", "busy"])
    options = parser.parse_args()
    for workload in options.workloads:
        print(f"\n-- {workload}")
        contenders = {
            name: functools.partial(measure, flags, workload, options.seconds)
            for name, flags in CONTENDERS.items()
        }
        print_samples(interleave(contenders, options.rounds), "off")
