"""Steps from a program's structure, on simulated loops whose number of steps is known."""

import random

import pytest
from support.harness import gputape, report
from support.simulation import DEVICE, MS, OPTIMISER, PAGEABLE, SCRIPT, US, Program
from support.training import (
    PACKAGES,
    backward,
    forward,
    in_package,
    layer_of,
    line,
    train_step,
    update,
)

BORROWED_STACK = 1 << 6


def rows(program, tape, *flags):
    return report(program.write(tape), "--view", "steps", *flags)["steps"]


def counted(program, tape, *flags):
    """The number of steps, their source, and whether they are certain."""
    found = rows(program, tape, *flags)
    (kind,) = {(row["source"], row["certain"]) for row in found}
    return sum(row["count"] for row in found), *kind


def usual(found):
    return max(found, key=lambda row: row["count"])


def load_weights(program, stack=None):
    for _ in range(300):
        program.copy(PAGEABLE, DEVICE, 1 << 20, 20 * US, line=stack)


@pytest.mark.parametrize("seed", range(6))
def test_a_step_has_all_the_batches_of_one_update(tape, seed):
    chance, program = random.Random(seed), Program()
    steps, batches, layers = chance.randint(1, 40), chance.randint(1, 5), chance.randint(1, 30)
    load_weights(program, line(3))
    for _ in range(steps):
        for _ in range(batches):
            forward(program, line(10), layers)
            backward(program, line(11))
        update(program, line(12))
    assert counted(program, tape) == (steps, "optimiser", True)
    assert {row["operations"] for row in rows(program, tape)} == {batches * (2 * layers + 5) + 2}


@pytest.mark.parametrize("between", [False, True], ids=["in a row", "as in a GAN"])
def test_two_optimisers_make_one_step(tape, between):
    program = Program()
    for _ in range(30):
        train_step(program)
        if between:
            forward(program, line(20))
            backward(program, line(21))
        update(program, line(22))
    assert counted(program, tape) == (30, "optimiser", True)


def test_two_optimisers_scopes_make_one_step(tape):
    program = Program()
    for _ in range(9):
        program.kernel("gemm", MS)
        for name in "Muon", "Adam":
            with program.scope(name, OPTIMISER):
                program.kernel("update", 100 * US)
    assert counted(program, tape) == (9, "optimiser", True)


def test_an_optimiser_may_call_the_step_as_a_closure(tape):
    program = Program()
    step = [*line(5), in_package("torch/optim/optimizer.py", "wrapper", 500)]
    for _ in range(12):
        forward(program, [*step, ("closure", SCRIPT, 30)])
        backward(program, [*step, ("closure", SCRIPT, 31)])
        update(program, line(5))
    assert counted(program, tape) == (12, "optimiser", True)


def test_lightning_s_closure_may_add_up_gradients(tape):
    def lightning(module, function):
        return in_package(f"lightning/pytorch/{module}.py", function, 1)

    program, fit = Program(), [*line(5), lightning("loops/fit_loop", "_FitLoop.run")]
    step = in_package("torch/optim/optimizer.py", "wrapper", 500)
    for number in range(1, 13):
        for callers in fit, [*fit, step]:
            closure = [*callers, lightning("loops/optimization/automatic", "Closure.closure")]
            forward(program, closure)
            program.kernel("divide", US, line=closure)
            backward(program, closure)
        update(program, fit)
        if number % 6 == 0:
            forward(program, [*fit, ("on_train_epoch_end", SCRIPT, 30)])
    assert counted(program, tape) == (12, "optimiser", True)
    counts = {row["phase"]: row["count"] for row in report(tape, "--view", "time")["time"]}
    assert (counts["optimizer"], counts["backward"], "evaluation" in counts) == (12, 24, False)


def test_a_copy_that_overtakes_on_another_queue_cuts_no_step(tape):
    program = Program()
    side, upload = program.tape.queue(program.device, 2), program.tape.work("upload", "copy")
    for _ in range(25):
        launch = program.launch(line(9))
        program.thread.operation(launch, upload, side, program.now + US, program.now + 9 * US)
        train_step(program)
    assert program.free - program.now > 10 * MS, "the host is steps ahead"
    assert counted(program, tape) == (25, "optimiser", True)


