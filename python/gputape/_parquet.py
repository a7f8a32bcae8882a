"""Writes tables into a Parquet data set that many tapes share."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import tempfile
import urllib.parse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.compute
import pyarrow.parquet

PARTITIONS = ("host", "rank")
UNKNOWN_PARTITION = "__HIVE_DEFAULT_PARTITION__"
MOST_OPEN_FILES = 64
# An open file keeps its footer in memory, and that grows with each group of rows.
MOST_GROUPS_IN_A_FILE = 128
# Few of their values repeat, so they are stored as differences rather than in a dictionary.
COUNTING = {"id", "parent_id", "launch_id", "scope_id"}


@dataclasses.dataclass(frozen=True)
class Run:
    identity: str
    origin_unix_ns: int
    warnings: list[str]
    inputs: list[str]

    @functools.cached_property
    def name(self) -> str:
        return hashlib.sha256(self.identity.encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class _Stream:
    capsule: object

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


class _Files:
    """A run's files. They are named after it, so that a tape written twice is not counted twice."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[Path, tuple[pyarrow.parquet.ParquetWriter, int]] = {}  # oldest use first
        self._counts: Counter[Path] = Counter()

    def add(self, folder: Path, rows: pyarrow.RecordBatch) -> None:
        is_open = folder in self._open
        writer, groups = self._open.pop(folder) if is_open else (self._begin(folder, rows), 0)
        self._open[folder] = writer, groups + 1
        writer.write_batch(rows)
        if groups + 1 == MOST_GROUPS_IN_A_FILE:
            self._end(folder)
        elif len(self._open) > MOST_OPEN_FILES:
            self._end(next(iter(self._open)))

    def close(self) -> None:
        with contextlib.ExitStack() as ends:
            for folder in list(self._open):
                ends.callback(self._end, folder)

    def _begin(self, folder: Path, rows: pyarrow.RecordBatch) -> pyarrow.parquet.ParquetWriter:
        schema = rows.schema
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self._run.name}-{self._counts[folder]}.parquet"
        self._counts[folder] += 1
        counting = [name for name in schema.names if name in COUNTING or name.endswith("_ns")]
        writer = pyarrow.parquet.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=[name for name in schema.names if name not in counting],
            column_encoding=dict.fromkeys(counting, "DELTA_BINARY_PACKED"),
            store_schema=False,  # or readers would take our dictionaries for the columns' types
        )
        writer.add_key_value_metadata({"gputape.warnings": json.dumps(self._run.warnings)})
        return writer

    def _end(self, folder: Path) -> None:
        writer, _ = self._open.pop(folder)
        writer.close()


def write(folder: str | os.PathLike[str], bundle: object, run: Run) -> None:
    """`bundle` is a stream from gputape_reader_tables()."""
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
        with contextlib.closing(_Files(run)) as files:
            for table, rows in _tables_in(bundle):
                for partition, part in _partitions_of(_with_run(rows, run)):
                    files.add(Path(staging, table, *partition), part)
        _publish(Path(staging), Path(folder), run)


def _tables_in(bundle: object) -> Iterator[tuple[str, pyarrow.RecordBatch]]:
    with pyarrow.RecordBatchReader.from_stream(_Stream(bundle)) as batches:
        for batch in batches:
            for table, listed in zip(batch.schema.names, batch.columns, strict=True):
                if len(listed.values):
                    yield table, pyarrow.RecordBatch.from_struct_array(listed.values)


def _with_run(rows: pyarrow.RecordBatch, run: Run) -> pyarrow.RecordBatch:
    """Ids and times mean something only within a run."""
    firsts = pyarrow.repeat(pyarrow.scalar(0, pyarrow.int32()), len(rows))
    rows = rows.append_column("run", pyarrow.DictionaryArray.from_arrays(firsts, [run.name]))
    return rows.append_column("run_origin_ns", pyarrow.repeat(run.origin_unix_ns, len(rows)))


def _partitions_of(rows: pyarrow.RecordBatch) -> Iterator[tuple[list[str], pyarrow.RecordBatch]]:
    if not set(PARTITIONS) <= set(rows.schema.names):
        yield [], rows
        return
    for of_host in _split(rows, rows["host"]):
        for part in _split(of_host, of_host["rank"].dictionary_encode(null_encoding="encode")):
            names = [_partition_name(key, part[key][0].as_py()) for key in PARTITIONS]
            yield names, part.drop_columns(list(PARTITIONS))


def _split(
    rows: pyarrow.RecordBatch, keys: pyarrow.DictionaryArray
) -> Iterator[pyarrow.RecordBatch]:
    """By key, with each key's rows in their order."""
    counts = sorted(tuple(each.values()) for each in keys.indices.value_counts().to_pylist())
    if len(counts) > 1:
        rows = rows.take(pyarrow.compute.sort_indices(keys.indices))
    start = 0
    for _, count in counts:
        yield rows.slice(start, count)
        start += count


def _partition_name(key: str, value: str | int | None) -> str:
    known = value not in (None, "")  # Spark refuses a data set with an empty one
    return f"{key}={urllib.parse.quote(str(value), safe='') if known else UNKNOWN_PARTITION}"


def _publish(staging: Path, folder: Path, run: Run) -> None:
    for staged in {file.parent for file in staging.rglob("*.parquet")}:
        place = folder / staged.relative_to(staging)
        place.mkdir(parents=True, exist_ok=True)
        names = os.listdir(staged)
        for name in names:
            _keep_to_readers_of(run.inputs, staged / name)
            (staged / name).replace(place / name)
        for earlier in list(place.glob(f"{run.name}-*.parquet")):
            if earlier.name not in names:
                earlier.unlink()


def _keep_to_readers_of(inputs: list[str], file: Path) -> None:
    made = file.stat()
    mode = made.st_mode & 0o666
    for path in inputs:
        if not os.path.isfile(path):
            mode = 0
            break
        source = os.stat(path)
        mode &= source.st_mode
        if source.st_gid != made.st_gid:
            mode &= ~0o070 | mode << 3
    file.chmod(mode | 0o600)
