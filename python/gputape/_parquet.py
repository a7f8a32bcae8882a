"""Writes tables into a Parquet data set that many tapes share."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ._errors import Error

PARTITIONS = ("host", "rank")
MOST_PARTITIONS = 1 << 20


def write(
    folder: str | os.PathLike[str],
    tables: Mapping[str, object],
    identity: str,
    origin_unix_ns: int,
    warnings: list[str],
    inputs: list[str],
) -> None:
    # Files are named after what they hold, so that a tape written twice is not counted twice.
    run = hashlib.sha256(identity.encode()).hexdigest()[:16]
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
        for name, table in tables.items():
            _write_table(Path(staging, name), table, run, origin_unix_ns, warnings)
        for file in list(Path(staging).rglob("*.parquet")):
            place = Path(folder, file.relative_to(staging))
            place.parent.mkdir(parents=True, exist_ok=True)
            _keep_to_readers_of(inputs, file)
            file.replace(place)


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


def _write_table(
    folder: Path, table: object, run: str, origin_unix_ns: int, warnings: list[str]
) -> None:
    try:
        import pyarrow
        import pyarrow.dataset
    except ImportError as error:
        raise Error("writing Parquet needs pyarrow: pip install pyarrow") from error

    # Ids and times mean something only within a run.
    constants = {"run": pyarrow.scalar(run), "run_origin_ns": pyarrow.scalar(origin_unix_ns)}
    source = pyarrow.RecordBatchReader.from_stream(table)
    schema = pyarrow.schema([*source.schema, *((name, c.type) for name, c in constants.items())])
    schema = schema.with_metadata({"gputape.warnings": json.dumps(warnings)})
    batches = (
        pyarrow.RecordBatch.from_arrays(
            [*batch.columns, *(pyarrow.repeat(c, len(batch)) for c in constants.values())],
            schema=schema,
        )
        for batch in source
    )
    partitioned = all(column in schema.names for column in PARTITIONS)
    pyarrow.dataset.write_dataset(
        pyarrow.RecordBatchReader.from_batches(schema, batches),
        folder,
        format="parquet",
        file_options=pyarrow.dataset.ParquetFileFormat().make_write_options(compression="zstd"),
        partitioning=PARTITIONS if partitioned else None,
        partitioning_flavor="hive" if partitioned else None,
        basename_template=f"{run}-{{i}}.parquet",
        max_partitions=MOST_PARTITIONS,
    )
