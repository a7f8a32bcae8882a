"""What the HSA route adds to a dispatch, beside the least interceptor, on the simulated GPU."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False
PROGRAM = BUILD / "bench" / "hsa_dispatches"
DRIVER = {"LD_PRELOAD": str(BUILD / "tests" / "amd" / "libdriver.so")}
FLOOR = {"HSA_TOOLS_LIB": str(BUILD / "bench" / "libhsa_floor.so")}
BURST = 256
LAUNCHING, WHOLE, MEMORY = "launching thread, ns", "whole process, ns", "memory, MB"


def launch(contender: str, count: int, every: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        tape = Path(folder) / "run.tape"
        recorder = (
            [GPUTAPE, "record", "--buffer", "128MiB", "-o", tape, "--"]
            if contender == "gputape"
            else []
        )
        output = subprocess.run(
            [*recorder, PROGRAM, str(count), str(every)],
            env={**os.environ, **DRIVER, **(FLOOR if contender == "floor" else {})},
            capture_output=True,
            check=True,
        )
        if recorder:
            report = subprocess.check_output([GPUTAPE, "report", "--json", "--strict", tape])
            assert json.loads(report)["health"]["operations"] == (count // BURST + 1) * BURST
    launching_ns, whole_ns, memory_kb = map(float, output.stdout.split())
    return {LAUNCHING: launching_ns, WHOLE: whole_ns, MEMORY: memory_kb / 1000}


def main() -> None:
    if not PROGRAM.exists():
        print("The simulated GPU is not built: `make test` installs and builds it.")
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    for title, every in ((f"A signal on every {BURST}th kernel", BURST), ("One on each", 1)):
        print(f"\n{title}; processor time for a dispatch")
        names = ("untraced", "floor", "gputape")
        contenders = {name: partial(launch, name, arguments.count, every) for name in names}
        samples = interleave(contenders, arguments.rounds)
        print_samples(samples, "floor")
        for figure in (LAUNCHING, WHOLE):
            untraced, floor, ours = (statistics.median(samples[figure][name]) for name in names)
            print(
                f"{figure}: gputape adds {(ours - untraced) / (floor - untraced):.2f} x the floor"
            )
    print()
    for count in (100_000, 1_000_000, 3_000_000):
        print(
            f"memory after {count:>9,} dispatches: {launch('gputape', count, BURST)[MEMORY]:.1f} MB"
        )
