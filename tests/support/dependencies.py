"""Reads a tape's dependencies as docs/dependencies.md explains them, from the exported tables."""

import json
from collections import defaultdict

from support.harness import operations


def table(tape, name):
    return operations(tape, "--table", name)


def by_name(row):
    return row["name"]


def by_width(row):
    return int(row["grid_x"]) if row["grid_x"] else row["kind"]


def edges(tape, label=by_name):
    """Each dependency in turn, as its waiter and what that awaits.

    A launch goes by its first innermost operation, and a host's wait by its name. A point on a
    queue is the last launch before it, and a queue's wait the first launch after it."""
    rows, calls = operations(tape), table(tape, "calls")
    parents = {row["parent_id"] for row in rows}
    labels = {r["launch_id"]: label(r) for r in reversed(rows) if r["id"] not in parents}
    launches = defaultdict(list)
    for call in sorted(calls, key=lambda call: call["start_ns"]):
        if call["launch_id"] in labels:
            launches[call["queue_id"]].append((call["start_ns"], labels[call["launch_id"]]))
    names = {(call["tid"], call["start_ns"]): call["name"] for call in calls}

    def waiter(row):
        since, given = int(row["since_ns"]), launches[row["queue_id"]]
        if row["waiter"] == "call":
            return names[row["tid"], since]
        if row["waiter"] == "launch":
            return f"only {dict(given)[since]}"
        return next((f"from {name}" for start, name in given if start >= since), "from none")

    def awaited(row):
        given = launches[row["source_queue_id"]]
        if row["awaits"] == "launch":
            return f"only {dict(given)[int(row['until_ns'])]}"
        if row["awaits"] == "queue":
            earlier = [name for start, name in given if start <= int(row["until_ns"])]
            return f"up to {earlier[-1] if earlier else 'none'}"
        return row["awaits"]

    return [(waiter(row), awaited(row)) for row in table(tape, "dependencies")]


def orderings(tape, label=by_name):
    """Of each operation's queue."""
    queues = {str(row["id"]): row["ordering"] for row in table(tape, "queues")}
    return {label(row): queues[str(row["queue_id"])] for row in operations(tape)}


def replays(tape, label=by_name):
    """For each replay, the set of nodes that each node follows. None is something unknown."""
    launches = defaultdict(dict)
    for row in operations(tape):
        if row["node"]:
            launches[row["launch_id"]][int(row["node"])] = row

    def followed(row, nodes):
        return {other and label(nodes[other]) for other in json.loads(row["follows"])}

    return [{label(r): followed(r, nodes) for r in nodes.values()} for nodes in launches.values()]
