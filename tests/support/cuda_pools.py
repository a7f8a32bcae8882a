"""Tests of Python's pools on CUDA that hold on the stand-ins and on a GPU alike."""

import sys

import pytest

from support.cuda import assert_whole
from support.harness import BUILD, need, record, run
from support.python_programs import IMPORTS, PROGRAMS


class PoolsOnAnyDriver:
    env = None

    @pytest.mark.parametrize("inside", [False, True], ids=["launched", "inside"])
    @pytest.mark.parametrize(
        ("method", "end"), [("fork", "close"), ("fork", "terminate"), ("spawn", "terminate")]
    )
    def test_a_pool_keeps_all_its_kernels(self, tape, method, end, inside):
        steps = need(BUILD / "tests" / "libcuda_steps.so")
        env = {**(self.env or {}), **IMPORTS, "CUDA_STEPS": steps}
        command = sys.executable, PROGRAMS / "cuda_pool.py", method, end
        run(*command, tape, env=env) if inside else record(tape, *command, env=env)
        assert_whole(tape, operations=20 + 7 * (method == "spawn"))
