"""The HSA route, under the real ROCR and HIP on simulated GPUs."""

import signal
import sys
from collections import Counter
from itertools import pairwise

import pytest
from support import amd
from support.amd import FOLDER, record_hsa, simulated
from support.harness import BUILD, dump, operations, record, report, run

AQLPROFILE = {"LD_LIBRARY_PATH": FOLDER / "aqlprofile"}
# On a busy machine the collector may fall behind.
ROOMY = ["--buffer", "256MiB"]
FLOOR = BUILD / "bench" / "libhsa_floor.so"
MEGABYTE = 1 << 20


def test_kernels_have_their_names_lengths_and_shapes(tape):
    record_hsa(tape, "three")
    rows = operations(tape)
    assert [row["name"] for row in rows] == ["first", "second", "third"]
    for milliseconds, row in enumerate(rows, 1):
        assert row["end_ns"] - row["start_ns"] == pytest.approx(milliseconds * 1e6, rel=0.05)
        assert row["launch_ns"] <= row["start_ns"]
        assert (row["api"], row["grid_x"], row["block_x"]) == ("hsa", str(20 * milliseconds), "50")
    assert rows[2]["registers"] == "40"
    assert amd.losses(tape) == {}


def test_device_times_lie_within_the_hosts_wait(tape):
    record_hsa(tape, "launch_slow_and_wait")
    wait = [call for call in amd.table(tape, "calls") if call["kind"] == "wait"][-1]
    assert int(wait["start_ns"]) < operations(tape)[-1]["end_ns"] <= int(wait["end_ns"])
    assert wait["name"] == "hsa_signal_wait"


def test_each_device_and_queue_has_its_own_track(tape):
    record_hsa(tape, "two_gpus")
    rows = {row["name"]: row for row in operations(tape)}
    assert len({row["queue_id"] for row in rows.values()}) == 4
    assert rows["first"]["device"] == rows["second"]["device"] != rows["third"]["device"]
    assert sorted((d["ordinal"], d["name"], d["uuid"][14:18]) for d in report(tape)["devices"]) == [
        (0, "Simulated GPU", "abc0"),
        (1, "Simulated GPU", "abc1"),
    ]


def test_100000_dispatches_from_four_threads_on_shared_small_queues_all_arrive(tape):
    record_hsa(tape, "threads", 25_000, flags=ROOMY)
    rows = operations(tape)
    assert Counter(row["grid_x"] for row in rows) == dict.fromkeys("1234", 25_000)
    assert len({row["queue_id"] for row in rows}) == 3
    assert amd.losses(tape) == {}
    # A thread that loses its core for long is not waited for. Its kernel then has no launch.
    linked = [row for row in rows if row["launch_id"]]
    assert len(linked) > 99_000
    assert all(row["scope"] == f"{row['grid_x']} groups" for row in linked)
    assert amd.health(tape)["early"] < 100


def test_a_full_ring_and_a_batch_keep_their_scopes(tape):
    record_hsa(tape, "full_ring")
    assert Counter(row["scope"] for row in operations(tape)) == {"singly": 50, "at once": 10}


def test_the_programs_signals_keep_their_counts_order_and_times(tape):
    run(FOLDER / "hsa_program", "signals", env=simulated())
    record_hsa(tape, "signals")
    assert amd.names(tape) == ["first"] * 3 + ["second"] * 4
    assert amd.losses(tape) == {}


def test_copies_in_every_direction(tape):
    own_times = [int(line) for line in record_hsa(tape, "copies").stdout.split()]
    rows = operations(tape)
    assert [(row["source"], row["destination"], row["bytes"]) for row in rows] == [
        ("host", "device", MEGABYTE - 1024),
        ("device", "device", MEGABYTE - 2048),
        ("device", "peer", MEGABYTE - 3072),
        ("device", "host", MEGABYTE - 4096),
        ("host", "host", MEGABYTE - 5120),
        ("host", "device", 256 * 8 * 2),
        ("host", "device", 512),
    ]
    lengths = [row["end_ns"] - row["start_ns"] for row in rows[:5]]
    assert lengths == pytest.approx(own_times, rel=0.01, abs=100)
    assert amd.losses(tape) == {}


def test_allocations_and_frees(tape):
    record_hsa(tape, "copies")
    events = amd.table(tape, "memory")
    made = [event for event in events if event["action"] == "allocate"]
    assert [event["kind"] for event in made] == ["pinned", *["device"] * 3, "pinned", "pinned"]
    assert {event["bytes"] for event in made} == {str(MEGABYTE)}
    assert made[1]["device"] == made[2]["device"] != made[3]["device"]
    freed = [event["address"] for event in events if event["action"] == "free"]
    assert freed == [event["address"] for event in made]


