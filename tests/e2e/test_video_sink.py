"""The `video` sink."""

import os
import re
import signal
import socket

import numpy as np
import pytest
from footage import hashes, needs_ffmpeg, pictures, times
from harness import ball, motion, select, seqs, source, toml, wait_for, write_clip

pytestmark = needs_ffmpeg

COUNTING = """
[[pipelines.main.stages]]
type = "track"
[[pipelines.main.stages]]
type = "count"
lines = [{ name = "a", from = [0.0, 0.9], to = [1.0, 0.9] }]
zones = [{ name = "b", polygon = [[0.5, 0.25], [0.9, 0.25], [0.9, 0.75], [0.5, 0.75]] }]
"""
RECORDS = '[sinks.out]\ntype = "jsonl"\ninputs = ["main.*"]\n'
ODD_NAME = '../a" ! filesink location=x %s%n {source} é'


def sink(**keys):
    lines = [f"{key} = {toml(value)}" for key, value in keys.items()]
    return "\n".join(["[sinks.show]", 'type = "video"', *lines, RECORDS])


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def is_colored(pixels):
    return np.ptp(pixels, axis=-1) > 60


@pytest.mark.parametrize("name", ["out.mp4", "new/OUT.MKV"])
def test_every_frame_has_its_own_objects_and_the_lines_and_zones(penstock, device, name):
    clip = write_clip(penstock.folder / "in.y4m", frames=100)
    config = source("cam", uri="in.y4m") + motion() + COUNTING + sink(path=name)
    records = select(penstock.run(config, device=device).ok().records, stage="track")
    shown = pictures(penstock.folder / name)
    assert times(penstock.folder / name) == pytest.approx([r["pts"] for r in records], abs=1e-3)
    assert np.median(np.abs(shown - pictures(clip)), axis=(1, 2, 3)).max() < 10
    assert np.abs(np.median(shown[:, 108, 100], axis=0) - [255, 214, 0]).max() < 50
    assert is_colored(shown[:, 108, 60:140]).mean() > 0.9
    assert is_colored(shown[:, 40:80, 144]).mean() > 0.7

    edges = []
    for picture, record in zip(shown, records, strict=True):
        for each in record["data"]["objects"]:
            left, _, right, bottom = map(round, each["box"])
            edges.append(picture[min(bottom, 119), left:right].max(axis=-1).mean())
    assert len(edges) > 50
    assert min(edges) > 170


def test_what_a_tracker_repeats_is_drawn_once(penstock):
    for name, inputs in {"both": ["main.motion", "main.track"], "one": ["main.track"]}.items():
        show = sink(path=f"{name}.mkv", inputs=inputs)
        records = penstock.run(source("cam", launch=ball(30)) + motion() + COUNTING + show).records
    assert any(record["data"]["objects"] for record in select(records, stage="track"))
    assert hashes(penstock.folder / "both.mkv") == hashes(penstock.folder / "one.mkv")


def test_where_and_skip_empty_choose_the_frames(penstock):
    write_clip(penstock.folder / "in.y4m", frames=30)
    cameras = source("a", uri="in.y4m") + source("b", uri="in.y4m")
    keys = {"path": "out/{source}.mp4", "skip_empty": True, "where": {"source": "b"}}
    records = select(penstock.run(cameras + motion() + sink(**keys)).ok().records, source="b")
    busy = [record["pts"] for record in records if record["data"]["objects"]]
    assert 0 < len(busy) < 30
    assert files_in(penstock.folder / "out") == ["b.mp4"]
    assert times(penstock.folder / "out/b.mp4") == pytest.approx(np.subtract(busy, busy[0]))


