"""Tests of `record --light` that hold on the stand-in driver and on a GPU alike."""

import itertools
import json
from collections import Counter, defaultdict

import pytest

from support.cuda import (
    PROGRAM,
    TINY,
    OnAnyDriver,
    assert_guest_saw_at_least,
    assert_whole,
    health,
    notes,
    properties,
)
from support.harness import gputape, need, operations, report, run

# As program_changes.c has them, by the shared memory that tells its nodes apart.
NODE_NS = {"0": 20_000, "16": 60_000, "32": 100_000, "48": 40_000, "64": 10_000}
# A kernel that waits for so long runs this much longer, from its start to its first instruction.
OWN_NS = 3000


def kernels(tape, *flags):
    rows = report(tape, "--view", "kernels", *flags)["kernels"]
    return {row["name"]: row for row in rows}


def is_timed(row):
    return "untimed" not in row["flags"].split()


def length_ns(row):
    return row["end_ns"] - row["start_ns"]


class LightOnAnyDriver(OnAnyDriver):
    """All that the CUPTI engine promises of counts, names, scopes and queues holds too."""

    flags = ("--light",)

    # These are about CUPTI's own ways, and have their like below.
    test_a_stall_names_the_running_kernel = None
    test_whole_graphs_from_inside_need_to_start_before_cuda = None
    test_recordings_from_inside_with_a_live_graph_have_equal_counts = None
    test_a_pause_keeps_out_what_a_profiler_in_the_program_asked_for = None
    test_a_profiler_in_the_program_gets_its_own_kernels_and_we_get_all = None
    test_whole_graphs_hide_no_kernels_from_a_profiler_in_the_program = None
    test_recordings_after_one_that_began_before_cuda_are_whole = None
    test_a_tool_counts_exactly = None
    test_a_tool_sees_devices_code_and_each_kernel = None

    def test_sampled_lengths_add_up_within_their_bounds(self, tape, gpu_to_itself):
        with gpu_to_itself():
            self.record(tape, "pairs=8000", "sync")
        assert_whole(tape, operations=24000)
        assert properties(tape)["cuda.engine"] == "light"
        spin = kernels(tape)["spin"]
        assert spin["count"] == 16000
        assert spin["untimed"] > spin["count"] / 2
        assert abs(spin["total_ns"] - 8000 * 240_000) < spin["error_ns"] < spin["total_ns"] / 10
        assert spin["total_ns"] == pytest.approx(8000 * 240_000, rel=0.02)
        # One kernel and grid: only what came before it says which length it has.
        lengths = [length_ns(row) for row in operations(tape) if row["name"] == "spin"]
        near = [
            abs(ns - (40_000, 200_000)[i % 2]) < OWN_NS + ns / 20 for i, ns in enumerate(lengths)
        ]
        assert sum(near) > 0.95 * len(near)

    def test_estimated_work_lies_between_its_launch_and_the_wait_for_it(self, tape):
        self.record(tape, "pairs=4000", "sync")
        rows = operations(tape)
        waits = [row for row in operations(tape, "--table", "calls") if row["kind"] == "wait"]
        assert sum(not is_timed(row) for row in rows) > 1000
        assert all(row["launch_ns"] <= row["start_ns"] <= row["end_ns"] for row in rows)
        assert [row["launch_id"] for row in rows] == sorted(row["launch_id"] for row in rows)
        for wait in waits:
            before = [row["end_ns"] for row in rows if row["launch_ns"] < wait["start_ns"]]
            assert max(before) < wait["end_ns"] + 20_000

    def test_long_kernels_are_always_timed(self, tape):
        self.record(
            tape,
            "repeat=150",
            "kernels=300",
            "spin=20000",
            "sync",
            "repeat",
            flags=["--light=0.2%"],
        )
        rows = operations(tape)
        # It takes a poll to learn that they are long.
        assert all(map(is_timed, [row for row in rows if row["name"] == "spin"][30:]))
        assert sum(map(is_timed, rows)) < 45000 / 4

    def test_a_larger_budget_times_more(self, tmp_path):
        untimed = {}
        for budget in "0.05%", "50%":
            tape = tmp_path / f"{budget}.tape"
            self.record(
                tape, "repeat=9000", "spin=100", "sync", "repeat", flags=[f"--light={budget}"]
            )
            untimed[budget] = health(tape)["untimed"]
        assert untimed["0.05%"] > 4500 > 900 > untimed["50%"]

    def test_an_untimed_kernel_that_runs_long_is_not_idle_time(self, tape):
        steps = ("pairs=6000", "sync", "scope=odd", "spin=300000", "scope", "pairs=10", "sync")
        self.record(tape, *steps, flags=["--light=0.01%"])
        (odd,) = [row for row in operations(tape) if row["scope"] == "odd"]
        late = [row for row in operations(tape) if row["launch_ns"] >= odd["launch_ns"]]
        assert sum(map(length_ns, late)) == pytest.approx(302.4e6, rel=0.1)
        assert is_timed(odd) or sum(row["error_ns"] for row in late) > 250e6

    def test_a_host_function_is_not_taken_for_a_kernels_time(self, tape, gpu_to_itself):
        steps = (
            "pairs=6000",
            "sync",
            "scope=after",
            "pairs=2",
            "host-function=200000",
            "pairs=2",
            "sync",
        )
        with gpu_to_itself():
            self.record(tape, *steps, flags=["--light=0.01%"])
        rows = [row for row in operations(tape) if row["scope"] == "after"]
        assert sum(map(length_ns, rows)) < 20e6
        assert rows[6]["start_ns"] - rows[5]["end_ns"] > 190e6

    def test_work_waits_for_another_streams_event(self, tape, gpu_to_itself):
        with gpu_to_itself():
            self.record(tape, "repeat=240", *["spin=200", "hand-over"] * 25, "sync", "repeat")
        rows = sorted(operations(tape), key=lambda row: row["launch_id"])
        assert len({row["queue"] for row in rows}) == 2
        assert sum(not is_timed(row) for row in rows) > 1000
        overlap_ns = sum(max(0, a["end_ns"] - b["start_ns"]) for a, b in itertools.pairwise(rows))
        assert overlap_ns < 6000 * 200_000 / 20

    @pytest.mark.parametrize(
        "kind",
        [
            "none",
            "setter",
            "setter-always",
            "update",
            "update-always",
            "child",
            "disable",
            "streams",
        ],
    )
    def test_a_twin_does_what_its_graph_would(self, tape, kind, gpu_to_itself):
        with gpu_to_itself():
            left, replays = map(int, self.record(tape, f"changes={kind}").stdout.split())
        assert_whole(tape, launches=replays)
        nodes = defaultdict(list)
        for row in operations(tape):
            nodes[row["shared_bytes"]].append(row)
        assert {key: len(rows) for key, rows in nodes.items()} == {
            **dict.fromkeys(NODE_NS, replays),
            "16": left,
        }
        for key, rows in nodes.items():
            timed = sorted(length_ns(row) for row in rows if is_timed(row))
            assert 0 < len(timed) < replays / 10
            assert 0 <= timed[len(timed) // 2] - NODE_NS[key] < OWN_NS
            if kind != "disable":
                assert sum(map(length_ns, rows)) / len(rows) == pytest.approx(
                    NODE_NS[key], abs=OWN_NS, rel=0.1
                )

    def test_branches_of_a_graph_run_side_by_side(self, tape, gpu_to_itself):
        with gpu_to_itself():
            self.record(tape, "changes=none")
        replays = defaultdict(dict)
        for row in operations(tape):
            replays[row["launch_id"]][row["shared_bytes"]] = row
        beside = [
            r["16"]["start_ns"] < r["32"]["end_ns"] > r["16"]["end_ns"] for r in replays.values()
        ]
        assert sum(beside) > 0.99 * len(replays)

    def test_a_graph_with_no_twin_has_exact_counts_and_wide_bounds(self, tape, gpu_to_itself):
        with gpu_to_itself():
            replays = int(self.record(tape, "changes=memory").stdout.split()[1])
        mix = kernels(tape)["mix"]
        assert mix["count"] == mix["untimed"] == 5 * replays
        assert abs(mix["total_ns"] - replays * sum(NODE_NS.values())) < mix["error_ns"]

    def test_a_replay_takes_few_bytes(self, tmp_path):
        sizes = []
        for replays in 5000, 45000:
            tape = tmp_path / f"{replays}.tape"
            steps = ("capture-long=40", f"repeat={replays}", "replay=1", "sync", "repeat")
            self.record(tape, *steps)
            found = health(tape)
            assert found["operations"] == 40 * replays
            sizes.append(tape.stat().st_size - 10 * (found["operations"] - found["untimed"]))
        assert sizes[1] - sizes[0] < 20 * 40000

    def test_launches_that_block_are_timed_roughly(self, tape, gpu_to_itself):
        with gpu_to_itself():
            self.record(
                tape, "repeat=50", "spin=2000", "repeat", "variety", env={"CUDA_LAUNCH_BLOCKING": 1}
            )
        assert_whole(tape, operations=55)
        assert kernels(tape)["spin"]["median_ns"] == pytest.approx(2e6, rel=0.25)

    @pytest.mark.parametrize("how", ["kill", "_exit", "segv"])
    def test_a_kill_loses_no_launch(self, tape, how):
        steps = (
            "capture=a",
            "kernels=5000",
            "replay=3",
            "sync",
            "spin=3000000",
            "kernels=7",
            "replay=2",
        )
        self.record(tape, *steps, f"die={how}", status=None)
        assert_whole(tape, operations=5008 + 5 * 31, invalid=8 + 2 * 31)
        assert {name: row["count"] for name, row in kernels(tape).items()} == {
            TINY: 5007 + 120,
            "spin": 1,
        }

    def test_a_stall_is_named_and_keeps_its_time(self, tape):
        steps = ("kernels=2", "scope=step", "spin=3000000", "scope", "sync", "kernels=1")
        result = self.record(tape, *steps, flags=["-q", "--stall", "1s"])
        assert "the oldest is spin in scope step" in result.stderr
        assert_whole(tape, operations=4)
        assert kernels(tape)["spin"]["total_ns"] == pytest.approx(3e9, rel=0.02)

    def test_the_flight_recorder_keeps_and_sums_replays(self, tmp_path):
        steps = ("capture=layer0", "repeat=250", "replay=4", "sync", "sleep=10000", "repeat")
        self.record(tmp_path / "kept", *steps, flags=["--keep", "1s"])
        kept = kernels(tmp_path / "kept")[TINY]["count"]
        assert 0 < kept < 24000
        assert kept % 24 == 0
        assert health(tmp_path / "kept")["dropped"] == 0
        totals = {
            row["name"]: row["count"]
            for row in report(tmp_path / "kept", "--view", "totals")["totals"]
        }
        assert totals[TINY] == 24000

    def test_exports_mark_the_estimates_and_keep_their_bounds(self, tape, tmp_path):
        self.record(tape, "capture=layer0", "replay=50", "pairs=3000", "sync")
        gputape("export", tape, "-o", tmp_path / "copy.tape")
        sums = ("count", "untimed", "total_ns", "error_ns")
        ours, theirs = (
            {name: [row[key] for key in sums] for name, row in kernels(path).items()}
            for path in (tape, tmp_path / "copy.tape")
        )
        assert ours == theirs
        chrome = json.loads(gputape("export", tape, "--format", "chrome", "-o", "-").stdout)
        marked = sum(
            "untimed" in str(event.get("args", {}).get("flags")) for event in chrome["traceEvents"]
        )
        assert marked == health(tape)["untimed"] > 0

    def test_recordings_from_inside_come_and_go(self, tmp_path):
        steps = ["device", "capture=old", "replay=1"]
        for number in range(5):
            steps += [
                f"start-light={tmp_path}/{number}.tape",
                "replay=2",
                "capture=new",
                "replay=3",
            ]
            steps += ["spin=1000", "stop", "replay=1", "kernels=9", "new-stream"]
        run(need(PROGRAM), *steps, env=self.env)
        for number in range(5):
            tape = tmp_path / f"{number}.tape"
            assert_whole(tape, launches=6, operations=2 + 3 * 31 + 1)
            found = Counter((row["kind"], row["scope"]) for row in operations(tape))
            assert found == {
                ("graph", ""): 2,
                ("kernel", "new"): 72,
                ("copy", "new"): 21,
                ("kernel", ""): 1,
            }
            assert any("older than the recording" in note for note in notes(tape))

    def test_a_recording_from_inside_waits_for_running_work_before_it_loads_code(self, tape):
        run(
            need(PROGRAM),
            "device",
            "spin=300000",
            f"start-light={tape}",
            "spin=5000",
            "stop",
            env=self.env,
        )
        (row,) = operations(tape)
        assert is_timed(row)

    def test_work_that_never_leaves_the_context_idle_is_counted_until_it_does(self, tape):
        steps = (
            "device",
            "spin=3500000",
            f"start-light={tape}",
            "kernels=3",
            "sync",
            "sleep=1100000",
        )
        run(need(PROGRAM), *steps, "spin=5000", "stop", env=self.env)
        assert [is_timed(row) for row in operations(tape)] == [False] * 3 + [True]
        assert any("at first it was not" in note for note in notes(tape))

    def test_engines_take_turns_from_inside(self, tmp_path):
        steps = ["device"]
        for number, start in enumerate(["start-light", "start", "start-light", "start"]):
            steps += [f"{start}={tmp_path}/{number}.tape", "kernels=50", "stop", "kernels=5"]
        run(need(PROGRAM), *steps, env=self.env)
        for number, engine in enumerate(["light", "cupti"] * 2):
            assert_whole(tmp_path / f"{number}.tape", operations=50)
            assert properties(tmp_path / f"{number}.tape")["cuda.engine"] == engine

    def test_a_profiler_in_the_program_has_cupti_to_itself(self, tape):
        steps = ("kernels=9000", "sync", f"guest-start={self.cupti}", "kernels=500", "guest-stop")
        result = self.record(tape, *steps)
        assert_whole(tape, operations=9500)
        assert_guest_saw_at_least(500, result.stdout)

    def test_it_is_the_fallback_where_cupti_is_unusable(self, tape):
        self.flags = ("--library", f"cuda={need(PROGRAM)}")
        self.record(tape, "variety")
        assert_whole(tape, operations=5)
        assert any("as with --light" in note and "no usable CUPTI" in note for note in notes(tape))
