"""The status, the record stream and snapshots."""

import socket
from itertools import islice
from urllib.parse import quote

import numpy as np
import pytest
from changing import SERVICE, TOKEN, reload, save
from harness import ball, motion, select, source, wait_for
from web import LINE, PIPELINES, ZONE, camera, events, fetch, send, sources_of, tone

ODD = 'a/b "c" %41+&é\n'


def records(service, query, count):
    with send(service, f"/v1/records?{query}") as response:
        return [record for _, record in islice(events(response), count)]


def test_the_status_adds_up(penstock):
    own = {**LINE, "name": "own"}
    service = penstock.start(
        camera(ODD)
        + 'labels = { site = "north" }\n'
        + 'stages.count.lines = [{ name = "own", from = [0.5, 0.1], to = [0.5, 0.9] }]'
        + source("short", launch=ball(7), pipeline="yard")
        + tone("hum")
        + PIPELINES
    )

    def settled():
        sources = sources_of(service)
        for each in sources.values():
            lost = sum(each["dropped"].values())
            assert each["received"] == each["processed"] + lost + each["in_flight"]
        return all(each["processed"] >= 7 for each in sources.values()) and (
            sources["short"]["state"] == "ended" and sources
        )

    sources = wait_for(settled)
    assert sources["short"]["received"] == 7
    assert (sources[ODD]["state"], sources[ODD]["labels"]) == ("up", {"site": "north"})
    zone = {**ZONE, "min_dwell_s": 0}
    assert sources[ODD]["counting"] == [{"stage": "count", "lines": [own], "zones": [zone]}]
    assert sources["short"]["counting"][0]["lines"] == [LINE]
    sound, yard = fetch(service, "/v1/status").json["pipelines"]
    assert [(each["name"], each["inputs"], each["runs_on"]) for each in yard["stages"]] == [
        ("preprocess", ["source"], "device"),
        ("motion", ["preprocess"], "device"),
        ("track", ["motion"], "host"),
        ("count", ["track"], "host"),
    ]
    assert (sound["takes"], sound["stages"][0]["fft_size"]) == ("samples", 1024)
    assert yard["seconds"]["busy"] > 0


def test_the_status_holds_no_secret(penstock):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"rtsp://viewer:hunter2@127.0.0.1:{closed.getsockname()[1]}/main?key=opensecret"
        service = penstock.start(SERVICE + source("gate", uri=uri) + motion())
        wait_for(lambda: sources_of(service, token=TOKEN)["gate"]["state"] == "unreachable")
        text = fetch(service, "/v1/status", token=TOKEN).text
        service.stop()
    assert not [secret for secret in (TOKEN, "hunter2", "opensecret") if secret in text]


def test_the_stream_gives_what_a_sink_writes(penstock):
    service = penstock.start(camera("a") + PIPELINES + '[sinks.out]\ntype="jsonl"\ninputs="*.*"')
    streamed = records(service, "stage=motion", 5)
    written = select(service.stop().ok().records, stage="motion")
    first = written.index(streamed[0])
    assert streamed == written[first : first + 5]


def test_the_stream_filters(penstock):
    config = camera(ODD) + 'labels = { site = "north" }' + camera("b") + camera("c") + tone("hum")
    service = penstock.start(config + PIPELINES)
    wait_for(lambda: all(each["processed"] for each in sources_of(service).values()))

    def seen(query, key="source"):
        return {record[key] for record in records(service, query, 4)}

    assert seen(f"source={quote(ODD, safe='')}") == seen("labels.site=north") == {ODD}
    assert seen("pipeline=sound") == {"hum"}
    assert seen("data.width=160&source=b", "stage") == {"motion", "track"}
    assert wait_for(lambda: seen("stage=motion&source=b&source=c") == {"b", "c"})
    moving = records(service, "stage=motion&skip_empty=true", 4)
    assert all(record["data"]["objects"] for record in moving)


def test_every_s_thins_measurements_and_keeps_events(penstock):
    service = penstock.start(source("a", launch=ball(), pipeline="yard") + PIPELINES)
    stages = []
    with send(service, "/v1/records?every_s=3600") as response:
        for _, record in events(response):
            stages.append(record.get("stage"))
            if stages.count("count") == 2:
                break
    assert stages.count("motion") == stages.count("track") == 1


