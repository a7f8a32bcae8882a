"""CUDA's dependencies, on the stand-ins and on a GPU alike: see tests/cuda/program_order.c."""

import pytest

from support.cuda import PROGRAM, assert_whole, properties
from support.dependencies import by_width, edges, orderings, replays, table
from support.harness import need, operations, record

DIAMOND = {1: set(), 2: {1}, "copy": {2}, 3: {1}, 4: {3, "copy"}}
AROUND = DIAMOND | {5: set(), 6: set(), 1: {5, 6}, 7: {5, 6}, 8: {4, 7, None}}


@pytest.mark.parametrize("flags", [[], ["--light"]], ids=["cupti", "light"])
class OrderOnAnyDriver:
    env = None

    def record(self, tape, flags, *steps):
        record(tape, need(PROGRAM), "device", *steps, flags=flags, env=self.env)
        engine = "light" if flags else "cupti"
        assert {"cuda.engine": engine, "cuda.dependencies": "recorded"}.items() <= (
            properties(tape).items()
        )

    def test_each_wait_names_its_work(self, tape, flags):
        self.record(tape, flags, "waits")
        assert_whole(tape, operations=8)
        assert edges(tape, by_width) == [
            ("from 4", "up to 1"),
            ("cuEventSynchronize", "up to 4"),
            ("from 6", "unknown"),
            ("cuEventQuery", "up to 6"),
            ("cuCtxSynchronize", "context"),
        ]
        (context,) = {row["context"] for row in table(tape, "queues")}
        assert table(tape, "dependencies")[-1]["context"] == context
        in_turn = dict.fromkeys(range(1, 7), "in turn")
        assert orderings(tape, by_width) == in_turn | {7: "legacy", 8: "blocking"}
        rows = {by_width(row): row for row in operations(tape)}
        assert rows[4]["start_ns"] >= rows[1]["end_ns"]

    def test_a_graph_has_its_edges_and_its_capture_none(self, tape, flags):
        self.record(tape, flags, "branches=3")
        assert_whole(tape, operations=3 * (5 + 9))
        assert replays(tape, by_width) == [DIAMOND, AROUND] * 3
        assert edges(tape) == []
