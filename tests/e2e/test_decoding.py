"""What is decoded, what is spared, and what happens when decoding is short."""

import itertools
import re
import subprocess

import numpy as np
import pytest
from cameras import (
    PAY,
    MjpegCamera,
    Relay,
    RtspCamera,
    frames,
    gst_launch,
    h264,
    health,
    picture,
    reaches,
    sources,
    stream,
)
from clips import FLASH, clips, sinks
from footage import ffmpeg, film, hashes, needs_ffmpeg
from harness import motion, select, source, wait_for
from web import fetch

SMALL_SCENE = "-f lavfi -i testsrc2=rate=25:size=320x180:duration=9"
PATIENT = {"stall_timeout_s": 999, "ring_slots": 256}


def decodings(metrics):
    return {each["source"]: each["decoding"] for each in metrics.labels("source_info")}


def decoded(metrics):
    return sum(value for name, _, value in metrics.series if name == "decoder_frames_total")


def is_balanced(metrics):
    rest = ["items_processed_total", "items_dropped_total", "items_in_flight"]
    return metrics("items_received_total") == sum(map(metrics, rest))


def test_a_camera_that_is_only_recorded_is_decoded_only_for_a_snapshot(penstock, own, device):
    white = stream(size=(320, 240), keyframes=25).replace("pattern=ball", "pattern=white")
    camera = own(RtspCamera(white)).start()
    config = source("cam", uri=camera.uri(), **PATIENT) + "[pipelines.main]\n"
    service = penstock.start(config, device=device)
    metrics = service.metrics(until=lambda now: now("items_processed_total") > 30)
    assert (decoded(metrics), decodings(metrics), metrics("source_up")) == (0, {"cam": "none"}, 1)

    for _ in range(2):
        pixels = fetch(service, "/v1/sources/cam/snapshot.jpg").pixels
        assert (pixels.shape, pixels.min() > 245) == ((240, 320, 3), True)
    before = service.metrics()("items_processed_total")
    metrics = service.metrics(until=lambda now: now("items_processed_total") > before + 60)
    assert 2 <= decoded(metrics) <= 4 * 25
    assert (metrics("items_dropped_total"), is_balanced(metrics)) == (0, True)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("codec", "max_fps", "taken", "most_decoded"),
    [
        ("libx264 -bf 0 -sc_threshold 0", 1, 20, 20),  # Only the keyframes.
        ("libx264 -bf 0 -sc_threshold 0", 2, 40, 120),  # The first half of each group.
        ("libx264 -bf 1 -b_strategy 0 -sc_threshold 0", 5, 100, 140),  # No B-frame.
        ("mjpeg -pix_fmt yuvj420p", 2, 40, 40),
    ],
)
def test_max_fps_spares_the_decoder(penstock, codec, max_fps, taken, most_decoded):
    film(penstock.folder / "a.mkv", codec=codec)
    whole = select(penstock.run(sources(cam={"uri": "a.mkv"})).ok().records, stage="image_stats")
    thinned = {"uri": "a.mkv", "max_fps": max_fps}
    service = penstock.start(sources(cam=thinned, keep={"launch": picture(fps=1)}))
    reaches(service, "ended")
    assert taken <= decoded(service.metrics()) <= most_decoded

    def seen(records):
        return [(each["pts"], each["data"]["mean"]) for each in records]

    assert seen(frames(service)) == seen(whole[:: 200 // taken])


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "encoder", "max_fps"),
    [
        # One group that is longer than a packet buffer holds.
        (
            "a.mp4",
            "-vf scale=1280:720,noise=alls=80:allf=t -c:v libx264 -preset ultrafast -qp 36",
            0.25,
        ),
        ("a.mpg", "-c:v mpeg2video -bf 2", 1),  # Only some of its frames have stamps.
    ],
)
def test_max_fps_loses_none_of_a_files_frames(penstock, name, encoder, max_fps):
    ffmpeg(*f"{SMALL_SCENE} {encoder}".split(), penstock.folder / name)
    assert max_fps == 1 or (penstock.folder / name).stat().st_size > 80 << 20
    records = penstock.run(sources(cam={"uri": name, "max_fps": max_fps})).ok().records
    (penstock.folder / name).unlink()
    times = [each["pts"] for each in select(records, stage="image_stats")]
    assert times == pytest.approx(np.arange(0, 9, 1 / max_fps), abs=1e-3)


