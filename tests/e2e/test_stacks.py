"""Stacks at launches, with real interpreters and OpenCL on PoCL."""

import json
import shutil
import sys

import pytest
from support.harness import BUILD, DEPS, ROOT, gputape, need, record, report, run
from support.python_programs import IMPORTS
from support.stacks import (
    KERNELS,
    WITH_KERNELS,
    interpreter,
    launched,
    line_with,
    notes,
    places,
    properties,
    script,
    sources,
)

PROGRAMS = ROOT / "tests" / "stacks"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
NATIVE = ["--stacks", "native"]


def record_script(tape, body, python=sys.executable, env=None, **options):
    path = script(tape.parent, body)
    return record(tape, python, path, env={**WITH_KERNELS, **(env or {})}, **options)


# ---- Python ----


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_are_those_that_python_sees(tape, version):
    program = PROGRAMS / "shapes.py"
    printed = record(tape, interpreter(version), program, need(KERNELS)).stdout
    expected = json.loads(printed.replace("\\udcff", "\\ufffd"))  # exports are valid UTF-8
    launch = ("launch", str(program), line_with(program, "kernels_launch"))
    stacks = [row["frames"] for row in launched(tape)]
    assert len(stacks) == len(expected) > 690
    for stack, callers in zip(stacks, expected, strict=True):
        assert stack == [*map(tuple, callers), launch]
    assert properties(tape)["python.version"].startswith(version.rstrip("t"))


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.14t", "3.15"])
def test_5000_generated_functions_keep_their_own_names(tape, version):
    body = """
        addresses = set()
        for i in range(5000):
            scope = {"launch": launch}
            exec(compile("\\n" * (i % 7) + f"def f{i}(): launch('fast', 0)", "made", "exec"), scope)
            scope[f"f{i}"]()
            addresses.add(id(scope[f"f{i}"].__code__))
            scope.clear()
        print(len(addresses))
    """
    addresses = int(record_script(tape, body, interpreter(version)).stdout)
    assert [places(row)[-1] for row in launched(tape)] == [
        (f"f{i}", i % 7 + 1) for i in range(5000)
    ]
    assert addresses < 2500 or version.endswith("t"), "addresses were not reused"


def test_an_unknown_interpreter_is_recorded_without_stacks(tape):
    record_script(tape, "launch('fast', 0)\n", interpreter("3.9"))
    assert [row["stack"] for row in launched(tape)] == [""]
    assert "Python 3.9" in notes(tape)
    assert "without Python stacks" in " ".join(gputape("report", tape).stdout.split())


def test_stacks_can_be_turned_off(tape):
    record_script(tape, "launch('fast', 0)\n", flags=["--stacks", "none"])
    assert [row["stack"] for row in launched(tape)] == [""]


def test_an_unknown_kind_of_stack_is_refused(tape):
    assert "native" in record(tape, "true", flags=["--stacks", "rust"], status=125).stderr


def test_a_deep_stack_keeps_its_inner_frames_and_says_so(tape):
    body = """
        def descend(n):
            return descend(n - 1) if n else launch('fast', 0)
        descend(510)
        descend(511)
    """
    record_script(tape, body, interpreter("3.13"))
    whole, cut = map(places, launched(tape))
    assert whole == [("<module>", 4)] + [("descend", 3)] * 511
    assert cut == [("(outer frames cut)", 0)] + [("descend", 3)] * 511


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_tape_holds_each_lines_text(tape, tmp_path, newline):
    lines = ["\ufeffimport kernels; kernels.launch('fast', 0)", "if True:"]
    lines += ["\tkernels.launch('fast', 0)  # é ", "kernels.launch('fast', 0)  #" + "é" * 500]
    program = tmp_path / "saved.py"
    program.write_bytes(newline.join(lines).encode())
    record(tape, sys.executable, program, env=WITH_KERNELS)
    program.unlink()
    texts = sources(tape, "saved.py")
    assert texts["<module>", 1] == "import kernels; kernels.launch('fast', 0)"
    assert texts["<module>", 3] == "kernels.launch('fast', 0)  # é"
    assert texts["<module>", 4] == "kernels.launch('fast', 0)  #" + "é" * 186 + "..."


def test_a_file_edited_during_the_run_never_lends_the_wrong_text(tape):
    body = f"""
        import subprocess
        def later():
            launch('fast', 0)
        launch('fast', 0)
        dump = [{str(BUILD / "bin" / "gputape")!r}, 'dump', {str(tape)!r}, '--event', 'frame']
        while not subprocess.run(dump, capture_output=True).stdout:
            pass
        open(__file__, 'w').write('edited\\n' * 20)
        later()
    """
    record_script(tape, body)
    texts = sources(tape)
    assert texts["<module>", 10] == "later()"
    assert not texts["later", 4]


def test_each_recording_from_inside_has_the_stacks_that_it_asks_for(tmp_path):
    body = """
        import gputape
        for number, kind in enumerate(['python', 'none', 'python']):
            with gputape.record(f'{number}.tape', stacks=kind):
                launch('fast', 0)
    """
    run(sys.executable, script(tmp_path, body), env=IMPORTS, cwd=tmp_path)
    stacks = [places(row) for number in range(3) for row in launched(tmp_path / f"{number}.tape")]
    assert stacks == [[("<module>", 5)], [], [("<module>", 5)]]
    assert "python.version" in properties(tmp_path / "2.tape")


