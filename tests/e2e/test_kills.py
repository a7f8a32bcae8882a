"""A thousand kills at seeded moments, of the program, the collector or both."""

import contextlib
import csv
import io
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.harness import BUILD, GPUTAPE, gputape
from support.scenes import playing

METRONOME = BUILD / "tests" / "metronome"
MOST_LOST_NS = 250_000_000
KILLS_A_TEST, AT_ONCE = 250, 12


def held_up_ns(*pids):
    """How long their threads were ready to run while the machine ran something else."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                total += int((task / "schedstat").read_text().split()[1])
    return total


def kill_one(tape, victim, delay_s, flags):
    """Returns the lines that the program printed, and the time before which nothing may lack."""
    command = ("env", f"TMPDIR={tape.parent}", GPUTAPE, "record", "-q", "-o", tape, "--")
    with playing(*command, METRONOME, *flags) as recorder:
        # A kill of the collector may also come before there is a program.
        pid = int(recorder.stdout.readline()) if victim == "program" or delay_s > 0.02 else None
        time.sleep(delay_s)
        deadline_ns = time.monotonic_ns() - MOST_LOST_NS - held_up_ns(recorder.pid, pid)
        if victim == "both":
            os.killpg(recorder.pid, signal.SIGKILL)
        else:
            os.kill(pid if victim == "program" else recorder.pid, signal.SIGKILL)
        assert recorder.wait() == -signal.SIGKILL
        recorder.stdin.close()
        lines = recorder.stdout.read().splitlines()
    return lines if pid is None else [str(pid), *lines], deadline_ns


def check_kill(folder, seed):
    chance = random.Random(seed)
    tape, victim = folder / f"{seed}.tape", chance.choice(["program", "collector", "both"])
    delay_s = chance.uniform(0, chance.choice([0.02, 0.5, 0.5, 0.5]))
    lines, deadline_ns = kill_one(tape, victim, delay_s, chance.choice([[], ["wait"]]))
    if not lines:  # The program never ran, and the tape may not have been begun.
        return 0
    assert (lines[-1] == "unharmed") == (victim == "collector"), seed
    ends_ns = [int(line.split()[1]) for line in lines if " " in line]
    exported = gputape("export", tape, "--format", "csv", "-o", "-").stdout
    rows = list(csv.DictReader(io.StringIO(exported)))

    assert sum(end_ns < deadline_ns for end_ns in ends_ns) <= len(rows) <= len(ends_ns) + 1, seed
    for beat, row in enumerate(rows):
        wanted = (f"kernel {beat // 8}", f"beat {beat}", lines[0])
        assert (row["name"], row["scope"], row["pid"]) == wanted, seed
        duration_ns = int(row["end_ns"]) - int(row["start_ns"])
        assert duration_ns == pytest.approx(1000 + 100 * beat, rel=0.01), seed
    return len(rows)


@pytest.mark.parametrize("first_seed", range(0, 1000, KILLS_A_TEST))
def test_the_tape_opens_is_right_and_lacks_only_the_last_moments(tmp_path, first_seed):
    seeds = range(first_seed, first_seed + KILLS_A_TEST)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        kept = list(pool.map(lambda seed: check_kill(tmp_path, seed), seeds))
    assert sum(map(bool, kept)) > KILLS_A_TEST // 4
