"""Chrome's JSON is put together from pieces, and must still say what a JSON writer would."""

import json
from decimal import Decimal

from support.samples import export
from support.tapes import Tape


def kernels_in_json(tape, tmp_path, kernels):
    made = Tape()
    main = made.thread(made.process())
    queue = made.queue(made.device(main.process))
    for name, start, end in kernels:
        main.operation(main.launch(start, start), made.work(name), queue, start, end)
    text = export(made.write(tape), tmp_path / "run.json").read_text()
    assert "\x7f" not in text and "\u2028" not in text
    events = json.loads(text, parse_float=Decimal)["traceEvents"]
    slices = (event for event in events if event.get("cat") == "kernel")
    return [(e["name"], e["ts"] * 1000, (e["ts"] + e["dur"]) * 1000) for e in slices]


def test_each_awkward_character_at_each_place_in_a_name(tape, tmp_path):
    names = [
        "n" * before + character + "n" * (length - before)
        for character in '"\\\x01\x1f !#[]~\x7f\u00e9\u2028'
        for length in range(26)
        for before in range(length + 1)
    ]
    kernels = [(name, 10 * at, 10 * at + 5) for at, name in enumerate(names * 2)]
    assert kernels_in_json(tape, tmp_path, kernels) == kernels


def test_times_of_every_length(tape, tmp_path):
    kernels = [("k", 10**digits - 1, 2 * 10**digits - 1) for digits in range(18)]
    assert kernels_in_json(tape, tmp_path, kernels) == kernels
