"""Runs Vulkan and WebGPU programs, and knows what the scenes of tests/vulkan/ must record."""

import bisect
import csv
import json
import statistics
from collections import defaultdict

from support.harness import BUILD, DEPS, ROOT, gputape, need, operations, record, report, run

SCENES = BUILD / "tests" / "vulkan_scenes"
WEBGPU_EXAMPLE = BUILD / "examples" / "webgpu_passes"
PLAIN_WEBGPU_EXAMPLE = BUILD / "examples" / "webgpu_passes_plain"


def lavapipe(**more):
    """An environment in which conda-forge's lavapipe is the only driver."""
    folder = need(DEPS / "graphics" / "share" / "vulkan" / "icd.d")
    driver = next(folder.glob("lvp_icd*.json"))
    return {"VK_DRIVER_FILES": driver, "VK_ICD_FILENAMES": driver, "VK_LAYER_PATH": None, **more}


def skewed(**settings):
    """The same, with tests/vulkan/skew_layer.c beneath all: some loaders order layers by folder."""
    return lavapipe(
        XDG_DATA_DIRS=f"/usr/local/share:/usr/share:{need(BUILD / 'tests' / 'skew')}",
        VK_INSTANCE_LAYERS="VK_LAYER_GPUTAPE_skew",
        **{f"SKEW_{name.upper()}": value for name, value in settings.items()},
    )


def validated(env):
    """Adds the validation layer, above any other that the environment names."""
    layers = ["VK_LAYER_KHRONOS_validation", env.get("VK_INSTANCE_LAYERS")]
    checks = [
        "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
    ]
    return {
        **env,
        "VK_INSTANCE_LAYERS": ":".join(filter(None, layers)),
        "VK_LAYER_ENABLES": ":".join(checks),
    }


def record_unchanged(tape, *command, env=None, flags=()):
    """Records a program, checks that it says exactly what it says alone, and returns that."""
    alone = run(need(command[0]), *command[1:], env=env)
    recorded = record(tape, *command, env=env, flags=["-q", *flags])
    assert (recorded.stdout, recorded.stderr) == (alone.stdout, alone.stderr)
    return recorded.stdout + recorded.stderr


def table(tape, name):
    output = gputape("export", tape, "--format", "csv", "--table", name, "-o", "-").stdout
    return list(csv.DictReader(output.splitlines()))


def health(tape):
    return report(tape, "--view", "health")["health"]


def tallies(tape):
    return {tally["name"]: tally["count"] for tally in health(tape)["tallies"]}


def outline(rows):
    """Each tree as "kind name(children)", less the rig's own, the rests of passes, and hashes."""
    children = defaultdict(list)
    for row in rows:
        if row["name"] != "(the rest)":
            children[row["parent_id"]].append(row)

    def describe(row):
        inside = ", ".join(describe(child) for child in children[row["id"]])
        name = "" if row["name"] == row["kind"] else " " + row["name"].split("#")[0]
        return row["kind"] + name + (f"({inside})" if inside else "")

    return [describe(row) for row in children[None] if row["name"] != "rig"]


def assert_nested(rows):
    by_id = {row["id"]: row for row in rows}
    for row in rows:
        parent = by_id.get(row["parent_id"])
        if parent and row["start_ns"] is not None and parent["start_ns"] is not None:
            assert parent["start_ns"] <= row["start_ns"] <= row["end_ns"] <= parent["end_ns"], row


def assert_between_submit_and_wait(tape, rows, slack_ns=0):
    """For programs that wait for all their work before they submit more."""
    waits = sorted(
        (int(call["start_ns"]), int(call["end_ns"]))
        for call in table(tape, "calls")
        if call["kind"] == "wait"
    )
    assert rows
    for row in rows:
        _, waited_ns = waits[bisect.bisect(waits, (row["launch_ns"], 0))]
        assert row["launch_ns"] - slack_ns <= row["start_ns"] <= row["end_ns"], row
        assert row["end_ns"] <= waited_ns + slack_ns, row


