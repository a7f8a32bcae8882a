"""--keep and its triggers, --stall, --sample and `gputape ctl`."""

import json
import os
import signal
import sys

import pytest
from support.harness import GPUTAPE, dump, eventually, gputape, record, report, run, start
from support.python_programs import IMPORTS
from support.scenes import SCENES, go_on, kernels, meet, playing, recording, tallies

# No pause of a busy machine is taken for the planted one.
PATIENT = ["--slow-by", "1.5s"]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "kept"


def saved(folder):
    return sorted(folder.glob("saved/*/*.tape"))


def reason(tape):
    return [entry["value"] for entry in dump(tape, "property") if entry["key"] == "reason"][-1]


def totals(tape):
    return {entry["name"]: (entry["count"], entry["total_ns"]) for entry in dump(tape, "total")}


def test_a_size_bounds_the_folder_and_totals_cover_the_whole_run(folder):
    steps = [
        "begin",
        "main",
        "launch",
        "early",
        1,
        *["launch", "gemm", "2000", "noise", "1000", "sleep", "10"] * 200,
    ]
    record(folder, SCENES, *steps, flags=["--keep", "512KB", "--buffer", "256MiB"])
    sizes = [path.stat().st_size for path in folder.glob("*.segment")]
    assert sum(sizes) <= 512_000 + 2 * max(sizes)
    kept = kernels(folder)
    assert set(kept) <= {"main/gemm", "gemm"}
    assert 10_000 < kept["main/gemm"] < 400_000
    assert totals(folder) == {"early": (1, 1000), "gemm": (400_000, 400_000_000)}
    assert "startup" not in {row["phase"] for row in report(folder)["time"]}
    assert report(folder)["health"]["clean"]


def test_after_everything_is_killed_the_last_stretch_has_its_old_scopes(folder):
    steps = ["begin", "main", "launch", "early", 1, "begin", "loop", "train", 10**9, -1]
    with recording(folder, *steps, flags=["--keep", "2s"]) as process:
        eventually(lambda: any(folder.glob("*.00002?.segment")))
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    kept = kernels(folder)
    assert all(name.startswith("main/loop/step ") for name in kept)
    numbers = sorted(int(name.split("/")[2].removeprefix("step ")) for name in kept)
    assert numbers[0] > 0
    assert {kept[f"main/loop/step {n}/gemm"] for n in range(numbers[1], numbers[-1])} == {20}
    assert len(list(folder.glob("*.segment"))) <= 11
    assert not report(folder)["health"]["clean"]


def test_one_slow_step_among_thousands_saves_one_tape_which_holds_it(folder):
    result = record(folder, SCENES, "train", 3000, 1500, flags=["--keep", "8s", *PATIENT])
    (tape,) = saved(folder)
    assert reason(tape).startswith("slow: the scope 'step 1500' took 2.")
    kept = kernels(tape)
    assert (kept["step 1499/gemm"], kept["step 1500/planted"], kept["step 1501/gemm"]) == (
        20,
        1,
        20,
    )
    assert report(tape)["health"]["clean"]
    assert f"saving {tape}" in result.stderr


SLOW_SCRIPT = """
import time, kernels
def step():
    kernels.launch("first", 20)
    kernels.launch("second", 20)
for number in range(60):
    time.sleep(2 if number == 40 else 0)
    step()
    if WAITS:
        kernels.download(4)
"""


@pytest.mark.parametrize(
    ("name", "waits"), [("step", True), ("step", False), ("slow.py:8", True), ("second", False)]
)
def test_step_means_to_the_recorder_what_it_means_to_a_report(folder, tmp_path, name, waits):
    script = tmp_path / "slow.py"
    script.write_text(SLOW_SCRIPT.replace("WAITS", str(waits)))
    flags = ["--keep", "60s", "--step", name, *PATIENT]
    record(folder, sys.executable, script, flags=flags, env=IMPORTS)
    (tape,) = saved(folder)
    assert reason(tape).startswith(f"slow: the step of '{name}' took 2.")
    steps = report(folder, "--view", "steps", "--step", name)["steps"]
    assert sum(row["count"] for row in steps) == 60


