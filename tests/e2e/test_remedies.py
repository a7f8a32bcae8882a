"""Each remedy follows from what a simulated host was seen doing, and none is already in use."""

import pytest
from support.harness import report
from support.simulation import (
    DEVICE,
    GARBAGE_COLLECTION,
    MS,
    PAGEABLE,
    PINNED,
    PROFILED,
    SCRIPT,
    SECOND,
    US,
    Program,
    at,
)

AWAITS_LOCK = 32
PACKAGES, PYTHON = "/v/site-packages", "/usr/lib/python3.12"
LOADER = f"{PACKAGES}/torch/utils/data/dataloader.py"


def under(line, *frames):
    return [("train", SCRIPT, line), *((function, file, 50) for function, file in frames)]


FETCHING = under(3, ("__next__", LOADER), ("fetch", f"{PACKAGES}/torch/utils/data/_utils/fetch.py"))
WAITING = under(3, ("_try_get_data", LOADER), ("get", f"{PYTHON}/queue.py"))
STARTING = under(3, ("_get_iterator", LOADER))
SAVING = under(4, ("save", f"{PACKAGES}/torch/serialization.py"))
INBOX = under(5, ("get", f"{PYTHON}/queue.py"), ("wait", f"{PYTHON}/threading.py"))
FUTURE = under(5, ("result", f"{PYTHON}/concurrent/futures/_base.py"), INBOX[-1][:2])
ATTENTION = under(6, ("attend", f"{PACKAGES}/models/attention.py"))
GENERATING = under(7, ("generate", f"{PACKAGES}/transformers/generation/utils.py"))
OPTIMISER = under(8, ("wrapper", f"{PACKAGES}/torch/optim/optimizer.py"))


def run(tape, between, steps=60, properties=(), waits=True):
    """Steps of 2 ms in PyTorch, and `between(program, step)` after each."""
    program = Program()
    for key, value in {"package.torch": "2.11", **dict(properties)}.items():
        program.set(key, value)
    for step in range(steps):
        program.kernel("model", 2 * MS, line=1)
        if waits:
            program.wait(line=2)
        between(program, step)
    return report(program.write(tape))


def only(result):
    (finding,) = result["advice"]
    assert result["limit"]["limit"] in (finding["cause"], "no_requests")
    return finding


def at_place(place, state="running", duration=10 * MS):
    return lambda program, step: program.profile(duration, place, state=state)


@pytest.mark.parametrize(
    ("place", "properties", "remedy"),
    [
        (FETCHING, {"loader.num_workers": "0"}, "num_workers"),
        (WAITING, {"loader.num_workers": "2", "loader.processors": "16"}, "more workers"),
        (WAITING, {"loader.num_workers": "16", "loader.processors": "16"}, "a worker already"),
        (STARTING, {"loader.persistent_workers": "False"}, "persistent_workers=True"),
        (STARTING, {"loader.persistent_workers": "True"}, "once and reuse"),
        (9, {}, "Make this code faster"),
    ],
)
def test_a_loader_s_remedy_is_one_that_it_lacks(tape, place, properties, remedy):
    finding = only(run(tape, at_place(place), properties=properties))
    assert (finding["kind"], finding["cause"]) == ("starved", "host_code" if place == 9 else "data")
    others = {"num_workers", "more workers", "persistent_workers=True"} - {remedy}
    assert remedy in finding["remedy"] and not any(each in finding["remedy"] for each in others)


@pytest.mark.parametrize(("pinned", "advised"), [("False", True), ("True", False), (None, False)])
def test_pin_memory_is_only_for_a_loader_without_it(tape, pinned, advised):
    def upload(program, step):
        program.copy(PAGEABLE, DEVICE, 10**7, 2 * MS, line=9)

    properties = {"loader.pin_memory": pinned} if pinned else {}
    finding = only(run(tape, upload, properties=properties, waits=False))
    assert (finding["kind"], "pin_memory" in finding["remedy"]) == ("pageable_copies", advised)


def saving_at(*steps):
    def between(program, step):
        for _ in range(20 * (step in steps)):
            program.copy(DEVICE, PAGEABLE, 10**7, MS, line=SAVING)
            program.wait(line=SAVING)
            program.profile(4 * MS, SAVING)

    return between


@pytest.mark.parametrize("properties", [{}, {"checkpoint.asynchronous": "thread"}])
def test_a_checkpoint_s_copies_and_writes_are_one_finding(tape, properties):
    finding = only(run(tape, saving_at(20, 40), properties=properties))
    assert (finding["kind"], finding["line"], finding["count"]) == ("checkpoint", at(4), 2)
    assert finding["at_stake_ns"] == pytest.approx(2 * 20 * 5 * MS, rel=0.03)
    assert ("async_save" in finding["remedy"]) == (not properties)


