"""An HTTP client that shows all of a reply, and input for the routes and the page."""

import http.client
import io
import json
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
from harness import PATIENCE_S, ball, source, toml
from PIL import Image

LINE = {"name": "entry", "from": [0.5, 0.1], "to": [0.5, 0.9]}
ZONE = {"name": "bay", "polygon": [[0.1, 0.3], [0.4, 0.3], [0.4, 0.9], [0.1, 0.9]]}
PIPELINES = f"""
[pipelines.yard]
lanes = 1
stages = [
  {{ type = "preprocess", width = 80, height = 60, color = "gray" }},
  {{ type = "motion" }},
  {{ type = "track" }},
  {{ type = "count", lines = [{toml(LINE)}], zones = [{toml(ZONE)}] }},
]
[pipelines.sound]
lanes = 1
block = 1024
stages = [{{ type = "spectrum", psd = true }}]
"""


def camera(name, **keys):
    """A white ball on black, 160 by 120."""
    return source(name, launch=ball(live=True, fps=10), pipeline="yard", overflow="block", **keys)


def tone(name, hz=1000):
    return f"""
[sources.{name}]
type = "audio"
pipeline = "sound"
launch = "audiotestsrc is-live=true freq={hz} ! audio/x-raw,rate=8000,channels=1"
"""


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def pixels(self):
        assert (self.status, self.headers["Content-Type"]) == (200, "image/jpeg"), self.body
        return np.asarray(Image.open(io.BytesIO(self.body))).astype(int)


def connect(service, receive_bytes=None):
    """A bare socket. With `receive_bytes`, the kernel reads little on our behalf."""
    connection = socket.socket()
    connection.settimeout(PATIENCE_S)
    if receive_bytes:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
    connection.connect(("127.0.0.1", urlsplit(service.url).port))
    return connection


def send(
    service,
    path,
    method="GET",
    token=None,
    body=None,
    host=None,
    receive_bytes=None,
    cookie=None,
    byte_range=None,
):
    """Returns the response with its body unread. Closing it closes the connection.

    By default it sends the read token, and with "" none.
    """
    headers = {"Connection": "close"} | ({"Cookie": cookie} if cookie else {})
    if token := service.read_token if token is None else token:
        headers["Authorization"] = f"Bearer {token}"
    if byte_range:
        headers["Range"] = byte_range
    if host is not None:
        headers["Host"] = host
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(service.url).port)
    with connect(service, receive_bytes) as connection.sock:
        connection.request(method, path, body, headers)
        return connection.getresponse()


def fetch(service, path, method="GET", **keywords):
    with closing(send(service, path, method, **keywords)) as response:
        return Reply(response.status, response.headers, response.read())


def events(response):
    """Yields the kind and data of each server-sent event."""
    assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
    kind = "message"
    deadline = time.monotonic() + PATIENCE_S  # The socket's never passes, as comments keep coming.
    for line in response:
        assert time.monotonic() < deadline, "it never came"
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            kind = value
        elif field == "data":
            yield kind, json.loads(value)
            kind = "message"


def sources_of(service, **keywords):
    return {each["name"]: each for each in fetch(service, "/v1/status", **keywords).json["sources"]}
