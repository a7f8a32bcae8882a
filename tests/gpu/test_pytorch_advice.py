"""Each planted fault comes first in `advice`, and is gone once mended."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.harness import ROOT, record, report
from support.python_programs import place

EXAMPLES = ROOT / "examples" / "pytorch"
HABITS = Path(__file__).with_name("programs") / "habits.py"
FINDINGS = {
    "slow_loader": ("starved", "host_code"),
    "item_in_loop": ("wait_in_loop", "wait"),
    "pageable_copies": ("pageable_copies", "pageable_copies"),
    "tiny_kernels": ("launch_bound", "launches"),
}
# The cause, words of its remedy, and words of a remedy that is in use already or does not apply.
REMEDIES = {
    "cupy_sources": ("compilation", "kernel's source", "shapes"),
    "triton_constants": ("compilation", "ordinary argument", "shapes"),
    "skipped_graphs": ("launches", "mutated inputs", "reduce-overhead"),
    "static_cache": ("launches", "already runs as a graph", "reduce-overhead"),
    "no_workers": ("data", "num_workers", "more workers"),
    "few_workers": ("data", "more workers", "pin_memory"),
}

# The programs start PyTorch side by side, and then have the GPU one at a time.
IN_TURN = """
import fcntl, runpy, sys, torch
torch.cuda.synchronize()
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
lock.close()
"""


@pytest.fixture(scope="module")
def advice(tmp_path_factory, gpu_lock):
    folder = tmp_path_factory.mktemp("examples")

    def advise(run):
        name, *flags = run
        tape = folder / f"{''.join(run)}.tape"
        command = (HABITS, name) if name in REMEDIES else (EXAMPLES / f"{name}.py", *flags)
        record(tape, sys.executable, "-c", IN_TURN, gpu_lock, *command)
        return run, report(tape, "--view", "advice")["advice"]

    runs = [(name, *flags) for name in FINDINGS for flags in ((), ("--mended",))]
    runs += [(name,) for name in REMEDIES]
    with ThreadPoolExecutor(len(runs)) as pool:
        return dict(pool.map(advise, runs))


@pytest.mark.parametrize("name", FINDINGS)
def test_the_fault_comes_first(advice, name):
    first = advice[(name,)][0]
    assert (first["kind"], first["cause"]) == FINDINGS[name]
    assert first["line"] == place(EXAMPLES / f"{name}.py", "# the fault")


@pytest.mark.parametrize("name", FINDINGS)
def test_the_mended_form_gets_no_such_advice(advice, name):
    assert FINDINGS[name][0] not in [finding["kind"] for finding in advice[name, "--mended"]]


@pytest.mark.parametrize("name", REMEDIES)
def test_the_remedy_fits_what_is_in_use(advice, name):
    cause, wanted, unwanted = REMEDIES[name]
    first = advice[(name,)][0]
    assert first["cause"] == cause and wanted in first["remedy"]
    assert not any(unwanted in finding["remedy"] for finding in advice[(name,)])
    if cause == "compilation":
        assert first["line"] == place(HABITS, f"# the fault of {name}")
