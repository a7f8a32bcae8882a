"""`gputape diff`, on simulated programs with noise."""

import contextlib
import itertools
import json
import random

import pytest
from support.harness import gputape
from support.simulation import AUTOTUNE, MS, US, Program, at


@pytest.fixture
def train(tmp_path):
    """Makes a run's tape. Each step has five kernels, whose times vary by 15% either way."""
    seeds = itertools.count()

    def make(steps=60, gemm=1.0, name="gemm", host=0, graph=False, marked=True, torch="2.10"):
        seed = next(seeds)
        program, chance = Program(), random.Random(seed)
        program.set("package.torch", torch)
        program.kernel("initialise", 5 * MS, line=20)
        for _ in range(steps):
            planned = [(name, 400 * gemm, 1)] + [("norm", 50, 2)] * 4
            kernels = [(k, int(us * US * chance.uniform(0.85, 1.15)), n) for k, us, n in planned]
            with program.scope("step") if marked else contextlib.nullcontext():
                program.pause(host, line=9 if host else None, function="prepare")
                if graph:
                    program.replay([kernel[:2] for kernel in kernels], line=3)
                for kernel in [] if graph else kernels:
                    with (
                        program.scope(f"of line {kernel[2]}")
                        if marked
                        else contextlib.nullcontext()
                    ):
                        program.kernel(*kernel)
                program.wait(line=4)
        return program.write(tmp_path / f"{seed}.tape")

    return make


def diff(*arguments, status=0):
    return json.loads(gputape("diff", *arguments, "--json", status=status).stdout)


def changed(result, table="kernels", key="name"):
    return {row[key]: row["status"] for row in result[table]}


def test_equal_runs_of_any_length_pass(train):
    tapes = [train(steps=20 + 5 * (i % 7)) for i in range(21)]
    results = [diff(*pair, "--fail-above", 5) for pair in itertools.pairwise(tapes)]
    assert not any(result["warnings"] for result in results)
    assert sum(result["verdict"] != "same" for result in results) <= 3
    assert sum(bool(result["kernels"]) for result in results) <= 2


@pytest.mark.parametrize("marked", [True, False])
def test_a_slower_kernel_is_caught_and_named(train, marked):
    before, after = train(marked=marked), train(gemm=1.2, marked=marked)
    result = diff(before, after, "--fail-above", "5%", status=1)
    assert (result["basis"], result["verdict"], result["failed"]) == ("step", "slower", True)
    assert result["change"] == pytest.approx(80 / 600, abs=0.03)
    assert changed(result) == {"gemm": "slower"} and result["kernels"][0]["line"] == at(1)
    if marked:
        assert changed(result, "scopes", "path") == {"step": "slower", "step/of line 1": "slower"}
    assert changed(diff(after, before, "--fail-above", 0)) == {"gemm": "faster"}
    diff(before, after, "--fail-above", 20)
    diff(before, after)


def test_a_slower_host_is_caught_and_named(train):
    result = diff(train(), train(host=3 * MS), "--fail-above", 5, status=1)
    step, *parts = result["time"]
    worst = max(parts, key=lambda part: part["delta_ns"])
    assert (worst["part"], worst["line"], result["kernels"]) == ("no_launch", at(9), [])
    assert sum(part["delta_ns"] for part in parts) == pytest.approx(step["delta_ns"], abs=3)


@pytest.mark.parametrize("marked", [True, False])
def test_a_lost_graph_is_named(train, marked):
    result = diff(train(graph=True, marked=marked), train(marked=marked))
    launches = [(row["kind"], row["before"], row["after"]) for row in result["launches"]]
    assert launches == [("graph", 1, 0), ("eager", 0, 5)]
    assert "graph was lost" in result["warnings"][0]


def test_a_lost_graph_of_like_kernels_compares_like_lengths(tmp_path):
    graphed, eager = Program(), Program()
    for _ in range(30):
        graphed.replay([("tiny", 2 * US)] * 20)
        for _ in range(20):
            eager.kernel("tiny", 2 * US)
    result = diff(graphed.write(tmp_path / "a"), eager.write(tmp_path / "b"))
    assert (result["before_ns"], result["after_ns"]) == (40 * US, 80 * US)


def test_a_renamed_kernel_is_matched_by_its_call_path_and_versions_are_listed(train):
    result = diff(train(), train(name="gemm_v2", gemm=0.5, torch="2.11"))
    assert [(k["name"], k["renamed_from"], k["status"]) for k in result["kernels"]] == [
        ("gemm_v2", "gemm", "faster")
    ]
    assert result["changes"] == [{"what": "package.torch", "before": "2.10", "after": "2.11"}]


def test_kernels_fused_into_one_are_gone_and_not_renamed(tmp_path):
    def run(*names):
        program = Program()
        for _ in range(20):
            with program.scope("step"):
                for name in names:
                    program.kernel(name, MS)
        return program.write(tmp_path / f"{names[0]}.tape")

    result = diff(run("cube", "tanh"), run("gelu"))
    statuses = {kernel["name"]: kernel["status"] for kernel in result["kernels"]}
    assert statuses == {"cube": "gone", "tanh": "gone", "gelu": "new"}


