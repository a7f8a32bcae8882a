"""How fast `report` reads: beside another build and DuckDB, and with more operations or ranks."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, cost_of, interleave, print_samples

NEEDS_GPU = False
RANKS, RANK_OPERATIONS = 1024, 4000

TO_PARQUET = """
import sys
sys.path.insert(0, sys.argv[1])
import gputape
gputape.open(sys.argv[2]).to_parquet(sys.argv[3])
"""

# It prints its own time, so that starting Python and loading DuckDB are not held against it.
DUCKDB = """
import sys, time, duckdb
database = duckdb.connect(config={"threads": 1})
began = time.perf_counter()
database.execute(
    "SELECT name, count(*), sum(duration_ns), quantile_cont(duration_ns, [0.5, 0.99]) "
    "FROM read_parquet(?) WHERE kind = 'kernel' GROUP BY name",
    [sys.argv[1] + "/operations/**/*.parquet"],
).fetchall()
print(time.perf_counter() - began)
"""

Contenders = dict[str, Callable[[], Figures]]


class Bench:
    def __init__(self, folder: Path, operations: int, peer: Path | None) -> None:
        self.folder, self.operations = folder, operations
        self.peer = peer / "bin" / "gputape" if peer else None

    def tape(self, operations: int, rank: int | None = None) -> Path:
        path = self.folder / (f"{operations}.tape" if rank is None else f"ranks/{rank}.tape")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            numbers = [str(operations)] if rank is None else [str(operations), str(rank)]
            subprocess.run([BUILD / "bench" / "training_tape", path, *numbers], check=True)
        return path

    def both(self, *words: str | Path, cores: int | None = None) -> Contenders:
        programs = {"gputape": GPUTAPE, "the peer": self.peer}
        return {
            name: partial(cost_of, program, "report", *words, cores=cores)
            for name, program in programs.items()
            if program
        }

    def kernels(self) -> Contenders:
        """--view kernels, on one core"""
        tape, parquet = self.tape(self.operations), self.folder / "parquet"
        contenders = self.both(tape, "--view", "kernels", cores=1)
        if importlib.util.find_spec("duckdb"):
            python = (sys.executable, "-c")
            subprocess.run([*python, TO_PARQUET, BUILD / "python", tape, parquet], check=True)
            contenders["DuckDB"] = partial(
                cost_of, *python, DUCKDB, parquet, cores=1, times_itself=True
            )
        else:
            print(f"{sys.executable} has no DuckDB, so that is left out.")
        return contenders

    def report(self) -> Contenders:
        """report, on all cores"""
        return self.both(self.tape(self.operations))

    def whatif(self) -> Contenders:
        """whatif with three changes, beside report"""
        tape = self.tape(self.operations)
        changes = ["--graphs", "--faster", "gemm=2", "--overlap", "read_batch"]
        return {
            "report": partial(cost_of, GPUTAPE, "report", tape),
            "whatif": partial(cost_of, GPUTAPE, "whatif", tape, *changes),
        }

    def jobs(self) -> Contenders:
        """report, on fewer cores"""
        report = partial(cost_of, GPUTAPE, "report", self.tape(self.operations))
        fewer = [count for count in (1, 2, 4, 8) if count < len(os.sched_getaffinity(0))]
        return {"all": report} | {str(count): partial(report, cores=count) for count in fewer}

    def ranks(self) -> Contenders:
        """1,024 ranks of 4,000 operations, each on a host of its own"""
        tapes = [self.tape(RANK_OPERATIONS, rank) for rank in range(RANKS)]
        one = partial(cost_of, GPUTAPE, "report", self.tape(RANKS * RANK_OPERATIONS))
        whatif = partial(cost_of, GPUTAPE, "whatif", tapes[0].parent, "--graphs")
        return {"one tape": one} | self.both(tapes[0].parent) | {"whatif": whatif}

    def scaling(self) -> Contenders:
        """ten times the operations"""
        return {
            f"{count:,}": partial(cost_of, GPUTAPE, "report", self.tape(count))
            for count in (self.operations // 10, self.operations)
        }


ROWS = ("kernels", "report", "whatif", "jobs", "ranks", "scaling")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--operations", type=int, default=10_000_000)
    parser.add_argument("--peer", type=Path, help="another build's folder, such as a release's")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{arguments.operations:,} operations, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.operations, arguments.peer)
        for name in arguments.rows:
            row = getattr(bench, name)
            print(f"\n{row.__doc__}", flush=True)
            contenders = row()
            print_samples(interleave(contenders, arguments.rounds), next(iter(contenders)))
