"""The tree and lines views."""

import pytest
from support.harness import gputape, report
from support.simulation import MODULE, MS, SCRIPT, US, Program, at

PACKAGES = "/venv/lib/python3.12/site-packages"
TORCH = ("linear", f"{PACKAGES}/torch/nn/functional.py", 10)
LIBRARY = ("attend", f"{PACKAGES}/vllm/attention.py", 20)
OTHER = ("helper", f"{PACKAGES}/einops/einops.py", 25)
GENERATED = ("call", f"/cache/ab/{'c' * 52}.py", 30)
COMMAND = ("<module>", "/venv/bin/vllm", 8)
HOOK = ("wrapper", f"{PACKAGES}/gputape/scopes.py", 5)


def tree(tape, *flags):
    return {row["path"]: row for row in report(tape, "--view", "tree", *flags)["tree"]}


def scope_calls(tape, *flags):
    return {path: row["calls"] for path, row in tree(tape, *flags).items() if row["calls"]}


@pytest.fixture
def nested(tape):
    program = Program()
    outer = ("main", SCRIPT, 1)
    with program.scope("outer", flops=1e9, tokens=7, request_id=12):
        program.kernel("a", MS, line=[outer])
        with program.scope("in/ner", flops16=3e9, bytes=6e6, tokens=1):
            program.kernel("a", 2 * MS, line=[outer, ("f", SCRIPT, 9), TORCH])
            program.kernel("b", MS, line=[outer, ("f", SCRIPT, 9), TORCH])
    return program.write(tape)


def test_inclusive_and_self_time(nested):
    times = {path: (row["total_ns"], row["self_ns"]) for path, row in tree(nested).items()}
    assert list(times.items()) == [
        ("outer", (4 * MS, MS)),
        ("outer/in\\/ner", (3 * MS, 3 * MS)),
        ("outer/in\\/ner/a", (2 * MS, 2 * MS)),
        ("outer/in\\/ner/b", (MS, MS)),
        ("outer/a", (MS, MS)),
    ]


def test_numbers_are_summed_up_and_shown_as_rates(nested):
    outer = tree(nested)["outer"]
    assert (outer["flops"], outer["bytes"]) == (4e9, 6e6)
    assert outer["metrics"] == [{"name": "tokens", "total": 8}]
    assert (outer["flops_per_second"], outer["bytes_per_second"]) == (1e12, 1.5e9)
    shown = gputape("report", nested, "--full").stdout
    assert "1.00 TFLOP/s" in shown and "1.50 GB/s" in shown
    assert tree(nested, "--match", "^b")["outer"]["flops_per_second"] is None


def test_bottom_up(nested):
    assert {path: row["total_ns"] for path, row in tree(nested, "--bottom-up").items()} == {
        "a": 3 * MS,
        "a/in\\/ner": 2 * MS,
        "a/in\\/ner/outer": 2 * MS,
        "a/outer": MS,
        "b": MS,
        "b/in\\/ner": MS,
        "b/in\\/ner/outer": MS,
    }


def test_by_stack_passes_over_frameworks_for_people(nested):
    rows = tree(nested, "--by", "stack")
    assert rows[f"main ({at(1)})"]["self_ns"] == MS
    assert rows[f"main ({at(1)});f ({at(9)});linear ({TORCH[1]}:10);a"]["total_ns"] == 2 * MS
    flags = ("report", nested, "--view=tree", "--by=stack")
    assert "linear" not in gputape(*flags).stdout
    assert "linear" in gputape(*flags, "--top=all").stdout


def test_a_captured_scope_s_numbers_count_at_each_replay(tape):
    program = Program()
    with program.scope("layer", flops=1e6):
        program.capture(1)
        program.capture(2)
    for _ in range(10):
        with program.scope("decode"):
            program.replay([("a", 5 * US), ("b", 5 * US)])
    rows = tree(program.write(tape))
    assert (rows["decode/layer"]["flops"], rows["decode/layer"]["total_ns"]) == (1e7, 100 * US)
    assert rows["layer"]["flops"] is None


