"""Kernels that launch kernels, on the stand-ins. This proves our logic only."""

import struct
import subprocess

import pytest
from support.cuda import PROGRAM, TINY, notes
from support.harness import BUILD, need, operations, record, report

STANDINS = BUILD / "tests" / "cuda-standins"
ENV = {"LD_LIBRARY_PATH": f"{STANDINS / 'driver'}:{STANDINS / 'cupti13'}"}
PARENT, HELPER, LAUNCH = "_ZN4demo4tinyEv", "helper", "__cuda_syscall_cnpv2LaunchDeviceV2"
RUNTIME = "cuda_device_runtime_cu"


def cubin(calls):
    """As much of one as holds a call graph, laid out as by CUDA 13's linker."""
    symbols = ["", *sorted({name for call in calls for name in call})]
    names = "\0".join([*symbols, ""]).encode().ljust(256, b"\0")
    table = b"".join(struct.pack("<I20x", names.index(f"{s}\0".encode())) for s in symbols)
    pairs = [(0, -1), *(map(symbols.index, call) for call in calls), (0, -2)]
    graph = b"".join(struct.pack("<Ii", *pair) for pair in pairs)
    body, headers = b"", bytes(64)
    for kind, link, content in (3, 0, names), (2, 1, table), (0x70000001, 2, graph):
        headers += struct.pack("<4xI16xQQI20x", kind, 64 + len(body), len(content), link)
        body += content
    return struct.pack("<5s35xQ12xH2x", b"\x7fELF\2", 64 + len(body), 4) + body + headers


def linked_library(folder, source):
    """It lists one source for the device, as nvcc does."""
    text = f'const char ids[] __attribute__((section("__nv_module_id"))) = "def _22_{source}_3e";'
    command = ["cc", "-shared", "-xc", "-", "-o", folder / "liblinked.so"]
    subprocess.run(command, input=text, text=True, check=True)
    return str(folder / "liblinked.so")


@pytest.mark.parametrize(
    ("callee", "source"), [(LAUNCH, RUNTIME), ("vprintf", RUNTIME), (LAUNCH, "other_cu")]
)
def test_the_time_after_a_parent_is_not_recorded_rather_than_latency(
    tape, tmp_path, callee, source
):
    (tmp_path / "cubin").write_bytes(cubin([(PARENT, HELPER), (HELPER, callee), ("spin", "sinf")]))
    # The stand-in's host function holds the stream up with no record, as children do.
    turn = "kernels=1", "host-function=30000", "spin=10", "sync"
    steps = "device", f"load={tmp_path / 'cubin'}", "repeat=3", *turn, "repeat"
    record(tape, need(PROGRAM), *steps, env=ENV | {"LD_PRELOAD": linked_library(tmp_path, source)})
    flagged = [row["name"] for row in operations(tape) if "hides_work" in row["flags"]]
    found = report(tape, "--view", "devices,idle")
    is_parent = (callee, source) == (LAUNCH, RUNTIME)
    assert flagged == [TINY] * 3 * is_parent
    assert (found["devices"][0]["unrecorded_ns"] >= 90e6) == is_parent
    assert any("launch kernels themselves" in note for note in notes(tape)) == is_parent
    latency_ns = sum(row["total_ns"] for row in found["idle"] if row["cause"] == "launch_latency")
    assert latency_ns < 10e6 or not is_parent