@pytest.mark.parametrize("same_line", [False, True])
def test_the_program_s_own_evaluation_is_between_steps(tape, same_line):
    program = Program()
    for _ in range(3):
        for _ in range(10):
            train_step(program)
        for _ in range(7):
            forward(program, line(10 if same_line else 40))
            program.kernel("accuracy", 10 * US, line=line(41))
    found = rows(program, tape)
    assert sum(row["count"] for row in found) == 30
    assert max(row["max_ns"] for row in found) < 1.1 * usual(found)["median_ns"]
    time = {row["phase"]: row for row in report(tape, "--view", "time")["time"]}
    assert time["evaluation"]["count"] == 3
    # Ten launches of 100 us make a pass. From one line, the first is like a step's.
    assert time["evaluation"]["busy_ns"] == pytest.approx(21 * MS, abs=1.3 * MS)


def test_a_model_that_each_step_calls_a_varying_number_of_times_evaluates_nothing(tape):
    chance, program = random.Random(1), Program()
    for _ in range(60):
        for _ in range(chance.randint(2, 30)):
            forward(program, line(10), layers=1)
            program.kernel("add", 10 * US, line=line(11))
        backward(program, line(12))
        update(program, line(13))
    time = report(program.write(tape), "--view", "time")["time"]
    assert "evaluation" not in {row["phase"] for row in time}


def test_borrowed_stacks_make_no_evaluations(tape):
    program = Program()
    evaluating = [*line(5), in_package("transformers/trainer.py", "Trainer.evaluate", 4000)]

    def mixed_pass(own, other):
        for position in range(8):
            borrowed = position % 2
            launch = program.launch(
                layer_of(other if borrowed else own), flags=borrowed * BORROWED_STACK
            )
            program.operate(launch, program.tape.work("gemm"), 100 * US)

    for step in range(1, 21):
        mixed_pass(line(10), evaluating if step > 10 else line(10))
        backward(program, line(11))
        update(program, line(12))
        if step % 10 == 0:
            mixed_pass(evaluating, line(10))
    assert counted(program, tape)[0] == 20
    time = {row["phase"]: row for row in report(tape, "--view", "time")["time"]}
    assert (time["evaluation"]["count"], time["evaluation"]["busy_ns"]) == (2, 1600 * US)


# ---- Loops ----


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("layers", [2, 32])
def test_a_model_s_layers_are_no_steps(tape, layers, waits):
    program = Program()
    load_weights(program, line(3))
    for _ in range(40):
        forward(program, line(10), layers)
        if waits:
            program.wait(line(11))
    assert counted(program, tape)[::2] == (40, True)


def test_timed_rounds_of_a_model_are_no_steps(tape):
    program = Program()
    for _ in range(5):
        for _ in range(20):
            forward(program, line(10), layers=6)
        program.wait(line(11))
    assert counted(program, tape)[::2] == (100, True)


def test_one_pass_is_one_step(tape):
    program = Program()
    forward(program, line(10), layers=24)
    assert counted(program, tape) == (1, "model", True)


def test_one_pass_with_no_stacks_is_known_by_its_kernels(tape):
    program = Program()
    program.kernel("embed", 10 * US)
    for _ in range(24):
        for name in "norm", "nvjet_tst_qkv", "flash_fwd_kernel", "nvjet_tst_up":
            program.kernel(name, 100 * US)
    assert counted(program, tape) == (1, "model", False)


@pytest.mark.parametrize("seed", range(5))
def test_passes_through_nothing_but_equal_layers_show_in_the_host_s_pace(tape, seed):
    chance, program = random.Random(seed), Program()
    layers, passes = chance.randint(2, 24), chance.randint(30, 200)
    for _ in range(passes):
        program.pause(6 * US)
        for _ in range(layers):
            program.pause(int(chance.uniform(18, 22) * US))
            program.kernel("gemm", 300 * US, line=layer_of(line(10)))
    assert counted(program, tape) == (passes, "sequence", False)


def test_equal_layers_with_no_sign_of_passes_are_said_to_be_uncertain(tape):
    program = Program()
    for _ in range(300):
        program.kernel("gemm", 300 * US, line=layer_of(line(10)))
    assert "may be a model's layers" in usual(rows(program, tape))["doubt"]
    assert "uncertain" in gputape("report", tape, "--view", "steps").stdout


