"""The routes of the `history` sink give what a `jsonl` sink beside it wrote."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from clips import FLASH, alarms, clips, sinks
from footage import film, needs_ffmpeg
from harness import Penstock, select, source, toml, write_clip
from history import (
    ENTRY,
    IDLE,
    START,
    announce,
    answer,
    counting,
    get,
    pacing,
    pages,
    replayed,
    sink,
    stored,
)
from web import PIPELINES, fetch

OUT = 'sinks.out.type = "jsonl"\n'
FIELDS = ("event", "line", "zone", "rule", "direction", "label")


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A service that was restarted after two hours of events, and the records of those."""
    penstock = Penstock(tmp_path_factory.mktemp("kept"))
    pacing(penstock.folder / "in.jsonl", 900, fps=0.125)
    gate = replayed("gate", labels={"site": "north"})
    dock = replayed("dock", labels={"site": "a=b\nnorth"}, start_time="2026-03-01T09:00:00.5Z")
    records = penstock.run(gate + dock + counting() + sink() + OUT).ok().records
    assert len(select(records, stage="count")) > 4500
    yield penstock.start(sink() + IDLE), sorted(records, key=lambda record: record["time"])
    penstock.close()


def test_every_record_comes_back_as_it_was_in_either_order(kept):
    service, records = kept
    assert stored(service) == records
    assert stored(service, {"order": "desc"}) == records[::-1]
    first = answer(service, "/v1/events")
    assert (list(first), first["events"]) == (["events", "next"], records[:100])


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("query", [{}, {"source": "dock"}, {"data.score": 0.9, "stage": "count"}])
def test_pages_part_events_of_one_time_and_the_last_has_no_next(kept, order, query):
    service, _ = kept
    query = {**query, "order": order, "until": "2026-03-01T09:01:30Z"}
    whole = stored(service, query)
    assert len({event["time"] for event in whole}) < len(whole)
    assert list(pages(service, {**query, "limit": 1})) == [[event] for event in whole]


@pytest.mark.parametrize(
    ("query", "holds"),
    [
        ({"source": "gate"}, lambda r: r["source"] == "gate"),
        ({"source": ["gate", "dock"], "stage": "health"}, lambda r: r["stage"] == "health"),
        ({"pipeline": "main", "skip_health": "true"}, lambda r: r["stage"] == "count"),
        ({"labels.site": "north"}, lambda r: r["source"] == "gate"),
        ({"labels.site": "a=b\nnorth"}, lambda r: r["source"] == "dock"),
        (
            {"data.zone": "bay", "data.label": "car"},
            lambda r: (r["data"].get("zone"), r["data"].get("label")) == ("bay", "car"),
        ),
        ({"data.state": "ended"}, lambda r: r["data"].get("state") == "ended"),
        ({"data.track": "1.0"}, lambda r: r["data"].get("track") == 1),
        (
            {"data.box.*": 780, "source": "dock", "skip_empty": "true"},
            lambda r: r["source"] == "dock" and 780 in r["data"].get("box", []),
        ),
        (
            {"since": "2026-03-01T10:30:08+01:00", "until": "2026-03-01T09:30:24Z"},
            lambda r: "09:30:08" <= r["time"][11:] < "09:30:24",
        ),
    ],
)
def test_filters(kept, query, holds):
    service, records = kept
    expected = [record for record in records if holds(record)]
    assert 0 < len(expected) < len(records)
    assert stored(service, query) == expected


def test_what_matches_nothing(kept):
    service, _ = kept
    for query in ({"source": "' OR 1 --"}, {"labels.site": "nor"}, {"labels.site=a": "b\nnorth"}):
        assert answer(service, "/v1/events", query) == {"events": [], "next": None}
        assert answer(service, "/v1/counts", query) == {"every_s": 3600, "counts": []}
    assert stored(service, {"data.zone": ""}) == []
    searched = list(pages(service, {"data.track": 7}))
    assert len(searched) > 1
    assert not any(searched)


