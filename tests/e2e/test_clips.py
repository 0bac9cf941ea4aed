"""The `clips` sink, on files. FFmpeg must find the very frames of the input in each clip."""

import os
from pathlib import Path

import pytest
from clips import FLASH, START, STATS, alarms, all_frames, clips, sinks, spans, stored
from footage import ffmpeg, film, hashes, needs_ffmpeg
from harness import LONG, ball, motion, select, source, toml

pytestmark = needs_ffmpeg


def record(penstock, path, name="cam", device="cpu", start=START, **keys):
    config = source(name, uri=str(path), start_time=start) + FLASH + sinks(**keys)
    return penstock.run(config, device=device).ok()


def test_a_clip_is_named_by_its_first_frame_and_announced(penstock, device):
    original = film(penstock.folder / "in.mp4", flashes=[5.5])
    records = record(penstock, original, device=device, before_s=2, after_s=3).records
    path = penstock.folder / "clips/cam/20260301T093003.000Z.mp4"
    assert clips(records) == [
        {"event": "clip", "path": str(path), "duration_s": 5.5, "event_ids": alarms(records)}
    ]
    assert stored(penstock.folder / "clips") == [path]
    assert spans(records, original) == [(3, 8.5)]


@pytest.mark.parametrize(
    ("flashes", "expected", "events"),
    [
        ([], [], []),
        ([5], [(4, 6)], [1]),
        ([4.9], [(3, 5.9)], [1]),
        ([0, 19.9], [(0, 1), (18, 19.9)], [1, 1]),
        ([5, 5.5, 7.4], [(4, 8.4)], [3]),
        ([5, 8, 8.2, 15], [(4, 6), (7, 9.2), (14, 16)], [1, 2, 1]),
    ],
    ids=["none", "on a keyframe", "before one", "at the ends", "overlapping", "apart"],
)
def test_which_frames_and_events_a_clip_has(penstock, flashes, expected, events):
    original = film(penstock.folder / "in.mp4", flashes=flashes)
    records = record(penstock, original).records
    assert spans(records, original) == expected
    assert [len(clip["event_ids"]) for clip in clips(records)] == events
    assert [each for clip in clips(records) for each in clip["event_ids"]] == alarms(records)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("b.mp4", "libx264 -bf 3 -b_strategy 0 -sc_threshold 0"),
        ("b.mkv", "libx264 -bf 3 -b_strategy 0 -sc_threshold 0"),
        ("b.ts", "libx264 -bf 3 -b_strategy 0 -sc_threshold 0"),
        ("open.mp4", "libx264 -bf 2 -b_strategy 0 -sc_threshold 0 -x264-params open-gop=1"),
        ("raw.h264", "libx264 -bf 0 -sc_threshold 0"),
        ("hevc.mp4", "libx265 -x265-params log-level=none:scenecut=0"),
        ("vp9.webm", "libvpx-vp9 -deadline realtime"),
        ("jpeg.avi", "mjpeg -pix_fmt yuvj420p"),
    ],
    ids=lambda value: value.split()[0],
)
def test_codecs_and_containers(penstock, name, codec):
    original = film(penstock.folder / name, seconds=6, flashes=[3.1], codec=codec)
    # An open group of pictures names frames from before the clip, and FFmpeg remarks on that.
    [(first, last)] = spans(
        record(penstock, original).records, original, is_whole="open" not in name
    )
    assert 1.8 <= first <= 2.1
    assert 4.1 <= last <= 4.6


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_camera_plays_upright(penstock, degrees):
    plain = film(penstock.folder / "plain.mp4", seconds=4, flashes=[2])
    turned = penstock.folder / "turned.mp4"
    ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", turned)
    assert hashes(turned) != hashes(plain)
    assert spans(record(penstock, turned).records, turned) == [(1, 3)]


@pytest.mark.parametrize(
    "name",
    [
        "formats/bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4",
        "formats/bear-vp9-odd-dimensions.webm",
        "formats/h265_bframes.mp4",
        "formats/roadtrip-vp92-10bit.webm",
        "formats/sample.flv",
        "formats/sample_av1.mp4",
        "formats/sample_h265.ts",
        "formats/sample_rotate_and_reflect.mp4",
        "formats/test-25fps-interlaced.h264",
        "formats/test-25fps.h264",
        "video/book.mkv",
    ],
)
def test_real_files_are_copied_whole(penstock, data, name):
    config = source("cam", uri=str(data / name)) + STATS + all_frames()
    paths = [clip["path"] for clip in clips(penstock.run(config).ok().records)]
    assert len(paths) == 1
    assert hashes(paths[0]) == hashes(data / name, is_whole=False)