def test_passes_show_in_the_order_of_like_layers(tape):
    program = Program()
    for _ in range(50):
        for name in "linear", "relu", "linear", "relu", "linear":
            program.kernel(name, 100 * US, line=layer_of(line(10)))
    assert counted(program, tape)[::2] == (50, True)


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("waits", [False, True])
def test_rare_work_does_not_set_the_period(tape, stacks, waits):
    def at(number):
        return [("md", "/src/md.cpp", number)] if stacks else None

    program = Program()
    load_weights(program, at(1))
    for step in range(1000):
        if step % 10 == 0:
            program.kernel("search", 40 * US, line=at(10))
        program.kernel("forces" if step % 100 else "forces_and_energy", 200 * US, line=at(11))
        for _ in range(2):
            program.kernel("transform", 50 * US, line=at(12))
        program.kernel("integrate", 30 * US, line=at(13))
        if step % 100 == 0:
            program.copy(DEVICE, PAGEABLE, 64, 5 * US, line=at(14))
        if waits:
            program.wait(at(15))
    assert counted(program, tape)[0] == pytest.approx(1000, abs=1)


def test_batches_are_steps_and_epochs_are_not(tape):
    program = Program()
    for _ in range(4):
        program.kernel("shuffle", 100 * US, line=line(5, depth=1))
        for _ in range(6):
            program.copy(PAGEABLE, DEVICE, 1 << 20, 50 * US, line=line(7, depth=2))
            program.kernel("step", MS, line=line(8, depth=2))
    assert counted(program, tape) == (24, "loop", True)


def test_work_under_a_condition_is_no_outer_loop(tape):
    program = Program()
    for step in range(200):
        program.kernel("stencil", MS, line=line(5, depth=1))
        program.kernel("edges", 20 * US, line=line(6, depth=1))
        if step % 5 == 0:
            program.kernel("residual", 100 * US, line=line(8, depth=2))
            program.wait(line(8, depth=2))
    assert counted(program, tape) == (200, "loop", True)


@pytest.mark.parametrize("inner", [4, 12])
def test_an_unknown_framework_s_stages_and_layers_are_no_steps(tape, inner):
    program = Program()
    for _ in range(40):
        program.kernel("begin", 20 * US, line=line(5, depth=1))
        for _ in range(inner):
            program.kernel("flux", 300 * US, line=line(7, depth=2))
            program.kernel("sum", 100 * US, line=line(8, depth=2))
        program.kernel("end", 20 * US, line=line(9, depth=1))
    assert counted(program, tape) == (40, "loop", False)
    assert f"in {40 * inner} turns from flux" in " ".join(
        gputape("report", tape, "--view=steps").stdout.split()
    )


def test_a_loop_of_one_line_may_launch_one_kernel_several_times(tape):
    program = Program()
    for _ in range(300):
        for name in "add", "add", "add", "scale", "assign":
            program.kernel(name, 100 * US, line=line(5))
    assert counted(program, tape)[0] == 300


def test_a_loop_to_warm_up_is_counted_and_what_follows_the_last_step_is_not(tape):
    program = Program()
    for number, turns in (5, 3), (9, 50):
        for _ in range(turns):
            for offset, name in enumerate(["a", "b"]):
                program.kernel(name, MS, line=[*line(number), ("step", SCRIPT, 20 + offset)])
        program.wait(line(number + 1))
    program.copy(DEVICE, PAGEABLE, 1 << 30, 90 * MS, line=line(12))
    found = rows(program, tape)
    assert sum(row["count"] for row in found) == 53
    assert max(row["max_ns"] for row in found) < 2.1 * MS


def test_the_main_loop_is_found_after_many_small_ones(tape):
    program = Program()
    for variant in range(300):
        for _ in range(4):
            program.kernel(f"trial {variant}", US)
    for _ in range(2000):
        program.kernel("crack", MS)
        program.kernel("compare", 10 * US)
    assert counted(program, tape)[0] == 2000


def test_every_process_s_steps_are_counted(tape):
    first = Program(pid=1)
    for pid in range(1, 7):
        program = first if pid == 1 else Program(first.tape, pid=pid)
        for _ in range(20):
            program.kernel("a", MS, line=1)
            program.kernel("b", MS, line=2)
    assert counted(first, tape) == (120, "loop", True)


# ---- Tokens ----


def by_name(found):
    names = {row["name"] for row in found}
    return {name: sum(row["count"] for row in found if row["name"] == name) for name in names}


