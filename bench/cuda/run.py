"""What recording costs a CUDA program, beside CUPTI's floor and the peers that are installed."""

import argparse
import glob
import importlib.util
import json
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, Samples, interleave, print_samples

from .workers import Command, Worker, started

NEEDS_GPU = True

LAUNCHES = [BUILD / "bench" / "cuda_launches"]
PYTORCH = [sys.executable, Path(__file__).with_name("pytorch.py")]
FLOOR = ["env", f"CUDA_INJECTION64_PATH={BUILD / 'bench' / 'libcuda_floor.so'}"]
TAPE = "run.tape"
LOOP = "training loop"
DEFAULTS = "untraced", "floor", "gputape", LOOP


def recorded(*options: str | Path) -> Command:
    return [GPUTAPE, "record", "-o", TAPE, *options, "--"]


def nsys() -> dict[str, Command]:
    bundled = glob.glob("/opt/nvidia/nsight-*/*/**/target-linux-*/nsys", recursive=True)
    program = shutil.which("nsys") or max(bundled, default=None)
    options = ["-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "--cuda-graph-trace=node"]
    return {"nsys": [program, "profile", *options]} if program else {}


def launch_contenders() -> dict[str, Command]:
    prefixes = {
        "untraced": [],
        "floor": FLOOR,
        "gputape": recorded(),
        "gputape, empty tool": recorded("--tool", BUILD / "bench" / "libcuda_empty_tool.so"),
        "gputape --graphs whole": recorded("--graphs", "whole"),
        "gputape --paused": recorded("--paused"),
        **nsys(),
    }
    return {name: [*prefix, *LAUNCHES] for name, prefix in prefixes.items()}


def pytorch_contenders(copies: int) -> dict[str, Command]:
    """Two equal processes differ by a few percent, so the close contenders run several times."""
    close: dict[str, Command] = {
        "untraced": [],
        "floor": FLOOR,
        "gputape": recorded(),
        "gputape, no stacks": recorded("--stacks=none"),
        "gputape --graphs whole": recorded("--graphs", "whole"),
        "gputape --paused": recorded("--paused"),
    }
    prefixes = {
        **{f"{name}#{copy}": close[name] for name in close for copy in range(copies)},
        "gputape --keep 30s": recorded("--keep", "30s"),
        "gputape --sample 2%": recorded("--sample", "2%"),
        "gputape --torch": recorded("--torch"),
        "floor, whole graphs": [*FLOOR, "FLOOR_WHOLE_GRAPHS=1"],
        **nsys(),
    }
    peers = {
        "gputape, only imported": "gputape-imported",
        "gputape, started and stopped": "gputape-stopped",
        "torch.profiler": "torch",
        "torch.profiler, operators": "torch-operators",
    }
    if importlib.util.find_spec("triton"):
        peers |= {"Proton": "proton", "Proton, stacks": "proton-stacks"}
    return {
        **{name: [*prefix, *PYTORCH] for name, prefix in prefixes.items()},
        **{
            name: ["env", f"PYTHONPATH={BUILD / 'python'}", *PYTORCH, peer]
            for name, peer in peers.items()
        },
        LOOP: [*recorded(), *PYTORCH, "loop"],
    }


def chosen(contenders: dict[str, Command], few: bool) -> dict[str, Command]:
    return {k: v for k, v in contenders.items() if not few or k.partition("#")[0] in DEFAULTS}


def take_turn(name: str, worker: Worker) -> Figures:
    """A peer that dies is named, and leaves the others their run."""
    try:
        return worker.measure() if worker.process.returncode is None else {}
    except ChildProcessError as error:
        if name.startswith(("gputape", "floor", "untraced")):
            raise
        print(f"{name} died: {error}")
        return {}


def take_rounds(samples: Samples, workers: Mapping[str, Worker], rounds: int) -> None:
    taken = interleave({name: partial(take_turn, name, w) for name, w in workers.items()}, rounds)
    for figure, by_worker in taken.items():
        for name, values in by_worker.items():
            samples[figure].setdefault(name.partition("#")[0], []).extend(values)


def health(worker: Worker) -> dict[str, int]:
    command = [GPUTAPE, "report", "--json", "--view", "health", worker.folder / TAPE]
    return json.loads(subprocess.check_output(command))["health"]


def print_losses(workers: Mapping[str, Worker]) -> None:
    """A recorder that drops records would look cheap."""
    for name, worker in workers.items():
        if (worker.folder / TAPE).is_file():
            found = health(worker)
            if not found["clean"] or found["unfinished"] or found["invalid"]:
                print(f"The tape of {name} is not whole: {found}")


def print_added(samples: Samples, figure: str) -> None:
    medians = {name: statistics.median(v) for name, v in samples[figure].items() if v}
    untraced = medians.pop("untraced")
    added = {name: [median - untraced] for name, median in medians.items()}
    print_samples({f"added to {figure}": added}, "floor")


def run_launches(folder: Path, processes: int, rounds: int, few: bool) -> None:
    samples: Samples = defaultdict(dict)
    for generation in range(processes):
        with started(chosen(launch_contenders(), few), folder / f"launches{generation}") as workers:
            take_rounds(samples, workers, rounds)
    print_losses(workers)
    print_samples(samples, "floor")
    print_added(samples, "empty launch, us")


def run_training_loop(worker: Worker) -> None:
    figures = dict(worker.measure())
    program = os.pidfd_open(worker.pid)
    worker.dismiss()
    select.select([program], [], [])
    exited_ns = time.time_ns()
    os.close(program)
    worker.reap()
    tape = (worker.folder / TAPE).stat()
    operations = health(worker)["operations"]
    figures["operations"] = operations
    figures["tape, bytes an operation"] = tape.st_size / operations
    figures["exit to closed tape, ms"] = (tape.st_mtime_ns - exited_ns) / 1e6
    print(f"\n{LOOP}")
    for figure, value in figures.items():
        print(f"  {figure:<32}{value:>12.6g}")


def run_pytorch(folder: Path, processes: int, rounds: int, few: bool, keep: Path | None) -> None:
    samples: Samples = defaultdict(dict)
    with started(chosen(pytorch_contenders(processes), few), folder / "pytorch") as workers:
        take_rounds(samples, {name: w for name, w in workers.items() if name != LOOP}, rounds)
        print_samples(samples, "floor")
        run_training_loop(workers[LOOP])
    print_losses(workers)
    if keep:
        shutil.copy(workers[LOOP].folder / TAPE, keep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["launches", "pytorch"])
    parser.add_argument("--processes", type=int, default=3, help="for each contender")
    parser.add_argument("--rounds", type=int, default=7, help="for each process")
    parser.add_argument("--keep", type=Path, help="where to copy the training loop's tape")
    parser.add_argument("--few", action="store_true", help="only untraced, the floor and defaults")
    arguments = parser.parse_args()
    amounts = arguments.processes, arguments.rounds, arguments.few
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "pytorch":
            run_launches(Path(folder), *amounts)
        if arguments.only != "launches" and importlib.util.find_spec("torch"):
            run_pytorch(Path(folder), *amounts, arguments.keep)
