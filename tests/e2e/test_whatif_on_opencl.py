"""Real programs on PoCL are predicted, and then really changed.

Each step has a known least time, since its kernels and sleeps last at least as long as asked. A
loaded machine only adds to that, so what it added to either run is allowed on top of the bound."""

import json

import pytest
from support.harness import gputape
from support.python_programs import place, record_python

MS = 10**6
PROGRAM = """
    import time, gputape, kernels
    from concurrent.futures import ThreadPoolExecutor

    def load(step):
        with gputape.scope("load"):
            time.sleep({load})

    for name in "gemm", "fast":
        kernels.prepare(name)
    with ThreadPoolExecutor(1) as pool:
        for _ in (pool.map if {ahead} else map)(load, range(9)):
            with gputape.scope("step"):
                kernels.launch("gemm", {gemm})
                kernels.launch("fast", 5000)
                if {waits}:
                    kernels.wait()  # the wait
    kernels.wait()
"""
AS_IT_IS = {"load": 0.02, "gemm": 30_000, "waits": True, "ahead": False}
LEAST_NS = 55 * MS


def answer_for(tape, *change):
    return json.loads(gputape("whatif", tape, "--step", "step", "--json", *change).stdout)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    tape = tmp_path_factory.mktemp("whatif") / "before.tape"
    record_python(tape, PROGRAM.format(**AS_IT_IS))
    return tape


@pytest.mark.parametrize(
    ("change", "made", "least_ms"),
    [
        ("--faster gemm=3", {"gemm": 10_000}, 35),
        ("--remove load", {"load": 0}, 35),
        ("--no-wait WAIT", {"waits": False}, 35),
        ("--overlap load", {"ahead": True}, 35),
        ("--no-wait WAIT --faster gemm=6", {"waits": False, "gemm": 5000}, 20),
    ],
)
def test_a_prediction_comes_true(recorded, tape, change, made, least_ms):
    wait = place(recorded.with_name("program.py"), "# the wait")
    answer = answer_for(recorded, *change.replace("WAIT", wait).split())
    assert answer["replayed_ns"] == pytest.approx(answer["recorded_ns"], rel=0.01)
    record_python(tape, PROGRAM.format(**AS_IT_IS | made))
    measured_ns = answer_for(tape)["untraced_ns"]
    load_ns = abs(answer["recorded_ns"] - LEAST_NS) + abs(measured_ns - least_ms * MS)
    assert abs(answer["predicted_ns"] - measured_ns) <= 0.02 * measured_ns + 2 * load_ns
    gain_ns = answer["recorded_ns"] - answer["predicted_ns"]
    assert gain_ns >= 0.9 * (LEAST_NS - least_ms * MS) - abs(answer["recorded_ns"] - LEAST_NS)
