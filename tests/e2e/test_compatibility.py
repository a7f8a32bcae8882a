"""What a release promised still holds: its libraries, headers, flags, Python names and tapes."""

import json
import re
import shutil
import sys

import pytest
from compat import kept_tapes, surface
from support.binaries import exports, foreign_needs, guests
from support.harness import BUILD, ROOT, dump, gputape, need, run

PROMISED = surface.PROMISED.read_text().splitlines()
FOR_THE_COLLECTOR = {
    "id_released",
    "queued_work",
    "queue_fact",
    "timing",
    "node_timing",
    "stack_cost",
}
TAPES = sorted(kept_tapes.FOLDER.glob("*.tape"))
STRICT = "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wundef", "-Werror", "-fsyntax-only"


def test_the_surface_is_the_promised_one(tmp_path):
    present = surface.all_facts(tmp_path)
    assert surface.breaches(PROMISED, present) == []
    # Each addition to the C surface is a promise for good, so it is made on purpose.
    unlisted = [
        fact
        for fact in present
        if fact not in PROMISED and not fact.startswith(("command ", "python ", "tape "))
    ]
    assert unlisted == [], "see tests/compat/surface.py"


@pytest.mark.parametrize(
    ("old", "new", "breach"),
    [
        ("uint32_t ends;", "uint32_t ends; uint64_t more;", None),
        ("uint32_t ends;", "uint32_t ends, more;", "inside the old size: field gputape_scope 36"),
        ("uint32_t ends;", "float ends;", "gone: field gputape_scope 32 ends"),
        ("uint32_t kind;", "uint32_t kind; uint64_t more;", "resized: gputape_record"),
        ("SCOPE = 1 << 2", "SCOPE = 1 << 4", "gone: value GPUTAPE_RECORD_SCOPE 4"),
        ("buffer, int timeout_ms", "buffer, long timeout_ms", "gone: function int gputape_buffer_"),
    ],
)
def test_a_changed_header_is_judged_rightly(tmp_path, old, new, breach):
    header = shutil.copytree(ROOT / "include", tmp_path / "include") / "gputape/tool.h"
    before = list(surface.header_facts(tmp_path))
    header.write_text(header.read_text().replace(old, new))
    after = list(surface.header_facts(tmp_path, tmp_path / "include"))
    found = surface.breaches(before, after)
    assert after != before
    assert any(line.startswith(breach) for line in found) if breach else found == []


def test_a_released_version_node_is_closed():
    added = "symbol libgputape.so gputape_new@@GPUTAPE_"
    assert surface.breaches(PROMISED, [*PROMISED, f"{added}1"])
    assert not surface.breaches(PROMISED, [*PROMISED, f"{added}1000"])


def test_every_declared_function_is_exported_and_the_rest_is_private():
    declared = set(re.findall(r"^function .*?(gputape_\w+) \(", "\n".join(PROMISED), re.M))
    public, private = set(), set()
    for library in surface.LIBRARIES:
        for name, _, node in (name.partition("@@") for name in exports(BUILD / "lib" / library)):
            (private if node == "GPUTAPE_PRIVATE" else public).add(name)
    assert public == {name for name in declared if "_webgpu_" not in name} | {"gputape_active"}
    assert {name.partition("_")[0] for name in private} == {"gtrt"}


def test_what_enters_a_program_links_only_the_c_library():
    assert need(BUILD / "lib/gputape/libgputape-opencl.so") in guests(BUILD)
    assert foreign_needs(BUILD) == set()


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c11", "g++ -xc++ -std=c++17"])
def test_each_header_compiles_alone(compiler):
    flags = *compiler.split(), *STRICT, *surface.include_flags(), "-"
    for header in surface.HEADERS:
        run(*flags, input=f"#include <gputape/{header.name}>\n" * 2)
    run(*flags, "-DGPUTAPE_DISABLE", input="#include <gputape/webgpu.h>\n")
    scope = 'void f(void) { GPUTAPE_SCOPE_BEGIN("a"); gputape_scope_end(); }'
    run(*flags, input=f"#include <gputape/gputape.h>\n{scope}\n")


@pytest.mark.parametrize("kept", TAPES, ids=lambda path: path.stem)
def test_a_kept_tape_reads_as_it_did(kept):
    expected = {
        "dump": json.loads(kept.with_suffix(".dump.json").read_text()),
        "report": json.loads(kept.with_suffix(".report.json").read_text()),
        "csv": kept_tapes.rows_of(kept.with_suffix(".csv").read_text()),
    }
    read = {
        "dump": dump(kept),
        "report": kept_tapes.read_report(kept),
        "csv": kept_tapes.rows_of(kept_tapes.export_csv(kept)),
    }
    expected["report"] = kept_tapes.promised_of(expected["report"], read["report"])
    for output, value in expected.items():
        assert list(kept_tapes.differences(value, read[output])) == [], output
    columns = list(expected["csv"][0])
    assert list(read["csv"][0])[: len(columns)] == columns


def test_fields_may_be_added_but_not_changed_or_removed():
    def differs(now):
        return any(kept_tapes.differences({"rows": [{"count": 1, "name": "a"}]}, now))

    assert not differs({"rows": [{"count": 1, "name": "a", "new": 2}], "more": []})
    for row in [{"count": 1}, {"count": 2, "name": "a"}, {"count": True, "name": "a"}]:
        assert differs({"rows": [row]})
    assert differs({"rows": [{"count": 1, "name": "b"}]}) and differs({"rows": []})


def test_a_judgement_may_change_but_its_fields_and_what_was_measured_may_not():
    kept = {"kernels": [{"count": 1}], "idle": [{"cause": "unknown"}]}

    def differs(**views):
        now = kept | views
        return any(kept_tapes.differences(kept_tapes.promised_of(kept, now), now))

    assert not differs(idle=[{"cause": "tracing"}, {"cause": "no_launch"}])
    assert differs(idle=[{"reason": "unknown"}]) and differs(kernels=[{"count": 2}])


def test_the_package_calls_nothing_private_in_another_release(tape, tmp_path):
    other = tmp_path / "other.so"
    source = 'const char *gputape_version(void) { return "99.0"; }'
    run("gcc", "-xc", "-", "-shared", "-fPIC", "-o", other, input=source)
    program = "import gputape\nwith gputape.scope('step'): gputape.mark('ran')"
    env = {"PYTHONPATH": need(BUILD / "python"), "LD_PRELOAD": other}
    result = gputape("record", "-o", tape, sys.executable, "-c", program, env=env)
    assert "the recorder is 99.0, so its scopes are not recorded" in result.stderr
    events = {record["event"] for record in dump(tape)}
    assert "mark" in events and "range_begin" not in events


def test_every_event_occurs_in_a_kept_tape():
    table = "".join(path.read_text() for path in (ROOT / "src/format/events").glob("*.def"))
    entries = re.findall(r"^(?:EVENT|DEFINITION)\(\d+, (\w+),\s*(LOCAL)?", table, re.M)
    # The collector resolves local definitions and releases, and never writes them.
    stored = {name for name, is_local in entries if not is_local} - FOR_THE_COLLECTOR
    records = [record for kept in TAPES for record in dump(kept)]
    found = {record["event"] for record in records}
    # The reader turns this one into a field of the others.
    found |= {"on_thread" for record in records if record.get("on_thread")}
    assert found == stored
    assert any(record.get("restated") for record in records)
