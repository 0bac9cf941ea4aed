"""The `clips` sink on cameras, and the example configurations that record."""

import os
import signal

import pytest
from cameras import RtspCamera, h264, reaches, written
from clips import FLASH, START, STATS, alarms, all_frames, clips, sinks, stored
from footage import film, hashes, needs_ffmpeg
from harness import ROOT, ball, select, source, wait_for

pytestmark = needs_ffmpeg

ALWAYS = STATS + all_frames()


def recorded_frames(penstock):
    return [len(hashes(path, is_whole=False)) for path in stored(penstock.folder / "clips")]


def test_a_stop_finishes_and_announces_the_clip(penstock):
    service = penstock.start(source("cam", launch=h264()) + ALWAYS)
    wait_for(lambda: sum(recorded_frames(penstock)) > 20)
    records = service.stop().ok().records
    assert sum(len(hashes(clip["path"])) for clip in clips(records)) > 20


def test_a_clip_cut_short_by_a_crash_plays_and_counts_for_the_cap(penstock):
    original = film(penstock.folder / "in.mp4", seconds=60)
    service = penstock.start(source("cam", uri="in.mp4", realtime=True) + ALWAYS)
    wait_for(lambda: sum(recorded_frames(penstock)) > 15)
    assert clips(service.stop(signal.SIGKILL).records) == []
    [path] = stored(penstock.folder / "clips")
    kept = hashes(path, is_whole=False)
    assert len(kept) > 15
    assert kept == hashes(original)[: len(kept)]

    penstock.run(source("cam", uri="in.mp4") + STATS + all_frames(max_mb=0.05)).ok()
    assert not path.exists()


def test_an_rtsp_camera_that_comes_back_goes_on_in_a_new_file(penstock, own):
    camera = own(RtspCamera()).start()
    service = penstock.start(source("cam", uri=camera.uri(), transport="tcp") + ALWAYS)
    wait_for(lambda: sum(recorded_frames(penstock)) > 10)
    camera.stop()
    reaches(service, "unreachable")
    earlier = len(recorded_frames(penstock))
    camera.start()
    wait_for(lambda: sum(recorded_frames(penstock)[earlier:]) > 10)
    records = service.stop().ok().records
    paths = [clip["path"] for clip in clips(records)]
    assert paths == list(map(str, stored(penstock.folder / "clips")))
    assert sum(len(hashes(path)) for path in paths) >= len(select(records, stage="image_stats"))


def test_a_reload_finishes_the_clip_and_starts_the_next(penstock):
    camera = source("cam", launch=h264())
    service = penstock.start(camera + ALWAYS)
    wait_for(lambda: sum(recorded_frames(penstock)) > 10)
    penstock.write(camera + STATS + all_frames(after_s=2))
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sum(recorded_frames(penstock)[1:]) > 10)
    announced = clips(service.stop().ok().records)
    assert len(announced) >= 2
    assert all(hashes(clip["path"]) for clip in announced)


def test_a_file_that_takes_the_name_of_another_has_its_own_video_in_its_clip(penstock):
    first = film(penstock.folder / "a.mp4", flashes=[19.5])
    second = film(penstock.folder / "b.mp4", 25, [0.5], "libx264 -bf 0 -sc_threshold 0 -crf 35")
    rest = source("idle", launch=ball(live=True, fps=1)) + FLASH + sinks(before_s=5)
    service = penstock.start(source("cam", uri="a.mp4", start_time=START) + rest)
    wait_for(lambda: clips(written(service)))
    penstock.write(source("cam", uri="b.mp4", start_time=START) + rest)
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(clips(written(service))) == 2)
    found = [hashes(clip["path"]) for clip in clips(service.stop().ok().records)]
    assert found == [hashes(first)[140:], hashes(second)[:16]]


def test_a_stuck_disk_holds_up_no_camera_and_no_other_sink(penstock):
    film(penstock.folder / "in.mp4", seconds=1)
    (penstock.folder / "clips/cam").mkdir(parents=True)
    os.mkfifo(penstock.folder / "clips/cam/20260301T093000.000Z.mp4")
    keys = {"loop": True, "realtime": True, "overflow": "drop_oldest", "start_time": START}
    service = penstock.start(source("cam", uri="in.mp4", ring_slots=256, **keys) + ALWAYS)
    wait_for(lambda: len(written(service, stage="image_stats")) > 30)
    given = [record["seq"] for record in select(service.stop().records, stage="image_stats")]
    assert given == list(range(len(given)))


def test_the_example_in_which_a_sensor_records_a_camera(penstock):
    service = penstock.start((ROOT / "config/alarm-camera.toml").read_text(encoding="utf-8"))
    clip = wait_for(lambda: clips(written(service, source="camera")))[0]
    assert clip["event_ids"][0] in alarms(written(service, source="knock"))
    assert len(hashes(clip["path"])) == pytest.approx(clip["duration_s"] * 10 + 1, abs=1)


def test_the_intrusion_example_tells_the_broker_of_each_car_and_its_clip(penstock, broker, data):
    penstock.env["PENSTOCK_URI"] = str(data / "video/car-detection.mp4")
    config = (ROOT / "config/intrusion.toml").read_text(encoding="utf-8")
    before, after = config.split('"mqtt://localhost"')
    records = penstock.run(f'{before}"{broker.uri}"{after}').ok().records
    entries = [r["id"] for r in records if r["data"].get("event") == "enter"]
    assert len(entries) == 4
    published = clips(broker.records_through(records[-1]))
    assert [each for clip in published for each in clip["event_ids"]] == entries
    assert all(hashes(clip["path"]) for clip in published)
