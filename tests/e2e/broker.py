"""A real Mosquitto on loopback to stop and freeze, with a subscriber that misses nothing."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
from dataclasses import dataclass

import pytest
from harness import PATIENCE_S, toml, wait_for

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
# The subscriber has a listener of its own, which TLS settings leave alone. It is anonymous.
CONFIG = """
user {user}
allow_anonymous true
log_type information
log_type notice
log_type error
log_type subscribe
persistence true
max_queued_messages 100000000
listener 0 subscriber.socket
listener {port} 127.0.0.1
"""
SUBSCRIBER = ["mosquitto_sub", "--unix", "subscriber.socket", "-V", "5", "-q", "1"]
# Its session lasts through the broker's restarts, and keeps what comes before it is back.
EVERYTHING = ["-t", "#", "--id", "subscriber", "--disable-clean-session"]
FORMAT = ["--retain-as-published", "-F", r"%t\t%q\t%r\t%p"]


@dataclass
class Message:
    topic: str
    qos: int
    retain: bool
    body: dict

    @classmethod
    def parse(cls, line):
        topic, qos, retain, payload = line.decode().split("\t")
        return cls(topic, int(qos), retain == "1", json.loads(payload))


class Broker:
    """Running when made. `settings` are lines of mosquitto.conf, with paths from `folder`."""

    def __init__(self, folder, settings=""):
        if not (MOSQUITTO and shutil.which(SUBSCRIBER[0])):
            pytest.skip("mosquitto and mosquitto-clients are not installed")
        self.folder = folder
        folder.mkdir(exist_ok=True)
        # Bound but not listening, it keeps the port from others while the broker is down.
        self._port_holder = socket.socket()
        self._port_holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port_holder.bind(("127.0.0.1", 0))
        self.port = self._port_holder.getsockname()[1]
        self.uri = f"mqtt://127.0.0.1:{self.port}"
        config = CONFIG.format(user=getpass.getuser(), port=self.port) + settings + "\n"
        (folder / "mosquitto.conf").write_text(config)
        self._messages = []
        self._read_bytes = 0
        self.start()
        self._subscriber = self._spawn([*SUBSCRIBER, *EVERYTHING, *FORMAT], "messages")
        # It connects again by itself, but only once it has connected.
        wait_for(lambda: "subscriber 1 #" in self.log)

    def _spawn(self, command, output):
        with (self.folder / output).open("wb") as file:
            return subprocess.Popen(command, cwd=self.folder, stdout=file, stderr=file)

    def start(self):
        self._process = self._spawn([MOSQUITTO, "-c", "mosquitto.conf"], "log")

        def is_running():
            assert self._process.poll() is None, self.log
            return " running" in self.log

        wait_for(is_running)

    def stop(self):
        """It saves what it has acknowledged, so that a record that is missing is ours to answer."""
        self._process.terminate()
        self.thaw()
        self._process.wait(PATIENCE_S)

    def freeze(self):
        """Connections stay open, and new ones are made, but nothing is answered."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        for process in (self._subscriber, self._process):
            process.kill()
            process.wait()
        self._port_holder.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def sink(self, name="mqtt", **keys):
        """A sink that publishes here, as a line of TOML."""
        return f"sinks.{name} = {toml({'type': 'mqtt', 'uri': self.uri, **keys})}\n"

    def messages(self):
        """All so far, in the order of their arrival."""
        with (self.folder / "messages").open("rb") as file:
            file.seek(self._read_bytes)
            for line in file.read().split(b"\n")[:-1]:
                self._read_bytes += len(line) + 1
                self._messages.append(Message.parse(line))
        return self._messages

    def records(self):
        """Each where it first arrived. One that came again must have been the same."""
        by_id = {}
        for message in self.messages():
            if "id" in message.body:
                assert by_id.setdefault(message.body["id"], message.body) == message.body
        return list(by_id.values())

    def records_through(self, last):
        """Waits for the record `last`."""
        wait_for(lambda: any(m.body.get("id") == last["id"] for m in reversed(self.messages())))
        return self.records()

    def retained(self, topic):
        """What a new subscriber gets first."""
        command = [*SUBSCRIBER, "-t", topic, "-C", "1", *FORMAT]
        return Message.parse(subprocess.check_output(command, cwd=self.folder, timeout=PATIENCE_S))


@pytest.fixture
def make_broker(tmp_path):
    made = []

    def make(settings=""):
        made.append(Broker(tmp_path / f"broker{len(made)}", settings))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def broker(make_broker):
    return make_broker()
