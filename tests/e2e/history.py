"""Gives a `history` sink events whose times and fields are known, and reads them back."""

import contextlib
import sqlite3
from urllib.parse import urlencode

from harness import toml
from tracks import frames, lines_of, thing
from web import fetch

START = "2026-03-01T09:30:00Z"
ENTRY = {"name": "entry", "from": [0.5, 0], "to": [0.5, 1], "to_left": "in", "to_right": "out"}
BAY = {"name": "bay", "polygon": [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}
# It keeps the service up, and gives no record until it is stopped.
IDLE = """
pipelines.idle.stages = [{ type = "signal_stats" }]
[sources.idle]
type = "samples"
pipeline = "idle"
uri = "udp://127.0.0.1:0"
format = "u8"
rate_hz = 100
stall_timeout_s = 3600
"""


def sink(**keys):
    return f"sinks.past = {toml({'type': 'history', 'dir': 'past', **keys})}\n"


def counting(line=ENTRY, zones=(BAY,)):
    stage = {"type": "count", "lines": [line], "zones": list(zones)}
    return f"pipelines.main.stages = [{toml(stage)}]\n"


def pacing(path, count, labels=("person", "car"), fps=1):
    """Saves `count` frames, in each of which an object of each label changes sides."""
    objects = [
        [
            thing(800 if frame % 2 else 200, 100 + 80 * track, label=label, track=track)
            for track, label in enumerate(labels)
        ]
        for frame in range(count)
    ]
    path.write_text(lines_of(frames(objects, fps)))


def replayed(name, uri="in.jsonl", **keys):
    keys = {"type": "records", "pipeline": "main", "uri": uri, "start_time": START, **keys}
    keys = {key: value for key, value in keys.items() if value is not None}
    return f"sources.{toml(name)} = {toml(keys)}\n"


def get(service, path, query=(), **keywords):
    return fetch(service, f"{path}?{urlencode(query, doseq=True)}", **keywords)


def answer(service, path, query=(), **keywords):
    reply = get(service, path, query, **keywords)
    assert reply.status == 200, reply.text
    return reply.json


def pages(service, query=(), **keywords):
    query = dict(query)
    while True:
        page = answer(service, "/v1/events", query, **keywords)
        yield page["events"]
        if page["next"] is None:
            return
        query["after"] = page["next"]


def stored(service, query=(), **keywords):
    found = pages(service, {"limit": 1000, **dict(query)}, **keywords)
    return [event for page in found for event in page]


def store_path(penstock):
    return penstock.folder / "past" / "history.sqlite"


@contextlib.contextmanager
def store(penstock):
    store_path(penstock).parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(store_path(penstock), isolation_level=None)) as file:
        yield file


def announce(penstock, event_id, path, source="gate"):
    """Links a file to an event of a store of version 1, as a clip's announcement does."""
    with store(penstock) as file:
        [(number,)] = file.execute("SELECT coalesce(max(number), 1000000) + 1 FROM clips")
        file.execute("INSERT INTO clips VALUES (?, ?, ?)", (number, source, str(path)))
        file.execute("INSERT INTO links VALUES (?, ?)", (number, event_id))
