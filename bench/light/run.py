"""What `record --light` costs beside CUPTI and Nsight Systems, and how right its times are."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from cuda.run import TAPE, nsys, print_losses, recorded, take_turn
from cuda.workers import Command, Worker, started
from measure import BUILD, GPUTAPE, interleave

NEEDS_GPU = True

WORKER = [sys.executable, Path(__file__).with_name("workloads.py")]
HOST_BOUND = "host-bound", "small ops"
WORKLOADS = "small decode", "large decode", "GPU-bound", *HOST_BOUND
CLOSE = "untraced", "light", "stopped"
WARMING_TURNS = 3
ROUNDS_A_PEER_TURN = 4
TOP_KERNELS = 10
LEAST_KERNEL_NS = 2000

# Values by worker, and then by figure.
Turns = dict[str, dict[str, list[float]]]


def contenders(workloads: list[str], copies: int) -> dict[str, Command]:
    """Two equal processes differ by a few percent where the host holds them up."""
    prefixes = {"untraced": [], "light": recorded("--light"), "cupti": recorded(), **nsys()}
    prefixes["stopped"] = ["env", f"PYTHONPATH={BUILD / 'python'}"]
    commands = {}
    for workload in workloads:
        turn = ["env", f"TURN_SECONDS={0.08 if workload in HOST_BOUND else 0.25}"]
        for name, prefix in prefixes.items():
            for copy in range(copies if workload in HOST_BOUND and name in CLOSE else 1):
                mode = [name] if name == "stopped" else []
                commands[f"{name}#{workload}#{copy}"] = [*turn, *prefix, *WORKER, workload, *mode]
    return commands


def take_turns(workers: dict[str, Worker], rounds: int) -> Turns:
    """The close contenders take every turn, and the peers fewer."""
    turns: Turns = defaultdict(lambda: defaultdict(list))
    for number in range(0, rounds, ROUNDS_A_PEER_TURN):
        close = {name: w for name, w in workers.items() if name.startswith(CLOSE)}
        for group, count in (workers, 1), (close, min(rounds - number, ROUNDS_A_PEER_TURN) - 1):
            taking = {name: partial(take_turn, name, w) for name, w in group.items()}
            for figure, by_worker in interleave(taking, count).items():
                for name, values in by_worker.items():
                    turns[name][figure] += values
    return turns


def step_ms(turns: Turns, contender: str, workload: str, figure: str) -> float | None:
    """Where the GPU sets the pace it is the mean, since only some turns have a timed replay."""
    prefix = f"{contender}#{workload}#"
    values = [v for name in turns if name.startswith(prefix) for v in turns[name][figure]]
    middle = statistics.median if workload in HOST_BOUND else statistics.mean
    return middle(values) if values else None


def print_cost(turns: Turns, workload: str, figure: str) -> None:
    untraced = step_ms(turns, "untraced", workload, figure)
    ratios = ""
    for name in "light", "stopped", "cupti", "nsys":
        taken = step_ms(turns, name, workload, figure)
        ratios += f"  {name} {taken / untraced:.4f}" if taken and untraced else ""
    print(f"\n{workload}, {figure}: untraced {untraced:.4g} ms{ratios}")


def read(tape: Path, figure: str) -> dict[str, Any]:
    views = ["--view", "kernels,devices", "--match", f"^turn {figure}$"]
    return json.loads(subprocess.check_output([GPUTAPE, "report", "--json", *views, tape]))


def print_accuracy(
    light: dict[str, Any], cupti: dict[str, Any], turns: Turns, workload: str, figure: str
) -> None:
    """Times are compared for one launch, since the two took unlike numbers of steps."""
    exact = {row["name"]: row for row in cupti["kernels"]}
    expected = {
        row["name"]: exact[row["name"]]["total_ns"] / exact[row["name"]]["count"] * row["count"]
        for row in light["kernels"]
    }
    total = sum(row["total_ns"] for row in light["kernels"]) / sum(expected.values())
    top = [row for row in light["kernels"] if exact[row["name"]]["mean_ns"] >= LEAST_KERNEL_NS]
    errors = [row["total_ns"] / expected[row["name"]] - 1 for row in top[:TOP_KERNELS]]
    held = [abs(r["total_ns"] - expected[r["name"]]) <= r["error_ns"] for r in light["kernels"]]
    bounds = statistics.median(r["error_ns"] / r["total_ns"] for r in light["kernels"])

    def busy_ms(found: dict[str, Any], contender: str) -> float:
        steps = sum(turns[f"{contender}#{workload}#0"][f"steps {figure}"])
        return float(found["devices"][0]["busy_ns"] / steps / 1e6)

    ours = busy_ms(light, "light") / (step_ms(turns, "light", workload, figure) or 1)
    truth = min(busy_ms(cupti, "cupti") / (step_ms(turns, "untraced", workload, figure) or 1), 1)
    steps = sum(turns[f"light#{workload}#0"][f"steps {figure}"])
    print(
        f"  {sum(row['count'] for row in light['kernels']) / steps:.0f} kernels a step; total"
        f" {total - 1:+.1%} of CUPTI's; top ten {' '.join(f'{e:+.1%}' for e in errors)}\n"
        f"  bounds, typically {bounds:.1%}, held for {sum(held)} of {len(held)};"
        f" busy {ours:.1%}, untraced {truth:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKLOADS)
    parser.add_argument("--processes", type=int, default=3, help="for each close contender")
    parser.add_argument("--rounds", type=int, default=40, help="of a quarter of a second")
    arguments = parser.parse_args()
    workloads = arguments.only or list(WORKLOADS)
    turns: Turns = {}
    with tempfile.TemporaryDirectory() as folder:
        commands = contenders(workloads, arguments.processes)
        with started(commands, Path(folder) / "light") as workers:
            for workload in workloads:
                group = {name: w for name, w in workers.items() if f"#{workload}#" in name}
                # The first turns use up the credit with which --light times a short run whole.
                warming = take_turns(group, WARMING_TURNS)
                turns |= take_turns(group, arguments.rounds)
                for name, by_figure in warming.items():
                    for figure in filter(lambda f: f.startswith("steps"), by_figure):
                        turns[name][figure] += by_figure[figure]
        figures = [
            (workload, figure)
            for workload in workloads
            for figure, values in turns[f"light#{workload}#0"].items()
            if values and not figure.startswith("steps")
        ]
        with ThreadPoolExecutor() as pool:
            reports = {
                (name, workload, figure): pool.submit(
                    read, workers[f"{name}#{workload}#0"].folder / TAPE, figure
                )
                for workload, figure in figures
                for name in ("light", "cupti")
            }
        for workload, figure in figures:
            print_cost(turns, workload, figure)
            light, cupti = (reports[name, workload, figure].result() for name in ("light", "cupti"))
            print_accuracy(light, cupti, turns, workload, figure)
        print_losses(workers)