def test_steps_need_no_scopes(folder):
    steps = [*["launch", "gemm", 1, "wait"] * 100, "sleep", 2000, "wait"]
    record(folder, SCENES, *steps, flags=["--keep", "8s", *PATIENT])
    assert [reason(tape)[:42] for tape in saved(folder)] == [
        "slow: the step that ended with 'fake_wait'"
    ]


@pytest.mark.parametrize(
    ("steps", "flags", "reasons"),
    [
        ("fault fault sleep 300 fault", [], ["fault: fake_wait failed"]),
        ("no-memory", [], ["allocation: 1073741824 bytes could not be had"]),
        ("fault sleep 100 no-memory", ["--triggers", "slow, allocation"], ["allocation: 107"]),
        ("fault no-memory", ["--triggers", "none"], []),
        ("train 50 40 sleep 1500 fault", PATIENT, ["slow: the scope 'step 40'", "fault: fake"]),
        ("trigger a sleep 1500 fault", [], ["asked: a", "fault: fake"]),
        (
            "trigger a sleep 1500 trigger b sleep 11000 train 50 40 sleep 1500 fault",
            ["--keep", "8s", "--max-saves", "3", *PATIENT],
            ["asked: a", "asked: b", "fault: fake"],
        ),
        ("trigger a sleep 1500 trigger b", [], ["asked: a", "asked: b"]),
        ("trigger a sleep 1500 trigger b", ["--max-saves", "1"], ["asked: a"]),
    ],
)
def test_triggers_save_at_a_limited_rate_and_count(folder, steps, flags, reasons):
    record(folder, SCENES, "launch", "k", 1, *steps.split(), flags=["--keep", "30s", *flags])
    assert len(saved(folder)) == len(reasons)
    for tape, expected in zip(saved(folder), reasons, strict=True):
        assert reason(tape).startswith(expected)


def test_a_trigger_that_is_held_back_is_counted(folder):
    record(folder, SCENES, "fault", flags=["--keep", "30s", "--max-saves", "0"])
    assert tallies(folder) == {"triggers past the rate or count of saves": 1}


def test_a_program_can_keep_and_save_from_inside(tmp_path):
    steps = (
        "trigger x start a.tape trigger y start kept,--keep,5s launch k 3 wait trigger z stop 1 -1"
    )
    said = run(SCENES, *steps.split(), cwd=tmp_path).stdout.splitlines()
    assert "nothing is recording" in said[0]
    assert "only a recording with --keep" in said[2]
    assert [(reason(tape), kernels(tape)) for tape in saved(tmp_path / "kept")] == [
        ("asked: z", {"k": 3})
    ]


def test_one_rank_saves_them_all(folder):
    with (
        recording(folder, "launch", "quiet", 1, "wait", "meet", flags=["--keep", "30s"]) as quiet,
        recording(
            folder, "launch", "loud", 1, "wait", "meet", "fault", flags=["--keep", "30s"]
        ) as loud,
    ):
        meet(quiet)
        meet(loud)
        go_on(loud)
        eventually(lambda: len(saved(folder)) == 2)
    assert {reason(tape).partition(" at ")[0] for tape in saved(folder)} == {
        "fault: fake_wait failed"
    }
    assert kernels(folder / "saved" / "001") == {"quiet": 1, "loud": 1}


def test_a_stall_is_named_once_and_the_program_goes_on(folder):
    steps = "launch ok 1 wait begin step long spin 4000 end wait launch after 1"
    result = record(folder, SCENES, *steps.split(), flags=["-q", "--stall", "1s", "--keep", "9s"])
    stalls = [line for line in result.stderr.splitlines() if line.startswith("gputape: stall")]
    assert len(stalls) == 1
    assert "on device 0, queue 7 the oldest is spin in scope step, launched at " in stalls[0]
    assert "scenes.c:" in stalls[0]
    assert [reason(tape)[:6] for tape in saved(folder)] == ["stall:"]
    assert kernels(folder) == {"ok": 1, "step/spin": 1, "after": 1}


def test_an_idle_program_has_not_stalled(tape):
    steps = "launch a 1 wait sleep 2500 long b 300 wait"
    assert record(tape, SCENES, *steps.split(), flags=["-q", "--stall", "2s"]).stderr == ""


