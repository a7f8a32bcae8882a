"""The CUDA back end on stand-ins for the driver and CUPTI. This proves our logic only."""

import itertools
import shutil

import pytest
from support.cuda import (
    PROGRAM,
    OnAnyDriver,
    assert_guest_saw_at_least,
    assert_whole,
    guest_saw,
    health,
    notes,
    properties,
)
from support.cuda_pools import PoolsOnAnyDriver
from support.harness import BUILD, dump, gputape, need, operations, record, report

STANDINS = BUILD / "tests" / "cuda-standins"
CUPTI_13 = STANDINS / "cupti13" / "libcupti.so.13"
CUPTI_12 = STANDINS / "cupti12" / "libcupti.so.12"
STALE = STANDINS / "stale" / "libcupti.so.13"
LINKED = BUILD / "tests" / "cuda_program_linked"


def standins(*libraries, **settings):
    folders = [STANDINS / "driver", *(library.parent for library in libraries)]
    settings = {f"STANDIN_{name.upper()}": value for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders)), **settings}


def record_steps(tape, *steps, flags=(), **settings):
    env = standins(CUPTI_13, **settings)
    return record(tape, need(PROGRAM), "device", *steps, flags=flags, env=env)


class TestCupti13(OnAnyDriver):
    env = standins(CUPTI_13)

    @pytest.mark.parametrize("slow", ["STANDIN_START_MS", "STANDIN_CONTEXT_MS"])
    def test_recording_may_begin_while_cuda_starts(self, tape, slow):
        self.record(tape, "kernels=5", "sync", flags=["--delay", "300ms"], env={slow: 800})
        assert_whole(tape, operations=5)

    def test_a_pause_from_the_start_switches_records_off(self, tape):
        steps = ("sleep=1000000", "kernels=100", "profiler=start", "kernels=5", "sync")
        self.record(tape, *steps, flags=["--paused"], env={"STANDIN_DROP_EVERY": 1})
        assert health(tape)["dropped"] == 5

    def test_recording_may_begin_while_a_second_context_is_made(self, tape):
        steps = ("sleep=200000", "device=1", "sleep=700000", "kernels=5", "sync")
        self.record(tape, *steps, flags=["--delay", "1300ms"], env={"STANDIN_CONTEXT_MS": 700})
        assert_whole(tape, operations=5)


class TestPools(PoolsOnAnyDriver):
    env = standins(CUPTI_13)


class TestCupti12(OnAnyDriver):
    env = standins(CUPTI_12, driver_version=12080)

    def test_launches_that_overtake_others_at_a_switch_are_told_apart(self, tape):
        steps = ["threads=1000"] * 5
        self.record(tape, *steps, flags=["--sample", "50%"], env={"STANDIN_LAG_EVERY": 100})
        assert_whole(tape)
        assert health(tape)["operations"] > 0

    def test_the_cost_of_a_pause_is_told(self, tape):
        self.record(tape, "kernels=5", "sync", flags=["--paused"])
        assert_whole(tape, operations=0)
        assert any("nearly as much in a pause" in note for note in notes(tape))


def test_cupti_12_serves_an_older_driver(tape):
    env = standins(CUPTI_13, CUPTI_12, driver_version=12080)
    record(tape, need(PROGRAM), "device", "variety", "graph-family", "sync", env=env)
    assert_whole(tape, operations=20)
    found = properties(tape)
    assert (found["cuda.library"], found["cuda.driver"]) == (str(CUPTI_12), "12.8")


def test_devices(tape):
    record_steps(tape, "kernels=3", "sync", "device=1", "kernels=5", "sync")
    assert [device["name"] for device in report(tape)["devices"]] == [
        "Stand-in GPU 0",
        "Stand-in GPU 1",
    ]
    assert [int(row["device"]) for row in operations(tape)] == [0] * 3 + [1] * 5
    assert {row["queue"]["device"]["uuid"] for row in dump(tape, "operation")} == {
        "00112233-4455-6677-8899-aabbccddeeff",
        "01112233-4455-6677-8899-aabbccddeeff",
    }
    found = properties(tape)
    assert (found["multiprocessors"], found["compute_capability"]) == ("132", "9.0")
    assert found["cuda.version"] == "13.0.1"


