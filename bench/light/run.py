"""What `record --light` costs beside CUPTI and Nsight Systems, and how right its times are."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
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
CLOSE = "untraced", "light"
TAPES = TAPE, "exact.tape"
WARMING_TURNS = 3
ROUNDS_A_PEER_TURN = 5
TOP_KERNELS = 10
LEAST_KERNEL_NS = 2000

# Values by worker, and then by figure.
Turns = dict[str, dict[str, list[float]]]


def turn_seconds(workload: str) -> float:
    """The host's speed drifts within seconds."""
    return 0.08 if workload in HOST_BOUND else 0.25


def contenders(workloads: list[str], copies: int) -> dict[str, Command]:
    """Two equal processes differ by a few percent where the host holds them up."""
    inside: Command = ["env", f"PYTHONPATH={BUILD / 'python'}"]
    prefixes = {"untraced": [], "light": inside, "stopped": inside, "cupti": recorded(), **nsys()}
    commands = {}
    for workload in workloads:
        turn = ["env", f"TURN_SECONDS={turn_seconds(workload)}"]
        for name, prefix in prefixes.items():
            for copy in range(copies if workload in HOST_BOUND and name in CLOSE else 1):
                mode = [name] if prefix is inside else []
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
    light: dict[str, Any], cupti: dict[str, Any], turns: Turns, name: str, figure: str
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

    workload, steps = name.split("#")[1], sum(turns[name][f"steps {figure}"])
    busy_ms = light["devices"][0]["busy_ns"] / steps / 1e6
    exact_busy_ms = cupti["devices"][0]["busy_ns"] / turns[name][f"exact steps {figure}"][0] / 1e6
    ours = busy_ms / (step_ms(turns, "light", workload, figure) or 1)
    truth = min(exact_busy_ms / (step_ms(turns, "untraced", workload, figure) or 1), 1)
    print(
        f"  {sum(row['count'] for row in light['kernels']) / steps:.0f} kernels a step; total"
        f" {total - 1:+.1%} of CUPTI's; top ten {' '.join(f'{e:+.1%}' for e in errors)}\n"
        f"  bounds, typically {bounds:.1%}, held for {sum(held)} of {len(held)};"
        f" busy {ours:.1%}, untraced {truth:.1%}",
        flush=True,
    )


def measure(workers: dict[str, Worker], rounds: int) -> Turns:
    # The first turns use up the credit with which --light times a short run whole.
    warming = take_turns(workers, WARMING_TURNS)
    turns = take_turns(workers, rounds)
    for name, by_figure in warming.items():
        exact = workers[name].measure("exact") if name.startswith("light") else {}
        for figure in filter(lambda f: f.startswith("steps"), by_figure):
            turns[name][figure] += by_figure[figure]
            turns[name][f"exact {figure}"] = [exact.get(figure, 0)]
    return turns


def print_workload(workers: dict[str, Worker], turns: Turns, workload: str) -> None:
    names = [name for name in workers if name.startswith(f"light#{workload}#")]
    figures = [f for f, values in turns[names[0]].items() if values and "steps" not in f]
    for figure in figures:
        print_cost(turns, workload, figure)
        for name in names:
            light, cupti = (read(workers[name].folder / tape, figure) for tape in TAPES)
            print_accuracy(light, cupti, turns, name, figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKLOADS)
    parser.add_argument("--processes", type=int, default=3, help="for each close contender")
    parser.add_argument("--seconds", type=float, default=10, help="for each of those")
    arguments = parser.parse_args()
    workloads = arguments.only or list(WORKLOADS)
    with tempfile.TemporaryDirectory() as folder:
        commands = contenders(workloads, arguments.processes)
        with started(commands, Path(folder) / "light") as workers:
            for workload in workloads:
                group = {name: w for name, w in workers.items() if f"#{workload}#" in name}
                rounds = round(arguments.seconds / turn_seconds(workload))
                print_workload(group, measure(group, rounds), workload)
        print_losses(workers)
