"""What recording adds to an empty OpenCL kernel, beside OpenCL's own floor. Any driver will do."""

import argparse
import ctypes.util
import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = True
FLOOR = "an event a kernel"


def name_nvidia_driver() -> None:
    """Containers often have the driver with no .icd file for it, or list another one first."""
    driver = ctypes.util.find_library("nvidia-opencl")
    if driver:
        os.environ["OCL_ICD_VENDORS"] = os.environ["OCL_ICD_FILENAMES"] = driver


def print_device(tape: Path) -> None:
    report = subprocess.check_output([GPUTAPE, "report", "--json", tape])
    print("\nOn", json.loads(report)["devices"][0]["name"])


def launches(mode: str, count: int, batch: int, tape: Path | None = None) -> Figures:
    command = [BUILD / "bench" / "opencl_launches", mode, str(count), str(batch)]
    if tape:
        command = [GPUTAPE, "record", "--force", "-o", tape, "--", *command]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    if tape:
        report = subprocess.check_output([GPUTAPE, "report", "--strict", "--json", tape])
        if json.loads(report)["health"]["operations"] < count:
            raise RuntimeError("the tape lacks kernels")
    return {f"us a kernel, {batch} a wait": float(result.stdout)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--kernels", type=int, default=50_000)
    parser.add_argument("--batches", type=int, nargs="+", default=[1000, 1])
    arguments = parser.parse_args()
    name_nvidia_driver()
    with tempfile.TemporaryDirectory() as folder:
        for batch in arguments.batches:
            count = arguments.kernels if batch > 1 else arguments.kernels // 5
            run = functools.partial(launches, count=count, batch=batch)
            contenders = {
                "untraced": functools.partial(run, "plain"),
                FLOOR: functools.partial(run, "events"),
                "that, and reading its times": functools.partial(run, "times"),
                "gputape": functools.partial(run, "plain", tape=Path(folder) / "run.tape"),
            }
            print_samples(interleave(contenders, arguments.rounds), FLOOR)
        print_device(Path(folder) / "run.tape")
