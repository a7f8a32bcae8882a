"""What a stack adds to a launch, beside the same call with `--stacks none`."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import BUILD, GPUTAPE, ROOT, Figures, interleave, print_samples

NEEDS_GPU = False


def measure(kind: str, *command: str | Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        record = [GPUTAPE, "record", "-q", "-o", f"{folder}/", "--stacks", kind, "--"]
        figures: Figures = json.loads(subprocess.check_output([*record, *command]))
    return figures


def in_python(python: str | Path, kind: str) -> Callable[[], Figures]:
    workload = Path(__file__).with_name("workload.py")
    return functools.partial(measure, kind, python, workload, BUILD / "bench/libbench_stacks.so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    deps = subprocess.check_output([ROOT / "scripts" / "deps", "--where"], text=True).strip()
    contenders = {"none": in_python(sys.executable, "none")}
    contenders["this Python"] = in_python(sys.executable, "python")
    for python in sorted(Path(deps).glob("python3.1*/bin/python")):
        contenders[python.parents[1].name] = in_python(python, "python")
    contenders["this Python and native"] = in_python(sys.executable, "native")
    contenders["C"] = functools.partial(measure, "auto", BUILD / "bench/compiled_stacks")
    print_samples(interleave(contenders, parser.parse_args().rounds), "none")
