"""Lines in the cells of a real Jupyter kernel, and of IPython in a terminal."""

import sys

import pytest
from support.harness import record, report, run
from support.python_programs import IMPORTS, script

# Runs its arguments as cells. The kernel's sockets are files in the present folder.
FRONT_END = """
    import sys
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", ip="kernel", connection_file="kernel.json")
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)
    for cell in sys.argv[1:]:
        assert client.execute_interactive(cell, timeout=120)["content"]["status"] == "ok"
    manager.shutdown_kernel()
"""
HELPER = 'import kernels\ndef step():\n    kernels.launch("gemm", 100)  # größe'
WORK = 'step()\nkernels.launch("fast", 0) or dict(token="abc")\nkernels.wait()'
LINES = {
    "Cell In[1]:3": 'kernels.launch("gemm", 100)  # größe',
    "Cell In[3]:2": 'kernels.launch("fast", 0) or dict(token="***")',
}


@pytest.fixture
def options(tmp_path):
    private = dict.fromkeys(("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"), tmp_path)
    return {"cwd": tmp_path, "env": {**IMPORTS, **private}}


def lines(tape):
    rows = report(tape, "--view", "lines")["lines"]
    return {row["line"]: row["source"] for row in rows}


def test_a_recorded_kernel_s_lines_name_their_cells(tape, tmp_path, options):
    record(tape, sys.executable, script(tmp_path, FRONT_END), HELPER, "pass", WORK, **options)
    assert lines(tape) == LINES


def test_a_recording_from_inside_knows_the_cells_before_it(tape, tmp_path, options):
    begin = f"import gputape; recording = gputape.record({str(tape)!r})"
    cells = [HELPER, begin, WORK, "recording.stop()"]
    run(sys.executable, script(tmp_path, FRONT_END), *cells, **options)
    assert lines(tape) == LINES


def test_ipython_in_a_terminal(tape, tmp_path, options):
    shell = """
        import sys
        from IPython.terminal.interactiveshell import TerminalInteractiveShell

        shell = TerminalInteractiveShell.instance(simple_prompt=True)
        for cell in sys.argv[1:]:
            shell.run_cell(cell, store_history=True).raise_error()
    """
    record(tape, sys.executable, script(tmp_path, shell), HELPER, "pass", WORK, **options)
    assert lines(tape) == LINES
