"""Sources that come and go over HTTP."""

import json
import socket
import stat
from pathlib import Path

import pytest
from changing import SERVICE, call, camera, flows, free_udp_port, names, reload, runs
from harness import Penstock, motion, select

SOUND = '\n[pipelines.sound]\nblock = 4\nstages = [{ type = "signal_stats" }]\n'
SECRET = "hunter2-hunter2"
# Disabled, so that no address in these tests is ever dialled.
TEMPLATES = f"""
[templates.locked]
type = "video"
pipeline = "main"
enabled = false
username = "viewer"
password = "{SECRET}"
trusted_hosts = ["10.0.5.*", "*.cams.example"]
[templates.filed]
type = "video"
pipeline = "main"
enabled = false
username = "viewer"
password_file = "password"
[templates.local]
type = "video"
pipeline = "main"
uri = "clip.mp4"
[templates.program]
type = "video"
pipeline = "main"
launch = "videotestsrc"
"""
VIDEO = {"type": "video", "pipeline": "main", "enabled": False, "uri": "rtsp://gate.example/1"}


def meter(port=None, **keys):
    uri = f"udp://127.0.0.1:{port or free_udp_port()}"
    return {"type": "samples", "uri": uri, "format": "u8", "rate_hz": 1000} | keys


def put(service, name, table):
    return call(service, "PUT", f"/v1/sources/{name}", table)


def delete(service, name):
    return call(service, "DELETE", f"/v1/sources/{name}")[0]


def feed(service, name, port, level=0):
    def send_and_look(metrics):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(bytes([level] * 8), ("127.0.0.1", port))
        return metrics("items_processed_total", source=name) > 0

    service.metrics(send_and_look)


def store(penstock):
    return penstock.folder / "penstock.state" / "sources.json"


def test_a_source_is_added_replaced_kept_and_removed(penstock):
    port, name = free_udp_port(), 'Küche "1"'
    service = penstock.start(SERVICE + SOUND)
    assert put(service, name, meter(port))[0] == 201
    feed(service, name, port)
    assert put(service, name, meter(port))[0] == 200
    reload(penstock, service)
    assert service.metrics()("items_processed_total") > 0
    assert put(service, name, meter(port, labels={"site": "north"}))[0] == 200
    feed(service, name, port)
    assert (
        select(service.stop().ok().records, stage="signal_stats")[-1]["labels"]["site"] == "north"
    )
    assert stat.S_IMODE(store(penstock).stat().st_mode) == 0o600

    service = penstock.start(SERVICE + SOUND)
    feed(service, name, port)
    assert (delete(service, name), delete(service, name)) == (200, 404)
    assert names(service.metrics()) == []
    assert json.loads(store(penstock).read_text()) == {"version": 1, "sources": {}}
    service.stop().ok()


def test_a_store_of_version_1_opens(penstock):
    """Users have such files, so this one never changes."""
    port, name = free_udp_port(), 'Küche "1"'
    saved = Path(__file__).with_name("sources_v1.json").read_bytes().replace(b"PORT", b"%d" % port)
    store(penstock).parent.mkdir()
    store(penstock).write_bytes(saved)
    service = penstock.start(SERVICE + motion() + SOUND + TEMPLATES)
    feed(service, name, port, level=6)
    assert service.metrics()("saved_sources_ok") == 1
    assert store(penstock).read_bytes() == saved
    assert delete(service, name) == 200
    kept = json.loads(store(penstock).read_bytes())["sources"]
    assert kept == {"dock": json.loads(saved)["sources"]["dock"]}
    record = select(service.stop().ok().records, stage="signal_stats")[0]
    assert (record["source"], record["labels"]) == (name, {"site": "north"})
    assert record["data"]["channels"][0]["mean"] == 3


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    penstock = Penstock(tmp_path_factory.mktemp("guarded"))
    own = camera("gate", pipeline="main") + camera("off", pipeline="main", enabled=False)
    service = penstock.start(SERVICE + motion() + SOUND + TEMPLATES + own)
    yield service
    log = service.stop().log  # Only now is it whole.
    penstock.close()
    assert SECRET not in log


