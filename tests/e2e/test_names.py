"""Equal layers fold, distinct kernels never print alike, and XLA's ranges read as JAX's scopes."""

import random
import re

import pytest
from support.harness import DEPS, gputape, need, operations, record, report
from support.python_programs import IMPORTS, PROGRAMS
from support.simulation import MODULE, MS, OPERATOR, SCRIPT, SECOND, US, Program


def tree(tape, *flags):
    return {row["path"]: row for row in report(tape, "--view=tree", *flags)["tree"]}


def outermost(tape, *flags):
    rows = tree(tape, *flags).values()
    return {row["name"]: (row["layers"], row["total_ns"]) for row in rows if row["depth"] == 0}


def run_layer(program, number, part="mlp", duration=MS):
    with (
        program.scope(f"layers.{number}", MODULE),
        program.scope(f"layers.{number}.{part}", MODULE, flops=10),
        program.scope("aten::linear", OPERATOR),
    ):
        program.kernel(f"gemm{number % 2}", duration)


def test_equal_layers_fold_with_all_under_them(tape):
    program = Program()
    for number in 2 * list(range(12)):
        run_layer(program, number)
    rows = tree(program.write(tape))
    inside = "layers.N/layers.N.mlp"
    assert {path: row["operations"] for path, row in rows.items()} == {
        "layers.N": 24,
        inside: 24,
        f"{inside}/aten::linear": 24,
        f"{inside}/aten::linear/gemm0": 12,
        f"{inside}/aten::linear/gemm1": 12,
    }
    assert [rows["layers.N"][key] for key in ("layers", "calls", "flops")] == [12, 24, 240]
    assert len(operations(tape, "--match", inside)) == 24
    assert outermost(tape, "--keep-numbers") == {f"layers.{n}": (None, 2 * MS) for n in range(12)}
    assert tree(tape, "--bottom-up")["gemm0/aten::linear/layers.N.mlp"]["total_ns"] == 12 * MS


def test_a_layer_that_is_slow_or_built_otherwise_stays_apart(tape):
    program = Program()
    for number in range(9):
        part = "experts" if number in (2, 5) else "norm" if number == 8 else "mlp"
        run_layer(program, number, part, 2 * MS if number == 3 else MS)
    assert outermost(program.write(tape)) == {
        "layers.N": (5, 5 * MS),
        "layers.3": (None, 2 * MS),
        "layers.N (like layers.2)": (2, 2 * MS),
        "layers.8": (None, MS),
    }


def test_only_layers_fold(tape):
    program = Program()
    for name in ("layer 0", "layer 1", "size 32", "size 64"):
        with program.scope(name):
            program.kernel("gemm", MS)
    for name, kernel in (("fc1", "gemm"), ("fc2", "gemm"), ("net.0", "gemm"), ("net.1", "relu")):
        with program.scope(name, MODULE):
            program.kernel(kernel, MS)
    names = set(outermost(program.write(tape)))
    assert names == {"layer N", "size 32", "size 64", "fc1", "fc2", "net.0", "net.1"}


def test_a_real_model_s_layers_fold(tape):
    python = need(DEPS / "torch/bin/python")
    record(tape, python, PROGRAMS / "llama.py", "generate", flags=["-q", "--torch"], env=IMPORTS)
    rows = [row for row in tree(tape).values() if re.fullmatch(r"model.layers.\w+", row["name"])]
    # 3 requests of 5 tokens, through 3 layers. On a loaded machine a layer may well be slow.
    assert sum(row["calls"] for row in rows) == 3 * 5 * 3
    assert sum(row["layers"] or 1 for row in rows) == 3


def printed_names(tape, width, *command):
    """The column `name` of a table's first rows."""
    lines = gputape(*command, tape, env={"COLUMNS": width}).stdout.splitlines()
    heading = next(at for at, line in enumerate(lines) if line.endswith(" name"))
    rows = [line for line in lines[heading + 1 :] if re.match(r" +[\d.]+ [mu]s ", line)]
    return [line[lines[heading].rindex("name") :].strip() for line in rows]


def similar_names(chance):
    def some(*words):
        return chance.choice(words)

    return {
        some(
            f"void {some('a', 'b::c')}::run<Policy<Deep<Deeper<Deepest<{some('X', 'Y', 1, 2)}>>>>, "
            f"f()::{{lambda()#{some(1, 2)}}}>({some('int', 'float*')})",
            f"sm90_gemm_{'long_' * some(1, 30)}{some('a', 'b', 'é')}_{'tail_' * some(1, 30)}7",
            f"{'x' * 300}{some(1, 2, 3)}",
            some("k", "k#1", "k ", "sm#2", "run [a]"),
        )
        for _ in range(60)
    }


@pytest.mark.parametrize("width", [20, 41, 60, 80, 133, 400])
def test_distinct_kernels_never_print_alike(tape, width):
    program, names = Program(), sorted(similar_names(random.Random(width)) - {"k "})
    for name in names:
        program.kernel(name, MS)
    printed = printed_names(program.write(tape), width, "report", "--view=kernels", "--top=all")
    assert len(set(printed)) == len(printed) == len(names)


def test_names_that_would_print_alike_show_where_they_differ(tmp_path):
    name = "void run<Launch<For<Policy<Range<advect::{}>>>>>(Launch<For<Policy>>)"
    for tape, duration in (("before", MS), ("after", 2 * MS)):
        program = Program()
        for side in 40 * ["North", "South"]:
            program.kernel(name.format(side), duration)
        program.write(tmp_path / tape)
    printed = printed_names(tmp_path / "after", 150, "report", "--view=kernels")
    assert printed == [f"run<Launch<For<Policy>>> [{side}]" for side in ("North", "South")]
    for flags in ([], ["--markdown"]):
        shown = gputape("diff", tmp_path / "before", tmp_path / "after", *flags).stdout
        assert "North" in shown and "South" in shown