def test_correlation_ids_may_wrap(tape):
    record_steps(tape, "kernels=1000", "sync", first_correlation=2**32 - 500)
    assert_whole(tape, operations=1000)
    assert len({row["launch_id"] for row in operations(tape)}) == 1000


def test_withheld_records_are_shown_with_the_library(tape):
    record_steps(tape, "kernels=1000", "sync", withhold_every=10)
    assert_whole(tape, operations=900, unfinished=100)
    (note,) = [note for note in notes(tape) if "never reported" in note]
    assert note.startswith("100 ")
    assert str(CUPTI_13) in note
    gputape("report", "--strict", tape, status=1)


def test_records_that_cupti_drops_are_counted(tape):
    record_steps(tape, "kernels=1000", "sync", drop_every=4)
    assert_whole(tape, operations=750, dropped=250, unfinished=250, clean=False)


def test_early_and_zero_times_keep_their_links_and_are_counted(tape):
    record_steps(tape, "scope=s", *["kernels=1", "sync"] * 500, early_ns=5000, zero_every=100)
    rows = operations(tape)
    assert {row["scope"] for row in rows} == {"s"}
    early = sum(row["start_ns"] < row["launch_ns"] for row in rows if row["start_ns"] is not None)
    assert early > 0
    assert_whole(tape, operations=500, invalid=5, early=early)


def test_overlapping_kernels_are_all_shown_and_busy_once(tape):
    record_steps(tape, *["spin=100000"] * 3, "sync", overlap_ns=40_000_000)
    spans = [(row["start_ns"], row["end_ns"]) for row in operations(tape)]
    overlaps = [max(0, end - start) for (_, end), (start, _) in itertools.pairwise(spans)]
    assert len(spans) == 3
    assert any(overlaps)
    total = sum(end - start for start, end in spans)
    assert report(tape)["devices"][0]["busy_ns"] == total - sum(overlaps)


def test_a_stale_library_first_on_the_path_is_passed_over(tape):
    record(tape, need(PROGRAM), "device", "kernels=5", env=standins(STALE, CUPTI_13))
    assert_whole(tape, operations=5)
    assert notes(tape) == [
        f"CUDA is recorded with {CUPTI_13}, as it is on LD_LIBRARY_PATH. "
        f"Passed over: {STALE} (it is older than CUDA 12)."
    ]


def test_the_programs_own_copy_comes_first_and_is_shared(tape):
    steps = ("device", "kernels=3", "sync", "guest-start", "kernels=50", "guest-stop", "kernels=4")
    result = record(tape, need(LINKED), *steps, env=standins(CUPTI_13, CUPTI_12))
    assert result.stdout.splitlines() == [guest_saw(50)]
    assert_whole(tape, operations=57)
    assert properties(tape)["cuda.library"] == str(CUPTI_12)


def test_a_profiler_that_opens_cupti_by_name_shares_it(tape):
    result = record_steps(tape, "guest-start=libcupti.so.13", "kernels=50", "guest-stop")
    assert result.stdout.splitlines() == [guest_saw(50)]
    assert_whole(tape, operations=50)


def test_proton_may_start_before_cuda(tape):
    steps = ("guest-start=proton", "device", "kernels=50", "guest-stop")
    result = record(tape, need(PROGRAM), *steps, env=standins(CUPTI_13))
    assert result.stdout.splitlines() == [guest_saw(50)]
    assert_whole(tape, operations=50)


def test_one_message_says_that_cupti_was_taken_first(tape):
    steps = ("guest-start", "device", "kernels=50", "guest-stop")
    result = record(tape, need(LINKED), *steps, env=standins(CUPTI_12))
    assert_guest_saw_at_least(50, result.stdout)
    assert_whole(tape, operations=50)
    assert sum("CUPTI was taken first by another profiler" in note for note in notes(tape)) == 1