def locked(uri, **keys):
    return {"template": "locked", "uri": uri} | keys


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (VIDEO | {"uri": "clip.mp4"}, "must be a network URI"),
        (VIDEO | {"uri": "FILE:///clip.mp4"}, "must be a network URI"),
        (VIDEO | {"uri": "-"}, "must be a network URI"),
        (VIDEO | {"uri": "v4l2:///dev/none"}, "must be a network URI"),
        (VIDEO | {"uri": "rtsp://gate.example/\n"}, "must be a network URI"),
        (VIDEO | {"uri": 5}, "must be a network URI"),
        ({"template": "local"}, "must be a network URI"),
        ({"type": "video", "launch": "videotestsrc"}, "own sources only"),
        ({"template": "program"}, "own sources only"),
        (VIDEO | {"username": "a", "password_file": "password"}, "names a file"),
        (VIDEO | {"labels": {"a": "${HOME}"}}, "must not hold ${"),
        ({"template": "filed", "uri": VIDEO["uri"]}, "would get the template's password_file"),
        (locked("rtsp://10.0.6.1/"), "would get the template's password"),
        (locked("rtsp://10.0.5.example/"), "trusted_hosts"),
        (locked("rtsp://10.0.5.1.example/"), "trusted_hosts"),
        (locked("rtsp://10.0.5.1:1@other.example/"), "trusted_hosts"),
        (locked("rtsp://other?.cams.example/"), "trusted_hosts"),
        (locked("rtsp://other.example/", trusted_hosts="other.example"), "file only"),
        (VIDEO | {"pasword": SECRET}, "did you mean"),
        (VIDEO | {"pipeline": "sound"}, "gives video, but the pipeline"),
        (VIDEO | {"stages": {"preprocess": {"width": 8}}}, "cannot differ by source"),
        (VIDEO | {"cameras": ["nobody"]}, "is no video source"),
        (VIDEO | {"labels": None}, "must not be null"),
        (VIDEO | {"ring_slots": 2**64 - 1}, "must be a whole number"),
        ({"template": "nothing"}, "unknown template"),
        ({"uri": VIDEO["uri"]}, "is required"),
        (f'{{"password": {SECRET}}}', "is not valid JSON at byte 14"),
        (f'{{"password": "{SECRET}", "a": 1e999}}', "too large"),
        ("[]", "must be a JSON object"),
        ('{"a":' + "[" * 3000 + "]" * 3000 + "}", "nested more than 16 deep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_source_is_refused(guarded, table, message):
    status, reply = put(guarded, "bad", table)
    assert (status, message in reply) == (400, True), reply
    assert SECRET not in reply + guarded.log
    assert delete(guarded, "bad") == 404


@pytest.mark.parametrize(
    "table",
    [
        locked("rtsp://10.0.5.17:8554/main"),
        locked("RTSP://Yard.cams.example"),
        locked("rtsp://other.example/", password="its own"),
        VIDEO | {"cameras": ["gate", "good"], "stages": {"motion": {"threshold": 30}}},
    ],
)
def test_a_good_source_is_taken(guarded, table):
    assert put(guarded, "good", table)[0] == 201
    assert delete(guarded, "good") == 200


def test_the_names_of_the_file_are_taken(guarded):
    for name in ("gate", "off", "gate/a.mp4"):
        assert put(guarded, name, VIDEO)[0] == delete(guarded, name) == 409


def test_a_name_must_be_short_text(guarded):
    for name in ("x" * 201, "a\tb", "a\udcffb"):
        assert put(guarded, name, VIDEO)[0] == 400


def test_a_saved_source_that_no_longer_fits_is_kept(penstock):
    fits = SERVICE + motion() + SOUND
    service = penstock.start(fits)
    for name in "ab":
        assert put(service, name, meter(pipeline="sound"))[0] == 201
    saved = store(penstock).read_bytes()
    reply = reload(penstock, service, SERVICE + motion() + camera("b"))
    assert "unknown pipeline" in reply
    assert "the configuration file has the source" in reply
    metrics = service.metrics()
    assert (names(metrics), metrics("saved_sources_ok"), metrics("config_ok")) == (["b"], 0, 1)
    assert store(penstock).read_bytes() == saved

    flows(service, "b")
    assert delete(service, "b") == 200
    reload(penstock, service, fits + camera("b", pipeline="main"))
    metrics = service.metrics()
    assert (names(metrics), metrics("saved_sources_ok")) == (["a", "b"], 1)
    assert runs(service.stop().ok().records, "b") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is damaged"),
        (f'{{"version": 1, "sources": {{"a": {{"password": "{SECRET}', "is damaged"),
        ('{"version": 2, "sources": {}}', "has version 2"),
    ],
)
def test_an_unreadable_store_is_left_alone(penstock, text, message):
    store(penstock).parent.mkdir()
    store(penstock).write_text(text)
    service = penstock.start(SERVICE + SOUND)
    status, reply = put(service, "a", meter())
    assert (status, delete(service, "a")) == (500, 500)
    assert message in reply
    assert SECRET not in reply + service.log
    assert service.metrics()("saved_sources_ok") == 0
    assert store(penstock).read_text() == text

    store(penstock).unlink()
    reload(penstock, service)
    assert put(service, "a", meter())[0] == 201
    store(penstock).write_text(text)
    assert put(service, "b", meter())[0] == 500
    reload(penstock, service)
    assert (names(service.metrics()), store(penstock).read_text()) == (["a"], text)
    assert SECRET not in service.stop().log


def test_a_source_that_cannot_be_saved_is_not_run(penstock):
    service = penstock.start('service.state_dir = "penstock.toml/state"\n' + SERVICE + SOUND)
    status, reply = put(service, "a", meter())
    assert (status, "cannot be written" in reply) == (500, True)
    assert names(service.metrics()) == []


def test_the_count_is_limited_and_each_shard_has_its_own_store(penstock):
    path = penstock.folder / "penstock.state" / "shard-1" / "sources.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 1, "sources": dict.fromkeys(range(1024), VIDEO)}))
    service = penstock.start("service.shards = 2\n" + SERVICE + motion(), "--shard-index", "1")
    assert put(service, "more", VIDEO)[0] == 409
    assert (put(service, "7", VIDEO)[0], delete(service, "7")) == (200, 200)
    assert put(service, "more", VIDEO)[0] == 201
