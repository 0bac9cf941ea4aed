"""HLS, whose playlists lead to other URIs."""

import contextlib
import http.server
import os
import subprocess

import pytest
from cameras import ThreadedServer, gst_launch, h264, sources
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


@pytest.mark.usefixtures("whole_gstreamer")
def test_hls_gives_every_frame(play):
    records = select(play().ok().records, stage="image_stats")
    assert [each["pts"] for each in records] == pytest.approx([n / 25 for n in range(20)], abs=1e-3)


@pytest.mark.parametrize(
    ("part", "name"), [("variant", "b.m3u8"), ("key", "key"), ("segment", "a.ts")]
)
@pytest.mark.usefixtures("whole_gstreamer")
def test_a_playlist_leads_to_no_local_file(penstock, play, part, name):
    # Whoever opened the pipe would wait for ever.
    os.mkfifo(penstock.folder / "pipe")
    for target in [name, "pipe"]:
        result = play(**{part: (penstock.folder / target).as_uri()})
        assert (result.status, select(result.records, stage="image_stats")) == (1, [])
        assert part != "segment" or "names a segment that is not on HTTP" in result.log