def test_another_mix_of_shapes_is_no_change(tmp_path):
    def serve(every):
        program = Program()
        for step in range(60):
            with program.scope("step"):
                program.kernel("k", MS if step % every else 9 * MS, grid_x=2 + bool(step % every))
        return program.write(tmp_path / f"{every}.tape")

    assert diff(serve(10), serve(2), "--fail-above", 1)["change"] == 0


def test_without_steps_gpu_time_is_compared(tmp_path):
    def once(name, **durations):
        program = Program()
        for kernel, duration in durations.items():
            program.kernel(kernel, duration)
        return program.write(tmp_path / name)

    before, after = once("a", kept=9 * MS, old=MS), once("b", kept=9 * MS, fresh=2 * MS)
    result = diff(before, after, "--fail-above", 5, status=1)
    assert (result["basis"], result["change"]) == ("gpu_time", pytest.approx(0.1))
    assert changed(result) == {"fresh": "new", "old": "gone"}
    assert "unrelated programs" in diff(before, once("c", other=MS))["warnings"][0]
    assert "no timed GPU work" in gputape("diff", before, once("d"), status=2).stderr


def test_bad_input_names_its_cause(train):
    one = train(steps=5)
    assert diff(one, one)["warnings"] == ["The same recording was given twice."]
    for arguments, cause in [
        ([one], "two tapes"),
        ([one, "missing.tape"], "missing.tape"),
        ([one, one, "--fail-above", "nan"], "percentage"),
        ([one, one, "--step", "nope"], "no steps named 'nope'"),
    ]:
        assert cause in gputape("diff", *arguments, status=2).stderr


def test_markdown_keeps_names_as_text(train):
    shown = gputape("diff", train(), train(name="a|b<i>@x`", gemm=2), "--markdown").stdout
    assert shown.startswith("**A step went from")
    assert "| a\\|b\\<i\\>@&#8288;x\\` | gemm |" in shown


def test_fused_launches_are_not_taken_for_slower_steps(tmp_path):
    tiny, fused = Program(), Program()
    for _ in range(20):
        fused.kernel("scale", 50 * US, grid_x=100)
        for _ in range(100):
            tiny.kernel("scale", US, grid_x=1)
    result = diff(tiny.write(tmp_path / "a"), fused.write(tmp_path / "b"), "--fail-above", 5)
    assert (result["basis"], result["change"]) == ("gpu_time", -0.5)
    assert "not alike" in result["warnings"][0]


def test_steps_are_compared_without_tracing_where_both_know_its_cost(train, tmp_path):
    def decode(node_cost_ns, measured=True):
        program = Program()
        if measured:
            program.set("cost.cuda.launch", "0 0")
            program.set("cost.cuda.replay_node", f"{node_cost_ns} 0")
        for _ in range(200):
            with program.scope("step"):
                program.replay([("k", 2 * US)] * 50, line=1, takes=4 * US + 50 * node_cost_ns)
                program.wait(line=2)
        return program.write(tmp_path / f"{node_cost_ns}.{measured}.tape")

    text = " ".join(gputape("diff", decode(200), decode(1000), "--fail-above", 5).stdout.split())
    assert "A step went from 106 us to 106 us without tracing" in text
    assert "without tracing, which added 10.0 us before and 50.0 us after" in text
    text = " ".join(gputape("diff", decode(200, False), decode(1000)).stdout.split())
    assert "from 116 us to 156 us:" in text and "measured in only one of the runs" in text
    assert "tracing" not in gputape("diff", train(), train()).stdout


@pytest.mark.parametrize("form", [(), ("--markdown",)])
def test_top_shortens_the_lists_and_not_the_parts_of_a_step(train, form):
    text = gputape("diff", train(), train(gemm=2, graph=True), "--top", 1, *form).stdout
    assert "kernels and copies" in text
    assert "eager" in text
    assert "more" in text.partition("GPU time by scope")[2]


def test_being_exported_is_no_change(train, tmp_path):
    gputape("export", train(), "-o", tmp_path / "copy.tape")
    assert diff(train(), tmp_path / "copy.tape")["changes"] == []


def test_a_cold_cache_s_autotuning_is_in_no_scope_s_change(tmp_path):
    def trained(cold):
        program = Program()
        for step in range(30):
            with program.scope("step"):
                if cold and not step:
                    with program.scope("tune", AUTOTUNE):
                        program.kernel("trial", 50 * MS, line=1)
                program.kernel("gemm", MS, line=2)
        return program.write(tmp_path / f"{cold}.tape")

    result = diff(trained(cold=True), trained(cold=False))
    assert (result["verdict"], result["kernels"], result["scopes"]) == ("same", [], [])