@pytest.mark.parametrize(
    ("size", "rotate", "shape"),
    [((161, 121), 0, (122, 162)), ((90, 60), 90, (90, 60)), ((12, 8), 0, (16, 16))],
)
def test_any_size_comes_out_upright_in_its_own_colours(penstock, size, rotate, shape):
    launch = (
        "videotestsrc pattern=solid-color foreground-color=0xffc86432 num-buffers=3"
        f" ! video/x-raw,format=RGB,width={size[0]},height={size[1]}"
    )
    penstock.run(source("cam", launch=launch, rotate=rotate) + motion() + sink(path="o.mp4")).ok()
    shown = pictures(penstock.folder / "o.mp4")
    assert shown.shape == (3, *shape, 3)
    assert np.abs(shown[:, shape[0] // 2, shape[1] // 2] - [200, 100, 50]).max() <= 10


def test_a_change_of_resolution_goes_on_in_the_same_file(penstock):
    part = "videotestsrc pattern=white num-buffers=4 ! video/x-raw,width={},height=60 ! c."
    launch = f"{part.format(120)} {part.format(60)} concat name=c"
    penstock.run(source("cam", launch=launch) + motion() + sink(path="o.mp4")).ok()
    shown = pictures(penstock.folder / "o.mp4")
    assert list(shown[:, 30, 60, 0] > 200) == [True] * 8
    assert list(shown[:, 30, 10, 0] > 200) == [True] * 4 + [False] * 4


def test_no_file_is_overwritten(penstock):
    (penstock.folder / "o.mp4").write_text("mine")
    cameras = source("a", launch=ball(3)) + source("b", launch=ball(5))
    assert "o.mp4 exists" in penstock.run(cameras + motion() + sink(path="o.mp4")).ok().log
    assert (penstock.folder / "o.mp4").read_text() == "mine"
    assert sorted(len(hashes(penstock.folder / f"o-{n}.mp4")) for n in (2, 3)) == [3, 5]


@pytest.mark.parametrize(
    ("key", "value", "made"),
    [
        ("path", "{}/{{source}}.mp4", ODD_NAME.replace("..", "_") + ".mp4"),
        ("launch", "( y4menc ! filesink location={}/{{source}} )", ODD_NAME.replace("..", "_")),
        (
            "launch",
            "pngenc ! multifilesink location={}/{{source}}-%d.png",
            "_/a____filesink_location_x__s_n__source__é-0.png",
        ),
    ],
    ids=["path", "filesink", "printf"],
)
def test_a_name_stays_a_name(penstock, key, value, made):
    out = penstock.folder / "out"
    (out / "_").mkdir(parents=True)
    config = source(ODD_NAME, launch=ball(1)) + motion() + sink(**{key: value.format(out)})
    penstock.run(config).ok()
    assert files_in(penstock.folder) == [f"out/{made}", "penstock.toml"]
    assert (out / made).stat().st_size > 0


def test_a_file_is_held_back_and_loses_no_picture(penstock):
    out = penstock.folder / "out.y4m"
    slow = f"identity sleep-time=10000 ! y4menc ! filesink location={out}"
    result = penstock.run(source("cam", launch=ball(100)) + motion() + sink(launch=slow)).ok()
    assert "lost" not in result.log
    assert out.read_bytes().count(b"FRAME\n") == 100


@pytest.mark.parametrize(
    "far_end",
    [
        "identity sleep-time=50000 ! fakesink",
        "filesink location={}/unread",
        "identity error-after=3 ! fakesink",
    ],
    ids=["slow", "stuck", "failing"],
)
def test_a_bad_far_end_holds_up_no_camera_and_no_other_sink(penstock, far_end):
    os.mkfifo(penstock.folder / "unread")
    camera = source("cam", launch=ball(live=True, fps=100), ring_slots=1024)
    service = penstock.start(camera + motion() + sink(launch=far_end.format(penstock.folder)))
    metrics = service.metrics(lambda m: m("sink_dropped_total", sink="show") > 0)
    if "sleep" not in far_end:
        service.metrics(lambda m: m("sink_up", sink="show") == 0)
    assert metrics("sink_dropped_total", sink="out") == 0
    service.metrics(lambda m: m("items_processed_total") > 150)
    given = seqs(service.stop().records)
    assert len(given) > 150
    assert given == list(range(len(given)))


def test_a_far_end_that_fails_is_started_again(penstock):
    launch = f"identity error-after=3 ! y4menc ! filesink location={penstock.folder}/o.y4m"
    service = penstock.start(source("cam", launch=ball(live=True)) + motion() + sink(launch=launch))
    service.wait_for_log("goes to .*o-2.y4m")
    assert (penstock.folder / "o.y4m").read_bytes().count(b"FRAME\n") == 2


def test_a_launch_that_names_no_source_shows_one(penstock):
    cameras = source("a", launch=ball(live=True)) + source("b", launch=ball(live=True))
    service = penstock.start(cameras + motion() + sink(launch="fakesink"))
    service.wait_for_log("launch has no {source} in it")
    assert service.stop().ok().log.count("leaves out pictures") == 1


@pytest.mark.parametrize(
    "far_end",
    [
        "jpegenc ! souphttpclientsink location=http://{}/up/hunter2 user-id=me user-pw=hunter3",
        "jpegenc ! curlhttpsink location=http://{}/ file-name=a user=me passwd=hunter2",
        "x264enc ! flvmux ! rtmp2sink location=rtmp://{}/live/hunter2-{{source}} password=hunter3",
    ],
    ids=["soup", "curl", "rtmp"],
)
def test_the_secrets_of_a_far_end_reach_no_log(penstock, far_end):
    penstock.env |= {"GST_DEBUG": "6", "no_proxy": "127.0.0.1"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        launch = far_end.format(f"127.0.0.1:{closed.getsockname()[1]}")
        log = penstock.run(source("cam", launch=ball(2)) + motion() + sink(launch=launch)).log
    assert re.search(r"GStreamer: .*<(souphttpclient|curlhttp|rtmp2)sink", log)
    assert [line for line in log.split("\n") if "hunter" in line] == []


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
@pytest.mark.parametrize("name", ["o.mp4", "o.mkv"])
def test_the_file_plays_however_the_service_ends(penstock, name, sent):
    path = penstock.folder / name
    service = penstock.start(source("cam", launch=ball(live=True)) + motion() + sink(path=name))
    wait_for(lambda: len(hashes(path, is_whole=False)) >= 25)
    service.stop(sent)
    assert len(hashes(path, is_whole=False)) >= 25


@pytest.mark.parametrize("frames", [1, 100])
def test_a_full_disk_fails_the_run(penstock, frames):
    (penstock.folder / "o.mp4").symlink_to("/dev/full")
    result = penstock.run(source("cam", launch=ball(frames)) + motion() + sink(path="o.mp4"))
    assert (result.status, "No space left" in result.log) == (1, True)
    assert seqs(result.records) == list(range(frames))


@pytest.mark.parametrize("frames", [1, 30])
def test_a_screen_that_is_not_there_is_named_and_hurts_no_source(penstock, frames):
    penstock.env |= {
        "DISPLAY": "",
        "WAYLAND_DISPLAY": "none",
        "GST_PLUGIN_FEATURE_RANK": "kmssink:NONE,glimagesink:NONE",
    }
    screen = sink(launch="autovideosink sync=false")
    result = penstock.run(source("cam", launch=ball(frames)) + motion() + screen)
    assert (result.status, "autovideosink finds no display" in result.log) == (1, True), result.log
    assert seqs(result.records) == list(range(frames))


@pytest.mark.parametrize(
    ("keys", "status", "complaint"),
    [
        ({}, 2, "set either path or launch"),
        ({"path": "o.mp4", "launch": "fakesink"}, 2, "set either path or launch"),
        ({"path": "o.gif"}, 2, "must end in .mp4 or .mkv"),
        ({"path": "penstock.toml/{source}.mp4"}, 1, "cannot write in"),
        ({"launch": "nosuchsink"}, 1, "nosuchsink"),
        ({"launch": "x264enc"}, 1, "launch has no sink element"),
        ({"launch": "fakesink sync=hunter2"}, 1, "launch is not a valid description"),
        ({"launch": "jpegenc ! filesink"}, 1, "launch has a filesink with no location"),
    ],
)
def test_refusals(penstock, keys, status, complaint):
    result = penstock.run(source("cam", launch=ball(1)) + motion() + sink(**keys))
    assert (result.status, complaint in result.log) == (status, True), result.log
