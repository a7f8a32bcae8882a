"""The Vulkan layer, on lavapipe."""

import json
import os
import platform
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support.harness import BUILD, dump, eventually, gputape, need, operations, record, report, run
from support.vulkan import (
    EXPECTED,
    SCENES,
    assert_between_submit_and_wait,
    check_scene,
    counters,
    health,
    lavapipe,
    outline,
    record_unchanged,
    skewed,
    table,
    tallies,
    validated,
)

SYSTEM_LAVAPIPE = Path("/usr/share/vulkan/icd.d") / f"lvp_icd.{platform.machine()}.json"
# Lavapipe's clock is the host's, so only the conversion's own error is allowed for.
SLACK_NS = 20_000


@pytest.fixture(scope="module")
def display():
    reading, writing = os.pipe()
    command = [
        need("Xvfb"),
        "-displayfd",
        str(writing),
        "-nolisten",
        "tcp",
        "-screen",
        "0",
        "640x480x24",
    ]
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        with os.fdopen(reading) as numbers:
            yield f":{int(numbers.readline())}"
        server.terminate()


@pytest.mark.parametrize("scene", EXPECTED)
def test_scene_is_recorded_whole_and_stays_valid(tape, scene):
    said, rows = check_scene(tape, scene, validated(lavapipe()))
    assert "Validation" not in said
    if scene != "devices":
        assert_between_submit_and_wait(tape, rows, SLACK_NS)


@pytest.mark.parametrize("flags", [[], ["--draws"]], ids=["labels", "draws"])
@pytest.mark.parametrize(
    "scene", ["passes", "secondary_draws", "multiview", "suspended", "misnested"]
)
def test_all_of_a_pass_is_busy_time_whatever_is_labelled(tape, scene, flags):
    record(tape, need(SCENES), scene, env=lavapipe(), flags=flags)
    rows = operations(tape)
    innermost = [row for row in rows if "encloses" not in row["flags"]]
    passes = [row for row in rows if row["kind"] == "pass"]
    assert passes
    for each in passes:
        start, end = each["start_ns"], each["end_ns"]
        inside = [row for row in innermost if start <= row["start_ns"] <= row["end_ns"] <= end]
        assert sum(row["duration_ns"] for row in inside) == each["duration_ns"]


@pytest.mark.parametrize("scene", ["compute", "passes", "suspended", "spanning"])
def test_scene_where_the_host_reads_the_queries(tape, scene):
    said, _ = check_scene(tape, scene, validated(skewed()))
    assert "Validation" not in said


def test_the_validation_layer_is_looking(tape):
    result = record(tape, need(SCENES), "hazard", env=validated(lavapipe()))
    assert result.stdout.count("SYNC-HAZARD-WRITE-AFTER-WRITE") > 0


def test_sizes_bytes_names_and_host_calls(tape, tmp_path):
    record(tape, need(SCENES), "compute", env=lavapipe())
    rows = operations(tape)
    kernels = [row for row in rows if row["kind"] == "kernel"]
    sizes = [(row["grid_x"], row["block_x"], row["block_y"]) for row in kernels]
    assert sizes[:3] == [("4", "32", "2"), ("3", "16", "2"), ("5", "16", "2")]
    assert [row["bytes"] for row in rows if row["kind"] in ("copy", "fill")][1:4] == [
        64512,
        12,
        128,
    ]
    assert re.fullmatch("main#[0-9a-f]{8}", kernels[2]["name"])
    record(tmp_path / "again.tape", SCENES, "compute", env=lavapipe())
    assert [row["name"] for row in operations(tmp_path / "again.tape")] == [r["name"] for r in rows]

    calls = Counter((call["kind"], call["name"]) for call in table(tape, "calls"))
    assert calls == {
        ("allocate", "vkAllocateMemory"): 2,
        ("free", "vkFreeMemory"): 2,
        ("compile", "vkCreateComputePipelines"): 2,
        ("launch", "vkQueueSubmit"): 3,
        ("wait", "vkWaitForFences"): 3,
    }
    assert [event["bytes"] for event in table(tape, "memory")] == ["65536"] * 4


