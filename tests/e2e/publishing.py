"""For tests of the remote sinks. Each configuration also sends its records to standard output."""

import contextlib
import sqlite3

from changing import SERVICE
from harness import parse_records, toml, wait_for

STATS = 'pipelines.main = {block = 4, stages = [{type = "signal_stats"}]}\n'
COMMON = SERVICE + STATS + 'sinks.out.type = "jsonl"\n'


def file_source(penstock, records, name="file", **more):
    """Gives that many records, as fast as the sinks take them, and two of health."""
    (penstock.folder / "in.raw").write_bytes(bytes(4 * records))
    keys = {"type": "samples", "uri": "in.raw", "format": "u8", "rate_hz": 1000, **more}
    return COMMON + f"sources.{toml(name)} = {toml(keys)}\n"


def live_source(records_per_s=100, **keys):
    launch = (
        "audiotestsrc is-live=true samplesperbuffer=40"
        f" ! audio/x-raw,format=S16LE,channels=1,rate={4 * records_per_s}"
    )
    return COMMON + f"sources.live = {toml({'type': 'audio', 'launch': launch, **keys})}\n"


def written(service, sink="mqtt"):
    return int(service.metrics()("sink_records_total", sink=sink))


def wait_for_more(service, records=20, sink="mqtt"):
    """Returns how many records the sink has taken by then."""
    goal = written(service, sink) + records
    return wait_for(lambda: (now := written(service, sink)) >= goal and now)


def wait_for_up(service, up=True):
    return service.metrics(lambda m: m("sink_up", sink="mqtt") == up)


def spool_path(penstock, kind="mqtt", name="mqtt"):
    return penstock.folder / "penstock.state" / kind / f"{name}.sqlite"


def spool_files(penstock, kind="mqtt"):
    return {path.name: path.read_bytes() for path in spool_path(penstock, kind).parent.iterdir()}


def spooled(penstock, kind="mqtt", sink="mqtt"):
    """The records in a spool that is not in use, which must be sound. It is left unchanged."""
    copy = penstock.folder / "copy"
    copy.mkdir(exist_ok=True)
    for name, content in spool_files(penstock, kind).items():
        (copy / name).write_bytes(content)
    with contextlib.closing(sqlite3.connect(copy / f"{sink}.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = database.execute("SELECT payload FROM messages ORDER BY number")
        return parse_records("\n".join(payload for (payload,) in rows))
