"""Threads, descriptors and bytes: a source that wants too many fails alone."""

import contextlib
import http.server
import os
import re
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
from cameras import ThreadedServer, frames, gst_launch, picture, reaches, sources
from harness import BINARY, BUNDLE, Service, select, wait_for, write_clip
from scripted_camera import ScriptedCamera

MEBIBYTE = b"\x55" * 2**20


@pytest.fixture
def with_few_tasks(penstock):
    """Starts a configuration under `ulimit -u`, as a user with no other task. Root is exempt."""
    if os.getuid() != 0 or BUNDLE:
        pytest.skip("needs root, to be another user, and a binary that can be copied")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        binary = shutil.copy(BINARY, folder)

        def start(config, limit):
            (folder / "penstock.toml").write_text(config)
            user = f"--reuid={100_000 + os.getpid()}"
            command = ["prlimit", f"--nproc={limit}", "setpriv", user, binary, "run"]
            command += [folder / "penstock.toml", "--device", "cpu", "--listen", "127.0.0.1:0"]
            env = penstock.env | {"HOME": name, "GST_REGISTRY": f"{name}/registry"}
            penstock.services.append(Service(command, penstock.folder, env))
            return penstock.services[-1]

        start.folder = folder
        yield start


@pytest.fixture
def slow_camera():
    def play(client):
        client.send_frames(range(3))

    with contextlib.closing(ScriptedCamera(play, udp="sent").start()) as camera:
        yield camera


def by_state(metrics):
    states = {}
    for each in metrics.labels("source_state"):
        states.setdefault(each["state"], []).append(each["source"])
    return states


@pytest.mark.parametrize(("transport", "count"), [("tcp", 60), ("udp", 60)])
def test_cameras_past_the_limit_on_tasks_fail_alone(with_few_tasks, slow_camera, transport, count):
    table = {"uri": slow_camera.uri(), "transport": transport, "stall_timeout_s": 999}
    service = with_few_tasks(sources(**{f"cam{n}": table for n in range(count)}), limit=100)

    def is_settled(metrics):
        states = by_state(metrics)
        return states.keys() == {"up", "failed"} and sum(map(len, states.values())) == count

    refused = by_state(service.metrics(until=is_settled))["failed"]
    cause = r"no room for \d+ threads?: .*sources may take \d+.*ulimit -u or LimitNPROC"
    assert re.fullmatch(cause, reaches(service, "failed", refused[-1]))
    # GLib keeps the threads of refused cameras for a moment, within the reserve.
    wait_for(lambda: service.holdings()["threads"] < 90)
    assert service.stop().status in (0, 1)


def test_a_launch_is_charged_for_its_queues(with_few_tasks):
    tables = {"long": {"launch": picture() + " ! queue" * 120}, "short": {"launch": picture()}}
    service = with_few_tasks(sources(**tables), limit=100)
    assert reaches(service, "failed", "long").startswith("no room for 1 thread: ")
    frames(service, "short", 5)


def test_the_files_of_a_glob_wait_for_threads(with_few_tasks):
    for index in range(60):
        write_clip(with_few_tasks.folder / f"{index}.y4m", frames=2)
    service = with_few_tasks(sources(clips={"uri": "*.y4m", "max_open": 60}), limit=60)
    assert len(select(service.wait().ok().records, stage="image_stats")) == 120


def test_a_connection_over_tcp_takes_two_threads_and_two_descriptors(penstock):
    def holdings(count):
        with contextlib.closing(ScriptedCamera(lambda _: None).start()) as camera:
            table = {"uri": camera.uri(), "stall_timeout_s": 999}
            service = penstock.start(sources(**{f"cam{n}": table for n in range(count)}))
            wait_for(lambda: len(camera.asked("PLAY")) == count)
            held = service.holdings()
            service.stop().ok()
        return held

    few, many = holdings(2), holdings(42)
    assert [round((many[key] - few[key]) / 40) for key in ["threads", "descriptors"]] == [2, 2]


class Endless(ThreadedServer):
    """Begins a picture, and sends 300 MiB more of it."""

    handler = http.server.BaseHTTPRequestHandler
    scheme = "http"

    def __init__(self, kind, start):
        super().__init__()
        self._kind, self._start = kind, start

    def serve(self, handler):
        handler.send_response(200)
        handler.send_header("Content-Type", self._kind)
        handler.end_headers()
        handler.wfile.write(self._start)
        for _ in range(300):
            handler.wfile.write(MEBIBYTE)


@pytest.mark.parametrize("kind", ["multipart", "jpeg"])
def test_a_picture_that_never_ends_over_http(penstock, kind):
    jpeg = gst_launch(f"{picture(1, live=False)} ! jpegenc ! fdsink")[:-2]
    if kind == "multipart":
        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: 2000000000\r\n\r\n"
        server = Endless("multipart/x-mixed-replace; boundary=next", head + jpeg)
    else:
        server = Endless("image/jpeg", jpeg)
    with contextlib.closing(server.start()):
        service = penstock.start(sources(cam={"uri": server.uri(), "live": True}))
        service.wait_for_log("failed: data arrives, but 64 MiB of it hold no whole frame")
        assert frames(service) == []


def test_a_frame_that_never_ends_in_a_launch(penstock):
    pipe = penstock.folder / "pipe"
    os.mkfifo(pipe)

    def feed():
        with contextlib.suppress(OSError), pipe.open("wb") as file:
            file.write(b"--a\r\nContent-Type: image/jpeg\r\nContent-Length: 2000000000\r\n\r\n")
            for _ in range(300):
                file.write(MEBIBYTE)

    threading.Thread(target=feed, daemon=True).start()
    launch = f"filesrc location={pipe} blocksize=65536 ! multipartdemux ! jpegdec"
    result = penstock.run(sources(cam={"launch": launch}))
    assert result.status == 1
    assert "256 MiB of it hold no whole frame (in multipartdemux)" in result.log


def test_a_raw_frame_may_be_larger_than_that(penstock):
    path = penstock.folder / "large.y4m"
    head = b"YUV4MPEG2 W8000 H6000 F25:1 Ip A1:1 C420\nFRAME\n"
    path.write_bytes(head + bytes(8000 * 6000 * 3 // 2))
    launch = f"pushfilesrc location={path} ! y4mdec"
    service = penstock.start(sources(cam={"launch": launch, "live": True}))
    assert frames(service, at_least=1)[0]["data"]["width"] == 8000