def counters(rows, kind):
    return [json.loads(row["attributes"] or "{}") for row in rows if row["kind"] == kind]


def durations(rows, name):
    return [row["end_ns"] - row["start_ns"] for row in rows if row["name"] == name]


def heavy_to_light(rows):
    return statistics.median(durations(rows, "heavy")) / statistics.median(durations(rows, "light"))


def _submit(*inside):
    return f"submit({', '.join(inside)})"


_SPIN = "kernel spin"
_SHARED = f"zone shared({_SPIN})"
_COPY_OUT = "copy vkCmdCopyImageToBuffer"
_UNNAMED = "pass render pass 64x64"

EXPECTED = {
    "compute": [
        _submit(
            f"zone simulate({_SPIN}, zone alone(kernel alone), kernel main)",
            "fill vkCmdFillBuffer",
            "copy vkCmdUpdateBuffer",
            _SPIN,
            "copy vkCmdCopyBuffer",
        )
    ],
    "reused": [_submit(*[_SPIN] * 70)] * 5 + [_submit(f"zone again({_SPIN})")],
    "simultaneous": [_submit(*[_SPIN] * count) for count in (3, 1, 2)],
    "secondary": [_submit(f"zone outer({_SHARED}, {_SPIN}, {_SHARED}, {_SHARED})", _SHARED)] * 2,
    "held": [_submit(_SPIN)] * 100,
    "spanning": [
        _submit(f"zone long(zone short({_SPIN}, {_SPIN}))"),
        f'submit second "=1+1"(zone on the queue(zone long({_SPIN}), {_SPIN}))',
    ],
    "devices": [_submit(_SPIN)] * 30,
    "abandoned": [_submit(_SPIN)] * 10,
    "passes": [
        _submit(
            "pass geometry(zone terrain)",
            _UNNAMED,
            "zone bloom(pass bloom)",
            "pass shadow map",
            _COPY_OUT,
        )
    ],
    "secondary_draws": [_submit(f"{_UNNAMED}(zone left, zone right)", _COPY_OUT)],
    "multiview": [
        _submit(
            f"{_UNNAMED}({', '.join(['zone eyes'] * 40)})", f"{_UNNAMED}(zone inherited)", _COPY_OUT
        )
    ]
    * 2,
    "suspended": [_submit(f"{_UNNAMED}(zone part, zone middle(zone part), zone part)", _COPY_OUT)],
    "misnested": [
        _submit(
            "zone ends inside(pass scene(zone begins inside))", f"zone begins inside({_COPY_OUT})"
        )
    ],
}


def check_scene(tape, scene, env=None):
    """Records a scene, and returns what it said and its operations."""
    said = record_unchanged(tape, SCENES, scene, env=env)
    rows = operations(tape)
    assert outline(rows) == EXPECTED[scene]
    assert_nested(rows)
    gputape("report", "--strict", tape)
    return said, rows


POLLING_SOURCE = ROOT / "tests" / "vulkan" / "polling_scene.c"
WAYS = ["wait", "spin", "doze", "no timeout", "counter", "query", "amid work"]
POLLED_CALLS = {
    "spin": "vkGetFenceStatus",
    "doze": "vkGetFenceStatus",
    "no timeout": "vkWaitForFences",
    "counter": "vkGetSemaphoreCounterValue",
    "query": "vkGetQueryPoolResults",
}


def record_polling(tape, way, tokens, rounds, env=None):
    """The waits that the scene's loop made."""
    record(tape, need(SCENES), "polling", WAYS.index(way), tokens, rounds, env=env)
    return [call for call in table(tape, "calls") if "has_run" in call["stack"]]


def check_polling(tape, way, rounds, env=None):
    """A busy machine may stop the program for all of a dispatch, or long enough to split a loop."""
    waits = record_polling(tape, way, 10, rounds, env)
    assert {(call["kind"], call["name"]) for call in waits} == {("wait", POLLED_CALLS[way])}
    assert 4 <= len(waits) <= 20
    gputape("report", "--strict", tape)
