"""How fast the history answers with a million events stored, while 2,000 a second are written.

Usage: /usr/bin/python3 tests/bench/history_queries.py [--events N] [--sources N] [--full]

The stored events span the last day, and are put in the sink's file with SQL. The new ones go
through a `count` stage and the sink. One client asks in turn, without a pause, and times each
request from connecting to the last byte. With --full the store is at `max_mb`, so it deletes as
much as it writes.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Penstock
from history import IDLE, answer, counting, get, pacing, replayed, sink, store, store_path

RATE = 2000
DAY_S = 86400
LABELS = ["person", "car", "bicycle"]
FORMS = [
    {"event": "cross", "line": "entry", "direction": "in"},
    {"event": "cross", "line": "entry", "direction": "out"},
    {"event": "enter", "zone": "bay", "dwell_s": 0.0, "occupancy": 1},
    {"event": "leave", "zone": "bay", "dwell_s": 4.2, "occupancy": 0, "reason": "left"},
]
COLUMNS = ("event", "line", "zone", "rule", "direction", "label", "reason", "state")


def text_of(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%FT%T.%fZ}"


def fill(penstock, events, sources, end_s):
    """One event in 50,000 is of a dog."""
    chance = random.Random(0)
    kinds = {}

    def rows():
        for number in range(events):
            source, form = chance.randrange(sources), chance.randrange(len(FORMS))
            label = "dog" if number % 50_000 == 0 else chance.choice(LABELS)
            kind = kinds.setdefault((source, form, label), len(kinds) + 1)
            seconds = end_s - DAY_S + DAY_S * number / events
            box = [chance.randrange(1000) + 0.25 for _ in range(4)]
            data = {"track": number // 4, "label": label, "box": box, "score": 0.87}
            record = {
                "id": f"{source + 1:016x}-{number}",
                "time": text_of(seconds),
                "pipeline": "main",
                "source": f"cam{source}",
                "stage": "count",
                "seq": number,
                "pts": number / 10,
                "labels": {"site": f"s{source % 10}"},
                "data": FORMS[form] | data,
            }
            time_us = round(seconds * 1e6)
            yield record["id"], kind, time_us, time_us, json.dumps(record, separators=(",", ":"))

    with store(penstock) as file:
        file.executescript("PRAGMA cache_size = -200000; BEGIN")
        file.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", rows())
        for (source, form, label), kind in kinds.items():
            fields = [(FORMS[form] | {"label": label}).get(name, "") for name in COLUMNS]
            origin = [f"cam{source}", "main", "count", f"\nsite=s{source % 10}\n"]
            file.execute(f"INSERT INTO kinds VALUES (?{', ?' * 12})", [kind, *origin, *fields])
        file.execute("COMMIT")


def cases(service, end_s):
    noon = text_of(end_s - DAY_S / 2)
    cursor = answer(service, "/v1/events", {"since": noon})["next"]
    events = {
        "oldest": {},
        "newest, with media": {"order": "desc", "media": "true", "skip_health": "true"},
        "1000 from a cursor": {"after": cursor, "limit": 1000},
        "one source": {"source": "cam7", "since": noon},
        "zone and label": {"data.zone": "bay", "data.label": "car", "order": "desc"},
        "every kind": {"stage": "count", "order": "desc"},
        "a source's label": {"labels.site": "s3"},
        "1 in 50,000": {"data.label": "dog"},
        "no match": {"data.line": "entry", "data.zone": "bay"},
        "field with no index": {"data.track": 200_000},
    }
    # Neither end is at a whole minute, and the later one is among the new events.
    day = {"since": text_of(end_s - DAY_S + 17), "until": text_of(end_s + 17)}
    counts = {
        "by hour": day,
        "by hour, CSV": day | {"format": "csv"},
        "by hour, totals": day | {"by": ""},
        "by hour, one source": day | {"source": "cam7"},
        "by hour, 1 in 50,000": day | {"data.label": "dog"},
        "by 15 minutes, one source": day | {"source": "cam7", "every_s": 900},
        "by minute, one source": day | {"source": "cam7", "every_s": 60},
    }
    return {("events", name): query for name, query in events.items()} | {
        ("counts", name): query for name, query in counts.items()
    }


def cpu_s(service):
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(penstock, options):
    service = penstock.start(sink() + IDLE)
    answer(service, "/v1/events")
    service.process.kill()  # So that it stores nothing of its own.
    service.wait()
    fill(penstock, options.events, options.sources, time.time())
    stored_mb = store_path(penstock).stat().st_size / 2**20
    log_mb = min(stored_mb / 3, 128)

    # Each object crosses the line in each frame.
    writers = min(options.sources, 100)
    fps = RATE / writers / 10
    pacing(penstock.folder / "in.jsonl", round(600 * fps), (LABELS * 4)[:10], fps)
    config = "".join(
        replayed(f"cam{n}", realtime=True, start_time=None, labels={"site": f"s{n % 10}"})
        for n in range(writers)
    )
    config += counting(zones=()) + sink(max_mb=stored_mb + log_mb if options.full else 100_000)
    end_s = time.time()
    service = penstock.start(config)
    service.metrics(lambda m: m("sink_records_total", sink="past") > 2 * RATE)

    def written():
        return service.metrics()("sink_records_total", sink="past"), time.monotonic()

    before, alone_s = cpu_s(service), 5
    time.sleep(alone_s)
    cores = (cpu_s(service) - before) / alone_s
    queries = cases(service, end_s)
    times = {case: [] for case in queries}
    sizes = {}
    token = service.read_token
    first, start_s = written()
    while time.monotonic() < start_s + options.seconds:
        for case, query in queries.items():
            asked = time.perf_counter()
            reply = get(service, "/v1/" + case[0], query, token=token)
            times[case].append(1e3 * (time.perf_counter() - asked))
            sizes[case] = f"{len(reply.body) / 1024:.0f}" if reply.status == 200 else reply.text
    last, stop_s = written()

    print(f"{options.events} events of {options.sources} sources in {stored_mb:.0f} MiB")
    print(f"{(last - first) / (stop_s - start_s):.0f} written a second", end=", ")
    print(f"{service.metrics()('sink_dropped_total', sink='past'):.0f} dropped", end=", ")
    print(f"on {cores:.2f} cores with no reader")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"{'':34}{'n':>5}{'median':>8}{'p95':>8}{'most ms':>8}  KiB")
    for case, each in times.items():
        figures = statistics.median(each), sorted(each)[len(each) * 95 // 100], max(each)
        cells = "".join(f"{figure:8.1f}" for figure in figures)
        print(f"{': '.join(case):34}{len(each):5}{cells}  {sizes[case]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--sources", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        penstock = Penstock(Path(folder))
        try:
            measure(penstock, options)
        finally:
            penstock.close()


if __name__ == "__main__":
    main()