@pytest.mark.parametrize("every_s", [7, 60, 900, 1800, 3600, 86400])
@pytest.mark.parametrize("span", [("00:00:00", "23:00:00"), ("09:13:12.5", "11:17:36")])
@pytest.mark.parametrize("few", [{}, {"source": "dock", "data.label": "car"}], ids=["all", "few"])
def test_counts_are_those_of_the_records(kept, every_s, span, few):
    service, records = kept
    if few:
        records = [r for r in select(records, source="dock") if r["data"].get("label") == "car"]
    since, until = (f"2026-03-01T{time}" for time in span)
    expected = Counter()
    for record in select(records, stage="count"):
        if since <= record["time"] < until:
            start = datetime.fromisoformat(record["time"]).timestamp() // every_s * every_s
            time = f"{datetime.fromtimestamp(start, UTC):%FT%TZ}"
            expected[time, record["source"], *(record["data"].get(f, "") for f in FIELDS)] += 1
    query = {"every_s": every_s, "since": since + "Z", "until": until + "Z", **few}
    names = ("time", "source", *FIELDS, "count")
    rows = [(*key, count) for key, count in sorted(expected.items())]
    assert answer(service, "/v1/counts", query)["counts"] == [
        {name: value for name, value in zip(names, row, strict=True) if value} for row in rows
    ]
    table = get(service, "/v1/counts", query | {"format": "csv"}).text
    assert list(csv.reader(io.StringIO(table))) == [[*map(str, row)] for row in [names, *rows]]


def test_counts_by_minute_of_one_busy_kind(penstock):
    """It has too many events to read singly, so each minute's count is looked up."""
    pacing(penstock.folder / "in.jsonl", 180)
    records = penstock.run(replayed("gate") + counting() + sink() + OUT).ok().records
    chosen = {"label": "car", "direction": "in"}
    minutes = Counter(r["time"][:16] for r in records if chosen.items() <= r["data"].items())
    query = {f"data.{name}": value for name, value in chosen.items()}
    query |= {"every_s": 60, "since": START, "until": "2026-03-01T09:33:00Z"}
    rows = answer(penstock.start(sink() + IDLE), "/v1/counts", query)["counts"]
    assert len(rows) == 3
    assert {row["time"][:16]: row["count"] for row in rows} == minutes


def test_counts_by_fewer_fields(kept):
    service, records = kept
    cars = [r for r in select(records, source="gate") if r["data"].get("label") == "car"]
    query = {"every_s": 86400, "source": "gate", "data.label": "car"}
    day = {"time": "2026-03-01T00:00:00Z", "count": len(cars)}
    assert answer(service, "/v1/counts", query | {"by": ""})["counts"] == [day]
    by_stage = answer(service, "/v1/counts", query | {"by": "stage,label"})["counts"]
    assert by_stage == [day | {"stage": "count", "label": "car"}]


@pytest.mark.parametrize(
    ("path", "status", "complaint"),
    [
        ("events?limit=0", 400, '"limit" must be a whole number from 1 to 1000'),
        ("events?after=12", 400, '"after" must be the next of an earlier reply'),
        ("events?order=up", 400, "asc or desc"),
        ("events?since=yesterday", 400, '"since" must be a time such as'),
        (f"events?since={START}&until=2020-01-01T00:00:00Z", 400, "must not be before since"),
        ("events?zone=bay", 400, "data.FIELD; there are also limit"),
        ("events?" + "source=a&" * 65, 400, "at most 64 parameters"),
        ("events?sink=out", 404, 'unknown history sink "out"'),
        ("events/0-0/picture.jpg", 404, 'unknown event "0-0"'),
        ("events/../../etc/passwd/clip", 404, "unknown event"),
        ("counts?every_s=0.5", 400, '"every_s" must be a whole number'),
        ("counts?format=xml", 400, "json or csv"),
        ("counts?by=kind", 400, '"by" may name pipeline, source'),
        ("counts?by=zone,zone", 400, "twice"),
        ("counts?data.track=1", 400, "cannot be filtered by this data.track"),
    ],
)
def test_bad_requests(kept, path, status, complaint):
    reply = fetch(kept[0], "/v1/" + path)
    assert reply.status == status
    assert complaint in reply.text


