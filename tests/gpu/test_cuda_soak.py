"""A flight recording of fifty million graph nodes."""

import os
import re
import statistics
import time
from pathlib import Path

import pytest
from support.cuda import PROGRAM
from support.harness import GPUTAPE, need, report, run
from support.scenes import go_on, playing, program_of

NODES, ROUNDS = 1000, 10
REPLAYS = int(os.environ.get("GPUTAPE_SOAK_NODES", "50000000")) // NODES // ROUNDS


def resident_mb(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def device_mb(pid):
    """The whole device's where the driver does not know our pids, as in some containers."""
    query = (need("nvidia-smi"), "--format=csv,noheader,nounits")
    listed = run(*query, "--query-compute-apps=pid,used_memory").stdout
    own = re.search(rf"^{pid}, (\d+)$", listed, re.MULTILINE)
    return int(own[1] if own else run(*query, "--query-gpu=memory.used").stdout.split()[0])


# While other programs hold up the GPU, CUPTI needs more buffers at a time.
@pytest.mark.usefixtures("alone")
def test_memory_is_flat_and_no_node_is_lost(tmp_path):
    folder, sizes, began = tmp_path / "kept", [], time.monotonic()
    steps = ["device", f"capture-long={NODES}", *(f"replay={REPLAYS}", "sync", "hold") * ROUNDS]
    command = ("record", "-q", "-o", folder, "--keep", "5s", "--triggers", "none", "--", PROGRAM)
    with playing(GPUTAPE, *command, *steps) as recorder:
        for _ in range(ROUNDS):
            assert recorder.stdout.readline() == "holding\n", recorder.stderr.read()
            pid = program_of(recorder)
            sizes.append((resident_mb(pid), resident_mb(recorder.pid), device_mb(pid)))
            collector_peak_mb = resident_mb(recorder.pid, "VmHWM")
            print(f"{time.monotonic() - began:.0f} s: MB of program, collector, device {sizes[-1]}")
            go_on(recorder)
        assert recorder.wait() == 0
    found = report(folder, "--view", "health,totals")
    print(f"collector's peak {collector_peak_mb:.1f} MB;", found["health"]["summary"])
    assert [row["count"] for row in found["totals"]] == [NODES * REPLAYS * ROUNDS]
    assert (found["health"]["dropped"], found["health"]["invalid"]) == (0, 0)
    assert collector_peak_mb <= 64
    # CUPTI's buffers come and go. A leak of a byte a node would add over 20 MB.
    for history_mb in zip(*sizes, strict=True):
        assert statistics.median(history_mb[-3:]) < max(history_mb[:4]) + 8
