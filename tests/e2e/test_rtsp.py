"""The RTSP client, against cameras that take the liberties that real ones do."""

import contextlib
import itertools
import time

import pytest
from cameras import PAY, RtspCamera, frames, health, picture, reaches, sources
from harness import select, wait_for
from scripted_camera import GOODBYE, TICKS, VIDEO, ScriptedCamera, has_digest, rtp

LOGIN = {"username": "viewer", "password": "hunter2"}


@pytest.fixture
def camera():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **keys: stack.enter_context(
            contextlib.closing(ScriptedCamera(*args, **keys).start())
        )


def table(cam, path="video", **keys):
    return {"uri": cam.uri(path), "stall_timeout_s": 999, "ring_slots": 256, **keys}


def recording(count):
    def play(client):
        client.send_frames(range(count))
        client.send(GOODBYE, is_rtcp=True)

    return play


def frame_numbers(penstock, cam, **keys):
    """Plays the stream once. Returns the frames that came, by their pts, and the losses."""
    records = penstock.run(sources(cam=table(cam, live=False, **keys))).ok().records
    numbers = [round(each["pts"] * 25) for each in select(records, stage="image_stats")]
    return numbers, sum(each["data"].get("missing", 0) for each in select(records, stage="health"))


@pytest.mark.parametrize(
    ("overrides", "method"),
    [
        ({}, "GET_PARAMETER"),
        ({"OPTIONS": (200, {"Public": "DESCRIBE, SETUP, PLAY"})}, "OPTIONS"),
        ({"GET_PARAMETER": (551, {})}, "OPTIONS"),
    ],
)
def test_a_session_is_kept_alive_also_while_no_data_comes(penstock, camera, overrides, method):
    def play(client):
        client.send_frames(range(60))
        time.sleep(3)
        client.send_frames(itertools.count(60))

    cam = camera(play, lambda request: overrides.get(request.method), timeout_s=2)
    service = penstock.start(sources(cam=table(cam)))
    wait_for(lambda: len(frames(service)) >= 70 or len(cam.asked("PLAY")) > 1)
    assert len(cam.asked("PLAY")) == 1
    assert [each.headers["Session"] for each in cam.asked(method)[-3:]] == ["s1"] * 3
    assert {(channel, report[1]) for channel, report in cam.reports} == {(1, 201)}
    service.stop().ok()
    assert wait_for(lambda: cam.asked("TEARDOWN"))[0].headers["Session"] == "s1"


def test_the_session_of_a_launch_is_kept_alive(penstock, camera):
    cam = camera(timeout_s=7)
    launch = f"rtspsrc location={cam.uri()} protocols=tcp ! decodebin"
    service = penstock.start(sources(cam={"launch": launch, "ring_slots": 256}))
    wait_for(lambda: len(cam.asked("GET_PARAMETER")) >= 2 or len(cam.asked("PLAY")) > 1)
    numbers = [round(each["pts"] * 25) for each in frames(service, at_least=225)]
    assert len(cam.asked("PLAY")) == 1
    assert numbers == list(range(len(numbers)))


@pytest.mark.parametrize(("algorithm", "qop"), [("MD5", False), ("MD5", True), ("SHA-256", True)])
def test_a_nonce_may_go_stale(penstock, camera, algorithm, qop):
    admitted = []

    def reply(request):
        nonce = f"n{len(admitted)}"
        if has_digest(request, nonce, LOGIN, algorithm, qop):
            return admitted.append(request.method)
        offer = f'Digest realm="camera", nonce="{nonce}", stale=TRUE, algorithm={algorithm}'
        offer += ', qop="auth,auth-int"' * qop
        return 401, {"WWW-Authenticate": 'Basic realm="camera"', "www-authenticate": offer}

    cam = camera(reply=reply, timeout_s=2)
    frames(penstock.start(sources(cam=table(cam, **LOGIN))), at_least=1)
    wait_for(lambda: len(admitted) >= 6)
    assert admitted[:6] == ["OPTIONS", "DESCRIBE", "SETUP", "PLAY", *["GET_PARAMETER"] * 2]


