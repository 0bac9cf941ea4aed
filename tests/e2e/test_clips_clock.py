"""The `clips` sink while the system's clock is set. libfaketime sets it for the service alone."""

import socket
from pathlib import Path

import numpy as np
import pytest
from cameras import h264, written
from clips import FLASH, STATS, alarms, all_frames, clips, sinks, spans, stored
from footage import film, hashes, needs_ffmpeg
from harness import select, source, toml, wait_for
from scipy.io import wavfile

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
pytestmark = [needs_ffmpeg, pytest.mark.skipif(not LIBRARY, reason="needs libfaketime")]
steps = pytest.mark.parametrize("step_s", [-30, 30])


@pytest.fixture
def set_clock(penstock):
    """Sets it to so many seconds from the true time."""
    path = penstock.folder / "clock"

    def set_to(seconds):
        path.with_suffix(".new").write_text(f"{seconds:+}\n")
        path.with_suffix(".new").replace(path)

    set_to(0)
    penstock.env |= {
        "LD_PRELOAD": str(LIBRARY),
        "FAKETIME_TIMESTAMP_FILE": str(path),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
        "ASAN_OPTIONS": penstock.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    return set_to


def has_stepped(records, step_s):
    times = np.array([np.datetime64(record["time"].rstrip("Z")) for record in records])
    return np.any(np.diff(times) / np.timedelta64(1, "s") / step_s > 0.5)


def wait_for_more(service, count, **fields):
    before = len(written(service, **fields))
    wait_for(lambda: len(written(service, **fields)) >= before + count)


@steps
def test_a_camera_keeps_its_one_clip(penstock, set_clock, step_s):
    service = penstock.start(source("cam", launch=h264()) + STATS + all_frames())
    wait_for_more(service, 30, stage="image_stats")
    set_clock(step_s)
    wait_for_more(service, 60, stage="image_stats")
    records = service.stop().ok().records
    frames = select(records, stage="image_stats")
    assert has_stepped(frames, step_s)
    [clip] = clips(records)
    assert stored(penstock.folder / "clips") == [Path(clip["path"])]
    assert clip["event_ids"] == [record["id"] for record in frames]
    assert len(hashes(clip["path"])) >= len(frames)


@pytest.mark.parametrize("step_s", [-3600, 3600])
@pytest.mark.parametrize("knocks_first", [True, False], ids=["after an event", "before one"])
def test_a_sensor_and_its_camera_lose_nothing(penstock, set_clock, step_s, knocks_first):
    rules = [{"name": "knock", "field": "channels.0.mean", "above": 200}]
    stages = [{"type": "signal_stats"}, {"type": "trigger", "rules": rules}]
    sensor = {"type": "samples", "uri": "udp://127.0.0.1:0", "format": "u8", "rate_hz": 100}
    config = f"sources.s = {toml(sensor | {'pipeline': 'feel', 'cameras': 'cam'})}\n"
    config += f"pipelines.feel = {toml({'block': 10, 'stages': stages})}\n"
    config += source("cam", launch=h264(), pipeline="main") + STATS
    service = penstock.start(config + sinks(before_s=1000, after_s=1000))
    port = int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    sent = []

    def send(*levels):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for level in levels:
                sender.sendto(bytes([level] * 10), ("127.0.0.1", port))
                sent.extend([level] * 10)
                wait_for_more(service, 5, stage="image_stats")

    wait_for_more(service, 1, stage="image_stats")
    send(1, 2, 250 if knocks_first else 3, 4)
    set_clock(step_s)
    send(5, 6, 7 if knocks_first else 250, 8)
    records = service.stop().ok().records
    frames = select(records, stage="image_stats")
    assert has_stepped(frames, step_s)
    [video], [signal] = (clips(select(records, source=name)) for name in ("cam", "s"))
    assert video["event_ids"] == signal["event_ids"] == alarms(records)
    assert len(hashes(video["path"])) >= len(frames)
    assert wavfile.read(signal["path"])[1].tolist() == sent


@steps
def test_a_file_does_not_follow_the_clock(penstock, set_clock, step_s):
    original = film(penstock.folder / "in.mp4", seconds=5, flashes=[1, 3])
    service = penstock.start(source("cam", uri="in.mp4", realtime=True) + FLASH + sinks())
    wait_for(lambda: alarms(written(service)))
    set_clock(step_s)
    assert spans(service.wait().ok().records, original) == [(0, 4)]
