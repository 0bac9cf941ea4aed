"""Each way to reach a camera, and the secrets that it takes."""

import base64
import json
from urllib.parse import quote

import pytest
from cameras import (
    PAY,
    MjpegCamera,
    Relay,
    RtspCamera,
    SrtCamera,
    frames,
    h264,
    picture,
    reaches,
    shows,
    sources,
    stream,
)
from harness import select

PASSWORD = "Zq@x7#k%zv:9w"


def all_flow(service, names):
    for name in names:
        assert frames(service, name, 5)[-1]["data"]["width"] == 160, name


def test_rtsp_gives_each_codec_over_each_transport(penstock, own, device):
    streams = {
        "h264": stream(),
        "h265": f"{picture()} ! x265enc tune=zerolatency speed-preset=ultrafast key-int-max=10"
        " option-string=log-level=none:pools=none ! rtph265pay name=pay0 config-interval=-1",
        "jpeg": f"{picture()} ! jpegenc ! rtpjpegpay name=pay0",
        "ts": f"{h264()} ! mpegtsmux ! rtpmp2tpay name=pay0",
    }
    camera = own(RtspCamera(streams=streams)).start()
    tables = {name: {"uri": camera.uri(name)} for name in streams}
    tables |= {each: {"uri": camera.uri("h264"), "transport": each} for each in ["udp", "auto"]}
    service = penstock.start(sources(**tables), device=device)
    all_flow(service, tables)
    video, jpeg = ("avdec", "jpegdec") if device == "cpu" else ("nvdec", "nvjpeg")
    decoders = {each["source"]: each["decoder"] for each in service.metrics().labels("source_info")}
    assert (decoders["udp"], decoders["jpeg"]) == (f"{video}_h264", jpeg)
    # That size of H.265 is too small for NVDEC.
    assert 'source "h265": up: 160×120 pictures, decoded by avdec_h265' in service.stop().ok().log


def test_a_frame_does_not_wait_for_the_next(penstock, own):
    camera = own(RtspCamera()).start()
    relay = own(Relay(camera, lambda frame, _: frame < 25)).start()
    service = penstock.start(sources(cam={"uri": relay.uri(), "stall_timeout_s": 999}))
    service.metrics(until=lambda metrics: metrics("items_received_total") == 25)


@pytest.mark.parametrize("method", ["basic", "digest", "mjpeg"])
def test_a_password_works_however_it_is_given(penstock, own, method):
    if method == "mjpeg":
        camera = own(MjpegCamera(login=["viewer", PASSWORD])).start()
    else:
        camera = own(RtspCamera(login=[method, "viewer", PASSWORD])).start()
    (penstock.folder / "secret").write_text(PASSWORD + "\r\n")
    good = {
        "key": {"uri": camera.uri(), "username": "viewer", "password": PASSWORD},
        "file": {"uri": camera.uri(), "username": "viewer", "password_file": "secret"},
        "pasted": {"uri": camera.uri(login=f"viewer:{PASSWORD}@")},
        "escaped": {"uri": camera.uri(login=f"viewer:{quote(PASSWORD)}@")},
    }
    bad = {"wrong": {"uri": camera.uri(login="viewer:wrong@")}, "none": {"uri": camera.uri()}}
    service = penstock.start(sources(**good, **bad))
    all_flow(service, good)
    for name in bad:
        assert "check username and password" in shows(service, "unauthorized", name)
    service.metrics(until=lambda metrics: metrics("source_reconnects_total", source="wrong") > 1)
    service.wait_for_log('source "wrong": unauthorized')
    assert service.log.count('source "wrong": unauthorized') == 1


@pytest.mark.parametrize("kind", [RtspCamera, MjpegCamera, SrtCamera])
def test_a_camera_may_be_down_at_the_start_and_may_reboot(penstock, own, kind):
    camera = own(kind())
    service = penstock.start(sources(cam={"uri": camera.uri(), "stall_timeout_s": 2}))
    if kind is not SrtCamera:
        assert reaches(service, "unreachable") == "cannot connect: Connection refused"
    for _ in range(2):
        service.metrics(until=lambda metrics: metrics("source_reconnects_total") > 0)
        camera.start()
        frames(service, at_least=len(frames(service)) + 5)
        camera.stop()
        service.metrics(until=lambda metrics: metrics("source_up") == 0)
    times = [record["pts"] for record in select(service.stop().ok().records, stage="image_stats")]
    assert times == sorted(times)


def test_a_usb_camera_that_is_unplugged_is_tried_again(penstock):
    device = penstock.folder / "video0"
    tables = {"uri": {"uri": f"v4l2://{device}"}, "launch": {"launch": f"v4l2src device={device}"}}
    service = penstock.start(sources(**tables))
    for name in tables:
        assert "No such file or directory" in reaches(service, "unreachable", name)
        service.metrics(until=lambda now, name=name: now("source_reconnects_total", source=name))


