"""What the sampler records of real threads and processes. Programs time themselves, and shares
have wide margins, since the machine may be loaded."""

import ctypes
import json
import statistics
import sys
import textwrap
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from support.harness import BUILD, DEPS, ROOT, dump, gputape, need, record, report, run
from support.python_programs import IMPORTS
from support.stacks import KERNELS, WITH_KERNELS, interpreter, launched, line_with, notes

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
HEAD = """\
import json, os, subprocess, sys, threading, time
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
def touch():
    import kernels
    kernels.launch("fast", 0)
    kernels.wait()
"""


def program(folder, body):
    need(KERNELS)
    path = folder / "program.py"
    path.write_text(HEAD + textwrap.dedent(body))
    return path


def samples_of(tape):
    """Each stack is a list of frames, outermost first."""
    stacks, samples = {None: []}, []
    for entry in dump(tape):
        if entry["event"] == "stack":
            stacks[entry["id"]] = [*stacks[(entry["parent"] or {}).get("id")], entry["frame"]]
        elif entry["event"] == "host_sample":
            for field in "stack", "native", "holder_stack":
                entry[field] = stacks[(entry[field] or {}).get("id")]
            samples.append(entry)
    return samples


def profile(tape, body, python=sys.executable, env=None, **options):
    """The samples, and what the program printed."""
    path = program(tape.parent, body)
    done = record(tape, python, path, env={**WITH_KERNELS, **(env or {})}, **options)
    return samples_of(tape), done.stdout


def functions(stack):
    return [frame["function"] for frame in stack]


def within(samples, function, field="stack"):
    return [sample for sample in samples if function in functions(sample[field])]


def seconds(samples, field="period_ns"):
    return sum(sample[field] for sample in samples) / 1e9


def end_of(sample):
    return sample["time"] - sample["late_ns"]


def pids(samples):
    return {sample["thread"]["process"]["pid"] for sample in samples}


def commonest_path(samples):
    return Counter(";".join(functions(sample["stack"])) for sample in samples).most_common(1)[0][0]


def has_perf():
    """Asks the kernel for a software clock of this thread's own user code."""
    wanted = (ctypes.c_uint64 * 16)(128 << 32 | 1, 1, 0, 0, 0, 0b1100000)
    number = {"x86_64": 298, "aarch64": 241}[run("uname", "-m").stdout.strip()]
    return ctypes.CDLL(None).syscall(number, wanted, 0, -1, -1, 0) >= 0


