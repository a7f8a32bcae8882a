"""Holds what `whatif` predicts against what changes really gain, without tracing."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from cuda.workers import Command, started
from measure import BUILD, GPUTAPE

NEEDS_GPU = True

WORKER = ["env", f"PYTHONPATH={BUILD / 'python'}", sys.executable]
WORKER.append(str(Path(__file__).with_name("worker.py")))
PRODUCTS = "nvjet|gemm|cutlass"
RANKS = "two_ranks"

# For each program, its changed forms and how `whatif` is told of them. PATTERN=ALONE is the factor
# between those operations and the one that replaces them, which is timed by itself.
CHANGES = {
    "item_in_loop": {"mended": "--no-wait FAULT"},
    "pageable_copies": {"mended": "--faster HtoD=ALONE --no-wait FAULT"},
    "slow_loader": {"mended": "--overlap load_batch=8"},
    "tiny_kernels": {"mended": "--fuse Mul --faster Mul=ALONE"},
    "decoding": {"graph": "--graphs"},
    "small_training": {"graph": "--graphs"},
    "large_training": {"no read": "--no-wait FAULT", "no log": "--remove write_log"},
    "hidden_copy": {
        "products": f"--faster {PRODUCTS}=2",
        "copy": "--faster HtoD=4",
        "both": f"--faster {PRODUCTS}=2 --faster HtoD=4",
    },
    "reads": {"no read": "--no-wait FAULT", "no choice": "--remove choose_token"},
    RANKS: {"punctual": "--punctual 1", "no load": "--remove load_shard"},
}


def commands_of(name: str, folder: Path, scratch: Path) -> dict[str, Command]:
    (folder / name).mkdir(parents=True)
    if name != RANKS:
        return {name: [*WORKER, name, folder / name / "0.tape"]}
    return {
        f"{name}#{rank}": [*WORKER, name, folder / name / f"{rank}.tape", rank, scratch / "meeting"]
        for rank in "01"
    }


def record(names: list[str], folder: Path, scratch: Path) -> None:
    """All programs start side by side, and then each has the GPU to itself."""
    began = time.monotonic()
    subprocess.run([GPUTAPE, "calibrate"], check=False)  # a recording from inside measures no costs
    commands = {name: commands_of(name, folder, scratch) for name in names}
    everyone = {key: command for each in commands.values() for key, command in each.items()}
    with started(everyone, scratch / "workers") as workers:
        for name in names:
            print(f"{time.monotonic() - began:5.1f} s: {name}", flush=True)
            if not commands[name].keys() <= workers.keys():
                continue
            team = [workers[key] for key in commands[name]]
            try:
                for worker in team:
                    print(file=worker.process.stdin, flush=True)
                truths = [worker.answer() for worker in team]
                (folder / f"{name}.json").write_text(json.dumps(truths[0]))
            except (ChildProcessError, BrokenPipeError) as error:
                print(f"{name} failed: {error}", file=sys.stderr)
    print(f"{time.monotonic() - began:5.1f} s in all\n")


def ask(*words: str | Path) -> Any:
    done = subprocess.run([GPUTAPE, *words, "--json"], capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr.strip())
    return json.loads(done.stdout)


def step_time_of(pattern: str, tapes: Path) -> float:
    steps = ask("report", tapes, "--view", "steps")["steps"]
    devices = ask("report", tapes, "--view", "devices", "--match", pattern)["devices"]
    if not (steps and devices):
        raise ChildProcessError(f"no step has an operation that matches {pattern}")
    return float(sum(row["busy_ns"] for row in devices) / sum(row["count"] for row in steps))


def options_of(change: str, tapes: Path, truth: Any) -> list[str]:
    def factor(found: re.Match[str]) -> str:
        return f"{found[1]}={step_time_of(found[1], tapes) / truth['alone_ns']:.3g}"

    return re.sub(r"(\S+)=ALONE", factor, change).replace("FAULT", truth["fault"] or "").split()


def print_row(name: str, change: str, tapes: Path, truth: Any, form: str) -> tuple[float, bool]:
    """Gives the error, and whether its bound held. A refusal counts as wholly wrong."""
    measured = statistics.median(truth["turns_ns"][form])
    try:
        options = options_of(change, tapes, truth)
        answer = ask("whatif", tapes, *options)
    except ChildProcessError as error:
        print(f"| `{name}` | `{change}` | {error} | | {measured / 1e6:.3g} | |")
        return 1, False
    miss = answer["predicted_ns"] - measured
    held = abs(miss) <= answer["error_ns"]
    shown = " ".join(options).replace(PRODUCTS, "gemm")
    cells = [
        f"`{name}`",
        f"`{shown}`" if shown else "none",
        f"{answer['recorded_ns'] / 1e6:.3g}",
        f"{answer['predicted_ns'] / 1e6:.3g} ± {answer['error_ns'] / 1e6:.2g}",
        f"{measured / 1e6:.3g}",
        f"{miss / measured:+.1%}{'' if held else ', outside'}",
    ]
    print(f"| {' | '.join(cells)} |")
    return abs(miss) / measured, held


def score(names: list[str], folder: Path) -> None:
    scores: dict[str, list[tuple[float, bool]]] = {"Changes": [], "Untraced steps": []}
    print("| Program | Change | Recorded, ms | Predicted | Measured | Error |")
    print("|---|---|---|---|---|---|")
    for name in names:
        if not (folder / f"{name}.json").exists():
            print(f"| `{name}` | was not measured | | | | |")
            continue
        truth = json.loads((folder / f"{name}.json").read_text())
        for form, change in {"": "", **CHANGES[name]}.items():
            row = print_row(name, change, folder / name, truth, form)
            scores["Changes" if form else "Untraced steps"].append(row)
    for title, rows in scores.items():
        if rows:
            median = statistics.median(error for error, _ in rows)
            held = sum(held for _, held in rows)
            print(f"\n{title}: median error {median:.1%}; {held} of {len(rows)} bounds held.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=CHANGES, default=list(CHANGES))
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=Path, help="a new folder for the tapes and measurements")
    kept.add_argument("--score", type=Path, help="only score such a folder, which needs no GPU")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.score or arguments.keep or Path(scratch, "kept")).resolve()
        if not arguments.score:
            record(arguments.programs, folder, Path(scratch))
        score(arguments.programs, folder)
