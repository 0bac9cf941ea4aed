"""Everything at once goes wrong, in a seeded order, and the books still balance.

It takes a minute, or 20 with PENSTOCK_LONG_TESTS. PENSTOCK_SOAK_S and PENSTOCK_SOAK_SEED override.
"""

import collections
import contextlib
import json
import os
import random
import threading

import pytest
from changing import TOKEN
from harness import LONG, has_not_grown, parse_records, wait_for
from history import stored
from soak_site import FRAMES_IN_A_FILE, LASTING, Site

SECONDS = float(os.environ.get("PENSTOCK_SOAK_S", 1200 if LONG else 60))
SEED = int(os.environ.get("PENSTOCK_SOAK_SEED", 1))


class Audit(threading.Thread):
    """Reads the records as they come, since a long run's do not fit in memory."""

    def __init__(self, lines):
        super().__init__(daemon=True)
        self._lines = lines
        self._last = {}
        self.items = collections.Counter()
        self.holes = collections.Counter()
        self.disorder = []
        self.events = []

    def check(self):
        assert self.is_alive()
        assert not self.disorder

    def run(self):
        for line in self._lines:
            self.take(json.loads(line))

    def take(self, record):
        instance, number = record["id"].split("-")
        now = {"number": int(number)}
        if record["stage"] in ("motion", "signal_stats"):
            now |= {"seq": record["seq"], "pts": record["pts"]}
        last = self._last.setdefault(instance, {"number": -1, "seq": -1, "pts": 0})
        if any(now[key] < last[key] + (key != "pts") for key in now):
            self.disorder.append((dict(last), record))
        if "seq" in now:
            self.holes[record["source"]] += now["seq"] - last["seq"] - 1
            self.items[record["source"]] += 1
        if record["stage"] == "count":
            self.events.append(record["id"])
        last |= now


def events_in(records):
    return sorted(record["id"] for record in records if record["stage"] == "count")


def has_same_events(sink, kept, audit, service):
    with contextlib.suppress(AssertionError):
        wait_for(lambda: events_in(kept()) == sorted(audit.events))
    theirs, ours = collections.Counter(events_in(kept())), collections.Counter(audit.events)
    assert theirs == ours, (
        f"{sink} has {theirs.total()} of {ours.total()}; it lacks {list(ours - theirs)[:20]}, and "
        f"adds {list(theirs - ours)[:20]}\n{service.log[-4000:]}"
    )


def archive_of(site):
    """The `seq`s in the whole lines of its output, by file."""
    found = collections.defaultdict(list)
    for record in parse_records(
        (site.penstock.folder / "found.jsonl").read_text().rpartition("\n")[0]
    ):
        found[record["source"]].append(record["seq"])
    return list(found.values())


def calm_down(site):
    site.recover()
    if LONG:
        site.wait_until_memory_is_back()


@pytest.mark.usefixtures("rtsp_server_installed")
def test_soak(penstock, broker, device):
    dice = random.Random(SEED)
    with contextlib.ExitStack() as closing:
        site = Site(penstock, broker, device, closing, SEED)
        service, audit = site.service, Audit(site.service.process.stdout)
        audit.start()
        site.recover()
        site.fill_rings(dice)
        faults = site.suffer(dice, SECONDS / 4, audit.check)
        calm_down(site)
        before = site.holdings()
        faults += site.suffer(dice, SECONDS * 3 / 4, audit.check)
        calm_down(site)
        print(faults, "faults; before", before, "after", site.holdings())
        print("decoders", {each["decoder"] for each in service.metrics().labels("source_info")})
        # A clip may be open, GLib keeps idle threads, and the allocators what they may need again.
        slack = {"threads": 4, "descriptors": 4, "arena_mb": 8, "resident_mb": 48}
        slack |= dict.fromkeys(before.keys() & {"gpu_mb", "whole_gpu_mb"}, 64)
        slack |= dict.fromkeys(before.keys() & {"sessions"}, 0)

        for pipeline in ("main", "sound"):
            site.change("POST", f"/v1/pipelines/{pipeline}/pause")
        metrics = service.metrics(
            lambda m: all(m("items_processed_total", source=s) == audit.items[s] for s in LASTING)
        )
        for name in LASTING:
            assert audit.holes[name] <= service.metrics()("items_dropped_total", source=name)
        keepers = {"hook": site.webhook.records, "bus": site.kafka.records}
        for name, kept in (keepers | {"history": lambda: stored(service, token=TOKEN)}).items():
            has_same_events(name, kept, audit, service)
        wait_for(lambda: sum(map(len, archive_of(site))) >= site.files * FRAMES_IN_A_FILE)
        for pipeline in ("main", "sound"):
            site.change("POST", f"/v1/pipelines/{pipeline}/resume")
        wait_for(lambda: has_not_grown(before, site.holdings(), slack))
        service.stop().ok()
    audit.join()
    print("items", dict(audit.items), "holes", dict(audit.holes), "events", len(audit.events))

    assert not audit.disorder
    assert audit.holes["steady"] == audit.holes["film"] == 0
    assert audit.events
    assert archive_of(site) == [list(range(FRAMES_IN_A_FILE))] * site.files
    assert metrics("source_reconnects_total") > 0
    assert metrics("source_missing_total", source="pump") > 0

    # What reached the disk and the broker is whole, and in order too.
    files = sorted(penstock.folder.glob("disk*"), key=lambda path: path.stat().st_mtime_ns)
    for records in (parse_records("".join(f.read_text() for f in files)), broker.records()):
        copy = Audit([])
        for record in records:
            copy.take(record)
        assert copy.items["pump"] > 0
        assert not copy.disorder
