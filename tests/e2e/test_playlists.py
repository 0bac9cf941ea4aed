"""HLS, whose playlists lead to other URIs."""

import contextlib
import http.server
import os
import subprocess
import time

import pytest
from cameras import ThreadedServer, frames, gst_launch, h264, health, reaches, sources
from footage import ffmpeg
from harness import select

KEY = bytes(range(16))


class Site(ThreadedServer):
    handler = http.server.BaseHTTPRequestHandler
    scheme = "http"

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def serve(self, handler):
        body = (self._folder / handler.path[1:]).read_bytes()
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)


@pytest.fixture
def play(penstock):
    """Plays 20 frames through two playlists and a key, of which any may be named otherwise."""
    folder = penstock.folder
    clear = gst_launch(f"{h264(frames=20, live=False)} ! mpegtsmux ! fdsink")
    encrypt = ["openssl", "aes-128-cbc", "-K", KEY.hex(), "-iv", "0" * 32, "-out", folder / "a.ts"]
    subprocess.run(encrypt, input=clear, check=True)
    (folder / "key").write_bytes(KEY)

    def run(variant="b.m3u8", key="key", segment="a.ts"):
        (folder / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=9000\n{variant}\n")
        (folder / "b.m3u8").write_text(
            f'#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-KEY:METHOD=AES-128,URI="{key}"\n'
            f"#EXTINF:0.8,\n{segment}\n#EXT-X-ENDLIST\n"
        )
        return penstock.run(sources(cam={"uri": site.uri("a.m3u8"), "stall_timeout_s": 999}))

    with contextlib.closing(Site(folder).start()) as site:
        yield run


def test_hls_gives_every_frame(play):
    records = select(play().ok().records, stage="image_stats")
    assert [each["pts"] for each in records] == pytest.approx([n / 25 for n in range(20)], abs=1e-3)


@pytest.mark.parametrize(
    ("part", "name"), [("variant", "b.m3u8"), ("key", "key"), ("segment", "a.ts")]
)
def test_a_playlist_leads_to_no_local_file(penstock, play, part, name):
    # Whoever opened the pipe would wait for ever.
    os.mkfifo(penstock.folder / "pipe")
    for target in [name, "pipe"]:
        result = play(**{part: (penstock.folder / target).as_uri()})
        assert (result.status, select(result.records, stage="image_stats")) == (1, [])
        assert part != "segment" or "names a segment that is not on HTTP" in result.log


def test_a_live_playlist_is_known_as_one_and_the_wait_for_a_segment_is_no_stall(penstock):
    folder = penstock.folder
    ffmpeg(
        *["-f", "lavfi", "-i", "testsrc2=rate=5:size=160x120", "-t", "12"],
        *["-c:v", "libx264", "-bf", "0", "-g", "15"],
        *f"-sc_threshold 0 -f segment -segment_time 3 {folder}/%d.ts".split(),
    )

    def publish(count, end=""):
        segments = "".join(f"#EXTINF:3,\n{index}.ts\n" for index in range(count))
        head = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n"
        (folder / "next").write_text(head + segments + end)
        (folder / "next").replace(folder / "a.m3u8")

    publish(2)
    with contextlib.closing(Site(folder).start()) as site:
        table = {"uri": site.uri("a.m3u8"), "stall_timeout_s": 1.5, "ring_slots": 256}
        service = penstock.start(sources(cam=table))
        frames(service, at_least=20)
        for count in [3, 4]:
            time.sleep(3)
            publish(count, "#EXT-X-ENDLIST\n" * (count == 4))
        assert reaches(service, "unreachable") == "the stream ended"
        # It is tried again, as a camera is, and what it has closed with is not played again.
        service.metrics(until=lambda metrics: metrics("source_reconnects_total") >= 2)
        # It stops before the site does, whose going would be a new cause with a record of its own.
        service.stop().ok()
    assert [each["pts"] for each in frames(service)] == pytest.approx(
        [n / 5 for n in range(60)], abs=1e-3
    )
    states = [data["state"] for data in health(service)]
    assert states == ["connecting", "up", "unreachable", "ended"]


def test_a_live_playlist_that_stops_growing_is_a_stall(penstock):
    folder = penstock.folder
    (folder / "a.ts").write_bytes(gst_launch(f"{h264(frames=25, live=False)} ! mpegtsmux ! fdsink"))
    (folder / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n")
    with contextlib.closing(Site(folder).start()) as site:
        service = penstock.start(sources(cam={"uri": site.uri("a.m3u8"), "stall_timeout_s": 1}))
        service.wait_for_log("stalled: no data for 1 s; trying again")
        assert frames(service, at_least=20)
