"""What the tests of stacks, NVTX and ranks share."""

import csv
import json
import re
import textwrap

from support.harness import BUILD, DEPS, ROOT, dump, gputape, need, operations

KERNELS = BUILD / "tests" / "libtest_kernels.so"
WITH_KERNELS = {"PYTHONPATH": ROOT / "tests" / "support", "GPUTAPE_BUILD": BUILD}


def interpreter(version):
    return need(DEPS / f"python{version}" / "bin" / "python")


def script(folder, body):
    """A program that has `launch` and `wait` from support/kernels.py. Its body begins on line 2."""
    need(KERNELS)
    path = folder / "script.py"
    body = textwrap.dedent(body).lstrip("\n")
    path.write_text(f"from kernels import launch, wait\n{body}wait()\n")
    return path


def launched(tape):
    """The rows of the CSV export in order of launch, with `frames` as (function, file, line)."""
    rows = sorted(operations(tape), key=lambda row: row["launch_ns"])
    for row in rows:
        texts = re.findall(r"(?:[^\\;]|\\.)+", row["stack"])
        row["frames"] = [parse_frame(re.sub(r"\\(.)", r"\1", text)) for text in texts]
    return rows


def parse_frame(text):
    match = re.fullmatch(r"(.*) \((.*?)(?::(\d+))?\)", text)
    return (match[1], match[2], int(match[3] or 0)) if match else (text, "", 0)


def places(row):
    return [(function, line) for function, _, line in row["frames"]]


def line_with(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def sources(tape, file=""):
    frames = [frame for frame in dump(tape, "frame") if (frame["file"] or "").endswith(file)]
    return {(frame["function"], frame["line"]): frame["source"] for frame in frames}


def properties(tape):
    return {entry["key"]: entry["value"] for entry in dump(tape, "property")}


def notes(tape):
    return " ".join(note["text"] for note in dump(tape, "note"))


def tallies(tape):
    counts = {}
    for tally in dump(tape, "tally"):
        counts[tally["name"]] = counts.get(tally["name"], 0) + tally["count"]
    return counts


def attributes_by_scope(tape):
    text = gputape("export", tape, "--format", "csv", "--table", "scopes", "-o", "-").stdout
    rows = sorted(csv.DictReader(text.splitlines()), key=lambda row: int(row["start_ns"]))
    return [(row["name"], json.loads(row["attributes"] or "{}")) for row in rows]
