"""Real Python, PyTorch, JAX and transformers, with kernels on PoCL: each fault is named.

A busy machine adds findings of its own, so these look for one among them."""

import sys

import pytest
from support.harness import DEPS, need, record, report
from support.python_programs import IMPORTS, PROGRAMS, place, record_python

PLAIN, TORCH = PROGRAMS / "host_faults.py", PROGRAMS / "torch_faults.py"


def python_of(environment):
    return need(DEPS / environment / "bin" / "python")


def recorded(tape, program, *arguments):
    python = sys.executable if program == PLAIN else python_of("torch")
    record(tape, python, program, *arguments, env=IMPORTS, flags=["-q"])
    result = report(tape)
    assert sum(row["total_ns"] for row in result["idle"]) == result["devices"][0]["idle_ns"]
    return result


def findings(result):
    return {row["cause"]: row for row in result["advice"]}


def test_two_sleeps_share_each_gap(tape):
    rows = recorded(tape, PLAIN, "two_sleeps")["idle"]
    first, second = (
        sum(row["total_ns"] for row in rows if row["function"] == function)
        for function in ("write_metrics", "read_shard")
    )
    assert first / second == pytest.approx(2, rel=0.35)


def test_a_sleep_is_seen_though_no_look_finds_its_thread_awake(tape):
    rows = [row for row in recorded(tape, PLAIN, "naps")["idle"] if row["cause"] == "no_launch"]
    assert rows[0]["function"] == "read_shard" and rows[0]["count"] >= 48


def test_a_thread_that_holds_the_gil(tape):
    finding = findings(recorded(tape, PLAIN, "hog"))["gil"]
    assert (finding["kind"], finding["line"]) == ("gil", place(PLAIN, "# holds"))


def test_a_crowded_processor(tape):
    result = recorded(tape, PLAIN, "crowded")
    if result["idle"][0]["host_queued_share"] is None:
        pytest.skip("this kernel does not say how long a thread waited for a processor")
    assert result["advice"][0]["cause"] == "processor"


@pytest.mark.parametrize("name", ["queue_server", "bare_queue_server", "socket_server"])
def test_a_quiet_server_is_not_starved(tape, name):
    result = recorded(tape, PLAIN, name)
    assert result["idle"][0]["cause"] == "no_requests"
    assert not findings(result).keys() & {"host_code", "wait"}


def test_the_same_queue_with_a_slow_producer_is(tape):
    finding = findings(recorded(tape, PLAIN, "slow_producer"))["host_code"]
    assert finding["function"] == "spin"
    assert place(PLAIN, "# waits for a job").rpartition("/")[2] in finding["evidence"]


def test_a_loader_with_no_workers(tape):
    finding = findings(recorded(tape, TORCH, "no_workers"))["data"]
    assert finding["line"] == place(TORCH, "# reads") and "num_workers" in finding["remedy"]


def test_a_loader_with_a_slow_worker(tape):
    finding = findings(recorded(tape, TORCH, "one_worker"))["data"]
    assert finding["line"] == place(TORCH, "# reads") and "num_workers" not in finding["remedy"]


def test_torch_compiles_again(tape):
    finding = findings(recorded(tape, TORCH, "recompiles"))["compilation"]
    assert (finding["line"], finding["count"]) == (place(TORCH, "# compiles"), 4)
    assert finding["compiled"] == "project" and "dynamic=True" in finding["remedy"]


def test_jax_compiles_again(tape):
    source = """
        import jax, kernels
        step = jax.jit(lambda x, scale: x * scale, static_argnums=1)
        for i in range(100):
            step(1.0, i // 20)  # compiles
            kernels.launch("gemm", 200)
            kernels.wait()
    """
    record_python(tape, source, python=python_of("jax"))
    finding = findings(report(tape))["compilation"]
    assert (finding["line"], finding["count"]) == (place(tape.with_name("program.py"), "# comp"), 4)
    assert finding["reason"] == "the static argument 'scale' went from 3 to 4"


@pytest.mark.parametrize(("name", "count"), [("saves_often", 3), ("saves_once", None)])
def test_checkpoints_are_a_finding_but_one_is_not(tape, name, count):
    result = recorded(tape, TORCH, name)
    assert findings(result).get("checkpoint", {}).get("count") == count
    assert not any("workers" in row["remedy"] for row in result["advice"])


def test_generate_with_a_static_cache_is_not_told_to_use_one(tape):
    remedies = " ".join(
        row["remedy"]
        for row in recorded(tape, PROGRAMS / "llama.py", "generate", "static")["advice"]
    )
    assert "The cache is static" in remedies
    assert "reduce-overhead" not in remedies and "cache_implementation" not in remedies