def test_a_stream_outlasts_a_reload_and_ends_with_the_service(penstock):
    service = penstock.start(SERVICE + source("old", launch=ball(live=True)) + motion("first"))
    with send(service, "/v1/records", token=TOKEN) as response:
        stream = (record for kind, record in events(response) if kind == "message")
        assert next(stream)["pipeline"] == "first"
        reload(penstock, service, SERVICE + source("new", launch=ball(live=True)) + motion("next"))
        assert next(each for each in stream if each["pipeline"] == "next")["source"] == "new"
        service.stop().ok()
        assert {record["source"] for record in stream} <= {"old", "new"}


def test_a_new_token_ends_the_streams_of_the_old(penstock):
    config = camera("a") + PIPELINES
    service = penstock.start(SERVICE + config)
    with send(service, "/v1/records", token=TOKEN) as response:
        save(penstock, 'service.token = "another"\n' + config)
        wait_for(lambda: fetch(service, "/v1/status", token="another").status == 200)
        assert len(list(islice(events(response), 2000))) < 2000


def test_bad_queries_are_named(penstock):
    service = penstock.start(camera("a") + PIPELINES)
    for path, complaint in {
        "records?sorce=a": '"sorce" must be pipeline, source, stage, labels.NAME or data.FIELD',
        "records?every_s=nan": '"every_s" must be a number from 0 to 3600',
        "records?every_s=-1": '"every_s" must be a number from 0 to 3600',
        "records?skip_empty": '"skip_empty" must be true or false',
        "records?labels.*=1": "must name one field",
        "records?" + "source=a&" * 65: "at most 64 parameters",
        "sources/a/snapshot.jpg?width=15": '"width" must be a whole number from 16 to 16384',
        "sources/a/snapshot.jpg?width=20.5": '"width" must be a whole number',
        "sources/a/snapshot.jpg?annotated=1": '"annotated" must be true or false',
    }.items():
        reply = fetch(service, f"/v1/{path}")
        assert (reply.status, complaint in reply.text) == (400, True), reply.text


def test_snapshots(penstock):
    service = penstock.start(camera(ODD) + camera("turned", rotate=90) + PIPELINES)
    path = f"/v1/sources/{quote(ODD)}/snapshot.jpg"
    wait_for(lambda: all(each["processed"] for each in sources_of(service).values()))
    plain = fetch(service, path + "?annotated=false&t=1").pixels
    assert plain.shape == (120, 160, 3)
    assert plain.max() > 200
    assert np.ptp(plain, axis=2).max() < 10

    drawn = fetch(service, path).pixels
    assert np.median(drawn[40:90, 80], axis=0) == pytest.approx([255, 214, 0], abs=70)  # The line.
    assert np.median(drawn[50:100, 16], axis=0) == pytest.approx([0, 200, 255], abs=70)  # The zone.
    assert fetch(service, path + "?width=80").pixels.shape == (60, 80, 3)
    assert fetch(service, path + "?width=9000").pixels.shape == (120, 160, 3)
    assert fetch(service, "/v1/sources/turned/snapshot.jpg").pixels.shape == (160, 120, 3)


def test_a_missing_snapshot_says_why(penstock):
    short = source("short", launch=ball(1), pipeline="yard")
    service = penstock.start(SERVICE + camera("a") + short + tone("hum") + PIPELINES)

    def refusal(name):
        reply = fetch(service, f"/v1/sources/{name}/snapshot.jpg", token=TOKEN)
        return reply.status, reply.text.rstrip()

    wait_for(lambda: sources_of(service, token=TOKEN)["short"]["state"] == "ended")
    assert refusal("b") == (404, 'unknown source "b"')
    assert refusal("a%00b") == (404, r'unknown source "a\\x00b"')
    assert refusal("hum") == (404, 'source "hum" gives no video')
    assert refusal("short") == (503, 'no frame from source "short": its state is ended')
    assert fetch(service, "/v1/pipelines/yard/pause", "POST", token=TOKEN).status == 200
    assert refusal("a") == (503, 'no frame from source "a": its pipeline is paused')
