"""Reading a trace, beside Holistic Trace Analysis; exporting a long tape and a slice of it; and
Arrow, Parquet, SQLite and Chrome's JSON, beside another build."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples

NEEDS_GPU = False

# It prints its own time, so that starting Python and importing pandas are not held against it.
HTA = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1]))
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
print(time.perf_counter() - began)
"""

# These too print their own time, from opening the tape on.
FROM_PYTHON = """
import sys, time
sys.path.insert(0, sys.argv[1])
import gputape, pyarrow, pyarrow.dataset, pyarrow.parquet
pyarrow.array([0])  # which imports pandas, if that is there
began = time.perf_counter()
tape = gputape.open(sys.argv[2])
{}
print(time.perf_counter() - began)
"""
PYTHON_STEPS = {
    "Arrow": 'for batch in pyarrow.RecordBatchReader.from_stream(tape.table("operations")): pass',
    "Parquet": "tape.to_parquet(sys.argv[3])",
}
TABLE_FORMATS = ["Arrow-in-C", *PYTHON_STEPS, "SQLite", "Chrome"]


def cost(*command: str | Path, times_itself: bool = False) -> Figures:
    """Memory comes from GNU time: a child of Python would begin with Python's peak as its own."""
    began = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    seconds = float(done.stdout.split()[-1]) if times_itself else time.perf_counter() - began
    return {"time, s": seconds, "memory, MB": int(done.stderr.split()[-1]) * 1024 / 1e6}


def compare_reading(trace: Path, python: str, rounds: int) -> None:
    contenders: dict[str, Callable[[], Figures]] = {}
    if subprocess.run([python, "-c", "import hta"], capture_output=True).returncode == 0:
        contenders["HTA"] = partial(cost, python, "-c", HTA, trace.resolve(), times_itself=True)
    else:
        print(f"{python} has no HolisticTraceAnalysis, so that is left out.")
    contenders["gputape report"] = partial(cost, GPUTAPE, "report", trace)
    print(f"\nReading {trace.name}")
    print_samples(interleave(contenders, rounds), "gputape report")


def compare_exports(tape: Path, operations: int, formats: list[str], rounds: int) -> None:
    subprocess.run([BUILD / "bench" / "training_tape", tape, str(operations)], check=True)
    report = subprocess.check_output([GPUTAPE, "report", tape, "--view", "health", "--json"])
    middle_ns = json.loads(report)["health"]["last_ns"] // 2
    export = partial(cost, GPUTAPE, "export", tape, "-o", os.devnull, "--format")
    two_seconds = ("--from", f"{middle_ns}ns", "--to", f"{middle_ns + 2 * 10**9}ns")
    contenders = {
        "perfetto": partial(export, "perfetto"),
        "perfetto, 2 s": partial(export, "perfetto", *two_seconds),
        **{name: partial(export, name) for name in formats},
    }
    print(f"\nExporting {operations:,} operations in {2 * middle_ns / 1e9:.0f} s to {os.devnull}")
    print_samples(interleave(contenders, rounds), "perfetto")


def cost_of_tables(form: str, build: Path, tape: Path) -> Figures:
    """Arrow is the operations, dropped batch by batch, and Chrome's JSON goes nowhere."""
    folder = Path(tempfile.mkdtemp(dir=tape.parent))
    try:
        if form in PYTHON_STEPS:
            code = FROM_PYTHON.format(PYTHON_STEPS[form])
            python = (sys.executable, "-c", code, build / "python", tape, folder)
            return cost(*python, times_itself=True)
        if form == "Arrow-in-C":
            return cost(build / "examples" / "kernel_time", tape)
        output = folder / "run.db" if form == "SQLite" else os.devnull
        export = (build / "bin" / "gputape", "export", tape, "-o", output)
        return cost(*export, "--format", form.lower())
    finally:
        shutil.rmtree(folder)


def size_as_sqlite(tape: Path) -> int:
    with tempfile.NamedTemporaryFile(dir=tape.parent, suffix=".db") as file:
        subprocess.run([GPUTAPE, "export", tape, "-o", file.name], check=True)
        return os.path.getsize(file.name)


def cost_of_zeros(size: int, folder: Path) -> Figures:
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        return cost("dd", "if=/dev/zero", f"of={file.name}", "bs=128K", f"count={size >> 17}")


def compare_tables(
    folder: Path, operations: int, forms: list[str], peer: Path | None, rounds: int
) -> None:
    whole, tenth = folder / "whole.tape", folder / "tenth.tape"
    for tape, count in ((whole, operations), (tenth, operations // 10)):
        subprocess.run([BUILD / "bench" / "training_tape", tape, str(count)], check=True)
    for form in forms:
        contenders = {
            "gputape": partial(cost_of_tables, form, BUILD, whole),
            "gputape, a tenth as many": partial(cost_of_tables, form, BUILD, tenth),
        }
        if form == "SQLite":
            contenders["a file of zeros as large"] = partial(
                cost_of_zeros, 10 * size_as_sqlite(tenth), folder
            )
        if peer:
            contenders["the peer"] = partial(cost_of_tables, form, peer, whole)
        print(f"\n{form}, of {operations:,} operations")
        print_samples(interleave(contenders, rounds), "gputape")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, help="a torch.profiler trace to read")
    parser.add_argument("--python", default=sys.executable, help="one that has HTA")
    parser.add_argument("--operations", type=int, default=10_000_000, help="0 exports nothing")
    parser.add_argument("--formats", nargs="*", default=[], help="to time beside perfetto")
    parser.add_argument("--tables", nargs="*", choices=TABLE_FORMATS, default=TABLE_FORMATS)
    parser.add_argument("--rows", type=int, default=4_000_000, help="operations for --tables")
    parser.add_argument("--peer", type=Path, help="another build's folder, such as a release's")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.trace:
        compare_reading(arguments.trace, arguments.python, arguments.rounds)
    if arguments.operations:
        with tempfile.TemporaryDirectory() as folder:
            tape = Path(folder) / "long.tape"
            compare_exports(tape, arguments.operations, arguments.formats, arguments.rounds)
    if arguments.tables:
        with tempfile.TemporaryDirectory() as folder:
            compare_tables(
                Path(folder), arguments.rows, arguments.tables, arguments.peer, arguments.rounds
            )