def test_draws(tape):
    record_unchanged(tape, SCENES, "passes", env=validated(lavapipe()), flags=["--draws"])
    assert outline(operations(tape)) == [
        "submit(pass geometry(zone terrain(draw noise), draw noise), "
        "pass render pass 64x64(draw main), zone bloom(pass bloom(draw main)), "
        "pass shadow map(draw main), copy vkCmdCopyImageToBuffer)"
    ]
    copies = [row for row in operations(tape) if row["name"] == "vkCmdCopyImageToBuffer"]
    assert [row["bytes"] for row in copies] == [64 * 64 * 2 * 4]


@pytest.mark.parametrize(
    ("scene", "timed", "untimed"),
    [("multiview", 82, 0), ("secondary_draws", 2, 2), ("suspended", 3, 0)],
)
def test_draws_in_awkward_places(tape, scene, timed, untimed):
    record_unchanged(tape, SCENES, scene, env=validated(lavapipe()), flags=["--draws"])
    assert sum(row["kind"] == "draw" for row in operations(tape)) == timed
    assert sum(tallies(tape).values()) == untimed
    gputape("report", "--strict", tape)


def test_each_device_and_thread_has_its_own_queue(tape):
    record(tape, need(SCENES), "devices", env=lavapipe())
    kernels = [row for row in operations(tape) if row["kind"] == "kernel"]
    assert sorted(Counter((row["queue_id"], row["tid"]) for row in kernels).values()) == [10] * 3
    assert len({call["tid"] for call in table(tape, "calls") if call["kind"] == "wait"}) == 3


def test_transfer_queues_and_queues_with_no_timestamps(tape):
    assert "Validation" not in record_unchanged(
        tape, SCENES, "queues", env=validated(skewed(queues=1))
    )
    rows = operations(tape)
    copy = "submit(copy vkCmdCopyBuffer)"
    assert outline(rows) == [copy] * 4 + ["submit", copy]
    assert [row["queue"] for row in rows if row["name"] == "submit"] == ["0"] * 2 + ["1"] * 2 + [
        "100"
    ] * 2
    assert_between_submit_and_wait(tape, rows, SLACK_NS)
    assert tallies(tape) == {
        "submits to queues with no timestamps": 2,
        "commands timed only with their pass or submit": 1,
    }
    assert "family 2 has no timestamps" in gputape("report", "--strict", tape, status=1).stdout


@pytest.mark.parametrize(
    ("scene", "count"),
    [("compute", 4), ("secondary", 10), ("spanning", 4), ("devices", 30), ("abandoned", 10)],
)
def test_a_tool_sees_each_dispatch(tape, scene, count):
    tool = ["-q", "--tool", BUILD / "examples" / "libcount.so"]
    said = record(tape, need(SCENES), scene, env=lavapipe(), flags=tool).stderr
    assert f"enqueued {count} completed {count}" in said


def test_a_simultaneous_command_buffer_on_two_queues(tape):
    env = validated(skewed(queues=1))
    assert "Validation" not in record_unchanged(tape, SCENES, "roaming", env=env)
    assert outline(operations(tape)) == ["submit(kernel spin)"] * 4
    assert "two queues" not in gputape("report", "--strict", tape).stdout


def test_one_that_may_have_run_on_both_at_once_has_no_times_of_the_others(tape):
    record(tape, need(SCENES), "colliding", env=skewed(queues=1))
    assert (health(tape)["invalid"], health(tape)["unfinished"]) == (2, 0)
    kernels = report(tape)["kernels"]
    assert [(row["count"], row["invalid"]) for row in kernels if row["name"] == "spin"] == [(3, 2)]
    assert "two queues at once" in gputape("report", "--strict", tape, status=1).stdout


def counted(tape, *scene, env):
    said = record(tape, need(SCENES), *scene, env=validated(env), flags=["--counters"]).stdout
    assert said == run(SCENES, *scene, env=env).stdout
    return operations(tape)


@pytest.mark.parametrize("env", [lavapipe, skewed])
def test_counters_of_a_dispatch(tape, env):
    assert counters(counted(tape, "counted", env=env()), "kernel") == [
        {"compute_invocations": 6400}
    ]


def test_counters_of_dispatches_that_run_again(tape):
    rows = counted(tape, "secondary", env=lavapipe())
    assert counters(rows, "kernel") == [{"compute_invocations": 256}] * 10


