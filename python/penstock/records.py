"""Records from files, and as a table."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]
Path = str | os.PathLike[str]

KEYS = ["id", "time", "pipeline", "source", "stage", "seq", "pts"]


class PenstockError(Exception):
    """The base of this package's errors."""


def read(path: Path) -> Iterator[Record]:
    """The records in a `jsonl` sink's file."""
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield json.loads(line)
            except ValueError as error:
                raise PenstockError(f"{path}, line {number}, is no record: {error}") from error


def to_frame(records: Iterable[Record], each: str | None = None) -> "pandas.DataFrame":
    """A row for each record, with columns such as `source`, `labels.site` and `data.event`.

    `each` names a list in `data`, such as `objects` or `channels`. There is then a row for each of
    its elements, whose fields take its place.
    """
    import pandas

    if each is not None:
        records = (
            {**record, "data": {**without(record["data"], each), **element}}
            for record in records
            for element in record["data"].get(each, ())
        )
    rows = list(records)
    frame = pandas.json_normalize(rows) if rows else pandas.DataFrame(columns=KEYS)
    frame["time"] = pandas.to_datetime(frame["time"], utc=True)
    return frame


def without(table: Record, key: str) -> Record:
    return {name: value for name, value in table.items() if name != key}