def test_one_off_work_is_no_finding(tmp_path):
    def convert(program, step):
        for _ in range(20 * (step == 30)):
            program.profile(20 * MS, 9)
            program.call("allocate", 20 * MS, line=10)
            program.copy(DEVICE, PAGEABLE, 10**7, 20 * MS, line=11)

    for between in saving_at(30), convert:
        result = run(tmp_path / between.__name__, between)
        assert (result["advice"], result["limit"]["limit"]) == ([], "gpu")


def test_collections_are_one_habit_wherever_they_strike(tape):
    def between(program, step):
        if step % 10 == 5:
            program.call(GARBAGE_COLLECTION, 50 * MS, line=100 + step)

    finding = only(run(tape, between))
    assert (finding["kind"], finding["count"]) == ("garbage_collection", 6)


def compile_again(program, again, line=9, compiler="jax.jit", **attributes):
    thread = program.thread
    fields = {"name": compiler, "kind": 4, "api": 9, "stack": program.stack(line)}
    thread.emit("call_begin", depth=1, time=program.now, **fields)
    program.attributes(1, {"function": "f", "again": again, **attributes})
    program.pause(SECOND)
    thread.emit("call_end", depth=1, time=program.now)


def test_compiling_again_is_a_finding_though_each_time_brings_new_kernels(tape):
    def between(program, step):
        if step in (40, 45, 50):
            compile_again(program, (step - 35) // 5, changed="static", reason=f"n is {step}")
            program.kernel(f"fused_{step}", US, line=9)

    finding = only(run(tape, between))
    facts = [finding[key] for key in ("kind", "line", "count", "compiled", "reason")]
    assert facts == ["compilation", at(9), 3, "f", "n is 50"]
    assert finding["at_stake_ns"] == pytest.approx(3 * SECOND, rel=0.001)
    assert "not a static one" in finding["remedy"]


@pytest.mark.parametrize(
    ("again", "changed", "count"), [(1, "shape", 1), (0, "", 0), (1, "mode", 0)]
)
def test_one_late_compilation_counts_only_if_it_is_of_the_same_thing(tape, again, changed, count):
    def between(program, step):
        if step == 30:
            compile_again(program, again, changed=changed, reason="why")

    assert len(run(tape, between)["advice"]) == count


@pytest.mark.parametrize(("line", "lines"), [(1, [at(1)]), (9, [])])
def test_early_recompiles_count_in_the_loop_but_not_in_a_warm_up(tape, line, lines):
    program = Program()
    for again in range(6):
        compile_again(program, again, line=line, changed="shape", reason="why")
        program.kernel(f"fused_{again}", MS, line=line)
    for step in range(200):
        program.kernel(f"fused_{step % 6}", MS, line=1)
    assert [row["line"] for row in report(program.write(tape))["advice"]] == lines


def test_loading_inside_the_loop_is_a_finding(tape):
    def between(program, step):
        if step % 20 == 10:
            program.profile(100 * MS, under(9, ("load", f"{PACKAGES}/torch/serialization.py")))

    finding = only(run(tape, between))
    assert (finding["cause"], finding["line"], finding["count"]) == ("loading", at(9), 3)


def test_the_gil_s_holder_is_the_line(tape):
    def between(program, step):
        holder = program.tape.thread(program.thread.process, tid=2)
        program.profile(10 * MS, 1, state="gil", holder=(holder, 30))

    finding = only(run(tape, between))
    assert (finding["kind"], finding["line"]) == ("gil", at(30))


def test_a_crowded_machine_is_not_the_code_s_fault(tape):
    assert only(run(tape, at_place(9, "queued")))["cause"] == "processor"


def test_one_slow_call_among_many_launches_is_not_launch_bound(tape):
    def between(program, step):
        program.profile(40 * MS, ATTENTION)
        for _ in range(32):
            program.kernel("cudnn_generated_sdpa", 5 * US, line=ATTENTION)

    finding = only(run(tape, between))
    assert (finding["cause"], finding["line"]) == ("library_call", at(6))
    assert finding["inner_line"].endswith("attention.py:50")
    assert "enable_cudnn_sdp(False)" in finding["remedy"]


def test_an_older_tape_says_what_it_does_not_know(tape):
    finding = only(run(tape, lambda program, step: program.pause(10 * MS, line=1, running=False)))
    assert (finding["kind"], finding["cause"]) == ("starved", "unknown")
    assert "GIL" in finding["evidence"] and "would tell" in finding["remedy"]


@pytest.mark.parametrize(
    ("line", "properties", "remedy"),
    [
        (9, {}, "reduce-overhead"),
        (9, {"torch.graphs": "asked"}, "Graphs are in use"),
        (9, {"torch.graphs_skipped": "mutated inputs"}, "mutated inputs"),
        (GENERATING, {}, "cache_implementation"),
        (GENERATING, {"transformers.cache": "static"}, "no graph was made"),
    ],
)
def test_graphs_are_advised_only_where_there_are_none(tape, line, properties, remedy):
    def between(program, step):
        for _ in range(200):
            program.pause(30 * US)
            program.kernel("tiny", 2 * US, line=line)

    finding = only(run(tape, between, steps=10, properties=properties))
    others = {"reduce-overhead", "cache_implementation"} - {remedy}
    assert remedy in finding["remedy"] and not any(each in finding["remedy"] for each in others)


def test_a_wait_that_may_be_needed_is_given_as_a_choice(tmp_path):
    def solve(program, step):
        program.pause(MS)
        program.copy(PINNED, DEVICE, 10**6, 10 * US, line=9)

    assert "If that depends on the result" in only(run(tmp_path / "a", solve))["remedy"]
    plain = only(run(tmp_path / "b", lambda program, step: program.pause(MS)))
    assert plain["remedy"].startswith("If the next step does not need")


@pytest.mark.parametrize(
    ("place", "beside", "waits", "causes"),
    [
        (INBOX, None, True, []),
        (INBOX, "computes", True, ["host_code"]),
        (INBOX, "trains", True, ["host_code"]),
        (INBOX, None, False, ["host_code"]),
        (FUTURE, None, True, ["host_code"]),
    ],
)
def test_a_server_is_known_by_what_it_does(tape, place, beside, waits, causes):
    """It reads its results, awaits what it did not ask for, and nothing of its own makes that."""

    def between(program, step):
        if beside == "trains":
            program.kernel("update", US, line=OPTIMISER)
            program.wait(line=2)
        if beside == "computes":
            program.profile(30 * MS, 20, thread=program.tape.thread(program.thread.process, tid=2))
        program.profile(30 * MS, place, state="blocked")

    result = run(tape, between, waits=waits)
    assert [row["cause"] for row in result["advice"]] == causes
    assert result["idle"][0]["cause"] == ("no_launch" if causes else "no_requests")
    assert beside != "computes" or result["advice"][0]["line"] == at(20)


@pytest.mark.parametrize(("package", "cause"), [("jax", "wait"), ("torch", "host_code")])
def test_jax_s_wait_for_its_device_is_known_though_no_call_shows_it(tape, package, cause):
    program = Program()
    program.set(f"package.{package}", "1")
    for _ in range(40):
        program.kernel("model", 6 * MS, line=1)
        program.pause(6 * MS)
        sample = {"period_ns": 6 * MS, "stack": program.stack(2), "flags": PROFILED | AWAITS_LOCK}
        program.thread.emit("host_sample", time=program.now, thread=program.thread.id, **sample)
        program.profile(4 * MS, 3)
    finding = only(report(program.write(tape)))
    assert (finding["cause"], finding["line"]) == (cause, at(2 if cause == "wait" else 3))


def test_a_framework_s_own_threads_launch_for_the_python_thread(tape):
    program = Program()
    program.set("package.jax", "1")
    main, helper = program.thread, program.tape.thread(program.thread.process, tid=2)
    for _ in range(100):
        program.profile(MS, 9, tick=MS // 2)
        program.thread = helper
        for _ in range(2):
            program.copy(PINNED, DEVICE, 128, US, line=[("RemoteInvoker", "/v/libxla.so", 0)])
        program.thread = main
        program.replay([("fusion", US)] * 8, line=9)
    result = report(program.write(tape))
    assert {row["line"] for row in result["idle"]} <= {at(9), None}
    finding = only(result)
    assert (finding["cause"], finding["line"]) == ("host_code", at(9))
    assert "lax.scan" in finding["remedy"]


def test_a_kernel_s_second_version_is_warm_up(tape):
    def between(program, step):
        if step == 5:
            compile_again(program, 1, compiler="cupy.compile", changed="source", reason="why")

    result = run(tape, between)
    assert (result["advice"], result["limit"]["limit"]) == ([], "gpu")


def test_graphs_that_are_made_again_and_again_are_named(tape):
    def between(program, step):
        program.thread.call("cuGraphInstantiate", "compile", program.now, program.now + 5 * MS)
        program.pause(5 * MS)

    assert "keep their graphs" in only(run(tape, between))["remedy"]


def test_work_on_another_device_of_the_process_is_no_starving(tape):
    program = Program()
    queues = [program.tape.queue(program.tape.device(program.thread.process, n)) for n in (1, 2)]
    for step in range(40):
        program.queue = queues[step % 2]
        program.kernel("half", 10 * MS, line=1)
        program.profile(10 * MS, 2)
    assert report(program.write(tape))["advice"] == []


def test_own_changes_only_the_line_that_is_shown(tape):
    plain = run(tape, at_place(ATTENTION))["advice"]
    chosen = report(tape, "--own", "models")["advice"]
    assert chosen[0]["line"] == plain[0]["inner_line"] != plain[0]["line"]
    for key in "cause", "at_stake_ns", "count", "remedy":
        assert [row[key] for row in chosen] == [row[key] for row in plain]
