"""What the collector spends under --keep on a server that makes a name, a thread or a process for
each request, beside ten times as many requests at the same rate. The shorter run must be long
enough to fill the process's table of names, or its collector would still be growing."""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False
SERVER = BUILD / "tests" / "churn"
REQUESTS_A_SECOND = {"names": 100_000, "threads": 5_000, "processes": 50}


def collector_cost(sort: str, seconds: int) -> Figures:
    """Read while the recorder still lives, since what a parent is told includes the server's."""
    rate = REQUESTS_A_SECOND[sort]
    script = f'"$0" {sort} {rate * seconds} {rate}; echo; read -r line'
    with tempfile.TemporaryDirectory() as folder:
        recorder = [GPUTAPE, "record", "-q", "--keep", "1s", "--triggers", "none", "-o", folder]
        with subprocess.Popen(
            [*recorder, "--", "sh", "-c", script, SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            assert process.stdout
            process.stdout.readline()
            used_s = time.clock_gettime(~process.pid << 3 | 2)
            status = Path(f"/proc/{process.pid}/status").read_text()
            process.communicate(b"\n")
    peak_kib = int(status.partition("VmHWM:")[2].split()[0])
    return {f"{sort}: processor, s": used_s, f"{sort}: peak memory, MB": peak_kib * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=16, help="of the shorter run")
    parser.add_argument("--only", choices=REQUESTS_A_SECOND)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    for sort in [arguments.only] if arguments.only else REQUESTS_A_SECOND:
        runs = {
            name: partial(collector_cost, sort, arguments.seconds * factor)
            for name, factor in (("few", 1), ("ten times", 10))
        }
        print_samples(interleave(runs, arguments.rounds), "few")