def test_a_python_environments_copy_comes_before_the_path(tape, tmp_path):
    packages = tmp_path / "lib [1]" / "site-packages"
    wheel = packages / "nvidia" / "cu13" / "lib"
    wheel.mkdir(parents=True)
    shutil.copy(need(CUPTI_13), wheel)
    shutil.copy(STANDINS / "driver" / "libcuda.so.1", packages)
    env = {"LD_LIBRARY_PATH": f"{packages}:{CUPTI_13.parent}"}
    record(tape, PROGRAM, "device", "kernels=1", env=env)
    assert properties(tape)["cuda.library"] == str(wheel / CUPTI_13.name)


def test_a_named_library_is_used(tape):
    record_steps(tape, "kernels=1", flags=["--library", f"cuda={CUPTI_12}"])
    assert_whole(tape, operations=1)
    assert properties(tape)["cuda.library"] == str(CUPTI_12)


def test_a_named_library_that_is_unfit_is_explained_and_harms_nothing(tmp_path):
    driver = STANDINS / "driver" / "libcuda.so.1"
    for library, settings, why in [
        (STALE, {}, "it is older than CUDA 12"),
        (driver, {}, "it is not CUPTI"),
        (CUPTI_13, {"driver_version": 12040}, "it needs a newer driver"),
    ]:
        tape = tmp_path / f"{library.parent.name}.tape"
        record_steps(tape, "variety", flags=["--library", f"cuda={need(library)}"], **settings)
        assert properties(tape)["cuda.engine"] == "light"
        assert_whole(tape, operations=5)
        assert any(f"({why})" in note and "--library" in note for note in notes(tape))


def test_a_cupti_older_than_the_gpu_is_warned_of(tape):
    record_steps(tape, "kernels=1", newest_capability=8)
    assert any(f"{CUPTI_13} does not know the Stand-in GPU 0" in note for note in notes(tape))


def test_a_displaced_tool_is_named(tape):
    env = {**standins(CUPTI_13), "CUDA_INJECTION64_PATH": "/opt/other/libtool.so"}
    record(tape, need(PROGRAM), "device", "kernels=1", env=env)
    assert_whole(tape, operations=1)
    assert any("/opt/other/libtool.so was not loaded" in note for note in notes(tape))


def test_doctor():
    need(PROGRAM)
    text = " ".join(gputape("doctor", env=standins(STALE, CUPTI_13), status=None).stdout.split())
    assert "CUPTI 13.0.1" in text
    assert "Stand-in GPU 1" in text
    assert "older than CUDA 12" in text


def test_a_cupti_that_numbers_launches_alike_is_warned_of(tape):
    record_steps(tape, "kernels=100", "sync", sticks_at=50)
    assert any("the same number" in note for note in notes(tape))


RESUMED = ("sleep=300000", "profiler=start", "kernels=1", "sync")


def test_a_resumption_waits_for_a_busy_cupti(tape):
    record_steps(tape, *RESUMED, flags=["--paused"], first_poll_ms=3500)
    assert_whole(tape, operations=1)
    assert not any("busy" in note for note in notes(tape))


def test_a_resumption_that_cannot_wait_any_longer_says_so(tape):
    record_steps(tape, *RESUMED, flags=["--paused"], first_poll_ms=11_500)
    assert any("may be missing" in note for note in notes(tape))


def test_a_connection_s_end_that_overtakes_its_packet_loses_nothing(tape):
    env = {**standins(CUPTI_13), "LD_PRELOAD": BUILD / "tests" / "libfalse_ends.so"}
    record(tape, need(PROGRAM), "device", *RESUMED, flags=["--paused"], env=env)
    assert_whole(tape, operations=1)
    assert not any("missed" in note for note in notes(tape))


def test_quick_switching_does_not_use_up_the_buffers_of_a_reader_that_lags(tape):
    steps = ("profiler=start", "kernels=1", "sync", "profiler=stop", "sleep=2000") * 1500
    record_steps(tape, *steps, flags=["--paused"], first_read_ms=4000)
    assert_whole(tape, operations=1500)
