"""What only a GPU shows of the host profile: autograd's thread, and a wait inside the driver."""

import sys

import pytest
from support.harness import dump, record, report

PROGRAM = """
import time, torch

class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x * 2
    @staticmethod
    def backward(context, gradient):
        time.sleep(0.1)
        return gradient * 2

class Batches(torch.utils.data.Dataset):
    def __len__(self): return 10
    def __getitem__(self, index):
        time.sleep(0.1)
        return torch.ones(8)

def drain():
    torch.cuda._sleep(2 * 10**9)
    torch.cuda.synchronize()

weights = torch.ones(8, device="cuda", requires_grad=True)
for batch in torch.utils.data.DataLoader(Batches(), num_workers=2):
    Slow.apply(weights * batch.cuda()).sum().backward()
drain()
"""


@pytest.mark.parametrize("flags", [[], ["--light"]], ids=["default", "light"])
def test_autograd_workers_and_waits(tape, flags):
    script = tape.with_name("train.py")
    script.write_text(PROGRAM)
    record(tape, sys.executable, script, flags=flags)
    rows = report(tape, "--view", "host")["host"]
    by_function = {}
    for row in rows:
        by_function.setdefault(row["function"], row)
    slack = 0.5 if flags else 0.2
    backward, loading = by_function["Slow.backward"], by_function["Batches.__getitem__"]
    assert (backward["thread"], loading["thread"]) == ("pt_autograd_0", "worker")
    for row in backward, loading:
        assert row["total_ns"] == pytest.approx(1e9, rel=slack)
        assert row["gpu_idle_ns"] > 0.8 * row["total_ns"]
    waiting = by_function["synchronize"]
    assert waiting["total_ns"] > 0.5e9
    assert waiting["gpu_idle_ns"] < 0.3 * waiting["total_ns"]
    importing = [row for row in rows if row["own_line"] == f"{script}:2"]
    assert sum(row["total_ns"] for row in importing) > 0.3e9
    if not flags:
        files = {frame["file"] for frame in dump(tape, "frame")}
        assert any("libcuda.so" in (file or "") for file in files)
