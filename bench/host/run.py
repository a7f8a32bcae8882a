"""What the host profile costs: the collector's processor time and memory, and the tape's growth."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False
CONTENDERS = {"off": ["--samples", "off"], "default": [], "light": ["--light"]}


def measure(flags: list[str], workload: str, seconds: float) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        tape = f"{folder}/host.tape"
        program = [sys.executable, Path(__file__).with_name("workload.py")]
        arguments = [BUILD / "bench/libbench_stacks.so", tape, workload, str(seconds)]
        record = [GPUTAPE, "record", "-q", "-o", tape, *flags, "--"]
        figures: Figures = json.loads(subprocess.check_output([*record, *program, *arguments]))
    return figures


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
