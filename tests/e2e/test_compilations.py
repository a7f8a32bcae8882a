"""What the hooks record of real compilers, and of remedies that are already in use."""

import os
from pathlib import Path

from support.harness import DEPS, dump, need, record, run
from support.python_programs import place, script, table


def recorded(tape, environment, source):
    """It must print the same as it does unrecorded. JAX_PYTHON and the like name other versions."""
    default = DEPS / environment / "bin" / "python"
    python = need(Path(os.environ.get(f"{environment.upper()}_PYTHON", default)))
    program = script(tape.parent, source)
    done, bare = record(tape, python, program, flags=["-q"]), run(python, program)
    assert (done.stdout, done.stderr) == (bare.stdout, bare.stderr)
    assert [note["text"] for note in dump(tape, "note") if note["level"]] == []
    assert dump(tape, "tally") == []
    return program


def compilations(tape, function):
    calls = sorted(table(tape, "calls"), key=lambda call: call["start_ns"])
    return [call["attributes"] for call in calls if call["attributes"].get("function") == function]


def changes(tape, function):
    by_turn = {each["again"]: each for each in compilations(tape, function)}
    return [(each.get("changed"), each.get("reason")) for each in by_turn.values()]


def test_torch_says_which_guard_failed_and_what_is_in_use(tape):
    source = """
        import logging, torch, torch.distributed.checkpoint as checkpoint, tempfile, warnings
        logging.disable(), warnings.simplefilter("ignore")
        torch._dynamo.config.recompile_limit = 5

        def scaled(x, by, prompt):  # defined
            return x * by + len(prompt)

        compiled = torch.compile(scaled, backend="eager", dynamic=False)
        for x, by, prompt in [
            (torch.ones(4), 1, "a"), (torch.ones(4), 1, "a"), (torch.ones(6), 1, "a"),
            (torch.ones(6).double(), 1, "a"), (torch.ones(6).double(), 2, "private words"),
            (torch.ones(6).double(), 2, "b"), (torch.ones(7), 2, "b"), (torch.ones(8), 2, "b"),
        ]:
            print(compiled(x, by, prompt).sum())

        torch.utils.data.DataLoader(range(4), num_workers=7)
        for workers in 0, 2, 2:
            print(list(torch.utils.data.DataLoader(range(4), num_workers=workers)))
        with tempfile.TemporaryDirectory() as folder:
            checkpoint.async_save({"x": x}, checkpoint_id=folder).result()
    """
    program = recorded(tape, "torch", source)
    found = compilations(tape, "scaled")
    assert {each["defined_at"] for each in found} == {place(program, "# defined")}
    assert [each.get("limit") for each in found] == [None] * 5 + ["recompile_limit"]
    assert changes(tape, "scaled")[:5] == [
        (None, None),
        ("shape", "tensor 'x' size mismatch at index 0. expected 4, actual 6"),
        ("type", "tensor 'x' dtype mismatch. expected Float, actual Double"),
        ("value", "by == 1"),
        ("value", "prompt == a text"),
    ]
    properties = table(tape, "processes")[0]["properties"]
    assert properties["loader.num_workers"] == "0,2", "the loader with 7 was never read"
    assert properties["loader.pin_memory"] == properties["loader.persistent_workers"] == "False"
    assert properties["checkpoint.asynchronous"] == "thread"
    assert "torch.graphs" not in properties


def test_jax_and_numba_say_what_changed(tape):
    source = """
        import jax, numba, numpy

        def scaled(batch, by, prompt="a"):  # defined
            return batch["x"] * by

        step = jax.jit(scaled, static_argnums=1, static_argnames="prompt")
        for size, kind, by, prompt in [
            (4, "f4", 1.0, "a"), (4, "f4", 1.0, "a"), (4, "f4", 2.0, "a"), (6, "f4", 2.0, "a"),
            (6, "i4", 2.0, "a"), (6, "i4", 2.0, "private words"),
        ]:
            print(step({"x": numpy.ones(size, kind)}, by, prompt=prompt))
        for _ in range(2):
            print(jax.jit(lambda x: x + 1)(1))

        @numba.njit
        def twice(x):
            return 2 * x

        print(twice(1), twice(2), twice(1.5))
    """
    program = recorded(tape, "jax", source)
    found = compilations(tape, "scaled")
    assert [each["again"] for each in found] == [turn for turn in range(5) for _ in range(3)]
    assert {each["defined_at"] for each in found} == {place(program, "# defined")}
    assert changes(tape, "scaled") == [
        (None, None),
        ("static", "the static argument 'by' went from 1.0 to 2.0"),
        ("shape", "the shape of 'batch['x']' went from (4,) to (6,)"),
        ("type", "the type of 'batch['x']' went from float32 to int32"),
        ("static", "the static argument 'prompt' changed"),
    ]
    assert changes(tape, "<lambda>")[1] == ("object", "the function itself changed")
    assert changes(tape, "twice")[1:] == [("type", "the type of 'x' went from int64 to float64")]
