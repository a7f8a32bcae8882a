"""Real programs on PoCL: planted faults come first in `advice`, and `diff` names slowdowns."""

import json
import sys

import pytest
from support.harness import ROOT, gputape, record, report
from support.python_programs import place, record_python

EXAMPLES = ROOT / "examples" / "pyopencl"
FINDINGS = {
    "slow_loader": "starved",
    "wait_in_loop": "wait_in_loop",
    "tiny_kernels": "launch_bound",
    "tiny_copies": "tiny_copies",
    "allocations": "allocation",
}
TRAINING = """
    import time, gputape, kernels

    def prepare():
        time.sleep({pause})

    for _ in range(30):
        with gputape.scope("step"):
            prepare()
            kernels.launch("gemm", {gemm})
            kernels.launch("fast", 1000)
            kernels.wait()
"""


def advise(tape, name, *flags):
    record(tape, sys.executable, EXAMPLES / f"{name}.py", *flags, flags=["-q"])
    result = report(tape)
    assert sum(row["total_ns"] for row in result["idle"]) == result["devices"][0]["idle_ns"]
    # A busy machine is a fault too, but not the planted one.
    return [finding for finding in result["advice"] if finding["cause"] != "processor"]


@pytest.mark.parametrize("name", FINDINGS)
def test_the_fault_comes_first(tape, name):
    first = advise(tape, name)[0]
    expected = (FINDINGS[name], place(EXAMPLES / f"{name}.py", "# the fault"))
    assert (first["kind"], first["line"]) == expected


@pytest.mark.parametrize("name", FINDINGS)
def test_the_mended_form_gets_no_such_advice(tape, name):
    assert FINDINGS[name] not in [finding["kind"] for finding in advise(tape, name, "--mended")]


def test_record_ends_with_a_summary(tape):
    summary = record_python(tape, TRAINING.format(pause=0, gemm=2000)).stderr
    assert "60 operations from 60 launches" in summary and f"gputape report {tape}" in summary
    assert any("gemm" in line and "program.py:10" in line for line in summary.splitlines())


def test_diff_names_a_slower_kernel_and_a_slower_host(tmp_path):
    def run(name, pause=0, gemm=20_000):
        record_python(tmp_path / name, TRAINING.format(pause=pause, gemm=gemm))
        return tmp_path / name

    def diff(*arguments, **options):
        return json.loads(gputape("diff", *arguments, "--json", **options).stdout)

    before = run("before")
    kernel = diff(before, run("kernel", gemm=40_000), "--fail-above", 5, status=1)["kernels"][0]
    assert (kernel["name"], kernel["status"]) == ("gemm", "slower")
    parts = diff(before, run("host", pause=0.06), "--fail-above", 5, status=1)["time"][1:]
    worst = max(parts, key=lambda part: part["delta_ns"])
    assert (worst["part"], worst["line"]) == ("no_launch", f"{tmp_path / 'program.py'}:5")
