"""gputape/gpu.h for scripts under `record`, with a made-up device clock that follows the host's."""

import ctypes as c
import os
import time

NO_QUERY = 0xFFFFFFFF


class Options(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("device_name", c.c_char_p),
        ("queue_name", c.c_char_p),
        ("period_ns", c.c_double),
        ("valid_bits", c.c_uint32),
        ("max_zones", c.c_uint32),
        ("frames_in_flight", c.c_uint32),
        ("flags", c.c_uint32),
        ("from_a_later_release", c.c_uint64),
    ]


SIGNATURES = {
    "destroy": (None,),
    "calibrate": (None, c.c_uint64, c.c_int64, c.c_uint64),
    "frame_begin": (c.c_uint64,),
    "zone_begin": (c.c_uint32, c.c_char_p),
    "zone_end": (c.c_uint32,),
    "pass": (c.c_uint32, c.c_char_p),
    "submit": (None,),
    "after_submit": (None,),
    "frame_end": (c.c_uint32,),
    "frame_resolve": (None, c.c_uint64, c.POINTER(c.c_uint64), c.c_size_t),
    "plot": (None, c.c_char_p, c.c_double, c.c_char_p),
}


class Gpu:
    def __init__(self, **options):
        self.library = c.CDLL(os.environ["GPUTAPE_RUNTIME"], use_errno=True)
        self.library.gputape_gpu_create.restype = c.c_void_p
        chosen = Options(**{"size": c.sizeof(Options), **options})
        self.handle = self.library.gputape_gpu_create(c.byref(chosen))
        self.errno = c.get_errno()
        self.period_ns, self.bits = chosen.period_ns or 1, chosen.valid_bits or 64
        self.set_clock(10**12)

    def call(self, name, *arguments):
        function = self.library[f"gputape_gpu_{name}"]
        function.restype, *parameters = SIGNATURES[name]
        function.argtypes = [c.c_void_p, *parameters]
        return function(self.handle, *arguments)

    def set_clock(self, ticks, at_ns=None):
        self.known = (ticks, at_ns or time.monotonic_ns())

    def ticks(self, time_ns):
        return (self.known[0] + round((time_ns - self.known[1]) / self.period_ns)) % 2**self.bits

    def calibrate(self):
        now_ns = time.monotonic_ns()
        self.call("calibrate", self.ticks(now_ns), now_ns, 0)

    def encode(self, *zones):
        """Each is (name, start, end, *inner zones), in microseconds after the submit."""
        times = {}

        def add(name, start, end, *inner):
            times[self.call("zone_begin", name.encode())] = start
            for zone in inner:
                add(*zone)
            times[self.call("zone_end")] = end

        frame = self.call("frame_begin")
        for zone in zones:
            add(*zone)
        count = self.call("frame_end")
        submitted_ns = time.monotonic_ns()
        return frame, [submitted_ns + 1000 * times[query] for query in range(count)]

    def stamps(self, times_ns):
        """Waits until the work would have run."""
        time.sleep(max(max(times_ns, default=0) - time.monotonic_ns(), 0) / 1e9)
        return [self.ticks(time_ns) for time_ns in times_ns]

    def resolve(self, frame, stamps):
        self.call("frame_resolve", frame, (c.c_uint64 * len(stamps))(*stamps), len(stamps))

    def frame(self, *zones, spoil=lambda stamps: None):
        frame, times_ns = self.encode(*zones)
        stamps = self.stamps(times_ns)
        spoil(stamps)
        self.resolve(frame, stamps)
        return stamps