@pytest.mark.parametrize("prefill", ["_prefill", None], ids=["5.x", "4.x"])
def test_generate_has_a_prefill_for_each_request(tape, prefill):
    def frames(*functions):
        return line(5) + [in_package("transformers/generation/utils.py", *f) for f in functions]

    chance, program = random.Random(0), Program()
    lengths = [chance.randint(1, 40) for _ in range(9)]
    for tokens in lengths:
        program.kernel("prepare", US, line=frames(("generate", 1)))
        for token in range(tokens):
            inner = [(prefill, 9)] if prefill and not token else []
            forward(program, frames(("generate", 2), ("_sample", 3), *inner), grid_x=token + 1)
            program.kernel("argmax", US, line=frames(("generate", 2), ("_sample", 4)))
    assert by_name(rows(program, tape)) == {"prefill": 9, "decode": sum(lengths) - 9}
    time = {row["phase"]: row["count"] for row in report(tape, "--view", "time")["time"]}
    assert (time["prefill"], time["decode"]) == (9, sum(lengths) - 9)


def test_a_compiler_s_trials_hide_no_token(tape):
    program, utils = Program(), "transformers/generation/utils.py"
    loop = [*line(5), in_package(utils, "generate", 2), in_package(utils, "_sample", 3)]
    compiled = [*loop, in_package("torch/_dynamo/eval_frame.py", "compile_wrapper", 9)]
    compiling = [*compiled, in_package("torch/_dynamo/convert_frame.py", "_compile", 9)]
    program.kernel("prepare", US, line=loop[:2])
    forward(program, loop)
    for token in range(10):
        program.kernel("argmax", US, line=loop)
        if not token:
            program.kernel("trial", MS, line=compiling)
        program.replay([("fused", MS)] * 3, line=compiled)
    assert by_name(rows(program, tape)) == {"prefill": 1, "decode": 10}


def test_llama_cpp_s_tokens_are_told_by_their_kernels(tape):
    program = Program()

    def native(*functions):
        stack = 0
        for function in functions:
            frame = program.tape.define("frame", function=function, file="/lib/libllama.so.0")
            stack = program.tape.define("stack", parent=stack, frame=frame)
        return stack

    program.stack = lambda functions, _=None: native(*functions)
    for token in range(3 * 17):
        product = "void mul_mat_vec_q<2>()" if token % 17 else "void mul_mat_q<2>()"
        program.copy(PAGEABLE, DEVICE, 64, US, line=["main", "llama_decode", "set"])
        for name in ["rms_norm", product] * 16:
            program.kernel(name, 50 * US, line=["main", "llama_decode", "compute"])
        program.wait(["main", "llama_sampler_sample"])
    assert by_name(rows(program, tape)) == {"prefill": 3, "decode": 48}
    time = {row["phase"]: row["busy_ns"] for row in report(tape, "--view", "time")["time"]}
    assert (time["prefill"], "generation" in time) == (3 * 1601 * US, False)


# ---- --step ----


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stage", (60, "function", True)),
        ("Solver.stage", (60, "function", True)),
        ("train.py:9", (20, "function", True)),
        ("me/train.py:7", (60, "function", True)),
        ("flux", (120, "kernel", True)),
        ("ns::flux", (120, "kernel", True)),
        ("ain.py:9", None),
        ("train.py:90", None),
        ("flu", None),
    ],
)
def test_step_names_a_function_a_line_or_a_kernel(tape, name, expected):
    program = Program()
    for _ in range(20):
        for _ in range(3):
            for _ in range(2):
                stack = [*line(7), ("Solver.stage", SCRIPT, 30)]
                program.kernel("void ns::flux<float>(float*)", MS, line=stack)
            program.kernel("sum", MS, line=line(8))
        program.kernel("end", MS, line=line(9))
    if expected:
        assert counted(program, tape, "--step", name) == expected
    else:
        assert rows(program, tape, "--step", name) == []


def test_a_function_with_nothing_between_its_calls_is_counted_by_its_first_launch(tape):
    program = Program()
    for step in range(300):
        for number, name in enumerate(["a", "b"]):
            program.kernel(name, MS, line=[*line(5), ("step", SCRIPT, 20 + number)])
        if step % 100 == 0:
            program.wait(line(7))
    assert counted(program, tape, "--step", "step") == (300, "function", False)


def test_step_may_name_an_evaluation(tape):
    program = Program()
    for _ in range(4):
        for _ in range(5):
            train_step(program)
        for _ in range(3):
            forward(program, [*line(30), ("validate", SCRIPT, 40)])
            program.wait([*line(30), ("validate", SCRIPT, 41)])
    assert counted(program, tape, "--step", "validate")[0] == 4


def test_own_changes_no_step(tape):
    program = Program()
    for _ in range(10):
        for number in range(3):
            program.kernel("k", MS, line=[*line(5), ("run", f"{PACKAGES}/solver/a.py", number + 1)])
    assert counted(program, tape) == counted(program, tape, "--own", "solver") == (10, "loop", True)
