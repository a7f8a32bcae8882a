"""What tests/opencl/order.c and tests/vulkan/order_scene.c must record, on any driver."""

from support.dependencies import by_width, edges, orderings
from support.harness import BUILD, gputape, need, record
from support.vulkan import SCENES, record_unchanged


def check_opencl_order(tape, env=None):
    record(tape, need(BUILD / "tests" / "opencl_order"), env=env)
    gputape("report", "--strict", tape)
    assert edges(tape, by_width) == [
        ("only 3", "only 1"),
        ("from 4", "up to 2"),
        ("only 4", "host"),
        ("clWaitForEvents", "only 3"),
        ("clWaitForEvents", "nothing"),
        ("only 7", "only 5"),
        ("only 8", "only 5"),
        ("only 8", "only 6"),
        ("from 9", "up to 8"),
    ]
    assert orderings(tape, by_width) == {n: "in turn" if n < 5 else "any" for n in range(1, 10)}


def check_vulkan_order(tape, env=None):
    record_unchanged(tape, SCENES, "order", env=env)
    gputape("report", "--strict", tape)
    found = edges(tape, by_width)
    first = found.index(("vkWaitSemaphores", "nothing"))
    assert found[first : first + 6] == [
        ("vkWaitSemaphores", "nothing"),
        ("vkWaitSemaphores", "up to 1"),
        ("vkWaitForFences", "up to 2"),
        ("vkWaitSemaphores", "up to 3"),
        ("from 4", "host"),
        ("vkDeviceWaitIdle", "context"),
    ]