def test_forked_children_have_their_own_stacks(tape):
    body = """
        import ctypes, os, kernels
        def work(launches):
            if launches:
                launch('fast', 0)
                wait()
        ctypes.CDLL(str(kernels.BUILD / 'lib' / 'libgputape.so')).gtrt_stack()
        if child := os.fork():
            os.waitpid(child, 0)
        work(True)
    """
    record_script(tape, body)
    rows = launched(tape)
    assert [places(row) for row in rows] == [[("<module>", 10), ("work", 5)]] * 2
    assert rows[0]["pid"] != rows[1]["pid"]


@pytest.mark.parametrize("version", VERSIONS)
def test_daemon_threads_may_take_stacks_while_python_exits(tape, version):
    body = """
        import ctypes, kernels, threading
        spin = ctypes.CDLL(str(kernels.BUILD / 'tests' / 'libstacks_spinner.so'))
        def descend(n):
            return descend(n - 1) if n else spin.take_stacks_for_ever()
        for _ in range(6):
            threading.Thread(target=descend, args=[400], daemon=True).start()
        while spin.spinning_threads() < 6:
            pass
        raise SystemExit(7)
    """
    record_script(tape, body, interpreter(version), {"PYTHONMALLOC": "debug"}, status=7)


def test_memory_stays_flat_with_varying_stacks_60_deep(tape):
    body = """
        import os, random
        def left(path): return step(path)
        def right(path): return step(path)
        def step(path): return (left, right)[path & 1](path >> 1) if path else launch('fast', 0)
        def memory_kb():
            sizes = []
            for pid in os.getpid(), os.getppid():
                status = open(f'/proc/{pid}/status').read()
                sizes.append(int(status.split('RssAnon:')[1].split()[0]))
            return sizes
        paths = [random.getrandbits(29) | 1 << 29 for _ in range(200)]
        for launches in 20_000, 60_000:
            for i in range(launches):
                step(paths[i % 200])
                i % 200 or wait()
            print(*memory_kb())
    """
    early, late = (line.split() for line in record_script(tape, body).stdout.splitlines())
    # Keeping 60 frames of 8 bytes for each launch would add 29 MB.
    assert int(late[0]) - int(early[0]) < 2000, "in the program"
    assert int(late[1]) - int(early[1]) < 10_000, "in the collector"
    assert report(tape)["health"]["operations"] == 80_000
    assert tape.stat().st_size < 80_000 * 20


# ---- PyTorch's autograd threads ----


def test_backward_kernels_belong_to_their_caller(tape):
    program = PROGRAMS / "backward.py"
    python = need(DEPS / "torch" / "bin" / "python")
    record(tape, python, program, need(KERNELS), BUILD / "lib" / "libgputape.so")
    rows = launched(tape)

    def caller(row):
        own = [frame for frame in row["frames"] if frame[1] == str(program)]
        return row["scope"], program.read_text().splitlines()[own[0][2] - 1].partition("# ")[2]

    assert [caller(row) for row in rows] == [
        ("step/first", "first"),
        ("", ""),  # the bystander
        ("second", "second"),
        ("", "no scope"),
        ("checkpoint", "reentrant"),
        ("checkpoint", "reentrant"),
        ("other", "another thread"),
        ("epoch", "old scope"),
        ("grad", "grad"),
    ]
    functions = [function for function, _ in places(rows[0])]
    assert functions.index("_engine_run_backward") < functions.index("Operator.backward")
    assert rows[0]["tid"] != rows[0]["pid"]


# ---- Native ----


def test_native_stacks_have_lines_and_need_no_files_later(tape, tmp_path):
    source = PROGRAMS / "native_stacks.c"
    plugins = [BUILD / "tests" / f"libstacks_plugin_{name}.so" for name in ("first", "other")]
    plugins = [shutil.copy(plugin, tmp_path) for plugin in plugins]
    record(tape, need(BUILD / "tests" / "native_stacks"), *plugins, flags=NATIVE)
    for plugin in tmp_path.glob("*.so"):
        plugin.unlink()
    direct, threaded, deep, first, other = launched(tape)
    expected = [(name, line_with(source, f"in {name} ")) for name in ("main", "outer", "inlined")]
    assert places(direct)[:3] == expected
    assert direct["frames"][0][1] == str(source)
    assert direct["frames"][-1][0] == "kernels_launch"
    assert [function for function, _ in places(threaded)[:3]] == ["in_thread", "outer", "inlined"]
    assert 500 < len(deep["frames"]) <= 512 and deep["frames"][0][0] == "(outer frames cut)"
    assert places(first)[2][0] == "plugin::first()"
    assert places(other)[2][0] == "plugin::other()"


def test_a_stripped_program_gives_offsets_that_addr2line_resolves(tape, tmp_path):
    program, stripped = need(BUILD / "tests" / "native_stacks"), tmp_path / "stripped"
    run(need("strip"), program, "-o", stripped)
    record(tape, stripped, flags=NATIVE, env={"LD_LIBRARY_PATH": BUILD / "tests"})
    offsets = [name.split("+")[1] for name, _ in places(launched(tape)[0]) if "stripped+" in name]
    assert run(need("addr2line"), "-fe", program, offsets[-2]).stdout.startswith("main\n")


def test_native_frames_follow_pythons(tape):
    record_script(tape, "def f(): launch('fast', 0)\nf()\n", flags=NATIVE)
    (row,) = launched(tape)
    assert places(row)[:2] == [("<module>", 3), ("f", 2)]
    assert row["frames"][-1][0] == "kernels_launch"
    assert "PyEval" not in row["stack"] and "libgputape" not in row["stack"]
