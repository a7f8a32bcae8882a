"""Where Vulkan work came from: the line that recorded it, and its SPIR-V. On lavapipe."""

import stat

from support.harness import ROOT, gputape, need, operations, record, run
from support.stacks import line_with
from support.vulkan import POLLING_SOURCE, SCENES, lavapipe, record_polling, table

SHADERS = ROOT / "tests" / "vulkan" / "shaders"


def test_work_has_the_line_that_recorded_it_also_after_an_export(tape, tmp_path):
    record_polling(tape, "wait", 3, 10, lavapipe())
    gputape("export", tape, "-o", tmp_path / "copy.tape")
    records, submits = (
        f"polling_scene.c:{line_with(POLLING_SOURCE, f'/* {word} */')})"
        for word in ("records", "submits")
    )
    for path in tape, tmp_path / "copy.tape":
        kernels = [row for row in operations(path) if row["kind"] == "kernel"]
        assert [(records in row["stack"], submits in row["stack"]) for row in kernels] == [
            (True, False)
        ] * 3
        assert sum(submits in call["stack"] for call in table(path, "calls")) == 3


def test_passes_draws_copies_and_labels_have_theirs(tape):
    record(tape, need(SCENES), "passes", flags=["--draws"], env=lavapipe())
    functions = {
        "pass": "scene_passes",
        "draw": "picture_draw",
        "copy": "picture_copy_out",
        "zone": "picture_",
    }
    rows = [
        row for row in operations(tape) if row["kind"] in functions and "scene_" in row["stack"]
    ]
    assert {row["kind"] for row in rows} == set(functions)
    assert all(functions[row["kind"]] in row["stack"] for row in rows)
    assert not any("rig_run" in row["stack"] for row in rows)


def compiled(folder, shader):
    run(need("glslangValidator"), "--quiet", "-V", SHADERS / shader, "-o", folder / "expected.spv")
    return (folder / "expected.spv").read_bytes()


def test_the_report_says_how_to_find_an_unnamed_shader(tape, tmp_path):
    record(tape, need(SCENES), "compute", env=lavapipe())
    (name,) = {row["name"] for row in operations(tape) if "#" in row["name"]}
    assert "record --shaders FOLDER" in " ".join(gputape("report", tape).stdout.split())

    again = tmp_path / "again.tape"
    record(again, SCENES, "compute", flags=["--shaders", "found"], env=lavapipe(), cwd=tmp_path)
    written = tmp_path / "found" / f"{name}.comp.spv"
    assert written.read_bytes() == compiled(tmp_path, "spin.comp")
    assert stat.S_IMODE(written.stat().st_mode) == 0o600


def test_each_stage_of_a_draw_has_a_file(tape, tmp_path):
    record(tape, need(SCENES), "passes", flags=["--draws", "--shaders", tmp_path], env=lavapipe())
    for shader in "cover.vert", "noise.frag":
        written = {path.read_bytes() for path in tmp_path.glob(f"main#*.{shader[-4:]}.spv")}
        assert written == {compiled(tmp_path, shader)}


def test_a_folder_that_cannot_be_made_is_refused(tape):
    said = record(tape, "true", flags=["--shaders", __file__], status=125).stderr
    assert "--shaders" in said and "Not a directory" in said
