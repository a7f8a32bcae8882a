"""What --torch adds to a training step beside torch.profiler, and our hook to a Triton launch."""

import argparse
import sys
import tempfile
from pathlib import Path

from cuda.run import FLOOR, print_losses, recorded
from cuda.workers import Command, started
from measure import BUILD, ROOT, interleave, print_samples

NEEDS_GPU = True
WORKER: Command = [sys.executable, Path(__file__).with_name("worker.py")]
IMPORTS = f"{BUILD / 'python'}:{ROOT / 'tests' / 'python'}"
COMMANDS: dict[str, Command] = {
    "untraced": WORKER,
    "floor": [*FLOOR, *WORKER],
    "gputape, no start-up hook": [*recorded(), "env", f"PYTHONPATH={IMPORTS}", *WORKER],
    "gputape": [*recorded(), *WORKER],
    "gputape --torch": [*recorded("--torch"), *WORKER],
    "torch.profiler, operators": [*WORKER, "--profile"],
    "torch.profiler, with shapes": [*WORKER, "--profile", "--shapes"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    commands = {name: ["env", f"PYTHONPATH={IMPORTS}", *rest] for name, rest in COMMANDS.items()}
    with tempfile.TemporaryDirectory() as folder:
        with started(commands, Path(folder) / "workers") as workers:
            turns = {name: worker.measure for name, worker in workers.items()}
            interleave(turns, 1)  # torch.profiler's first start is slow
            print_samples(interleave(turns, rounds), "floor")
        print_losses(workers)
