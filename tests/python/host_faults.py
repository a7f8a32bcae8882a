"""host_faults.py NAME: a loop on PoCL with one fault on the host, or a healthy server.

A comment names the line that is the cause in each.
"""

import os
import queue
import socket
import subprocess
import sys
import threading
import time

import kernels


def step(microseconds=2000):
    kernels.launch("gemm", microseconds)
    kernels.wait()


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20_000))


def write_metrics():
    time.sleep(0.024)


def read_shard():
    time.sleep(0.012)


def two_sleeps():
    for _ in range(40):
        step(200)
        write_metrics()
        read_shard()


def naps():
    for _ in range(60):
        kernels.launch("gemm", 200)
        read_shard()


def hog():
    def tokenize():
        while True:
            sum(i * i for i in range(10_000))  # holds

    threading.Thread(target=tokenize, daemon=True).start()
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        step(200)


def crowded():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rivals = [subprocess.Popen(["sha1sum", "/dev/zero"]) for _ in range(3)]
    try:
        for _ in range(20):
            step(200)
            spin(0.008)
    finally:
        for rival in rivals:
            rival.kill()


def fed_by(produce, jobs):
    def feed():
        for job in [*range(1, 25), 0]:
            produce()
            jobs.put(job)

    threading.Thread(target=feed).start()
    while jobs.get():  # waits for a job
        step()


def queue_server():
    fed_by(lambda: threading.Event().wait(0.04), queue.Queue())


def bare_queue_server():
    fed_by(lambda: threading.Event().wait(0.04), queue.SimpleQueue())


def slow_producer():
    fed_by(lambda: spin(0.04), queue.Queue())


def socket_server():
    ours, theirs = socket.socketpair()
    client = subprocess.Popen(
        ["sh", "-c", "for i in $(seq 24); do sleep 0.04; echo; done"], stdout=theirs
    )
    theirs.close()
    while ours.recv(1):
        step()
    client.wait()


kernels.prepare("gemm")
step()
globals()[sys.argv[1]]()