def test_a_change_of_resolution_starts_another_file(penstock):
    first = film(penstock.folder / "a.h264", seconds=3, flashes=[2.5])
    second = film(penstock.folder / "b.h264", seconds=3, codec="libx264 -bf 0 -s 48x32")
    joined = penstock.folder / "in.h264"
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    records = record(penstock, joined).records
    assert [clip["event_ids"] for clip in clips(records)] == [alarms(records)] * 2
    parts = [hashes(clip["path"]) for clip in clips(records)]
    assert parts == [hashes(first)[10:], hashes(second)[:6]]


def test_a_sensor_records_its_cameras(penstock):
    original = film(penstock.folder / "in.mp4")
    (penstock.folder / "sensor.u8").write_bytes(bytes(750) + b"\xff" * 10 + bytes(1240))
    sensor = {"type": "samples", "uri": "sensor.u8", "format": "u8", "rate_hz": 100}
    sensor |= {"pipeline": "feel", "cameras": ["a", "b"], "start_time": START}
    rules = [{"name": "knock", "field": "channels.0.mean", "above": 100}]
    stages = [{"type": "signal_stats"}, {"type": "trigger", "rules": rules}]
    config = f"sources.s = {toml(sensor)}\npipelines.watch = {{}}\n"
    config += f"pipelines.feel = {toml({'block': 10, 'stages': stages})}\n"
    for name, start in [("a", START), ("b", "2026-03-01T09:29:57Z"), ("idle", START)]:
        config += source(name, uri="in.mp4", pipeline="watch", start_time=start)
    records = penstock.run(config + sinks()).ok().records
    assert spans(select(records, source="a"), original) == [(6, 8.5)]
    assert spans(select(records, source="b"), original) == [(9, 11.5)]
    assert [clip["event_ids"] for clip in clips(records)] == [alarms(records)] * 3
    assert [Path(clip["path"]).suffix for clip in clips(select(records, source="s"))] == [".wav"]


def moving_for_a_while(path):
    """20 s at 25 frames a second, in which the picture changes only from 8 s to 9 s."""
    shift = "if(between(t,8,9),(t-8)*100,-40)"
    scene = "color=gray:s=160x120:d=20[a];color=white:s=30x30:d=20[b]"
    scene += f";[a][b]overlay=x='{shift}':y=40"
    ffmpeg("-filter_complex", scene, "-c:v", "libx264", "-g", "25", "-bf", "0", path)
    return source("cam", uri=str(path), start_time=START)


def test_by_default_only_records_with_objects_are_events(penstock):
    config = moving_for_a_while(penstock.folder / "in.mp4") + motion() + sinks(where={})
    records = penstock.run(config).ok().records
    moving = [r for r in select(records, stage="motion") if r["data"]["objects"]]
    [clip] = clips(records)
    assert clip["event_ids"] == [record["id"] for record in moving]
    assert Path(clip["path"]).name == "20260301T093007.000Z.mp4"
    assert clip["duration_s"] == pytest.approx(moving[-1]["pts"] + 1 - 7)
    assert clip["duration_s"] < 5


def test_inputs_that_are_written_out_take_every_record(penstock):
    config = moving_for_a_while(penstock.folder / "in.mp4") + motion()
    [clip] = clips(penstock.run(config + sinks(inputs="main.motion", where={})).ok().records)
    assert len(clip["event_ids"]) == len(hashes(clip["path"])) == 500


def test_by_default_an_alarm_is_an_event_and_a_measurement_is_none(penstock):
    original = film(penstock.folder / "in.mp4", flashes=[5])
    other = '[[pipelines.main.stages]]\ntype = "image_stats"\nname = "all"\ninputs = "preprocess"\n'
    config = source("cam", uri="in.mp4") + FLASH + other + sinks(where={})
    records = penstock.run(config).ok().records
    assert len(select(records, stage="all")) == 200
    assert clips(records)[0]["event_ids"] == [r["id"] for r in select(records, stage="trigger")]
    assert spans(records, original) == [(4, 6.1)]


def test_the_oldest_clips_make_room_and_no_other_file_does(penstock):
    folder = penstock.folder / "clips"
    original = film(penstock.folder / "in.mp4", flashes=[2, 6, 10, 14, 18])
    first = [Path(clip["path"]) for clip in clips(record(penstock, original).records)]
    cap = 3.5 * max(path.stat().st_size for path in first)
    renamed = first[0].rename(first[0].with_name("burglar.mp4"))
    foreign = first[0].with_name("20200101T000000.000Z.mp4")
    foreign.write_bytes(original.read_bytes())
    os.utime(foreign, (0, 0))

    result = record(penstock, original, start="2026-03-02T00:00:00Z", max_mb=cap / 2**20)
    second = [Path(clip["path"]) for clip in clips(result.records)]
    assert len(second) == 5
    assert stored(folder) == [foreign, *second[-3:], renamed]


