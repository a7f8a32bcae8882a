"""The attributes of a compilation, which docs/python.md lists: what was compiled, and why again.

Of a function's earlier compilations only the latest is kept, and no object of the program's. Its
texts stay out of the tape, since a prompt or a key may be an argument.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable
    from typing import Any

    # For each thing that the compiler tells apart: a word for `changed`, what to compare, and what
    # to show, which becomes text only if it differs.
    Signature = dict[str, tuple[str, object, object]]

MOST_FUNCTIONS = 4096
MOST_CHARACTERS = 200

earlier: dict[Hashable, tuple[int, Signature]] = {}


def shown(value: object) -> str:
    parts = value if type(value) is tuple else (value,)
    if all(part is None or type(part) in (bool, int, float) for part in parts):
        return repr(value)[: MOST_CHARACTERS // 4]
    return f"a {type(value).__name__}"


def difference(old: Signature, new: Signature) -> dict[str, str]:
    for what, (changed, value, text) in new.items():
        if what not in old:
            return {"changed": "structure", "reason": f"{what} is new"}
        if old[what][1] != value:
            before, after = str(old[what][2]), str(text)
            how = "changed" if before == after else f"went from {before} to {after}"
            return {"changed": changed, "reason": f"{what} {how}"[:MOST_CHARACTERS]}
    gone = next((what for what in old if what not in new), None)
    return {"changed": "structure", "reason": f"{gone} is gone"} if gone else {}


def attributes_of(compiler: str, name: str, code: Any, signature: Signature) -> dict[str, Any]:
    """Counts one more compilation of a function, whose code object may be None."""
    attributes: dict[str, Any] = {"function": name}
    if code:
        attributes["defined_at"] = f"{code.co_filename}:{code.co_firstlineno}"
    key = compiler, name, attributes.get("defined_at")
    count, latest = earlier.pop(key, (0, signature))
    earlier[key] = count + 1, signature
    if len(earlier) > MOST_FUNCTIONS:
        earlier.pop(next(iter(earlier)), None)
    return attributes | {"again": count} | difference(latest, signature)