def test_names_outlive_their_code_objects(tape):
    record_hsa(tape, "reloads")
    assert amd.names(tape) == ["first", "second", "third"]


def test_roctx_ranges_and_python_stacks(tape, tmp_path):
    record(tape, *amd.from_python(tmp_path, "hsa_program", "ranges"), env=simulated())
    rows = operations(tape)
    assert [row["scope"] for row in rows] == ["epoch/step/forward", "epoch/step", ""]
    assert all(row["stack"].endswith(f"train ({tmp_path}/train.py:5)") for row in rows)
    assert [mark["name"] for mark in dump(tape, "mark")] == ["checkpoint"]


def test_a_range_from_before_rocm_starts_with_no_roctx_library_at_all(tape):
    script = (
        "import ctypes; roctx = ctypes.CDLL(None); roctx.roctxNameOsThread(b'loader');"
        "assert roctx.roctxRangePushA(b'all') == 0; assert roctx.roctxRangePop() == 0"
    )
    record(tape, sys.executable, "-c", script, env=simulated())
    assert [scope["name"] for scope in dump(tape, "scope_begin")] == ["all"]
    assert "loader" in [thread["name"] for thread in amd.table(tape, "threads")]


@pytest.mark.parametrize("ending", ["launch_slow", "shut_down_in_flight", "exit_in_flight"])
def test_work_in_flight_is_drained(tape, ending):
    record_hsa(tape, ending)
    assert amd.names(tape) == ["first", "second"]
    assert amd.losses(tape) == {}


def test_work_that_never_ends_is_counted_and_not_waited_for(tape):
    record_hsa(tape, "never_ending", timeout=60)
    assert len(operations(tape)) == 3
    assert amd.losses(tape) == {"unfinished": 1}
    assert amd.named_as_pending(tape).count("empty") == 1
    assert len({pair["ticks"] for pair in dump(tape, "clock_pair")}) >= 3


def test_what_was_waited_for_survives_sigkill(tape):
    record_hsa(tape, "killed", 10_000, status=-signal.SIGKILL)
    assert amd.health(tape)["operations"] == 10_000


@pytest.mark.parametrize("scenario", ["restart", "forks"])
def test_nothing_is_lost_or_doubled(tape, scenario):
    record_hsa(tape, scenario)
    assert amd.names(tape) == ["first", "second", "third"] * 2
    assert amd.losses(tape) == {}


def test_memory_is_flat_over_a_million_dispatches(tape):
    result = record_hsa(tape, "memory_use", 1_000_000, flags=ROOMY)
    early_kb, late_kb = map(int, result.stdout.split())
    assert late_kb - early_kb < 1000
    assert amd.health(tape)["operations"] == 1_000_000


def test_a_recording_that_the_program_starts_before_hsa_init(tape):
    run(FOLDER / "hsa_from_inside", "early", tape, env=simulated())
    assert [(row["name"], row["scope"]) for row in operations(tape)] == [("second", "recorded")]
    assert amd.losses(tape) == {}


def test_one_that_it_starts_later_says_what_to_do(tape):
    run(FOLDER / "hsa_from_inside", "late", tape, env=simulated())
    assert "gputape record --paused" in amd.notes(tape)


def test_that_advice_works(tape, tmp_path):
    program = [FOLDER / "hsa_from_inside", "late", tape]
    record(tmp_path / "outer.tape", *program, flags=["--paused"], env=simulated())
    assert [(row["name"], row["scope"]) for row in operations(tape)] == [("second", "recorded")]


def test_another_interceptor_works_beside_ours(tape):
    assert "the floor timed 3" in record_hsa(tape, "ranges", env={"HSA_TOOLS_LIB": FLOOR}).stderr
    rows = operations(tape)
    assert [row["scope"] for row in rows] == ["epoch/step/forward", "epoch/step", ""]
    assert [row["end_ns"] - row["start_ns"] for row in rows] == pytest.approx([1e5] * 3, rel=0.05)


def test_one_that_loaded_before_ours_still_works_and_is_named(tape):
    tools = {"HSA_TOOLS_LIB": f"{FLOOR} {amd.BACK_END}"}
    assert "the floor timed 3" in record_hsa(tape, "three", env=tools).stderr
    assert amd.losses(tape) == {"invalid": 3}
    assert f"{FLOOR} stands between" in amd.notes(tape)


