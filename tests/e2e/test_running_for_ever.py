"""A server that makes a name, a thread or a process for each request, and one that restarts."""

import os
import time

import pytest
from support.harness import BUILD, dump, eventually, operations, record
from support.scenes import SCENES, kernels, meet, recording, tallies

CHURN = BUILD / "tests" / "churn"
NOISE = ["launch", "k", 1, *["noise", 1000, "sleep", 10] * 20]


def segments(folder):
    return sorted(folder.glob("*.segment"))


def runs(folder):
    return {path.name.rsplit(".", 2)[0] for path in segments(folder)}


def answers(tape):
    """The number in each answer's scope."""
    rows = [row for row in operations(tape) if row["name"] == "answer"]
    return [int(row["scope"].rpartition("request ")[2]) for row in rows]


def test_names_go_on_past_a_million_and_keep_their_meaning(tape):
    record(tape, CHURN, "names", 1_200_000, 0, flags=["-q"])
    assert answers(tape) == list(range(0, 1_200_000, 100))
    assert kernels(tape)["serving/last"] == 1
    assert not tallies(tape)


def test_the_last_stretch_has_its_names_after_a_million(tmp_path):
    record(tmp_path, CHURN, "names", 1_200_000, 0, flags=["-q", "--keep", "1s"])
    kept = answers(tmp_path)
    assert kept == list(range(kept[0], 1_200_000, 100))
    assert kernels(tmp_path)["serving/last"] == 1
    assert {row["name"]: row["count"] for row in dump(tmp_path, "total")} == {
        "answer": 12_000,
        "last": 1,
    }


def test_threads_stay_apart_when_their_ids_are_used_again(tape):
    record(tape, CHURN, "threads", 20_000, 0, flags=["-q"])
    threads = dump(tape, "thread")
    assert max(thread["id"] for thread in threads) < 60_000  # three definitions a request
    assert answers(tape) == list(range(0, 20_000, 100))
    tids = {
        f"request {entry['value'].split()[1]}": entry["subject"]["tid"]
        for entry in dump(tape, "property")
        if entry["value"].startswith("worker ")
    }
    rows = [row for row in operations(tape) if row["name"] == "answer"]
    assert [row["tid"] for row in rows] == [tids[row["scope"]] for row in rows]


@pytest.mark.parametrize(("sort", "count"), [("threads", 3000), ("processes", 300)])
def test_a_segment_restates_nothing_of_those_that_have_ended(tmp_path, sort, count):
    script = f"{CHURN} {sort} {count} {count}; {SCENES} sleep 2500 launch late 1"
    record(tmp_path, "sh", "-c", script, flags=["-q", "--keep", "1s"])
    assert kernels(tmp_path) == {"late": 1}
    assert len(dump(segments(tmp_path)[-1], "thread")) < 10


def test_a_living_process_restates_none_of_its_ended_threads(tmp_path):
    steps = ["threads", 1000, "sleep", 2500, "launch", "late", 1]
    record(tmp_path, SCENES, *steps, flags=["-q", "--keep", "1s"])
    assert kernels(tmp_path) == {"late": 1}
    assert not [name for name in dump(tmp_path, "name") if name["text"].startswith("worker")]


def test_restarts_share_the_size(tmp_path):
    for _ in range(8):
        record(tmp_path, SCENES, *NOISE, flags=["-q", "--keep", "400KB"])
    sizes = [path.stat().st_size for path in segments(tmp_path)]
    assert 250_000 < sum(sizes) <= 400_000 + max(sizes)
    assert 1 < len(runs(tmp_path)) < 8


def test_by_time_the_run_before_stays_and_older_ones_go(tmp_path):
    made = []
    for age_s in 300, 200, 100, 0:
        before = runs(tmp_path)
        record(tmp_path, SCENES, "launch", "k", 1, flags=["-q", "--keep", "1 min"])
        (stem,) = runs(tmp_path) - before
        made.append(stem)
        for path in tmp_path.glob(f"{stem}.*"):
            os.utime(path, (time.time() - age_s,) * 2)
    assert runs(tmp_path) == set(made[2:])


def test_other_ranks_other_programs_and_live_recorders_lose_nothing(tmp_path):
    flags = ["-q", "--keep", "1MB"]
    record(tmp_path, SCENES, *NOISE, flags=flags, env={"RANK": 1})
    record(tmp_path, "env", SCENES, *NOISE, flags=flags)
    with recording(tmp_path, *NOISE, "meet", flags=flags) as process:
        meet(process)
        eventually(lambda: len(runs(tmp_path)) == 3)
        before = set(segments(tmp_path))
        for variables in {}, {"RANK": 10}:
            record(tmp_path, SCENES, *NOISE * 3, flags=["-q", "--keep", "256KB"], env=variables)
        assert before <= set(segments(tmp_path))