def test_without_the_sink_the_routes_say_so(penstock):
    reply = fetch(penstock.start(IDLE), "/v1/events")
    assert (reply.status, reply.text) == (404, 'no events are kept: add a sink of type "history"\n')


def test_text_stays_text_in_csv(penstock):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "'quoted"]
    others = ['a,"b"\r\n=c', "Straße"]
    pacing(penstock.folder / "in.jsonl", 2, formulas + others)
    line = ENTRY | {"name": "=line"}
    penstock.run(replayed("gate") + counting(line) + sink()).ok()
    service = penstock.start(sink() + IDLE)
    query = {"data.event": "cross"}
    labels = [row["label"] for row in answer(service, "/v1/counts", query)["counts"]]
    assert labels == sorted(formulas + others)
    reply = get(service, "/v1/counts", query | {"format": "csv"})
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    rows = list(csv.DictReader(io.StringIO(reply.text, newline="")))
    assert {row["label"] for row in rows} == {"'" + each for each in formulas} | set(others)
    assert {row["line"] for row in rows} == {"'=line"}


def test_it_keeps_the_events_of_every_stage_and_no_measurement(penstock):
    pacing(penstock.folder / "in.jsonl", 10)
    rules = [{"name": "busy", "field": "occupancy", "above": 1}]
    stages = counting()[:-2] + f", {toml({'type': 'trigger', 'rules': rules})}]\n"
    watched = source("cam", uri=str(write_clip(penstock.folder / "a.y4m")), pipeline="yard")
    everything = 'sinks.out = { type = "jsonl", inputs = ["*.*", "health"] }\n'
    plain = 'sinks.past.type = "history"\n'
    config = replayed("gate") + stages + plain + everything + watched + PIPELINES
    records = penstock.run(config).ok().records
    assert {"count", "trigger", "health", "motion"} <= {record["stage"] for record in records}
    wanted = {r["id"] for r in records if r["stage"] == "health" or "event" in r["data"]}
    assert {event["id"] for event in stored(penstock.start(plain + IDLE))} == wanted
    assert (penstock.folder / "penstock.state/history/past/history.sqlite").stat().st_mode & 7 == 0


def test_each_event_has_its_own_frame_with_its_object_marked(penstock, device):
    """A white square crosses a frame whose corner gets brighter with each frame."""
    with (penstock.folder / "in.y4m").open("wb") as file:
        file.write(b"YUV4MPEG2 W640 H480 F10:1 Ip A1:1 C420\n")
        for index in range(60):
            luma = np.full((480, 640), 60, np.uint8)
            luma[-32:, -32:] = 16 + 3 * index
            if index >= 10:
                luma[200:280, 10 * (index - 10) :][:, :80] = 235
            file.write(b"FRAME\n" + luma.tobytes() + bytes([128]) * (640 * 240))
    config = sink(pictures=True, picture_width=320) + source("cam", uri="in.y4m", pipeline="yard")
    penstock.run(config + PIPELINES, device=device).ok()
    service = penstock.start(sink() + IDLE)
    page = answer(service, "/v1/events", {"media": "true"})
    assert [each["picture"] for each in page["media"]] == [
        event["stage"] == "count" for event in page["events"]
    ]
    events = select(page["events"], stage="count")
    assert [event["data"]["event"] for event in events] == ["enter", "leave", "cross"]
    for event in events:
        pixels = fetch(service, f"/v1/events/{event['id']}/picture.jpg").pixels
        assert pixels.shape == (240, 320, 3)
        assert pixels[-4, -4, 0] == pytest.approx(3 * event["seq"] * 255 / 219, abs=1.7)
        left, _, right, bottom = (round(edge / 2) for edge in event["data"]["box"])
        # All else is grey, but for the line and the zone, which no whole edge lies on.
        colour = np.ptp(pixels[:, left:right], axis=2).min(axis=1)
        assert colour[bottom - 1 : bottom + 2].max() > 40
        assert colour[bottom + 6 : bottom + 20].max() < 20
    refused = fetch(service, f"/v1/events/{page['events'][0]['id']}/picture.jpg")
    assert (refused.status, "has no picture" in refused.text) == (404, True)