STATES = """
    def importing(): time.sleep(0.3)
    def sleeper(): time.sleep(0.3)
    def spinner(): spin(0.3)
    def hog():
        while not over: pass
    def victim():
        end = time.perf_counter() + 0.5
        while time.perf_counter() < end: time.sleep(0)
    importing()
    touch()
    sleeper()
    spinner()  # spinning
    over = False
    sys.setswitchinterval(0.05)
    thread = threading.Thread(target=hog)
    thread.start()
    victim()
    over = True
    thread.join()
    print(thread.native_id)
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_each_state_is_seen_at_its_line(tape, version):
    samples, hog = profile(tape, STATES, interpreter(version))
    for resting in within(samples, "importing"), within(samples, "sleeper"):
        assert 0.2 < seconds(resting) < 0.5
        assert seconds(resting, "cpu_ns") < 0.05
    spinning = within(samples, "spinner")
    assert seconds(spinning, "cpu_ns") + seconds(spinning, "queued_ns") > 0.2
    path = tape.parent / "program.py"
    assert [(f["function"], f["line"]) for f in spinning[len(spinning) // 2]["stack"]] == [
        ("<module>", line_with(path, "# spinning")),
        ("spinner", line_with(path, "def spinner")),
        ("spin", line_with(path, "< end: pass")),
    ]
    waiting = [sample for sample in within(samples, "victim") if sample["gil_ns"]]
    if version.endswith("t"):
        assert not waiting
        return
    assert seconds(waiting, "gil_ns") > 0.25
    blamed = [s for s in within(waiting, "hog", "holder_stack") if s["holder"]["tid"] == int(hog)]
    assert seconds(blamed) > 0.7 * seconds(waiting)


def test_spans_fill_each_threads_life_from_the_start(tape):
    samples, _ = profile(tape, STATES)
    by_thread = defaultdict(list)
    for sample in samples:
        by_thread[sample["thread"]["id"]].append(sample)
    for spans in by_thread.values():
        assert all(end_of(a) == end_of(b) - b["period_ns"] for a, b in pairwise(spans))
    (start,), (end,) = dump(tape, "process_start"), dump(tape, "process_end")
    main = by_thread[dump(tape, "call_begin")[0]["on_thread"]["id"]]
    assert 0 <= start["time"] - start["age_ns"] < 0.2e9 < start["age_ns"]
    assert seconds(main) > 0.9 * (end["time"] - start["time"] + start["age_ns"]) / 1e9
    assert report(tape)["health"]["notes"] == []


def test_a_blocked_thread_says_what_it_waits_for(tape):
    body = """
        touch()
        def pipe(): subprocess.Popen(["sleep", "0.2"], stdout=subprocess.PIPE).stdout.read()
        def lock(): threading.Event().wait(0.2)
        def nap(): time.sleep(0.2)
        def child(): subprocess.run(["sleep", "0.2"])
        pipe(), lock(), nap(), child()
    """
    samples, _ = profile(tape, body)
    for function, flag in {"pipe": 16, "lock": 32, "nap": 64, "child": 256}.items():
        longest = max(within(samples, function), key=lambda sample: sample["period_ns"])
        assert longest["flags"] & ~15 == flag, function


def test_a_busy_loop_on_a_loaded_processor_waits_for_it(tape):
    body = """
        touch()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
        def crowded(): spin(1)
        began = time.thread_time()
        crowded()
        print(time.thread_time() - began)
        for rival in rivals: rival.kill()
    """
    samples, ran = profile(tape, body)
    crowded = within(samples, "crowded")
    assert seconds(crowded, "cpu_ns") == pytest.approx(float(ran), abs=0.12)
    assert seconds(crowded, "queued_ns") > 0.6


def test_a_crowd_of_threads_is_looked_at_less_often_than_the_one_that_launches(tape):
    body = """
        touch()
        def helper(depth):
            return helper(depth - 1) if depth else [time.sleep(0.01) for _ in range(200)]
        def launcher(): spin(1.5)
        sys.setswitchinterval(1)
        for _ in range(100): threading.Thread(target=helper, args=[30], daemon=True).start()
        launcher()
    """
    samples, _ = profile(tape, body)
    waits = Counter(
        sample["thread"]["id"] for sample in within(samples, "helper") if sample["gil_ns"]
    )
    assert len(waits) == 100
    assert len(within(samples, "launcher")) > 3 * statistics.median(waits.values())


def test_native_frames_of_a_blocked_and_a_running_thread(tape):
    record(tape, need(BUILD / "tests" / "host_work"))
    samples = samples_of(tape)
    dozing = max(within(samples, "doze"), key=lambda sample: sample["period_ns"])
    main, doze, call = dozing["stack"]
    source = ROOT / "tests" / "stacks" / "host_work.c"
    assert (main["function"], doze["line"]) == ("main", line_with(source, "dozing"))
    assert "nanosleep" in call["function"]
    computing = within(samples, "compute")
    if has_perf():
        assert seconds(computing, "cpu_ns") > 0.25
        assert commonest_path(computing) == "main;compute;grind"
    else:
        assert not computing


def test_native_frames_continue_the_python_line_that_called_them(tape):
    body = """
        import ctypes
        touch()
        def caller(): ctypes.CDLL(None).usleep(1000000)
        caller()
    """
    samples, _ = profile(tape, body)
    sample = max(within(samples, "usleep", "native"), key=lambda sample: sample["period_ns"])
    assert functions(sample["stack"]) == ["<module>", "caller"]
    assert functions(sample["native"])[:2] == ["<module>", "caller"]
    assert not any("PyEval" in function for function in functions(sample["native"]))


LOADER = """
    import torch
    class Slow(torch.utils.data.Dataset):
        def __len__(self): return 8
        def __getitem__(self, index):
            time.sleep(0.2)
            return os.getpid()
    if __name__ == "__main__":
        touch()
        loader = torch.utils.data.DataLoader(Slow(), num_workers=2, multiprocessing_context=%r)
        print(json.dumps([int(pid) for pid in loader]))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loaders_workers_are_sampled(tape, method):
    samples, printed = profile(tape, LOADER % method, need(DEPS / "torch" / "bin" / "python"))
    loading = within(samples, "Slow.__getitem__")
    assert pids(loading) == set(json.loads(printed))
    assert 1.2 < seconds(loading) < 2.2
    assert len(launched(tape)) == 1


def test_processes_that_are_nobodys_workers_stay_out(tape):
    path = program(tape.parent, "touch()\nsubprocess.run(['true'])\nprint(os.getpid())")
    line = f"{sys.executable} -c 'import time; time.sleep(0.3)'; sleep 0.1; {sys.executable} {path}"
    pid = int(record(tape, "sh", "-c", line, env=WITH_KERNELS).stdout)
    assert {process["pid"] for process in dump(tape, "process")} == {pid}
    assert pids(samples_of(tape)) == {pid}