def test_a_hip_programs_results_and_event_times_are_unchanged(tape):
    plain_ms, plain_own_ms, plain_sum = run(FOLDER / "hip_program", env=simulated()).stdout.split()
    event_ms, own_ms, total = record(tape, FOLDER / "hip_program", env=simulated()).stdout.split()
    assert [float(own_ms), float(plain_own_ms)] == pytest.approx([20, 20], rel=0.001)
    assert int(total) == int(plain_sum) == MEGABYTE + 3 * 20_000
    rows = operations(tape)
    assert [row["name"] for row in rows] == ["Memcpy HtoD", *["increment"] * 3, "Memcpy DtoH"]
    # In both runs the events enclose three kernels of 20 ms, and lie between the copies.
    assert float(plain_ms) >= 59.9
    assert (rows[3]["end_ns"] - rows[1]["start_ns"]) * 0.999 <= float(event_ms) * 1e6
    assert float(event_ms) * 1e6 <= rows[4]["start_ns"] - rows[0]["end_ns"]
    assert amd.losses(tape) == {}


def test_counters_are_each_kernels_own_though_queues_wait_for_each_other(tape):
    record_hsa(tape, "crossed_queues", flags=["--counters-exact"], env=AQLPROFILE)
    rows = operations(tape)
    assert len(rows) == 42
    for row in rows:
        waves = {"first": 20, "second": 10}[row["name"]]
        # Events 17 and 19, summed over four instances: see tests/amd/simulation.h.
        wanted = {"SQ_WAVES": waves, "TCC_HIT": waves * 170, "TCC_MISS": waves * 190}
        assert amd.counters(row) == wanted
        assert "serialised" in row["flags"]
    assert all(a["end_ns"] <= b["start_ns"] for a, b in pairwise(rows))


def test_a_filter_and_a_limit_leave_other_kernels_out_of_the_counts(tape):
    selection = ["--counters-kernel", "^sec", "--counters-limit", 15]
    record_hsa(
        tape, "crossed_queues", flags=["--counters-exact=SQ_WAVES", *selection], env=AQLPROFILE
    )
    found = Counter((row["name"], amd.counters(row).get("SQ_WAVES")) for row in operations(tape))
    assert found == {("second", 10): 15, ("second", None): 6, ("first", None): 21}
    assert "Only the first 15" in amd.notes(tape)


def test_counting_keeps_the_programs_signals(tape):
    record_hsa(tape, "signals", flags=["--counters-exact=SQ_WAVES"], env=AQLPROFILE)
    assert [amd.counters(row)["SQ_WAVES"] for row in operations(tape)] == [16, 32, 47, 2, 2, 2, 2]


def test_an_unknown_counter_gets_the_nearest_names_and_the_rest_are_read(tape):
    flags = ["--counters-exact=SQ_WAVS,TCC_HIT_sum, SQ:9,SQ:9,XYZ:1,TCC:999"]
    result = record_hsa(tape, "three", flags=flags, env=AQLPROFILE)
    assert "No counter SQ_WAVS is known for gfx90a. The nearest names are: SQ_WAVES" in " ".join(
        result.stderr.split()
    )
    assert "XYZ:1" in amd.notes(tape)
    assert "TCC:999" in amd.notes(tape)
    assert amd.counters(operations(tape)[0]) == {"TCC_HIT_sum": 16 * 170, "SQ:9": 16 * 9}


@pytest.mark.parametrize(
    ("flag", "env", "message"),
    [
        ("--counters-exact", {}, "libhsa-amd-aqlprofile64.so could not be loaded"),
        ("--counters-exact=SQ:1,SQ:2,SQ:3,SQ:4,SQ:5", AQLPROFILE, "Ask for fewer"),
        ("--pc-sampling", {}, "they need rocprofiler-sdk"),
        ("--counters", {}, "Use --counters-exact"),
    ],
)
def test_the_timeline_is_recorded_when_more_cannot_be(tape, flag, env, message):
    record_hsa(tape, "three", flags=[flag], env=env)
    assert message in amd.notes(tape)
    assert [(row["flags"], amd.counters(row)) for row in operations(tape)] == [("", {})] * 3


def test_counting_lets_others_run_beside_a_kernel_that_does_not_end(tape):
    record_hsa(tape, "overstaying", flags=["--counters-exact"], env=AQLPROFILE)
    assert [(row["name"], amd.counters(row)) for row in operations(tape)] == [("second", {})]
    assert "overstayed" in str(amd.health(tape)["tallies"])