@pytest.mark.parametrize(
    ("base", "control", "setup", "play"),
    [
        (None, "t=1", "/video?a=b/t=1", "/video?a=b"),
        ("ROOT/cam?a=b/", "t=1", "/cam?a=b/t=1", "/cam?a=b/"),
        ("ROOT/cam/?a=b", "t=1", "/cam/t=1?a=b", "/cam/?a=b"),
        ("ROOT/cam?a=b", "t=1", "/cam/t=1?a=b", "/cam?a=b"),
        ("ROOT/cam/", "ROOT/other/t?c=d", "/other/t?c=d", "/cam/"),
        ("/cam/", "/tracks/1", "/tracks/1", "/cam/"),
        ("ROOT/cam", "*", "/cam", "/cam"),
    ],
)
def test_control_urls(penstock, camera, base, control, setup, play):
    root = "rtsp://127.0.0.1"

    def path_of(request):
        return "/" + request.url.split("/", 3)[3]

    def reply(request):
        if request.method == "DESCRIBE" and base:
            return 200, {"Content-Base": base.replace("ROOT", root)}
        return (404, {}) if request.method == "SETUP" and path_of(request) != setup else None

    sound = "m=audio 0 RTP/AVP 8\r\na=control:sound\r\n"
    first = f"{VIDEO}a=control:{control.replace('ROOT', root)}\r\n"
    cam = camera(recording(3), reply, f"a=control:*\r\n{sound}{first}{VIDEO}a=control:second\r\n")
    assert frame_numbers(penstock, cam, path="video?a=b") == ([0, 1, 2], 0)
    assert (path_of(cam.asked("SETUP")[-1]), path_of(cam.asked("PLAY")[0])) == (setup, play)


def test_a_redirect_takes_the_login_to_no_other_host(penstock, camera):
    def guarded(request):
        if "Authorization" not in request.headers:
            return 401, {"WWW-Authenticate": 'Basic realm="camera"'}
        return None

    def leading_to(uri):
        return camera(reply=lambda request: guarded(request) or (302, {"Location": uri}))

    same, other = camera(reply=guarded), camera(reply=guarded)
    starts = {
        "same": leading_to(same.uri("Tk5token")),
        "other": leading_to(other.uri("Tk5token").replace("127.0.0.1", "localhost")),
        "round": leading_to("/again"),
        "file": leading_to((penstock.folder / "penstock.toml").as_uri()),
    }
    service = penstock.start(sources(**{name: table(c, **LOGIN) for name, c in starts.items()}))
    frames(service, "same", 3)
    assert "(401)" in reaches(service, "unauthorized", "other")
    assert not any("Authorization" in request.headers for request in other.requests)
    assert reaches(service, "unreachable", "round") == "the server redirects again and again"
    assert reaches(service, "unreachable", "file").endswith("a URI that is not RTSP")
    result = service.stop().ok()
    assert "Tk5" not in result.log + result.out


def test_a_refusal_names_the_request_and_the_status(penstock, camera):
    def refusing(method, status):
        return table(camera(reply=lambda each: (status, {}) if each.method == method else None))

    service = penstock.start(sources(path=refusing("DESCRIBE", 404), full=refusing("PLAY", 453)))
    assert reaches(service, "unreachable", "path").endswith("DESCRIBE with Not Found (404)")
    assert reaches(service, "unreachable", "full").endswith("PLAY with Not Enough Bandwidth (453)")