def test_live_overrules_what_the_input_seems_to_be(penstock, own):
    recording = own(RtspCamera(stream(frames=10))).start()
    records = penstock.run(sources(cam={"uri": recording.uri(), "live": False})).ok().records
    assert len(select(records, stage="image_stats")) == 10

    down = own(MjpegCamera())
    assert penstock.run(sources(cam={"uri": down.uri("clip.MP4?a=b")})).status == 1
    assert penstock.run(sources(cam={"uri": down.uri(), "live": False})).status == 1
    service = penstock.start(sources(cam={"uri": down.uri("clip.mp4"), "live": True}))
    service.metrics(until=lambda metrics: metrics("source_reconnects_total") > 0)


def test_other_tracks_do_not_matter(penstock, own):
    tone = "audiotestsrc is-live=true ! audio/x-raw,rate=8000"
    sound = f"{tone} ! alawenc ! rtppcmapay name=pay0"

    def unknown(media, encoding):
        caps = f"application/x-rtp,media={media},encoding-name={encoding},payload=107"
        return f"{tone} ! rtpL16pay pt=107 ! capssetter caps={caps} name=pay0"

    video = f"{h264()} ! {PAY.replace('pay0', 'pay1')}"
    streams = {
        "sound": f"{sound} {video}",
        "strange": f"{unknown('audio', 'X-NOSUCH')} {video}",
        "metadata": f"{unknown('application', 'VND.ONVIF.METADATA')} {video}",
    }
    useless = {"blind": sound, "codec": unknown("video", "X-NOSUCH")}
    camera = own(RtspCamera(streams=streams | useless)).start()
    microphone = f'[sources.ear]\ntype = "audio"\nuri = "{camera.uri("sound")}"\npipeline = "ear"\n'
    microphone += '[pipelines.ear]\nblock = 800\nstages = [{ type = "signal_stats" }]\n'
    tables = {name: {"uri": camera.uri(name), "pipeline": "main"} for name in streams | useless}
    service = penstock.start(microphone + sources(**tables))
    all_flow(service, streams)
    service.metrics(until=lambda metrics: metrics("items_processed_total", source="ear") > 0)
    assert shows(service, "unsupported", "blind") == "the input has no video"
    assert "X-NOSUCH" in reaches(service, "unsupported", "codec")


def test_no_secret_shows_even_in_gstreamers_fullest_log(penstock, own):
    token, key, phrase = "Tk5path0", "Tk5query", "Tk5passphrase"
    slow = stream(fps=2, keyframes=1)
    login = ["viewer", PASSWORD]
    basic = own(RtspCamera(streams={f"{token}/a": slow}, login=["basic", *login])).start()
    digest = own(RtspCamera(slow, login=["digest", *login])).start()
    mjpeg = own(MjpegCamera(login=login, fps=2)).start()
    down, srt = own(RtspCamera()), own(SrtCamera())
    path, pasted = f"{token}/a?key={key}", f"viewer:{PASSWORD}@"
    keys = {"username": "viewer", "password": PASSWORD}
    launch = f'rtspsrc location={basic.uri(path)} user-id=viewer user-pw="{PASSWORD}" ! decodebin'
    good = {
        "basic": {"uri": basic.uri(path, login=pasted)},
        "digest": {"uri": digest.uri(f"video?key={key}"), **keys},
        "mjpeg": {"uri": mjpeg.uri(path, login=f"viewer:{quote(PASSWORD)}@")},
        "launch": {"launch": launch},
    }
    bad = {
        "down": {"uri": down.uri(path, login=pasted)},
        "refused": {"uri": mjpeg.uri(path)},
        "absent": {"uri": digest.uri(path), **keys},
        "srt": {"uri": f"{srt.uri()}?passphrase={phrase}&streamid={key}", "stall_timeout_s": 1},
        "srt-launch": {
            "launch": f"srtsrc uri={srt.uri()} passphrase={phrase} ! decodebin",
            "stall_timeout_s": 1,
        },
    }
    penstock.call("doctor")  # Brings the registry of plugins up to date, which logs a great deal.
    # These say nothing of the input, and say it a million times.
    quiet = "GST_REFCOUNTING GST_CAPS GST_REGISTRY GST_PLUGIN_LOADING structure default libav"
    penstock.env["GST_DEBUG"] = ",".join(["*:9", *(f"{name}:4" for name in quiet.split())])
    tables = {name: {"stall_timeout_s": 999} | keys for name, keys in (good | bad).items()}
    service = penstock.start('[service]\nlog_level = "debug"\n' + sources(**tables))
    for name in good:
        frames(service, name, 1)
    for name in bad:
        service.metrics(until=lambda now, name=name: now("source_reconnects_total", source=name))
    replies = service.request("/metrics")[1] + service.request("/v1/status")[1]
    result = service.stop().ok()

    assert all(word in result.log for word in ["rtspsrc", "souphttpsrc", "srt", "Authorization"])
    encoded = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
    for line in (result.log + result.out + replies).splitlines():
        for secret in ["Tk5", "Zq@", "Zq%", "Zq\\", "zv:9w", "9w@", encoded[8:20], "response="]:
            assert secret not in line


def test_gstreamers_log_keeps_to_the_log_format(penstock):
    penstock.env["GST_DEBUG"] = "videotestsrc:5"
    config = '[service]\nlog_format = "json"\n' + sources(cam={"launch": picture(1, live=False)})
    messages = [json.loads(line)["message"] for line in penstock.run(config).ok().log.splitlines()]
    assert any(message.startswith("GStreamer: videotestsrc") for message in messages)
