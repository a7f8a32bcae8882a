"""Python runs this as it starts under `gputape record`, or as a child under `gputape.record()`.

Those put its folder on PYTHONPATH. It loads our hooks, and then steps aside for the sitecustomize
that it hid. Any interpreter must be able to run it, Python 2 too.
"""

import os
import sys

folder = os.path.dirname(__file__)
parent = "GPUTAPE_COLLECTOR" not in os.environ and os.environ.get("GPUTAPE_PARENT")
wants_torch = "\x1fGPUTAPE_TORCH=" in parent if parent else "GPUTAPE_TORCH" in os.environ
runtime = os.path.join(folder, "..", "..", "libgputape.so")

try:
    if parent:
        __import__("ctypes").CDLL(runtime).gtrt_join_parent()
    # Our extension needs the stable ABI of 3.10, which a free-threaded build lacks.
    is_recent = sys.hexversion >= 0x030A0000
    if is_recent and sys.implementation.name == "cpython" and "t" not in sys.abiflags:
        import gputape_hooks

        gputape_hooks.recording_started(torch=wants_torch)
    elif wants_torch:
        NOTE_WARNING = 1
        __import__("ctypes").CDLL(runtime).gtrt_note(
            NOTE_WARNING,
            b"--torch did nothing in one interpreter: use CPython 3.10 or later, with the GIL.",
        )
except Exception:
    pass

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.path.abspath(folder)]
this_module = sys.modules.pop(__name__)  # Python 2 would clear its globals
# If there is no other, site ignores the ImportError, just as it would have without us.
__import__(__name__)
