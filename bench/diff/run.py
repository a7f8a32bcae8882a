"""How often `diff --fail-above 5` fails equal runs, and whether it catches a 20% slower kernel."""

import itertools
import json
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import BUILD, GPUTAPE

NEEDS_GPU = False
PAIRS = 20
HEAT = BUILD / "examples" / "opencl_heat"
LAUNCHER = BUILD / "tests" / "launch_kernels"


def record(tape: Path, command: Sequence[str | Path]) -> Path:
    recorder = [GPUTAPE, "record", "-q", "-o", tape, "--", *command]
    subprocess.run(recorder, check=True, stdout=subprocess.DEVNULL)
    return tape


def summarise(label: str, pairs: Sequence[tuple[Path, Path]]) -> None:
    commands = ([GPUTAPE, "diff", *pair, "--fail-above=5", "--json"] for pair in pairs)
    results = [json.loads(subprocess.run(c, capture_output=True).stdout) for c in commands]
    failed = sum(result["failed"] or result["inconclusive"] for result in results)
    change = statistics.median(abs(result["change"]) for result in results)
    noise = statistics.median(result["noise"] for result in results)
    print(f"{label:<34}{failed:>3} of {len(pairs)} fail; change {change:.1%}, noise {noise:.1%}")


def stepping(gemm_us: int) -> list[str | Path]:
    return [LAUNCHER, *[f"gemm:{gemm_us}:1", "fast:1000:1", "wait"] * 40]


def main() -> None:
    if not HEAT.exists():
        print("This needs the OpenCL back end.")
        return
    with tempfile.TemporaryDirectory() as name:
        tapes = (Path(name) / f"{number}.tape" for number in itertools.count())
        equal = [record(next(tapes), [HEAT]) for _ in range(PAIRS + 1)]
        summarise("equal runs of opencl_heat", list(itertools.pairwise(equal)))
        usual = [record(next(tapes), stepping(5000)) for _ in range(PAIRS + 1)]
        slower = [record(next(tapes), stepping(6000)) for _ in range(PAIRS)]
        summarise("equal runs of kernels that spin", list(itertools.pairwise(usual)))
        summarise("one of two kernels 20% slower", list(zip(usual, slower, strict=False)))
