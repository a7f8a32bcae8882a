"""What back ends get from the runtime: watermarks, and a map of the driver's handles."""

from support.amd import record_hsa
from support.harness import dump, record
from support.opencl import scene


def test_the_watermark_passes_reported_work_and_stops_at_work_that_never_ends(tape):
    record_hsa(tape, "never_ending", timeout=60)
    launches = [call["time"] for call in dump(tape, "call_begin") if call["launch"]]
    assert len(launches) == 4
    # The work is given up when its queue's destruction has waited 2 s.
    later_ns = [mark["time"] - launches[-1] for mark in dump(tape, "watermark")]
    assert later_ns and not any(0 < lead_ns < 1.9e9 for lead_ns in later_ns)

    whole = tape.with_name("whole.tape")
    record_hsa(whole, "three")
    last_launch = max(call["time"] for call in dump(whole, "call_begin") if call["launch"])
    assert max(mark["time"] for mark in dump(whole, "watermark")) > last_launch


def test_a_binary_keeps_its_name_among_many_programs(tape):
    record(tape, *scene("many-programs", 40_000))
    codes = [operation["work"]["code"] for operation in dump(tape, "operation")]
    assert len(codes) == 2 and codes[0] == codes[1]
