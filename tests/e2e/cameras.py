"""Cameras on loopback, and ways to make them misbehave."""

import base64
import contextlib
import functools
import http.server
import json
import re
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

from harness import BUNDLE, parse_records, select, source, wait_for

STATS = """
[[pipelines.main.stages]]
type = "preprocess"
width = 32
height = 32
interpolation = "area"
[[pipelines.main.stages]]
type = "image_stats"
"""
PAY = "rtph264pay name=pay0 config-interval=-1"


@functools.cache
def python():
    """The command for one that finds the RTSP server's library, and the plugins that go with it."""
    if not BUNDLE:
        return [sys.executable]
    # It keeps its own libraries, such as Expat, of which the bundle's may be too old for it.
    listing = subprocess.check_output(["ldd", Path("/proc/self/exe").resolve()], text=True)
    own = ":".join(re.findall(r"=> (/\S+)", listing))
    script = 'bundle=$0; . "$0/libexec/environment.sh"; exec env "$@"'
    return ["sh", "-c", script, BUNDLE, f"LD_PRELOAD={own}", sys.executable]


def sources(**tables):
    """A configuration in which each gives `image_stats`."""
    return "".join(source(name, **keys) for name, keys in tables.items()) + STATS


def picture(frames=-1, size=(160, 120), fps=25, live=True, pixels="I420"):
    return (
        f"videotestsrc pattern=ball num-buffers={frames} is-live={str(live).lower()}"
        f" ! video/x-raw,format={pixels},width={size[0]},height={size[1]},framerate={fps}/1"
    )


def h264(keyframes=10, **keys):
    encoder = f"x264enc tune=zerolatency speed-preset=ultrafast threads=1 key-int-max={keyframes}"
    return f"{picture(**keys)} ! {encoder}"


def stream(**keys):
    return f"{h264(**keys)} ! {PAY}"


def gst_launch(description):
    """Returns what the description writes to standard output."""
    command = ["gst-launch-1.0", "-q", *description.split()]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def written(service, **fields):
    """The records so far."""
    return select(parse_records(service.output), **fields)


def frames(service, name="cam", at_least=0):
    """Waits for so many, and returns the records of all so far."""
    wait_for(lambda: len(written(service, source=name, stage="image_stats")) >= at_least)
    return written(service, source=name, stage="image_stats")


def health(service, name="cam"):
    return [record["data"] for record in written(service, source=name, stage="health")]


def reaches(service, state, name="cam"):
    """Waits until the source's last state is this one, and returns its detail."""

    def last():
        reports = [data for data in health(service, name) if "state" in data]
        return reports and reports[-1]["state"] == state and reports[-1]

    return wait_for(last).get("detail", "")


def shows(service, state, name="cam"):
    """Like `reaches`, and the metric and a line of the log say the same."""
    detail = reaches(service, state, name)

    def agrees(metrics):
        return (name, state) in [(e["source"], e["state"]) for e in metrics.labels("source_state")]

    service.metrics(until=agrees)
    service.wait_for_log(re.escape(f'source "{name}": {state}: {detail}'))
    return detail


class Port:
    """A TCP port that stays ours while no server is on it. Until then it refuses connections."""

    scheme = "rtsp"

    def __init__(self):
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port = self._holder.getsockname()[1]

    def uri(self, path="video", scheme=None, login=""):
        return f"{scheme or self.scheme}://{login}127.0.0.1:{self.port}/{path}"

    def stop(self):
        pass

    def close(self):
        self.stop()
        self._holder.close()


class RtspCamera(Port):
    def __init__(self, video=None, **options):
        super().__init__()
        self._options = {"port": self.port, "streams": {"video": video or stream()}, **options}
        self._process = None

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        command = [*python(), script, json.dumps(self._options)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"listening\n"
        return self

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


class SrtCamera:
    def __init__(self):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._process = None

    def uri(self):
        return f"srt://127.0.0.1:{self.port}"

    def start(self):
        sink = f"srtsink uri={self.uri()}?mode=listener wait-for-connection=false"
        description = f"{h264(frames=25 * 600)} ! mpegtsmux alignment=7 ! {sink}"
        self._process = subprocess.Popen(["gst-launch-1.0", "-q", *description.split()])
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    close = stop


class ThreadedServer(Port):
    """Runs `self.serve(handler)` for each connection."""

    handler = socketserver.StreamRequestHandler

    def __init__(self, tls=None):
        super().__init__()
        self._tls = tls
        self._server = None
        self._stopped = threading.Event()

    def start(self):
        def serve(handler):
            with contextlib.suppress(OSError):
                self.serve(handler)

        entry = "do_GET" if self.handler is http.server.BaseHTTPRequestHandler else "handle"
        handler = type("Handler", (self.handler,), {entry: serve, "log_message": lambda *_: None})
        self._stopped = threading.Event()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), handler)
        self._server.handle_error = lambda *_: None
        if self._tls:
            self._server.socket = self._tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._stopped.set()
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class MjpegCamera(ThreadedServer):
    """Sends its pictures in turn, for ever."""

    handler = http.server.BaseHTTPRequestHandler
    scheme = "http"

    def __init__(self, pictures=None, login=None, fps=25, tls=None):
        super().__init__(tls)
        self.requests = 0
        self._fps = fps
        self._pictures = pictures or [gst_launch(f"{picture(1, live=False)} ! jpegenc ! fdsink")]
        self._login = login and "Basic " + base64.b64encode(":".join(login).encode()).decode()

    def serve(self, handler):
        stopped = self._stopped
        self.requests += 1
        admitted = handler.headers["Authorization"] == self._login
        handler.send_response(200 if admitted else 401)
        handler.send_header("WWW-Authenticate", 'Basic realm="camera"')
        handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
        handler.end_headers()
        while admitted:
            for jpeg in self._pictures:
                head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                handler.wfile.write(head.encode() + jpeg + b"\r\n")
                if stopped.wait(1 / self._fps):
                    return


class Relay(ThreadedServer):
    """Stands before an RTSP camera, on TCP. `change(frame, packet)` gets each RTP packet of the
    first track with its frame's number. It may alter the packet, and returns False to lose it."""

    def __init__(self, camera, change):
        super().__init__()
        self._camera = camera
        self._change = change

    def serve(self, handler):
        with socket.create_connection(("127.0.0.1", self._camera.port)) as camera:
            threading.Thread(
                target=self._ask, args=[handler.connection, camera], daemon=True
            ).start()
            replies = camera.makefile("rb")
            frame = 0
            while first := replies.read(1):
                if first != b"$":
                    handler.wfile.write(first + replies.readline())
                    continue
                head = replies.read(3)
                packet = bytearray(replies.read(int.from_bytes(head[1:], "big")))
                if head[:1] != b"\0":
                    if head[0] % 2 == 0:  # The others are RTCP, which would contradict a change.
                        handler.wfile.write(first + head + packet)
                    continue
                is_last_of_frame = packet[1] >> 7
                if self._change(frame, packet) is not False:
                    handler.wfile.write(first + head + packet)
                frame += is_last_of_frame

    @staticmethod
    def _ask(client, camera):
        with contextlib.suppress(OSError):
            while request := client.recv(4096):
                camera.sendall(request)
            camera.shutdown(socket.SHUT_RDWR)
