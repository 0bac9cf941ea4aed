"""An RTSP camera whose every reply and packet a test can choose."""

import contextlib
import functools
import hashlib
import itertools
import re
import socket
import struct
import threading
import time
from dataclasses import dataclass

from cameras import ThreadedServer, gst_launch, h264

FPS = 25
TICKS = 90_000 // FPS
FRAGMENT_BYTES = 100
VIDEO = "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
GOODBYE = struct.pack(">BBHI", 0x80, 201, 1, 7) + struct.pack(">BBHI", 0x81, 203, 1, 7)


def fragments(unit):
    if len(unit) <= FRAGMENT_BYTES:
        return [unit]
    starts = range(1, len(unit), FRAGMENT_BYTES)
    return [
        bytes([unit[0] & 0xE0 | 28, unit[0] & 31 | (at == 1) << 7 | (at == starts[-1]) << 6])
        + unit[at : at + FRAGMENT_BYTES]
        for at in starts
    ]


@functools.cache
def clip():
    """The RTP payloads of each of 50 frames."""
    encoded = h264(frames=50, live=False)
    stream = gst_launch(f"{encoded} ! video/x-h264,stream-format=byte-stream ! fdsink")
    frames = []
    for unit in re.split(b"\0\0\0?\1", stream)[1:]:
        if unit[0] & 31 == 9:
            frames.append([])
        else:
            frames[-1] += fragments(unit)
    return frames


def rtp(number, ticks, payload, is_last=False, kind=96):
    return struct.pack(">BBHII", 0x80, is_last << 7 | kind, number % 2**16, ticks, 7) + payload


@dataclass
class Request:
    method: str
    url: str
    headers: dict


class Client:
    """One connection to the camera."""

    def __init__(self, connection, channel):
        self.connection = connection
        self.channel = channel
        self.udp_port = None
        self.number = 5000
        self._lock = threading.Lock()
        self._sender = socket.socket(type=socket.SOCK_DGRAM)
        self._sender.bind(("127.0.0.1", 0))

    def write(self, data):
        with self._lock:
            self.connection.sendall(data)

    def send(self, packet, is_rtcp=False):
        if self.udp_port:
            self._sender.sendto(packet, ("127.0.0.1", self.udp_port + is_rtcp))
        else:
            self.write(struct.pack(">cBH", b"$", self.channel + is_rtcp, len(packet)) + packet)

    def packets(self, index):
        """Those of a frame. Each takes its number when it is asked for."""
        payloads = clip()[index % 50]
        for place, payload in enumerate(payloads):
            self.number += 1
            yield rtp(self.number, index * TICKS, payload, place == len(payloads) - 1)

    def send_frames(self, indices):
        for index in indices:
            for packet in self.packets(index):
                self.send(packet)
            time.sleep(1 / FPS)

    def close(self):
        self._sender.close()
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class ScriptedCamera(ThreadedServer):
    """`play(client)` sends the stream. `reply(request)` may return a status and headers in place of
    the usual ones. With `timeout_s`, it hangs up when no request has come for so long."""

    def __init__(self, play=None, reply=None, sdp=None, timeout_s=None, channel=0, udp="refused"):
        super().__init__()
        self.requests, self.answers, self.reports = [], [], []
        self._play = play or (lambda client: client.send_frames(itertools.count()))
        self._reply = reply or (lambda _: None)
        self._sdp = "v=0\r\ns=camera\r\nt=0 0\r\n" + (sdp or VIDEO + "a=control:track\r\n")
        self._timeout_s = timeout_s
        self._channel = channel
        self._udp = udp
        clip()

    def asked(self, method):
        return [request for request in self.requests if request.method == method]

    def serve(self, handler):
        client = Client(handler.connection, self._channel)
        last_request = time.monotonic()
        with contextlib.closing(client):
            while first := handler.rfile.read(1):
                if self._timeout_s and time.monotonic() - last_request > self._timeout_s:
                    return
                if first == b"$":
                    channel, length = struct.unpack(">BH", handler.rfile.read(3))
                    self.reports.append((channel, handler.rfile.read(length)))
                    continue
                method, url, _ = (first + handler.rfile.readline()).decode().split(" ", 2)
                lines = iter(lambda: handler.rfile.readline().decode().strip(), "")
                request = Request(method, url, dict(line.split(": ", 1) for line in lines))
                if method.startswith("RTSP/"):
                    self.answers.append((int(url), request.headers["CSeq"]))
                    continue
                last_request = time.monotonic()
                self.requests.append(request)
                self._answer(client, request)

    def _answer(self, client, request):
        status, headers = self._reply(request) or (200, {})
        usual, body = {"CSeq": request.headers["CSeq"]}, ""
        if request.method == "OPTIONS":
            usual["Public"] = "OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN, GET_PARAMETER"
        elif request.method == "DESCRIBE" and status == 200:
            body = self._sdp
            usual |= {"Content-Type": "application/sdp", "Content-Length": len(body)}
        elif request.method == "SETUP" and status == 200:
            usual["Session"] = "s1" + (f";timeout={self._timeout_s}" if self._timeout_s else "")
            channels = f"{client.channel}-{client.channel + 1}"
            usual["Transport"] = f"RTP/AVP/TCP;unicast;interleaved={channels}"
            if port := re.search(r"client_port=(\d+)", request.headers["Transport"]):
                usual["Transport"] = request.headers["Transport"]
                status = 461 if self._udp == "refused" else 200
                client.udp_port = int(port[1])
            elif "TCP" not in request.headers["Transport"]:
                status = 461
        lines = "".join(f"{name}: {value}\r\n" for name, value in (usual | headers).items())
        client.write(f"RTSP/1.0 {status} Reply\r\n{lines}\r\n{body}".encode())
        is_blocked = client.udp_port and self._udp == "blocked"
        if request.method == "PLAY" and status == 200 and not is_blocked:
            threading.Thread(target=self._stream, args=[client], daemon=True).start()
        elif request.method == "TEARDOWN":
            client.udp_port = None

    def _stream(self, client):
        with contextlib.suppress(OSError):
            self._play(client)


def has_digest(request, nonce, login, algorithm="MD5", qop=False):
    def digest(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    given = dict(re.findall(r'(\w+)="?([^",]*)', request.headers.get("Authorization", "")))
    nonces = [nonce, given.get("nc", ""), given.get("cnonce", ""), "auth"] if qop else [nonce]
    secret = digest(login["username"], "camera", login["password"])
    return given.get("response") == digest(secret, *nonces, digest(request.method, request.url))