def test_the_cap_counts_earlier_clips_in_a_folder_that_is_a_link(penstock):
    disk, folder = penstock.folder / "disk", penstock.folder / "clips"
    disk.mkdir()
    folder.mkdir()
    (folder / "cam").symlink_to(disk)
    (folder / "notes.txt").write_text("mine")
    original = film(penstock.folder / "in.mp4", seconds=3, flashes=[1])
    record(penstock, original)
    [first] = stored(disk)
    cap = 1.5 * first.stat().st_size
    record(penstock, original, start="2026-03-02T00:00:00Z", max_mb=cap / 2**20)
    assert {path.name[:8] for path in stored(disk)} == {"20260302"}


def test_an_event_that_never_ends_stays_under_the_cap(penstock):
    original = film(penstock.folder / "in.mp4", seconds=30)
    cap = original.stat().st_size / 3
    config = source("cam", uri="in.mp4") + STATS + all_frames(max_mb=cap / 2**20)
    penstock.run(config).ok()
    kept = stored(penstock.folder / "clips")
    assert cap / 3 < sum(path.stat().st_size for path in kept) <= cap
    frames = [each for path in kept for each in hashes(path)]
    assert frames == hashes(original)[-len(frames) :]


@pytest.mark.skipif(not LONG, reason="PENSTOCK_LONG_TESTS is not set")
def test_a_long_event_goes_on_in_a_new_file_after_ten_minutes(penstock):
    original = film(penstock.folder / "in.mp4", seconds=610)
    found = clips(penstock.run(source("cam", uri="in.mp4") + STATS + all_frames()).ok().records)
    assert [clip["duration_s"] for clip in found] == pytest.approx([600.9, 8.9])
    assert (len(found[0]["event_ids"]), found[0]["omitted"] >= 5010) == (1000, True)
    assert hashes(found[0]["path"]) + hashes(found[1]["path"]) == hashes(original)


def test_a_clip_has_the_frames_that_max_fps_left_out(penstock):
    original = film(penstock.folder / "in.mp4", seconds=8, flashes=[4])
    config = source("cam", uri="in.mp4", max_fps=2) + FLASH + sinks()
    assert spans(penstock.run(config).ok().records, original) == [(3, 5)]


def test_a_second_run_overwrites_nothing(penstock):
    original = film(penstock.folder / "in.mp4", seconds=3, flashes=[1])
    names = [Path(clips(record(penstock, original).records)[0]["path"]).name for _ in range(2)]
    assert names == ["20260301T093000.000Z.mp4", "20260301T093000.000Z-2.mp4"]


@pytest.mark.parametrize(
    ("name", "folder"),
    [("../../up", "_/_/up"), ("/root", "_/root"), ('a" ! fakesink %s é', 'a" ! fakesink %s é')],
)
def test_a_name_stays_in_the_folder(penstock, name, folder):
    record(penstock, film(penstock.folder / "in.mp4", seconds=3, flashes=[1]), name)
    parents = [path.parent for path in stored(penstock.folder / "clips")]
    assert parents == [penstock.folder / "clips" / folder]


def test_what_cannot_be_recorded_says_why(penstock):
    film(penstock.folder / "vp8.webm", seconds=2, codec="libvpx")
    film(penstock.folder / "good.mp4", seconds=2)
    (penstock.folder / "clips").mkdir()
    (penstock.folder / "clips/blocked").touch()
    config = source("raw", launch=ball(5)) + source("old", uri="vp8.webm")
    config += source("blocked", uri="good.mp4") + source("good", uri="good.mp4")
    result = penstock.run(config + STATS + all_frames())
    assert "no clip of source raw: it has sent no compressed video" in result.log
    assert "no clip of source old: it sends video/x-vp8" in result.log
    assert "no clip of source blocked: cannot write in" in result.log
    assert "lost 45 records" in result.log
    assert result.status == 1
    assert [len(hashes(clip["path"])) for clip in clips(result.records)] == [20]


def test_a_folder_that_cannot_be_made_fails_the_start(penstock):
    result = penstock.run(source("cam", launch=ball(1)) + FLASH + sinks(dir="penstock.toml/clips"))
    assert result.status == 1
    assert "cannot write in" in result.log