@pytest.mark.parametrize(
    ("scene", "draws"), [("passes", [2, 1, 1, 1]), ("suspended", [3]), ("multiview", [None] * 4)]
)
def test_counters_of_passes(tape, scene, draws):
    passes = counters(counted(tape, scene, env=lavapipe()), "pass")
    assert [each.get("primitives") for each in passes] == draws
    assert [each.get("vertex_invocations") for each in passes] == [n and 3 * n for n in draws]
    assert [each.get("fragment_invocations") for each in passes] == [n and 4096 * n for n in draws]


def test_counters_spare_a_lavapipe_that_they_would_crash(tape):
    """Debian 12's is one."""
    env = {"VK_DRIVER_FILES": need(SYSTEM_LAVAPIPE), "VK_ICD_FILENAMES": SYSTEM_LAVAPIPE}
    record_unchanged(tape, SCENES, "counted", env=env, flags=["--counters"])
    is_spared = "a lavapipe this old" in gputape("report", tape).stdout
    wanted = {} if is_spared else {"compute_invocations": 6400}
    assert counters(operations(tape), "kernel") == [wanted]


def test_counters_yield_to_the_programs_own(tape):
    env = validated(lavapipe())
    assert (
        "Validation"
        not in record(tape, need(SCENES), "counted", 1, env=env, flags=["--counters"]).stdout
    )
    assert counters(operations(tape), "kernel") == [{}]
    assert "statistics itself" in gputape("report", tape).stdout


def test_commands_from_a_pause_are_timed_after_it(tape):
    env = validated(lavapipe(SCENE_TAPE=tape))
    said = gputape("record", "--no-tape", "--", need(SCENES), "paused", env=env).stdout
    assert "Validation" not in said
    eventually(lambda: health(tape)["closed"])
    assert outline(operations(tape)) == ["submit(kernel spin)"] * 3


def test_stalled_work_is_named_while_it_waits(tape):
    said = record(
        tape, need(SCENES), "held", 2000, env=lavapipe(), flags=["-q", "--stall", "500ms"]
    )
    assert "spin" in said.stderr
    assert outline(operations(tape)) == EXPECTED["held"]


def test_device_loss(tape):
    assert record_unchanged(tape, SCENES, "pulses", 9, env=skewed(lose_at=5)) == "lost at 3\n"
    assert outline(operations(tape)) == ["submit(kernel spin)"] * 3
    assert health(tape)["unfinished"] == 1
    assert "device was lost" in gputape("report", tape).stdout
    assert [pending["work"]["name"] for pending in dump(tape, "pending")] == ["spin"]


def pulses(tape, *numbers, **skew):
    """The submits, each with the times that the test layer knows to be true."""
    log = tape.with_suffix(".log")
    record(tape, need(SCENES), "pulses", *numbers, env=skewed(log=log, **{"first": 7e13, **skew}))
    rows = operations(tape)
    assert health(tape)["invalid"] == 0
    submits = [row for row in rows if row["kind"] == "submit"]
    truths = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
    assert len(submits) == numbers[0] + 2
    return rows, list(zip(submits, truths, strict=True))


def assert_true_to(submits, bound_ns):
    offsets = [row["start_ns"] - start for row, (start, _) in submits]
    assert max(offsets) - min(offsets) < bound_ns
    for row, (start, end) in submits:
        assert row["duration_ns"] == pytest.approx(end - start, rel=0.003, abs=200)


@pytest.mark.parametrize(("ppm", "bound_ns"), [(100, 50_000), (-1500, 250_000)])
def test_drift_is_followed(tape, ppm, bound_ns):
    """Uncorrected, these would be 0.2 ms and 3 ms off by the end. Until the second clock pair,
    about a tenth of a second in, no drift can be known."""
    rows, submits = pulses(tape, 40, 50, ppm=ppm, period=52.083)
    assert_true_to(submits, bound_ns)
    assert_between_submit_and_wait(tape, rows, bound_ns)


def test_a_narrow_counter_wraps_idles_and_is_reset(tape):
    """Fault 24. The counter starts just below its wrap, which comes every 1.4 s."""
    rows, submits = pulses(tape, 20, 20, 3000, bits=36, period=0.02, first=-(10**9), reset_at=17)
    assert_true_to(submits, 50_000)
    assert_between_submit_and_wait(tape, rows, SLACK_NS)
    assert tallies(tape)["GPU clock jumps"] == 1


