"""cuda_pool.py METHOD END [TAPE]: two workers launch 5 kernels in each of 4 tasks, and the pool is
then ended by END, `terminate` or `close`. With TAPE the program records itself. A spawning parent
has started CUDA before, and launches 7 kernels."""

import contextlib
import ctypes
import multiprocessing
import os
import sys

program = None


def play(*steps):
    global program
    if not program:
        program = ctypes.CDLL(os.environ["CUDA_STEPS"])
        steps = "device", *steps
    words = [word.encode() for word in ("steps", *steps)]
    assert program.main(len(words), (ctypes.c_char_p * len(words))(*words)) == 0


if __name__ == "__main__":
    import gputape

    method, end, *tape = sys.argv[1:]
    if method == "spawn":
        play("sync")
    with gputape.record(*tape) if tape else contextlib.nullcontext():
        if method == "spawn":
            play("kernels=7", "sync")
        pool = multiprocessing.get_context(method).Pool(2)
        pool.starmap(play, [("kernels=5", "sync")] * 4)
        getattr(pool, end)()
        pool.join()
