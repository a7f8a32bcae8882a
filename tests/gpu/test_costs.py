"""What tracing costs on a real GPU. Run these alone, and with -s to see the figures."""

import time

import pytest
from support.costs import cached_in, costs_in, printed_costs
from support.cuda import PROGRAM, assert_whole
from support.harness import gputape, need, record

pytestmark = pytest.mark.usefixtures("alone")


def test_the_first_recording_measures_what_cupti_is_known_to_cost(tape, tmp_path):
    began = time.monotonic()
    record(tape, need(PROGRAM), "device", "kernels=5", "sync", env=cached_in(tmp_path))
    costs = costs_in(tape, "inputs")
    print(f"\n{time.monotonic() - began:.1f} s", costs)
    assert "missing" not in costs
    assert_whole(tape, operations=5, closed=True)
    # docs/overhead.md has 1.4 us a launch, and about 0.5 us for a node.
    assert 400 < costs["launch"][0] < 5000
    assert 100 < costs["replay_node"][0] < 3000
    assert abs(costs["untraced_node_gap"][0]) < 1000
    record(tape, PROGRAM, "device", "kernels=5", flags=["-f"], env=cached_in(tmp_path))
    assert costs_in(tape) == costs


def test_light_costs_the_device_nothing(tmp_path):
    costs = printed_costs(gputape("calibrate", "--light", env=cached_in(tmp_path)))
    print("\n", costs)
    assert costs["launch"][0] < 1500
    assert abs(costs["node"][0]) < 100
