"""Tapes as tables."""

import functools
import itertools
import json
import os
import pathlib
import subprocess
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from . import _display, _parquet, _reader
from ._errors import Error, TapeWarning
from ._installation import COMMAND
from ._options import Option, command_line

Path = str | os.PathLike[str]

ROWS_SHOWN = 25


def _warn(texts: list[str], stacklevel: int = 4) -> None:
    for text in texts:
        warnings.warn(text, TapeWarning, stacklevel=stacklevel)


class Table:
    """Rows that are read anew at each use: by iterating, as dicts, or as an Arrow stream by
    pyarrow, pandas, Polars or DuckDB."""

    def __init__(
        self, reader: object, is_view: bool, name: str, doubts: Callable[[], list[str]] = list
    ) -> None:
        names = _reader.names(is_view)
        if name not in names:
            kind = "view" if is_view else "table"
            raise Error(f"there is no {kind} {name!r}; there are {', '.join(names)}")
        self._source = reader, is_view, name
        self._doubts = doubts
        self.name = name

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        _warn(self._doubts(), 3)
        return _reader.stream(*self._source)

    def _read(self) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        _warn(self._doubts())
        stream = _reader.stream(*self._source)

        def rows() -> Iterator[tuple[Any, ...]]:
            while (batch := _reader.next_rows(stream)) is not None:
                yield from batch

        return _reader.columns(stream), rows()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns, rows = self._read()
        return (dict(zip(columns, row, strict=True)) for row in rows)

    def _head(self) -> tuple[list[str], list[tuple[Any, ...]], bool]:
        columns, rows = self._read()
        head = list(itertools.islice(rows, ROWS_SHOWN + 1))
        return columns, head[:ROWS_SHOWN], len(head) > ROWS_SHOWN

    def __repr__(self) -> str:
        return _display.as_text(*self._head())

    def _repr_html_(self) -> str:
        return _display.as_html(*self._head())


class View(Table):
    """A table of the report. It is shown as the report shows it, with short names and its notes."""

    def __init__(
        self, reader: object, name: str, doubts: Callable[[], list[str]], show: Callable[[], str]
    ) -> None:
        super().__init__(reader, True, name, doubts)
        self._show = show

    def __repr__(self) -> str:
        return self._show()

    def _repr_html_(self) -> str:
        return _display.as_preformatted(self._show())


class Tape:
    """What open() returns. Printed, or as a notebook cell's value, it shows the default report."""

    def __init__(self, paths: list[str], from_ns: int, to_ns: int, match: str | None) -> None:
        self._reader = _reader.open(tuple(map(os.fsencode, paths)), from_ns, to_ns, match)
        bounds = {"from": from_ns, "to": to_ns}
        selection = {option: f"{time}ns" for option, time in bounds.items() if time}
        self._slice = command_line({**selection, "match": match})
        self._paths = paths
        self._is_piped = any(path == "-" or pathlib.Path(path).is_fifo() for path in paths)

    @property
    def origin_unix_ns(self) -> int:
        """The wall clock at time 0 of every table."""
        return _reader.origin_unix_ns(self._reader)

    @property
    def views(self) -> list[str]:
        return _reader.names(True)

    @property
    def tables(self) -> list[str]:
        return _reader.names(False)

    @functools.cached_property
    def warnings(self) -> list[str]:
        """What is lost, left out or uncertain. Reading a table gives each as a TapeWarning."""
        (health,) = Table(self._reader, True, "health")
        texts: list[str] = json.loads(health["warnings"])
        return texts

    def view(self, name: str) -> Table:
        """One of the report's tables, such as "kernels", "tree" or "lines"."""
        return View(
            self._reader, name, lambda: self.warnings, lambda: self._run_report({"view": name})
        )

    def table(self, name: str) -> Table:
        """A row an event, such as in "operations", "calls" or "scopes"."""
        return Table(self._reader, False, name, lambda: self.warnings)

    def report(self, *views: str, **options: Option) -> dict[str, Any]:
        """What `gputape report --json` gives. Keywords are its options."""
        text = self._run_report({**options, "view": ",".join(views) or None, "json": True})
        report: dict[str, Any] = json.loads(text)
        of_health = [note for note in report["notes"] if note["view"] == "health"]
        _warn([note["text"] for note in of_health if note["level"] == "warning"], 3)
        return report

    def to_parquet(self, folder: Path, *tables: str) -> None:
        """Adds the tables, by default all, to FOLDER/TABLE/host=HOST/rank=RANK/. Needs pyarrow."""
        chosen = {name: Table(self._reader, False, name) for name in tables or self.tables}
        _warn(self.warnings, 3)
        # A slice must not replace the files of the whole, nor those of another slice.
        processes = ((row["host"], row["pid"]) for row in Table(self._reader, False, "processes"))
        identity = [self.origin_unix_ns, *processes, *self._slice]
        inputs = [row["path"] for row in Table(self._reader, False, "inputs")]
        _parquet.write(folder, chosen, repr(identity), self.origin_unix_ns, self.warnings, inputs)

    def _run_report(self, options: dict[str, Option]) -> str:
        if self._is_piped:
            raise Error("a pipe gives only its tables and their rows; for a report, save it first")
        result = subprocess.run(
            [COMMAND, "report", *command_line(options), *self._slice, "--", *self._paths],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            message = result.stderr.strip().removeprefix("gputape: ")
            raise Error(message or f"gputape report ended with status {result.returncode}")
        return (result.stdout + ("" if options.get("json") else result.stderr)).rstrip()

    def __str__(self) -> str:
        return self._run_report({})

    def __repr__(self) -> str:
        return f"gputape.open({', '.join(map(repr, self._paths))})"

    def _repr_html_(self) -> str:
        return _display.as_preformatted(str(self))


def open(*paths: Path, from_ns: int = 0, to_ns: int = 0, match: str | None = None) -> Tape:
    """Opens tapes, other profilers' traces or folders of them, merged.

    The keywords select as the report's --from, --to and --match do.
    """
    if not paths:
        raise TypeError("open() needs a tape, or a folder of them")
    return Tape(
        [path if path == "-" else os.path.abspath(path) for path in paths], from_ns, to_ns, match
    )
