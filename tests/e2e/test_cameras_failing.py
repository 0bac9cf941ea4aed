"""Each way in which a camera fails, and what the service says of it."""

import itertools
import re
import resource
import socket
import time
from datetime import datetime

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
    shows,
    sources,
    stream,
)
from changing import SERVICE, call
from harness import BINARY, LONG, Service, select, wait_for

FRUITLESS = "data arrives, but nothing that can be decoded yet"
HEAVY_STAGES = """
[[pipelines.main.stages]]
name = "large"
type = "preprocess"
inputs = ["source"]
width = 1500
height = 1500
[[pipelines.main.stages]]
name = "slow"
type = "image_stats"
[pipelines.main]
lanes = 1
max_batch = 1
"""


def seconds_of(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def patient(camera, **keys):
    """A source that a loaded machine neither stalls nor overflows."""
    return {"uri": camera.uri(), "stall_timeout_s": 999, "ring_slots": 256, **keys}


def gaps(service, name="cam"):
    return [(data["at"], data["missing"]) for data in health(service, name) if "missing" in data]


def flows_on(service, name="cam"):
    frames(service, name, len(frames(service, name)) + 5)


def shifted(packet, ticks):
    stamp = int.from_bytes(packet[4:8], "big") + ticks
    packet[4:8] = (stamp % 2**32).to_bytes(4, "big")


def test_each_state_is_a_record_a_metric_and_one_line(penstock, own):
    camera = own(RtspCamera())
    service = penstock.start(sources(cam={"uri": camera.uri(), "stall_timeout_s": 2}))

    assert shows(service, "unreachable") == "cannot connect: Connection refused"
    service.metrics(until=lambda metrics: metrics("source_reconnects_total") >= 2)
    service.wait_for_log("Connection refused")
    assert service.log.count("Connection refused") == 1
    camera.start()
    shows(service, "up")
    camera.freeze()
    assert shows(service, "stalled") == "no data for 2 s"
    camera.thaw()
    shows(service, "up")
    log = service.stop().ok().log
    reports = [data for data in health(service) if "state" in data]
    assert (reports[0]["state"], reports[-1]["state"]) == ("connecting", "ended")
    assert re.findall(r'source "cam": (\w+): ', log) == [data["state"] for data in reports]


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_a_clean_close_is_a_disconnect(penstock, own, transport):
    camera = own(RtspCamera(stream(frames=15))).start()
    table = {"uri": camera.uri(), "transport": transport, "stall_timeout_s": 3}
    service = penstock.start(sources(cam=table))
    wait_for(lambda: {"state": "unreachable", "detail": "the stream ended"} in health(service))
    frames(service, at_least=len(frames(service)) + 20)


def test_a_picture_that_stops_is_a_stall_even_if_the_sound_goes_on(penstock, own):
    sound = "audiotestsrc is-live=true ! audio/x-raw,rate=8000 ! alawenc ! rtppcmapay name=pay1"
    camera = own(RtspCamera(f"{stream()} {sound}")).start()
    relay = own(Relay(camera, lambda frame, _: frame < 10)).start()
    launch = f"rtspsrc location={relay.uri()} name=in in. ! rtph264depay ! decodebin"
    tables = {"uri": {"uri": relay.uri()}, "launch": {"launch": launch}}
    service = penstock.start(
        sources(**{name: {**keys, "stall_timeout_s": 2} for name, keys in tables.items()})
    )
    for name in tables:
        frames(service, name, 1)
        assert reaches(service, "stalled", name) == "no data for 2 s"


def test_a_long_wait_for_a_keyframe_is_no_stall_and_gives_no_grey_pictures(penstock, own):
    seconds = 60 if LONG else 6
    white = h264(keyframes=25 * seconds).replace("pattern=ball", "pattern=white")
    camera = own(RtspCamera(f"{white} ! {PAY}")).start()
    relay = own(Relay(camera, lambda frame, _: frame > 0)).start()
    service = penstock.start(sources(cam={"uri": relay.uri(), "stall_timeout_s": 4}))
    assert all(min(each["data"]["mean"]) > 250 for each in frames(service, at_least=5))
    # A stall would begin the wait again, and so there would never be a frame.
    assert {"state": "connecting", "detail": FRUITLESS} in health(service)


def test_a_camera_that_sends_only_damage_is_not_up(penstock, own):
    jpeg = gst_launch(f"{picture(1, live=False)} ! jpegenc ! fdsink")
    damaged = jpeg.replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc0\x00\x11\x07")  # 7 bits a sample
    camera = own(MjpegCamera([jpeg] * 5 + [damaged] * 100)).start()
    service = penstock.start(sources(cam=patient(camera, stall_timeout_s=2, decode="software")))
    service.wait_for_log(f"(?s)up: .*connecting: {FRUITLESS}.*up: ")
    assert service.metrics()("items_dropped_total", reason="error") >= 100


def test_a_part_that_has_lost_its_start_is_counted(penstock, own):
    jpeg = gst_launch(f"{picture(1, live=False)} ! jpegenc ! fdsink")
    camera = own(MjpegCamera([jpeg] * 5 + [jpeg[100:], jpeg, jpeg[-100:]] + [jpeg] * 4000)).start()
    service = penstock.start(sources(cam=patient(camera)))
    frames(service, at_least=15)
    assert service.metrics()("items_dropped_total", reason="error") == 2


def test_a_host_that_does_not_answer_is_unreachable(penstock):
    # With its one place taken, the kernel ignores whoever else calls.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        uri = f"rtsp://127.0.0.1:{full.getsockname()[1]}/video"
        service = penstock.start(sources(cam={"uri": uri, "stall_timeout_s": 0.5}))
        assert re.fullmatch("cannot connect: .*timed out", reaches(service, "unreachable"))


def test_a_camera_that_closes_before_its_first_picture_is_unreachable(penstock, own):
    def hang_up(frame, _):
        if frame == 5:
            raise ConnectionResetError
        return frame > 0

    relay = own(Relay(own(RtspCamera()).start(), hang_up)).start()
    service = penstock.start(sources(cam=patient(relay)))
    service.metrics(until=lambda metrics: metrics("source_reconnects_total") > 0)
    service.stop().ok()  # A record may be written later than the metric shows.
    *states, last = [data["state"] for data in health(service)]
    assert (set(states), last) == ({"connecting", "unreachable"}, "ended")


def test_a_server_that_hangs_holds_up_neither_removal_nor_shutdown(penstock, own):
    hung, sound = own(RtspCamera()).start(), own(RtspCamera()).start()
    service = penstock.start(SERVICE + sources(a=patient(hung), good=patient(sound)))
    table = {"type": "video", **patient(hung)}
    for name, transport in [("b", "tcp"), ("c", "udp")]:
        assert (
            call(service, "PUT", f"/v1/sources/{name}", table | {"transport": transport})[0] == 201
        )
    for name in "abc":
        frames(service, name, 1)
    hung.freeze()
    for name in "de":  # These hang before their first answer.
        assert call(service, "PUT", f"/v1/sources/{name}", table)[0] == 201
    for name in "bcd":
        assert call(service, "DELETE", f"/v1/sources/{name}")[0] == 200
    flows_on(service, "good")
    result = service.stop().ok()
    assert "in time" not in result.log
    assert gaps(service, "good") == []


def test_size_format_and_rate_may_change(penstock, own):
    parts = [((160, 120), 25, "I420"), ((322, 182), 50, "Y444"), ((96, 64), 10, "Y42B")]
    path = penstock.folder / "changing.h264"
    path.write_bytes(
        b"".join(
            gst_launch(
                h264(frames=10, size=size, fps=fps, pixels=pixels, live=False)
                + " ! video/x-h264,stream-format=byte-stream ! fdsink"
            )
            for size, fps, pixels in parts
        )
    )
    live = "videotestsrc is-live=true num-buffers={} ! video/x-raw,format={},width={},height={}"
    encoded = " ".join(
        f"{live.format(count, pixels, *size)},framerate={fps}/1 ! parts."
        for count, (size, fps, pixels) in zip([10, 10, -1], parts, strict=True)
    )
    encoder = h264().split(" ! ")[-1]
    rtsp = own(RtspCamera(f"concat name=parts ! {encoder} ! {PAY} {encoded}")).start()
    jpegs = [
        gst_launch(f"{picture(1, size, live=False, pixels=pixels)} ! jpegenc ! fdsink")
        for size, _, pixels in parts
    ]
    mjpeg = own(MjpegCamera([jpeg for jpeg in jpegs for _ in range(10)])).start()
    tables = {"file": {"uri": str(path)}, "rtsp": patient(rtsp), "mjpeg": patient(mjpeg)}
    service = penstock.start(sources(**tables))
    for name in tables:
        records = frames(service, name, 30)[:30]
        sizes = [(each["data"]["width"], each["data"]["height"]) for each in records]
        assert [size for size, _ in itertools.groupby(sizes)] == [size for size, _, _ in parts], (
            name
        )
        assert [each["pts"] for each in records] == sorted(each["pts"] for each in records)
        assert gaps(service, name) == []
    assert service.metrics()("source_reconnects_total") == 0


def test_timestamps_may_jump_wrap_and_restart(penstock, own):
    def counting_from(first, restart_at=None):
        def change(frame, packet):
            ticks = frame % (restart_at or 10**9) * 3600
            packet[4:8] = ((first + ticks) % 2**32).to_bytes(4, "big")

        return change

    changes = {
        "back": lambda frame, packet: shifted(packet, -90_000 * 30 * (frame >= 20)),
        "ahead": lambda frame, packet: shifted(packet, 90_000 * 3600 * (frame >= 20)),
        "wrap": counting_from(2**32 - 20 * 3600),
        "restart": counting_from(0, restart_at=40),
    }
    camera = own(RtspCamera()).start()
    tables = {name: patient(own(Relay(camera, each)).start()) for name, each in changes.items()}
    service = penstock.start(sources(**tables))
    for name in tables:
        records = frames(service, name, 70)
        times = [each["pts"] for each in records]
        assert times == sorted(times)
        assert times[45] < times[69], name
        assert times[-1] < seconds_of(records[-1]) - seconds_of(records[0]) + 15, name
        assert gaps(service, name) == [], name
    assert service.metrics()("source_reconnects_total") == 0


def test_lost_frames_are_missing_and_a_variable_rate_is_not(penstock, own):
    every_one_a_keyframe = own(RtspCamera(stream(keyframes=1))).start()
    lossy = own(Relay(every_one_a_keyframe, lambda frame, _: not 20 <= frame < 25)).start()
    thinned = stream().replace(" ! x264enc", " ! identity drop-probability=0.5 ! x264enc")
    variable = own(RtspCamera(thinned)).start()
    service = penstock.start(sources(lossy=patient(lossy), variable=patient(variable)))
    frames(service, "lossy", 40)
    times = [each["pts"] for each in frames(service, "variable", 30)]
    assert max(b - a for a, b in itertools.pairwise(times)) > 0.07
    assert (gaps(service, "lossy"), gaps(service, "variable")) == ([(20, 5)], [])
    metrics = service.metrics()
    assert metrics("source_missing_total", source="lossy") == 5
    assert metrics("source_missing_total", source="variable") == 0


def test_a_burst_after_a_hitch_in_the_network_costs_no_frame(penstock, own):
    def hitch(frame, packet):
        if frame == 10 and packet[1] >> 7:
            time.sleep(0.8)

    relay = own(Relay(own(RtspCamera()).start(), hitch)).start()
    service = penstock.start(sources(cam={"uri": relay.uri(), "stall_timeout_s": 999}))
    frames(service, at_least=35)
    assert [at for at, _ in gaps(service) if at < 35] == []


@pytest.mark.parametrize("reason", ["decoder", "overflow"])
def test_under_overload_pictures_stay_whole_and_recent(penstock, reason):
    count, fps = 300, 100
    reference = penstock.run(
        sources(cam={"launch": h264(frames=count, fps=fps, live=False)}), device="cpu"
    )
    expected = [each["data"] for each in select(reference.ok().records, stage="image_stats")]

    launch = h264(fps=fps) + " ! h264parse ! avdec_h264"
    if reason == "decoder":
        config = sources(cam={"launch": launch + " ! identity sleep-time=50000", "ring_slots": 256})
    else:
        config = sources(cam={"launch": launch}) + HEAVY_STAGES
    service = penstock.start(config, device="cpu")  # No stage is heavy for a GPU.

    def passed(metrics):
        return metrics("items_processed_total") + metrics("items_dropped_total")

    metrics = service.metrics(until=lambda metrics: passed(metrics) > count)
    assert metrics("items_dropped_total", reason=reason) > count / 4
    assert metrics("source_missing_total") == 0
    if reason == "overflow":
        # A frame waits behind no more than its ring and the jobs of the one lane.
        assert metrics("items_in_flight") <= 4 + 7
    service.stop().ok()
    records = [each for each in frames(service) if each["seq"] < count]
    assert records[-1]["seq"] >= len(records)
    for each in records:
        assert each["pts"] == pytest.approx(each["seq"] / fps, abs=0.001)
        for field in ["mean", "sharpness"]:
            assert each["data"][field] == expected[each["seq"]][field]
    if LONG:
        lags = [seconds_of(each) - each["pts"] for each in records]
        assert max(lags) - lags[0] < 2


def test_a_source_past_the_memory_budget_is_refused_and_takes_nothing_from_the_rest(penstock):
    tables = {
        "huge": {"launch": picture(size=(4096, 4096), fps=1)},
        "small": {"launch": picture()},
    }
    config = "[service]\npinned_memory_mb = 20\n" + sources(**tables)
    service = penstock.start(config, device="cpu")  # The budget is sized for its lanes.
    assert re.fullmatch(
        r"no room for 24.0 MiB of pinned memory: [\d.]+ MiB are in use, and pinned_memory_mb is 20",
        reaches(service, "failed", "huge"),
    )
    service.metrics(until=lambda metrics: metrics("source_reconnects_total", source="huge") >= 2)
    flows_on(service, "small")
    assert service.metrics()("source_reconnects_total", source="small") == 0
    service.wait_for_log('source "huge": failed')
    assert service.log.count('source "huge": failed') == 1


def test_the_descriptor_limit_is_raised_and_then_reported(penstock, own):
    camera = own(RtspCamera(stream(fps=5), shared=True)).start()
    config = penstock.write(sources(**{f"cam{index}": patient(camera) for index in range(60)}))
    limited = ["prlimit", "--nofile=40:128", BINARY, "run", config, "--device", "cpu"]
    service = Service([*limited, "--listen", "127.0.0.1:0"], penstock.folder, penstock.env)
    penstock.services.append(service)

    def is_full(metrics):
        states = [each["state"] for each in metrics.labels("source_state")]
        return set(states) == {"up", "failed"} and states.count("up") >= 96 // 2

    metrics = service.metrics(until=is_full)
    assert resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE) == (128, 128)
    refused = [each for each in metrics.labels("source_state") if each["state"] == "failed"]
    assert "the limit is 128, of which" in reaches(service, "failed", refused[0]["source"])
    assert len(refused) == 60 - 96 // 2
    service.stop().ok()
