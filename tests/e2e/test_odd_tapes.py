"""Every view, and diff, on well-formed tapes whose values make no sense."""

import json
import random

import pytest
from support.harness import gputape
from support.tapes import Tape

NAMES = [
    "",
    "k",
    "step 1",
    "step 2",
    "nccl",
    "a<(",
    "void f<",
    "0" * 99,
    "load",
    "paused",
    "x" * 9000,
]
EXTREMES = [0, 1, 2**31, 2**32 - 1, 2**53, 2**62, 2**63 - 1, 2**63, 2**64 - 1]


def odd_tape(path, seed):
    chance, tape = random.Random(seed), Tape()
    pick, now = chance.choice, 0
    threads = [tape.thread(tape.process(pid=pid, rank=pick([None, 0, 5]))) for pid in (1, 2)]
    devices = [tape.device(thread.process) for thread in threads]
    queues = [tape.queue(device, number) for device in devices for number in (1, 2)]
    stacks = [0] + [tape.stack((pick(NAMES), pick(NAMES), pick([0, 7]))) for _ in range(3)]
    if seed % 2:
        tape.emit("property", key="sample", value="0.5")

    def time():
        return pick(EXTREMES) if chance.random() < seed % 4 / 100 else now + chance.randrange(10**6)

    def size():
        return pick(EXTREMES) if chance.random() < 0.3 else chance.randrange(10**6)

    def small():
        return chance.randrange(12)

    def launch(thread):
        serial, start = next(tape.serials), time()
        ending = {"operations": small() % 3, "flags": pick([0, 0, small()]), "queue": pick(queues)}
        thread.call(
            pick(NAMES), pick([0, small()]), start, time(), pick(stacks), 1, serial, **ending
        )
        memories = {"source": small(), "destination": small()}
        work = tape.define("work", kind=pick([0, 0, 1, small()]), name=pick(NAMES), **memories)
        details = {"bytes": size(), "flags": pick([0, 0, 2 ** small() % 128]), "node": small() % 2}
        thread.operation(pick([serial, 0]), work, pick(queues), start, time(), **details)

    def moment(thread):
        event, fields = pick(
            [
                ("scope_begin", {"depth": small(), "name": pick(NAMES), "kind": small()}),
                ("scope_end", {"depth": small()}),
                ("gap", {"reason": pick(NAMES), "closes": small() % 2}),
                ("present", {}),
                ("memory", {"action": small() % 4, "address": small(), "bytes": size()}),
                ("host_sample", {"period_ns": size() % 2**32, "cpu_ns": size() % 2**32}),
            ]
        )
        thread.emit(event, time=time(), **fields)
        number = pick([float("nan"), float("inf"), -1.0, 1e308, 5.0])
        thread.emit(
            "attribute", target=small() % 3, key=pick(["flops", "bytes", ""]), number=number
        )

    for _ in range(400):
        now += chance.randrange(10**6)
        pick([launch, moment])(pick(threads))
    return tape.write(path)


@pytest.mark.parametrize("seed", range(12))
def test_nothing_crashes_and_json_stays_strict(tmp_path, seed):
    tape, other = odd_tape(tmp_path / "a", seed), odd_tape(tmp_path / "b", seed + 1)
    for flags in ([], ["--by=stack", "--bottom-up", "--step=step"]):
        text = gputape("report", tape, "--view=all", "--json", *flags).stdout
        result = json.loads(text, parse_constant=pytest.fail)
        assert all(kernel["total_ns"] >= 0 for kernel in result["kernels"])
        gputape("report", tape, "--view=all", "--top=all", *flags)
    json.loads(gputape("diff", tape, other, "--json").stdout, parse_constant=pytest.fail)
    gputape("diff", tape, other)
    changes = "--graphs", "--faster=.=3", "--fuse=."
    json.loads(gputape("whatif", tape, *changes, "--json").stdout, parse_constant=pytest.fail)
    gputape("whatif", tape, *changes)
    gputape("top", tape)