def test_a_recording_from_inside_has_its_own_time_and_its_workers(tape):
    body = f"""
        import gputape, multiprocessing
        def before(): time.sleep(0.2)
        def during(): time.sleep(0.2)
        def work(): time.sleep(0.7)
        before()
        with gputape.record({str(tape)!r}):
            touch()
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
            during()
    """
    paths = f"{IMPORTS['PYTHONPATH']}:{WITH_KERNELS['PYTHONPATH']}"
    run(sys.executable, program(tape.parent, body), env={**WITH_KERNELS, "PYTHONPATH": paths})
    samples = samples_of(tape)
    assert not within(samples, "before")
    assert 0.12 < seconds(within(samples, "during")) < 0.35
    assert seconds(within(samples, "work")) > 0.4
    start = dump(tape, "process_start")[0]
    assert start["time"] - start["age_ns"] < -0.19e9


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13", "3.14t"])
def test_frames_and_threads_that_vanish_give_no_false_stack(tape, version):
    body = """
        touch()
        def churn():
            for i in range(20):
                scope = {}
                exec("def made(n): return n and sum(made(n - 1) for _ in [0])", scope)
                scope["made"](i * 5)
        def deep(n): return deep(n - 1) if n else spin(0.15)
        end = time.perf_counter() + 0.7
        while time.perf_counter() < end:
            threads = [threading.Thread(target=churn) for _ in range(4)]
            for thread in threads: thread.start()
            churn()
            for thread in threads: thread.join()
        deep(700)
    """
    path = program(tape.parent, body)
    record(tape, interpreter(version), path, env=WITH_KERNELS)
    stacks = [functions(sample["stack"]) for sample in samples_of(tape)]
    made = [stack for stack in stacks if "made" in stack]
    assert made
    assert all(stack[stack.index("made") - 1] == "churn" for stack in made)
    assert ["(outer frames cut)", *["deep"] * 510, "spin"] in stacks


def test_the_program_has_no_thread_of_the_samplers(tape):
    body = """
        time.sleep(0.1)
        print(len(os.listdir("/proc/self/task")))
        touch()
    """
    assert profile(tape, body)[1] == "1\n"


def test_memory_is_read_through_its_file_where_a_sandbox_refuses_the_call(tape):
    samples, _ = profile(tape, STATES, env={"LD_PRELOAD": BUILD / "tests" / "libstacks_sandbox.so"})
    assert seconds(within(samples, "sleeper")) > 0.2


BARE_PROC = BUILD / "tests" / "libstacks_bare_proc.so"


def test_where_the_kernel_tells_less_the_rest_is_not_known(tape):
    profile(tape, STATES, env={"LD_PRELOAD": BARE_PROC, "BARE_PROC": "/schedstat /syscall"})
    rows = {row["function"]: row for row in report(tape, "--view", "host")["host"][::-1]}
    assert rows["sleeper"]["blocked_ns"] > 0.2e9 < rows["spin"]["on_cpu_ns"]
    assert (rows["victim"]["gil_wait_ns"], rows["victim"]["cpu_wait_ns"]) == (None, None)
    assert "GIL counts as blocked" in " ".join(
        gputape("report", tape, "--view", "host").stdout.split()
    )


def test_memory_that_may_not_be_read_gives_states_and_a_warning(tape):
    preloaded = f"{BARE_PROC} {BUILD / 'tests' / 'libstacks_sandbox.so'}"
    samples, _ = profile(tape, SHORT, env={"LD_PRELOAD": preloaded, "BARE_PROC": "/mem"})
    assert seconds(samples) > 0.6
    assert not within(samples, "sleeper")
    assert "ptrace_scope" in notes(tape)


SHORT = "touch()\ndef sleeper(): time.sleep(0.6)\nsleeper()\n"


def test_without_samples_the_start_is_still_known(tape):
    assert profile(tape, SHORT, flags=["--samples", "off"])[0] == []
    (start,) = dump(tape, "process_start")
    assert start["age_ns"] > 0


def test_without_stacks_only_states_are_kept(tape):
    samples, _ = profile(tape, SHORT, flags=["--stacks", "none"])
    assert seconds(samples) > 0.6
    assert dump(tape, "frame") == []


def test_nothing_is_sampled_while_paused(tape):
    assert profile(tape, SHORT, flags=["--paused"])[0] == []


def test_a_sampled_recording_has_samples_only_in_its_windows(tape):
    samples, _ = profile(tape, SHORT.replace("0.6", "1.5"), flags=["--sample", "25%"])
    assert 0.1 < seconds(within(samples, "sleeper")) < 0.75


def test_a_flight_recorder_keeps_the_last_samples(tmp_path):
    path = program(tmp_path, "def old(): time.sleep(0.3)\ntouch()\nold()\nspin(2.5)\n")
    folder = tmp_path / "flight"
    record(folder, sys.executable, path, flags=["--keep", "1s"], env=WITH_KERNELS)
    samples = [s for kept in folder.glob("*.segment") for s in samples_of(kept)]
    assert seconds(within(samples, "spin")) > 0.7
    assert not within(samples, "old")