@needs_ffmpeg
def test_max_fps_takes_no_file_past_its_clips(penstock):
    path = penstock.folder / "a.mp4"
    scene = "color=gray:rate=25:size=320x240:duration=70,noise=alls=60:allf=t"
    flash = "drawbox=color=white:thickness=fill:enable='between(t,5,5.5)'"
    ffmpeg(
        *f"-f lavfi -i {scene},eq=brightness=-0.2,{flash} -c:v libx264".split(),
        *["-preset", "ultrafast", "-g", "25", "-b:v", "4M"],
        path,
    )
    # It holds 32 s: more than the ring and the jobs do, and less than 48 frames at this rate.
    config = source("cam", uri="a.mp4", max_fps=1) + FLASH + sinks(buffer_mb=16)
    assert [each["duration_s"] for each in clips(penstock.run(config).ok().records)] == [2]


@needs_ffmpeg
@pytest.mark.parametrize("keys", [{}, {"max_fps": 10}])
def test_a_file_that_is_only_recorded_gives_snapshots(penstock, keys):
    film(penstock.folder / "a.mp4", codec="libx264 -bf 0 -sc_threshold 0 -g 100")
    config = source("cam", uri="a.mp4", realtime=True, loop=True, **keys) + "[pipelines.main]\n"
    service = penstock.start(config)
    service.metrics(until=lambda now: now("items_processed_total") > 20)
    for _ in range(2):
        assert fetch(service, "/v1/sources/cam/snapshot.jpg").pixels.shape == (64, 96, 3)
    assert 2 <= decoded(service.metrics()) <= 4 * 100


@needs_ffmpeg
def test_a_stream_with_intra_refresh_can_be_joined(penstock, device):
    path = penstock.folder / "a.h265"
    options = "log-level=none:intra-refresh=1:keyint=25:bframes=0:ref=1:repeat-headers=1"
    ffmpeg(*f"{SMALL_SCENE} -c:v libx265 -preset ultrafast -x265-params {options}".split(), path)
    parts = path.read_bytes().split(b"\0\0\1\x40\x01")
    assert len(parts) == 10
    path.write_bytes(b"\0\0\0\1\x40\x01".join([b"", *parts[3:]]))
    records = penstock.run(sources(cam={"uri": "a.h265"}), device=device).ok().records
    marks = ["damaged" in each["data"] for each in select(records, stage="image_stats")]
    assert len(marks) >= 150
    assert not any(marks[-100:])


def test_pictures_that_never_have_an_end_marker_are_not_damaged(penstock):
    jpeg = gst_launch("videotestsrc num-buffers=1 ! jpegenc ! fdsink")
    (penstock.folder / "a.mjpeg").write_bytes(jpeg.removesuffix(b"\xff\xd9") * 10)
    records = penstock.run(sources(cam={"uri": "a.mjpeg"})).ok().records
    marks = ["damaged" in each["data"] for each in select(records, stage="image_stats")]
    assert marks[1:] == [False] * 9


def still_scene(path, codec):
    """100 equal frames with a keyframe at every 25th, and where each packet lies in the file."""
    texture = np.random.default_rng(0).integers(30, 220, (24, 40), np.uint8)
    raw = path.with_suffix(".gray")
    raw.write_bytes(texture.repeat(8, 0).repeat(8, 1).tobytes() * 100)
    given = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "320x192", "-i", raw]
    ffmpeg(*given, "-pix_fmt", "yuv420p", "-g", "25", "-c:v", *codec.split(), path)
    listing = ffmpeg(
        "-show_entries", "packet=pos,size,flags", "-of", "csv", path, program="ffprobe"
    )
    rows = [line.split(",") for line in listing.decode().splitlines()]
    return [(int(row[2]), int(row[1])) for row in rows if row[-1].startswith("K")]