@needs_ffmpeg
def test_clips_are_linked_to_their_events(penstock):
    film(penstock.folder / "in.mp4", flashes=[5, 5.5, 15])
    only_starts = sink().replace("}", ', where = { "data.event" = "start" } }')
    config = only_starts + source("cam", uri="in.mp4", start_time=START) + FLASH + sinks()
    records = penstock.run(config).ok().records
    first, second = (Path(clip["path"]) for clip in clips(records))
    service = penstock.start(sink() + IDLE)
    page = answer(service, "/v1/events", {"skip_health": "true", "media": "true"})
    assert [event["id"] for event in page["events"]] == alarms(records)
    for event_id, media, path in zip(
        alarms(records), page["media"], [first, first, second], strict=True
    ):
        assert media == {"picture": False, "clips": [{"source": "cam", "name": path.name}]}
        reply = fetch(service, f"/v1/events/{event_id}/clip")
        assert (reply.status, reply.headers["Content-Type"]) == (200, "video/mp4")
        assert reply.body == path.read_bytes()

    route = f"/v1/events/{alarms(records)[0]}/clip"
    whole = first.read_bytes()
    size = len(whole)
    for asked, start, end in [
        ("0-0", 0, 1),
        ("10-19", 10, 20),
        ("100-", 100, size),
        ("-50", size - 50, size),
        (f"5-{2**64 - 1}", 5, size),
    ]:
        reply = fetch(service, route, byte_range=f"bytes={asked}")
        assert (reply.status, reply.body) == (206, whole[start:end])
        assert reply.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    for asked in ("bytes=9-1", "bytes=0-1,5-6", "frames=0-1", "bytes=-"):
        assert fetch(service, route, byte_range=asked).body == whole
    beyond = fetch(service, route, byte_range=f"bytes={size}-")
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    assert "has only 1 clip" in fetch(service, route + "?index=1").text
    assert fetch(service, route + "?part=meta").status == 404

    first.unlink()
    assert "has been deleted" in fetch(service, route).text
    first.symlink_to(second)
    assert fetch(service, route).status == 404


def test_a_saved_record_cannot_announce_a_clip(penstock):
    pacing(penstock.folder / "in.jsonl", 3)
    penstock.run(replayed("gate") + counting() + sink()).ok()
    service = penstock.start(sink() + IDLE)
    event_id = stored(service, {"stage": "count"})[0]["id"]
    service.stop().ok()
    private = penstock.folder / "private.mp4"
    private.write_text("private")
    data = f'{{"event":"clip","path":"{private}","event_ids":["{event_id}"]}}'
    with (penstock.folder / "in.jsonl").open("a") as file:
        file.write(f'{{"source":"gate","stage":"health","seq":3,"pts":3.0,"data":{data}}}\n')
    penstock.run(replayed("gate") + counting() + sink()).ok()
    service = penstock.start(sink() + IDLE)
    assert "has no clip" in fetch(service, f"/v1/events/{event_id}/clip").text

    announce(penstock, event_id, penstock.folder / "penstock.toml")
    assert "unknown format" in fetch(service, f"/v1/events/{event_id}/clip").text
