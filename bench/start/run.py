"""What recording adds to a process's life, from exec to exit, whether or not it attaches."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False
RECORD: list[str | Path] = [GPUTAPE, "record", "-q", "-o", "/dev/null", "--"]
TIMER = """
import os, statistics, sys, time
times = []
for _ in range(100):
    began = time.perf_counter()
    os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    times.append(time.perf_counter() - began)
print(statistics.median(times) * 1000)
"""


def lives(launcher: list[str | Path]) -> Figures:
    programs = {
        "a process that attaches, ms": BUILD / "bench" / "first_scope",
        "any other process, ms": Path(shutil.which("true") or "/bin/true"),
    }
    return {
        name: float(subprocess.check_output([*launcher, sys.executable, "-c", TIMER, program]))
        for name, program in programs.items()
    }


def main() -> None:
    contenders = {"untraced": partial(lives, []), "gputape": partial(lives, RECORD)}
    print_samples(interleave(contenders, rounds=7), "untraced")