@pytest.mark.parametrize("steps", [3, 1500])
def test_counters_fold_and_numbers_that_repeat_stay(tape, steps):
    program = Program()
    for step in range(steps):
        with program.scope(f"step {step}"), program.scope(f"batch {8 << step % 2}"):
            for layer in range(2):
                with program.scope(f"layer {layer}"):
                    program.kernel("ab"[layer], US)
    calls = scope_calls(program.write(tape))
    assert len(calls) == 7 and calls["step N"] == steps
    assert calls["step N/batch 16/layer 1"] == steps // 2
    assert len(scope_calls(tape, "--keep-numbers")) == steps * 4


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([f"request {i}" for i in range(3000)], {"request N": 3000}),
        ([f"tick {i} n={i % 2}" for i in range(40)], {"tick N n=0": 20, "tick N n=1": 20}),
        ([f"mm, seq = {i}, id = {3 * i}" for i in range(99)], {"mm, seq = N, id = N": 99}),
        ([f"job-{i * 7919**4 % 16**16:016x}" for i in range(1, 99)], {"job-N": 98}),
        (["ProfilerStep#7", "ProfilerStep#8"], {"ProfilerStep#N": 2}),
        (["step 7"], {"step 7": 1}),
        (["fc1", "fc2"], {"fc1": 1, "fc2": 1}),
        ([f"part {i}" for i in range(20)] * 2, {f"part {i}": 2 for i in range(20)}),
        ([f"n={2**i}" for i in range(10)], {f"n={2**i}": 1 for i in range(10)}),
    ],
)
def test_which_numbers_are_counters(tape, names, expected):
    program = Program()
    for name in names:
        with program.scope(name):
            program.kernel("k", US)
    assert scope_calls(program.write(tape)) == expected
    result = report(tape)
    assert sum(row["total_ns"] for row in result["tree"] if not row["depth"]) == len(names) * US
    assert sum(row["total_ns"] for row in result["idle"]) == result["devices"][0]["idle_ns"]
    assert {row["scope"] for row in result["idle"]} <= set(expected)


def test_each_rank_counts_for_itself_and_modules_keep_their_numbers(tape):
    first = Program(rank=0)
    for program in (first, Program(first.tape, rank=1)):
        for i in range(10):
            with program.scope(f"tick {i}"), program.scope(f"net.{i}", MODULE):
                program.kernel("k" * (i + 1), US)
    assert scope_calls(first.write(tape)) == {"tick N": 20} | {
        f"tick N/net.{i}": 2 for i in range(10)
    }


def test_lines_have_their_text_and_add_up(nested):
    rows = report(nested, "--view", "lines")["lines"]
    assert [(r["line"], r["function"], r["total_ns"], r["count"], r["share"]) for r in rows] == [
        (at(9), "f", 3 * MS, 2, 0.75),
        (at(1), "main", MS, 1, 0.25),
    ]
    program = Program()
    program.kernel("k", MS, line=4)
    program.kernel("k", MS)
    shown = gputape("report", program.write(nested.with_name("b")), "--view", "lines").stdout
    assert "statement_4()  train.py:4" in shown and "(50.0%) was launched with no stack" in shown


@pytest.mark.parametrize(
    ("stack", "own", "expected"),
    [
        ([("main", SCRIPT, 1), LIBRARY, TORCH], None, at(1)),
        ([("main", SCRIPT, 1), TORCH, GENERATED, HOOK], None, at(1)),
        ([("f", "/home/me/torch/net.py", 2), TORCH], None, "/home/me/torch/net.py:2"),
        ([COMMAND, OTHER, LIBRARY, TORCH, GENERATED], None, f"{LIBRARY[1]}:20"),
        ([("<module>", "<string>", 1), LIBRARY], None, f"{LIBRARY[1]}:20"),
        ([("run", "/usr/lib/python3.12/threading.py", 9), TORCH, HOOK], None, f"{TORCH[1]}:10"),
        ([("main", "a.cu", 3), ("launch", "/usr/local/cuda/include/x.h", 2)], None, "a.cu:3"),
        ([("main", "/bin/app", 0), ("cuLaunchKernel", "/lib/libcuda.so.1", 0)], None, "main"),
        ([("main", SCRIPT, 1), LIBRARY, OTHER], "vllm", f"{LIBRARY[1]}:20"),
        ([("main", SCRIPT, 1), LIBRARY, TORCH], "numpy,torch.nn", f"{TORCH[1]}:10"),
        ([("main", SCRIPT, 1), LIBRARY], "llm", at(1)),
    ],
)
def test_which_line_is_the_user_s_own(tape, stack, own, expected):
    program = Program()
    program.kernel("k", MS, line=stack)
    result = report(program.write(tape), "--view=lines,kernels", *(["--own", own] if own else []))
    assert result["lines"][0]["line"] == result["kernels"][0]["line"] == expected