def test_sampling_keeps_work_only_inside_its_windows(tape):
    record(tape, SCENES, "train", 2500, -1, flags=["--sample", "10%"])
    gaps = dump(tape, "gap")
    assert [gap["closes"] for gap in gaps] == [index % 2 for index in range(len(gaps))]
    lengths = [b["time"] - a["time"] for a, b in zip(gaps[::2], gaps[1::2], strict=False)]
    assert len(lengths) >= 2
    assert min(lengths) >= 180e6
    assert 0 < report(tape)["health"]["operations"] < 25_000


def test_sampling_begins_at_another_time_in_each_run(tmp_path):
    tapes = [tmp_path / f"{number}.tape" for number in range(12)]
    command = (GPUTAPE, "record", "-q", "--sample", "10%")
    for process in [start(*command, "-o", tape, "--", "sleep", 2) for tape in tapes]:
        process.communicate()
    openings = [dump(tape, "gap")[1]["time"] for tape in tapes]
    assert max(openings) - min(openings) > 60e6


def listed(path):
    return [row for row in json.loads(gputape("ctl", "--json").stdout) if row["path"] == str(path)]


def test_ctl_lists_resumes_pauses_and_saves(folder):
    steps = "launch no 1 meet launch yes 2 wait meet launch no 1"
    with recording(folder, *steps.split(), flags=["--paused", "--keep", "1min"]) as process:
        meet(process)
        assert [(row["id"], row["state"]) for row in listed(folder)] == [
            (str(process.pid), "paused")
        ]
        gputape("ctl", "resume", process.pid)
        assert listed(folder)[0]["state"] == "recording"
        go_on(process)
        meet(process)
        gputape("ctl", "pause", folder)
        gputape("ctl", "save", folder, "--reason", "looks odd")
        go_on(process)
        assert process.wait() == 0
    assert kernels(folder) == {"yes": 2}
    assert [reason(tape) for tape in saved(folder)] == ["asked: looks odd"]
    assert "no recording of yours" in gputape("ctl", "pause", folder, status=2).stderr


def test_garbled_and_silent_clients_harm_nothing(tape):
    script = f"""
import os, random, socket, subprocess
random.seed(1)
clients = []
for size in (0, 1, 8, 40, 5000, 40000):
    clients.append(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    clients[-1].connect(os.environ["GPUTAPE_COLLECTOR"])
    if size:
        clients[-1].send(random.randbytes(size))
subprocess.run([{str(SCENES)!r}, "launch", "gemm", "5"])
"""
    record(tape, sys.executable, "-c", script)
    assert kernels(tape) == {"gemm": 5}
    assert report(tape)["health"]["clean"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_can_neither_see_nor_feed_a_recording(tape):
    script = 'echo "$GPUTAPE_COLLECTOR"; read line'
    stranger = """
import os, socket, sys
os.setuid(65534)
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
client.connect("\\0gputape-" + os.path.basename(sys.argv[1]))
client.settimeout(60)
assert client.recv(1) == b""
"""
    with playing(GPUTAPE, "record", "-q", "-o", tape, "--", "sh", "-c", script) as process:
        run(sys.executable, "-c", stranger, process.stdout.readline().strip(), timeout=8)


@pytest.mark.parametrize("value", ["30s", "2 min", "1.5GB", "64MiB", "64 mb", "1h"])
def test_keep_reads_what_people_type(folder, value):
    record(folder, "true", flags=["--keep", value])
    assert report(folder)["health"]["clean"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--keep", "30"], "such as 30s"),
        (["--keep", "lots"], "such as 30s"),
        (["--keep", "1,5GB"], "such as 30s"),
        (["--keep", "2m"], "minutes or megabytes"),
        (["--sample", "0.5"], "such as 2%"),
        (["--slow", "3"], "needs --keep"),
        (["--keep", "9s", "--triggers", "slw"], "none of slow"),
    ],
)
def test_anything_else_is_refused_with_an_example(folder, flags, words):
    assert words in record(folder, "true", flags=flags, status=125).stderr
    assert not folder.exists()