@needs_ffmpeg
@pytest.mark.parametrize("damaged", [(1, 3), (0,)])
@pytest.mark.parametrize("codec", ["libx264 -sc_threshold 0", "mpeg2video -q:v 3 -bf 2"])
def test_a_patched_picture_is_marked_and_gives_no_motion(penstock, device, codec, damaged):
    path = penstock.folder / "still.mp4"
    keyframes = still_scene(path, codec)
    data = bytearray(path.read_bytes())
    for start, size in (keyframes[index] for index in damaged):
        data[start + size * 2 // 3 : start + size * 2 // 3 + 40] = b"\xff\x01\x00\x02" * 10
    path.write_bytes(data)
    complaints = subprocess.run(["ffmpeg", "-i", path, "-f", "null", "-"], capture_output=True)
    assert b"concealing" in complaints.stderr

    config = source("cam", uri="still.mp4") + motion(width=160, height=96)
    records = select(penstock.run(config, device=device).ok().records, stage="motion")
    assert [each["data"]["objects"] for each in records] == [[]] * 100
    marked = {each["seq"] for each in records if each["data"].get("damaged")}
    assert {25 * index + 10 for index in damaged} <= marked
    assert not marked & {25 * index + 12 for index in range(4) if index not in damaged}


def test_after_a_lost_packet_no_event_is_raised_until_a_keyframe(penstock, own, device):
    white = stream(size=(320, 240), keyframes=25).replace("pattern=ball", "pattern=white")
    relay = own(Relay(own(RtspCamera(white)).start(), lambda frame, _: frame != 5)).start()
    # The alarm is due while the pictures are damaged.
    stages = FLASH.replace("above = 130", "above = 130, for_s = 0.5")
    config = source("cam", uri=relay.uri(), **PATIENT) + stages
    everything = '[sinks.out]\ntype = "jsonl"\ninputs = ["main.*", "health"]\n'
    service = penstock.start(config + everything, device=device)
    records = frames(service, at_least=40)
    marked = [round(each["pts"] * 25) for each in records if each["data"].get("damaged")]
    assert marked == list(range(6, 25))
    assert service.metrics()("items_damaged_total") == 19
    alarm = select(service.stop().ok().records, stage="trigger")[0]
    assert (alarm["data"]["event"], alarm["pts"]) == ("start", pytest.approx(1, abs=0.01))


class BareMjpegCamera(MjpegCamera):
    """Sends its pictures with no parts around them, in pieces and with uneven pauses."""

    def serve(self, handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "image/jpeg")
        handler.end_headers()
        for jpeg, pause_s in zip(self._pictures, itertools.cycle([0.01, 0.3, 0.05, 0])):
            handler.wfile.write(jpeg[:700])
            handler.wfile.write(jpeg[700:])
            self._stopped.wait(pause_s)


def jpegs(patterns):
    one = picture(1, (320, 240), live=False) + " ! jpegenc ! fdsink"
    return [gst_launch(one.replace("ball", pattern)) for pattern in patterns]


@pytest.mark.parametrize("live", [False, True])
def test_mjpeg_with_no_parts_reports_no_loss(penstock, own, live):
    camera = own(BareMjpegCamera(jpegs(["snow", "white"]) * 6)).start()
    service = penstock.start(sources(cam={"uri": camera.uri(), "live": live, **PATIENT}))
    means = [each["data"]["mean"][0] > 200 for each in frames(service, at_least=12)]
    assert means[:12] == [False, True] * 6
    assert [each for each in health(service) if "missing" in each] == []


@needs_ffmpeg
@pytest.mark.parametrize("named", [False, True])
def test_an_mjpeg_camera_gives_clips(penstock, own, named):
    dark, bright = jpegs(["black", "white"])
    camera = own(MjpegCamera([dark] * 40 + [bright] + [dark] * 400)).start()
    launch = f"souphttpsrc location={camera.uri()} is-live=true ! multipartdemux ! jpegdec"
    keys = {"launch": launch} if named else {"uri": camera.uri()}
    service = penstock.start(source("cam", **keys, **PATIENT) + FLASH + sinks())
    wait_for(lambda: [each for each in health(service) if each.get("event") == "clip"])
    [clip] = clips(service.stop().ok().records)
    assert [len(list(run)) == 1 for _, run in itertools.groupby(hashes(clip["path"]))] == [
        False,
        True,
        False,
    ]


def test_a_burst_longer_than_a_group_loses_nothing(penstock):
    """As a playlist's segments come, and a file that is called live."""
    encoded = stream(frames=250, live=False).rsplit(" ! ", 1)[0]
    gst_launch(f"{encoded} ! mpegtsmux ! filesink location={penstock.folder}/burst.ts")
    service = penstock.start(sources(cam={"uri": "burst.ts", "live": True}))
    assert [each["seq"] for each in frames(service, at_least=250)[:250]] == list(range(250))


def test_a_frames_arrival_starts_the_second_latency(penstock, own, device):
    camera = own(RtspCamera(stream(size=(320, 240)))).start()
    service = penstock.start(sources(cam={"uri": camera.uri(), **PATIENT}), device=device)
    metrics = service.metrics(until=lambda now: now("arrival_latency_seconds_count") > 20)
    assert metrics("arrival_latency_seconds_sum") > metrics("latency_seconds_sum")
    assert decodings(metrics) == {"cam": "own" if device == "cuda" else "software"}
    assert 0 < metrics("decoder_load_ratio") < 1


def test_with_no_cores_a_compressed_source_fails_alone(penstock, own):
    camera = own(RtspCamera()).start()
    tables = {"cam": {"uri": camera.uri()}, "raw": {"launch": picture()}}
    service = penstock.start("[service]\ndecoder_cores = 0\n" + sources(**tables), device="cpu")
    assert reaches(service, "failed") == "no decoder has room for it: decoder_cores is 0"
    frames(service, "raw", 5)


@pytest.mark.parametrize(("references", "way"), [(1, "own"), (9, "shared")])
def test_cameras_sit_in_one_session_or_take_turns_on_it(penstock, own, gpu, references, way):
    # Two streams that each hold ten pictures are too many for one session.
    camera = own(RtspCamera(f"{h264(size=(320, 240))} ref={references} ! {PAY}")).start()
    tables = {f"cam{index}": {"uri": camera.uri(), "stall_timeout_s": 999} for index in range(4)}
    head = "[service]\ndecoder_sessions = 1\ndecoder_cores = 0\n"
    service = penstock.start(head + sources(**tables), device=gpu)
    seen = [[each["data"]["mean"] for each in frames(service, name, 50)[:50]] for name in tables]
    assert all(each == seen[0] for each in seen)
    metrics = service.metrics()
    assert set(decodings(metrics).values()) == {way}
    assert (metrics("decoder_sessions"), metrics("decoder_sessions_limit")) == (1, 1)
    assert (metrics("items_dropped_total"), is_balanced(metrics)) == (0, True)


def test_sessions_give_way_to_software_within_the_memory_budget(penstock, own, gpu):
    camera = own(RtspCamera(stream(size=(1280, 720), fps=10), shared=True)).start()
    tables = {f"cam{index}": {"uri": camera.uri(), "stall_timeout_s": 999} for index in range(12)}
    service = penstock.start("[service]\ndevice_memory_mb = 300\n" + sources(**tables), device=gpu)
    service.wait_for_log(r"NVDEC sessions, since NVDEC gets no room for [\d.]+ MiB .* is 300")
    for name in tables:
        frames(service, name, 30)
    metrics = service.metrics()
    assert set(decodings(metrics).values()) == {"own", "software"}
    assert metrics("memory_bytes", kind="device") <= 300 << 20
    assert metrics("memory_limit_bytes", kind="device") == 300 << 20
    assert metrics("source_reconnects_total") == 0


def test_without_the_drivers_decoder_the_remedy_is_named(penstock, gpu):
    (penstock.folder / "libnvcuvid.so.1").write_text("not a library")
    penstock.env["LD_LIBRARY_PATH"] = f"{penstock.folder}:{penstock.env.get('LD_LIBRARY_PATH', '')}"
    clip = stream(frames=5, size=(320, 240), live=False).rsplit(" ! ", 1)[0]
    tables = {how: {"launch": clip, "decode": how} for how in ["auto", "hardware"]}
    result = penstock.run(sources(**tables), device=gpu)
    assert len(select(result.records, source="auto", stage="image_stats")) == 5
    for start in ['"auto": decoding in software, since', '"hardware": unsupported: decode is']:
        assert re.search(f"{start} .*libnvcuvid.*NVIDIA_DRIVER_CAPABILITIES", result.log)
    assert re.search("missing +NVDEC: .*video capability", penstock.call("doctor").out)