# ---- XLA, with names and attributes as JAX 0.11 gives them ----

FLAX = "/venv/lib/python3.12/site-packages/flax/linen/linear.py"
SOURCES = f"""TSL:
- {SCRIPT}:16:21[step]
-- {SCRIPT}:4:9[decay] mul
- {SCRIPT}:15:18[step.&lt;locals&gt;.&lt;lambda&gt;]
-- {SCRIPT}:10:80[Net.__call__]
--- {FLAX}:287:8[Dense.__call__] dot_general
"""


class Xla(Program):
    def ranges(self, *names):
        """Opens them, and returns a function that closes them."""
        serials = [next(self.tape.serials) for _ in names]
        for name, serial in zip(names, serials, strict=True):
            self.thread.emit("range_begin", name=f"TSL:{name}", time=self.now, range=serial)
        return lambda: [
            self.thread.emit("range_end", time=self.now, range=s) for s in serials[::-1]
        ]

    def under(self, *names, kernel="k", line=None, **attributes):
        close = self.ranges(*names)
        self.attributes(0, attributes)
        self.kernel(kernel, MS, line=line)
        close()


STEP = "XlaModule:#hlo_module=jit_step,program_id=7#"
PRODUCT = "Thunk:#name=jit(step)/mlp/dot_general,hlo_op=custom-call.1,unique_hlo_op_id=9#"


@pytest.mark.parametrize(
    ("ranges", "path"),
    [
        ([STEP, PRODUCT], "jit(step)/mlp/dot_general"),
        ([STEP, "Thunk:#hlo_op=command_buffer_1#", PRODUCT], "jit(step)/mlp/dot_general"),
        ([STEP, "Thunk:#name=jit(step),hlo_op=loop_add_fusion.2#"], "jit(step)/loop_add_fusion"),
        ([STEP, "Thunk:#hlo_op=copy.3#"], "jit(step)/copy"),
        (
            [
                "XlaModule:#prefix=jit(<lambda>)/jit(main),hlo_module=jit__lambda_,program_id=7#",
                "Thunk:#name=jit(fft)/fft[lengths=(4, 4) a/b],hlo_op=fft.1.0#",
            ],
            "jit(<lambda>)/jit(fft)/fft",
        ),
        (["XlaCompile:#module=jit_step#", "XlaPass:#name=dce,module=x#"], "compile jit(step)/dce"),
        (["XlaModule:#", "Thunk:#"], "autotuning//"),
        (["Thunk of mine"], "TSL:Thunk of mine"),
    ],
)
def test_xla_s_ranges_read_as_jax_s_scopes(tape, ranges, path):
    program = Xla()
    program.under(*ranges)
    assert [row["scope"] for row in operations(program.write(tape))] == [path]


def test_a_compiled_kernel_has_the_lines_that_it_was_traced_from(tape):
    program = Xla()
    close = program.ranges(STEP, "Thunk:#hlo_op=command_buffer_1#")
    close_product = program.ranges(PRODUCT)
    program.attributes(0, {"Source locations": SOURCES})
    program.capture(1, line=25)
    close_product()
    program.replay([("replayed", MS)], line=25)
    close()
    program.under(STEP, PRODUCT, kernel="plain", line=25, **{"Source locations": SOURCES})
    program.kernel("after", US, line=26)
    gputape("export", program.write(tape), "-o", copy := tape.with_name("copy.tape"))
    stack = [f"train ({SCRIPT}:25)", f"step.<locals>.<lambda> ({SCRIPT}:15)"]
    stack += [f"Net.__call__ ({SCRIPT}:10)", f"Dense.__call__ ({FLAX}:287)"]
    traced = ("jit(step)/mlp/dot_general", ";".join(stack))
    for each in (tape, copy):
        assert {row["name"]: (row["scope"], row["stack"]) for row in operations(each)} == {
            "replayed": traced,
            "plain": traced,
            "after": ("", f"train ({SCRIPT}:26)"),
        }
    assert report(tape)["kernels"][0]["line"] == f"{SCRIPT}:10"
    assert SCRIPT not in gputape("report", tape, "--view=all", "--json", "--redact").stdout


def test_xla_s_autotuning_is_set_apart(tape):
    program = Xla()
    main, program.thread = program.thread, program.tape.thread(program.thread.process, tid=2)
    for _ in range(5):
        program.under("XlaModule:#hlo_module=gemm_fusion.3#", "Thunk:#hlo_op=gemm_fusion.3#")
        program.kernel("stream_executor::gpu::RedzoneAllocatorKernelImpl()", MS)
    program.thread = main
    program.under(STEP, PRODUCT)
    kernels = report(program.write(tape))["kernels"]
    assert [(row["count"], row["autotuning_count"]) for row in kernels] == [(1, 5), (0, 5)]
    assert "Redzone" not in gputape("report", tape, "--view=kernels,tree").stdout


def test_a_later_segment_knows_what_xla_captured(tape):
    program = Xla()
    for step in range(6):
        close = program.ranges(STEP, "Thunk:#hlo_op=command_buffer#")
        if not step:
            close_product = program.ranges(PRODUCT)
            program.capture(1)
            close_product()
        program.replay([("k", MS)])
        close()
        program.now += SECOND
        program.tape.emit("drained", time=program.now)
    program.tape.write(tape, segment_ns=SECOND)
    assert len(gputape("dump", tape, "--segments").stdout.splitlines()) > 3
    for flags, count in (([], 6), (["--from", "4.5s"], 2)):
        scopes = [row["scope"] for row in operations(tape, *flags)]
        assert scopes == ["jit(step)/mlp/dot_general"] * count
