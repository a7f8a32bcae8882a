"""Reads the costs that a tape has."""

import json

from support.dependencies import table


def facts_of(tape, name):
    return json.loads(table(tape, name)[0]["properties"] or "{}")


def costs_in(tape, where="processes", api="cuda."):
    """Each figure as its value and error. Those measured afterwards are in "inputs"."""
    start = f"cost.{api}"
    found = {k[len(start) :]: v for k, v in facts_of(tape, where).items() if k.startswith(start)}
    return {k: v if k == "missing" else tuple(map(int, v.split())) for k, v in found.items() if v}


def printed_costs(result):
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    return {name: (int(ns), int(error)) for name, ns, error in rows}


def cached_in(folder):
    return {"GPUTAPE_COSTS": None, "XDG_CACHE_HOME": folder}
