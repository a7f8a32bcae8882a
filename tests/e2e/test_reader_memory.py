"""The reader library gives an error when memory runs out, and leaves its host as it was."""

import gzip
import sys

import pytest
from support.harness import BUILD, run
from support.samples import model_tape
from support.tapes import Tape
from support.traces import as_json, torch_trace

PROGRAM = BUILD / "tests" / "short_of_memory"


@pytest.mark.skipif(not PROGRAM.exists(), reason="a sanitizer has taken the place of malloc")
@pytest.mark.parametrize("kind", ["traces", "tapes of two hosts"])
def test_any_allocation_may_fail(tmp_path, kind):
    for rank in (0, 1):
        tape = Tape()
        tape.thread(tape.process(host=f"host{rank}", rank=rank)).launch(1, 2)
        content = as_json(torch_trace(rank=rank)).encode()
        name = f"{rank}.json.gz" if kind == "traces" else f"{rank}.tape.gz"
        if kind != "traces":
            content = tape.write(tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(gzip.compress(content))
    failures, rows = map(int, run(PROGRAM, tmp_path, timeout=100).stdout.split())
    assert failures > 100
    assert rows == 5  # a process of each rank, health, and a batch for each of two tables


@pytest.mark.skipif(not PROGRAM.exists(), reason="a sanitizer needs more address space")
def test_python_goes_on_under_a_cap_on_memory(tape):
    run(BUILD / "bench" / "training_tape", tape, 100_000)
    other = model_tape(tape.with_name("model.tape"))
    code = """import gputape, resource, sys, warnings
warnings.simplefilter("ignore")
tape, small = gputape.open(sys.argv[1]), gputape.open(sys.argv[2])
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (8 << 20), -1))
try:
    next(iter(tape.table("operations")))
except gputape.Error as error:
    print(error)
print(len(list(small.table("health"))))"""
    said = run(sys.executable, "-c", code, tape, other, env={"PYTHONPATH": BUILD / "python"})
    assert said.stdout == "out of memory while reading\n1\n"
