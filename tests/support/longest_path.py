"""Random programs, and their times by a plain longest path. It shares nothing with the product.

A program is a list of steps, and a step a list of these:

    ("kernel", queue, name, ns)       ("host", line, ns)
    ("graph", queue, [(name, ns)])    ("event", queue, number)
    ("wait", line, queue)             ("wait for event", line, number)
    ("wait for device", line)         ("queue wait", queue, number)
"""

import collections
import random

from support.simulation import LATENCY_NS, LAUNCH_NS, US, Streams

QUEUES = ["main", "side", "third"]
NAMES = ["alpha", "beta", "gamma", "delta"]
STEPS = 9


def random_program(seed):
    """Gives it, and which earlier nodes each of its one graph's nodes follows."""
    choose = random.Random(seed)
    follows = [choose.sample(range(1, n), choose.randint(0, min(n - 1, 2))) for n in range(1, 7)]
    step, events = [("kernel", "main", name, 50 * US) for name in NAMES], 0
    for line in range(1, choose.randint(15, 60)):
        queue, ns = choose.choice(QUEUES), choose.randrange(20 * US, 900 * US)
        kind = choose.choices(range(8), [20, 6, 2, 6, 2, 2, 1, 6])[0]
        if kind in (5, 7) and not events:
            continue
        nodes = [(choose.choice(NAMES), choose.randrange(20 * US, 300 * US)) for _ in follows]
        step.append(
            [
                ("kernel", queue, choose.choice(NAMES), ns),
                ("host", line, ns),
                ("graph", queue, nodes),
                ("event", queue, events),
                ("wait", line, queue),
                ("wait for event", line, choose.randrange(events or 1)),
                ("wait for device", line),
                ("queue wait", queue, choose.randrange(events or 1)),
            ][kind]
        )
        events += kind == 3
    step += [("wait for device", 99), ("kernel", "main", "last", 30 * US), ("wait", 98, "main")]
    return [step] * STEPS, follows


def write(program, follows, path):
    """Runs it on the simulated GPU. Work on the host has a scope of its line's name."""
    simulated, events = Streams(), {}
    simulated.costs(launch=0, replay=0, replay_node=0, node=0)
    simulated.instantiate(follows)

    def perform(kind, *given):
        if kind == "host":
            with simulated.scope(f"work{given[0]}"):
                simulated.pause(given[1])
        elif kind == "wait for event":
            simulated.wait(given[0], events[given[1]])
        elif kind == "wait for device":
            simulated.wait_for_device(given[0])
        else:
            with simulated.on(given[1] if kind == "wait" else given[0]):
                if kind == "kernel":
                    simulated.kernel(given[1], given[2], line=200)
                elif kind == "graph":
                    simulated.replay(given[1], line=201)
                elif kind == "event":
                    events[given[1]] = simulated.event()
                elif kind == "wait":
                    simulated.wait(given[0])
                else:
                    simulated.queue_wait(events[given[1]], 202)

    for step in program:
        with simulated.scope("step"):
            for instruction in step:
                perform(*instruction)
    return simulated.write(path)


class Graph:
    """Each node is a list of earlier nodes, each with the time that must pass after it."""

    def __init__(self):
        self.nodes = [[]]

    def after(self, *edges):
        self.nodes.append(edges)
        return len(self.nodes) - 1

    def longest_paths(self):
        lengths = []
        for edges in self.nodes:
            lengths.append(max((lengths[node] + ns for node, ns in edges), default=0))
        return lengths


def step_ns(program, follows, faster=None, no_waits=(), removed=()):
    """The last step's time: from the end of the work before it to the end of its own."""
    graph, host, events, ends = Graph(), 0, {}, []
    tails = collections.defaultdict(int)

    def run(name, ns, *edges):
        return graph.after((graph.after(*edges), ns / (faster or {}).get(name, 1)))

    for step in program:
        for kind, first, *rest in step:
            if kind == "host":
                host = graph.after((host, 0 if first in removed else rest[0]))
            elif kind == "kernel":
                host = graph.after((host, LAUNCH_NS))
                tails[first] = run(*rest, (host, LATENCY_NS), (tails[first], 0))
            elif kind == "graph":
                host, nodes = graph.after((host, LAUNCH_NS)), []
                roots = [(host, LATENCY_NS), (tails[first], 0)]
                for (name, ns), earlier in zip(rest[0], follows, strict=True):
                    nodes.append(run(name, ns, *roots, *((nodes[n - 1], 0) for n in earlier)))
                tails[first] = graph.after(*((node, 0) for node in nodes))
            elif kind == "event":
                events[rest[0]] = tails[first]
            elif kind == "queue wait":
                host = graph.after((host, US))
                tails[first] = graph.after((tails[first], 0), (events[rest[0]], 0))
            elif first not in no_waits:
                awaited = list(tails.values())
                if rest:
                    awaited = [tails[rest[0]] if kind == "wait" else events[rest[0]]]
                host = graph.after((host, US), *((node, US) for node in awaited))
        ends.append(tails["main"])
    lengths = graph.longest_paths()
    return lengths[ends[-1]] - lengths[ends[-2]]
