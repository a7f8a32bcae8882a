"""While a recording runs, Python programs that this one starts load our hooks and join it."""

import os

from . import _runtime
from ._installation import HOOKS

PARENT = "GPUTAPE_PARENT"


def update_environment() -> None:
    """os.environ does not see what the runtime sets, and children are often given a copy of it."""
    offer = _runtime.variable(PARENT)
    if offer is None or os.environ.get("GPUTAPE_COLLECTOR"):
        return
    os.environb[PARENT.encode()] = offer
    ours = str(HOOKS.parent)
    path = os.environ.get("PYTHONPATH")
    folders = [folder for folder in path.split(":") if folder != ours] if path else []
    if offer and ":" not in ours:
        folders.insert(0, ours)
    if folders:
        os.environ["PYTHONPATH"] = ":".join(folders)
    elif path:
        del os.environ["PYTHONPATH"]