@pytest.mark.parametrize("skew", [{"ppm": 100}, {"ppm": -100}, {"bits": 36, "reset_at": 12}])
def test_without_the_calibration_extension(tape, skew):
    rows, submits = pulses(tape, 20, 50, uncalibrated=1, **skew)
    assert_true_to(submits, 10**9)
    assert_between_submit_and_wait(tape, rows, SLACK_NS)
    assert health(tape)["estimated"] == len(rows)


@pytest.mark.parametrize("skew", [{}, {"uncalibrated": 1}])
def test_bad_stamps_are_flagged(tape, skew):
    """Fault 25: zero, reversed, equal, stuck, from another epoch, and after a jump."""
    faults = "..z.r.e.s.f.j."
    record(tape, need(SCENES), "pulses", len(faults) - 1, env=skewed(faults=faults, **skew))
    rows = operations(tape)
    dispatches = sorted(
        (row for row in rows if row["name"] == "spin"), key=lambda r: r["launch_ns"]
    )
    assert [row["start_ns"] is None for row in dispatches] == [f != "." for f in faults[1:]]
    assert health(tape)["invalid"] == sum(tallies(tape).values()) == 6
    assert_between_submit_and_wait(tape, [row for row in rows if row["start_ns"]], SLACK_NS)


def test_each_cause_of_a_slow_frame_is_named(tape):
    record(tape, need(SCENES), "window", 40, 10, 15, 20, env=skewed(slow_present=25))
    (window,) = report(tape, "--view", "frames")["frames"]
    slow = {frame["frame"]: (frame["bound"], frame["pass"]) for frame in window["slow"]}
    assert (window["count"], window["passes_median"]) == (40, 2)
    assert [slow[frame] for frame in (10, 15, 20, 25)] == [
        ("cpu", None),
        ("gpu", "smoke"),
        ("compile", None),
        ("display", None),
    ]


def test_vkcube(tape, display):
    env = validated(lavapipe(DISPLAY=display))
    record_unchanged(tape, "vkcube", "--c", 100, "--width", 64, "--height", 64, env=env)
    (window,) = report(tape, "--strict", "--view", "frames")["frames"]
    assert (window["count"], window["untimed"]) == (100, 0)
    assert (window["passes_median"], window["passes_worst"]) == (1, 1)
    assert sum(row["kind"] == "pass" for row in operations(tape)) == 100
    kinds = Counter(call["kind"] for call in table(tape, "calls"))
    assert (kinds["acquire"], kinds["present"], kinds["launch"]) == (100, 100, 101)


def test_glmark2_over_zink(tape, display):
    """It compares each picture with one that it knows. Zink needs the lavapipe of its own Mesa."""
    driver = need(SYSTEM_LAVAPIPE)
    env = {"DISPLAY": display, "VK_DRIVER_FILES": driver, "LIBGL_ALWAYS_SOFTWARE": 1}
    env |= {"MESA_LOADER_DRIVER_OVERRIDE": "zink", "GALLIUM_DRIVER": "zink"}
    command = ["glmark2", "--validate", "-b", "build", "-b", "texture"]
    said = record_unchanged(tape, *command, env=env, flags=["--draws"])
    assert "zink" in said
    assert said.count("Success") == 2
    kinds = Counter(row["kind"] for row in operations(tape))
    assert kinds["pass"] >= 2
    assert kinds["draw"] >= 2
    gputape("report", "--strict", tape)


def test_a_layer_with_no_recording_stands_aside(tape):
    variables = record(tape, "env", "-0", env=lavapipe()).stdout.split("\0")
    left_over = dict(entry.split("=", 1) for entry in variables if entry)
    said = run(need(SCENES), "compute", env=left_over | {"VK_LOADER_DEBUG": "layer"})
    assert "VK_LAYER_GPUTAPE_timing" in said.stderr
    assert said.stdout == run(SCENES, "compute", env=lavapipe()).stdout


def test_doctor_and_the_choice_of_driver(tape):
    driver = lavapipe()["VK_DRIVER_FILES"]
    chosen = ["--library", f"vulkan={driver}"]
    assert "llvmpipe" in json.dumps(json.loads(gputape("doctor", "--json", *chosen).stdout))
    record(tape, need(SCENES), "compute", flags=chosen, env={"VK_DRIVER_FILES": "/no/driver.json"})
    assert outline(operations(tape)) == EXPECTED["compute"]
    refusal = record(
        tape, "true", flags=["--force", "--library", "vulkan=/no/such.json"], status=125
    )
    assert "/no/such.json" in refusal.stderr