def test_only_the_tracks_own_packets_count(penstock, camera):
    def play(client):
        for index in range(20):
            for packet in client.packets(index):
                client.send(packet)
                client.send(packet)
                client.number += 1
                client.send(rtp(client.number, 0, b"metadata", kind=107))
                client.write(b"$\0\0\x0e" + rtp(1, 0, b"\x65\0") + b"\0\xffJunk\r\n")
            request = f"SET_PARAMETER * RTSP/1.0\r\nCSeq: {index}\r\nContent-Length: 2\r\n\r\n$\x80"
            for byte in request.encode("latin-1"):
                client.write(bytes([byte]))
            time.sleep(0.04)
        wait_for(lambda: len(cam.answers) == 20)
        client.close()

    cam = camera(play, channel=6)
    assert frame_numbers(penstock, cam) == (list(range(20)), 0)
    assert cam.answers == [(200, str(index)) for index in range(20)]


def test_a_recording_ends_where_it_says_it_does(penstock, camera):
    def reply(request):
        return (200, {"Range": "npt=0-0.4"}) if request.method == "PLAY" else None

    cam = camera(lambda client: client.send_frames(range(10)), reply)
    assert frame_numbers(penstock, cam) == (list(range(10)), 0)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
@pytest.mark.parametrize("step", [-1, -40, -4000, 20_000])
def test_sequence_numbers_may_step_even_within_a_frame(penstock, camera, transport, step):
    def play(client):
        client.send_frames(range(20))
        for place, packet in enumerate(client.packets(20)):
            client.send(packet)
            client.number += step * (place == 4)
        client.send_frames(range(21, 45))

    cam = camera(play, udp="sent")
    service = penstock.start(sources(cam=table(cam, transport=transport)))
    wait_for(lambda: any(each["pts"] > 43.5 / 25 for each in frames(service)))
    assert [round(each["pts"] * 25) for each in frames(service)] == list(range(45))
    assert ("TCP" in cam.asked("SETUP")[0].headers["Transport"]) == (transport == "tcp")
    assert [data for data in health(service) if "state" not in data] == []


def test_over_udp_a_late_packet_is_still_put_in_its_place(penstock, camera):
    def play(client):
        client.send_frames(range(20))
        first, second, *rest = client.packets(20)
        for packet in [second, *rest, first, second]:
            client.send(packet)
        client.send_frames(range(21, 30))

    service = penstock.start(sources(cam=table(camera(play, udp="sent"), transport="udp")))
    wait_for(lambda: any(each["pts"] > 28.5 / 25 for each in frames(service)))
    assert [round(each["pts"] * 25) for each in frames(service)] == list(range(30))


@pytest.mark.parametrize("udp", ["sent", "refused", "blocked"])
def test_auto_takes_tcp_only_if_udp_fails(penstock, camera, udp):
    cam = camera(lambda client: client.send_frames(range(500)), timeout_s=2, udp=udp)
    service = penstock.start(sources(cam=table(cam, transport="auto")))
    frames(service, at_least=75)
    is_tcp = ["TCP" in each.headers["Transport"] for each in cam.asked("SETUP")]
    assert (is_tcp[0], sum(is_tcp)) == (False, udp != "sent")
    assert [data["state"] for data in health(service)] == ["connecting", "up"]
    assert "in time" not in service.stop().ok().log


def test_a_frame_that_never_ends_fails_its_source(penstock, camera):
    def play(client):
        client.send_frames(range(5))
        for index in range(1, 2000):
            head = b"\x7c\x85" if index == 1 else b"\x7c\x05"
            client.send(rtp(client.number + index, 5 * TICKS, head + b"\xaa" * 60_000))

    service = penstock.start(sources(cam=table(camera(play))))
    service.wait_for_log("failed: data arrives, but 64 MiB of it hold no whole frame")
    assert service.holdings()["resident_mb"] < 250


def test_b_frames_keep_their_times(penstock, own):
    encoder = "x264enc speed-preset=veryfast threads=1 bframes=2 b-adapt=false rc-lookahead=0"
    server = own(RtspCamera(f"{picture(30, live=False)} ! {encoder} ! {PAY}")).start()
    assert frame_numbers(penstock, server) == (list(range(30)), 0)
