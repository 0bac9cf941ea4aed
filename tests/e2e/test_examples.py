"""Every file in config/ runs: here, or beside the tests of the stage or sink that it shows."""

import re
import socket
import struct
from pathlib import Path

import pytest
from cameras import gst_launch, h264
from harness import ROOT, parse_records, select, wait_for
from history import IDLE, answer, sink

EXAMPLES = sorted((ROOT / "config").glob("*.toml"))


def example(name):
    return (ROOT / "config" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_is_valid_and_has_a_test(penstock, path):
    tests = Path(__file__).parent.glob("test_*.py")
    assert any(re.search(f'["/]{path.name}"', test.read_text(encoding="utf-8")) for test in tests)
    variables = re.findall(r"\$\{(\w+)\}", example(path.name))
    if "PENSTOCK_MODEL" not in variables:  # Checking a model means opening it.
        penstock.env |= dict.fromkeys(variables, str(penstock.folder))
        penstock.call("validate", path).ok()


def test_the_archive_gives_a_file_of_records_for_each_video(penstock, device):
    video = penstock.folder / "monday.mp4"
    gst_launch(f"{h264(frames=20, live=False)} ! h264parse ! mp4mux ! filesink location={video}")
    (penstock.folder / "tuesday.mp4").write_bytes(video.read_bytes())
    penstock.env |= {"VIDEOS": str(penstock.folder), "RECORDS": str(penstock.folder / "found")}
    penstock.run(example("archive.toml"), device=device).ok()
    files = sorted((penstock.folder / "found").rglob("*.jsonl"))
    assert [file.name for file in files] == ["monday.mp4.jsonl", "tuesday.mp4.jsonl"]
    first, second = ([r["data"] for r in parse_records(file.read_text())] for file in files)
    assert len(first) >= 10
    assert first == second


def test_the_demo_leaves_events_with_pictures_and_clips(penstock):
    config = example("demo.toml").replace("${HOME}", str(penstock.folder))
    penstock.run(config.replace("realtime = true\n", "")).ok()
    service = penstock.start(sink(dir=".cache/penstock/demo") + IDLE)
    page = answer(service, "/v1/events", {"stage": "count", "media": "true"})
    assert {event["data"]["event"] for event in page["events"]} == {"cross", "enter", "leave"}
    assert all(media["picture"] and media["clips"] for media in page["media"])


def test_three_cameras_share_a_branching_pipeline(penstock, device):
    config = example("cameras.toml").replace("realtime = true\n", "")
    records = penstock.run(config, device=device).ok().records
    for name, frames in {"gate": 100, "dock": 100, "lobby": 50}.items():
        for stage in ("motion", "image_stats"):
            assert len(select(records, source=name, stage=stage)) == frames
    lobby = select(records, source="lobby", stage="motion")
    assert min(each["box"][0] for r in lobby for each in r["data"]["objects"]) >= 320
    assert lobby[0]["labels"] == {"site": "north", "indoors": "yes"}


def test_the_machine_alarms_on_movement_and_on_an_impact(penstock, device):
    service = penstock.start(example("machine.toml").replace(":5600", ":0"), device=device)
    port = int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for counter in range(32):
            knock = struct.pack("<3h", 0, 0, 30_000 if counter == 16 else 0)
            sender.sendto(struct.pack(">I", counter) + knock + bytes(6 * 127), ("127.0.0.1", port))

    def rules():
        return {r["data"]["rule"] for r in select(parse_records(service.output), stage="trigger")}

    wait_for(lambda: len(rules()) >= 2)
    assert rules() == {"movement", "impact"}
