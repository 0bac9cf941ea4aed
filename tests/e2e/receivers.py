"""A receiver on loopback for each remote sink, which can be down or refuse whoever sends."""

import ctypes
import http.server
import json
import shutil
import signal
import subprocess
import threading

import pytest
from broker import Broker
from harness import BUNDLE, PATIENCE_S, toml, wait_for

LIBRDKAFKA = "librdkafka.so.1"


class Receiver:
    """`arrivals` are all the records that it has taken, with repeats."""

    def sink(self, **keys):
        return f"sinks.remote = {toml({'type': self.type, **self.keys, **keys})}\n"

    def records(self):
        """Each where it first arrived. One that came again must have been the same."""
        by_id = {}
        for record in self.arrivals():
            assert by_id.setdefault(record["id"], record) == record
        return list(by_id.values())


class Posted(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.close_connection = receiver.is_down or len(body) < int(self.headers["Content-Length"])
        if self.close_connection:
            return
        records = json.loads(body)
        status = 401 if receiver.is_refusing else receiver.status_for(records)
        receiver.requests.append((self.path, self.headers, records, status))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(Receiver):
    type = "webhook"

    def __init__(self, _folder, tls=None):
        self.is_down = self.is_refusing = False
        self.status_for = lambda _records: 204
        self.requests = []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Posted)
        self._server.receiver = self
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        self.keys = {"uri": f"{'https' if tls else 'http'}://{self.address}/in"}
        threading.Thread(target=self._server.serve_forever, args=[0.05]).start()

    def set_down(self, is_down):
        self.is_down = is_down

    def set_refusing(self, is_refusing):
        self.is_refusing = is_refusing

    def arrivals(self):
        taken = [records for _, _, records, status in self.requests if status < 300]
        return [record for records in taken for record in records]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Mqtt(Receiver):
    type = "mqtt"

    def __init__(self, folder):
        self._acl = folder / "acl"
        self._acl.write_text("topic readwrite #\n")
        self._broker = Broker(folder / "broker", "acl_file ../acl")
        self.keys = {"uri": self._broker.uri, "timeout_s": 3}

    def set_down(self, is_down):
        # After a restart, it would deny the subscriber what comes before that is back.
        self._broker.freeze() if is_down else self._broker.thaw()

    def set_refusing(self, is_refusing):
        reloads = self._broker.log.count("Reloading config")
        self._acl.write_text(f"topic {'read' if is_refusing else 'readwrite'} #\n")
        self._broker._process.send_signal(signal.SIGHUP)
        wait_for(lambda: self._broker.log.count("Reloading config") > reloads)

    def arrivals(self):
        return [message.body for message in self._broker.messages() if "id" in message.body]

    def close(self):
        self._broker.close()


class Kafka(Receiver):
    """librdkafka's mock cluster, in this process. It keeps 5 MB of each partition."""

    type = "kafka"
    PRODUCE = 0
    TOO_LARGE, NOT_AUTHORIZED = 10, 29

    def __init__(self, _folder):
        if not shutil.which("kcat"):
            pytest.skip("kcat is not installed")
        self._library = ctypes.CDLL(f"{BUNDLE}/lib/{LIBRDKAFKA}" if BUNDLE else LIBRDKAFKA)
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"0", None, 0)
        self._client = self._call("new", 0, settings, ctypes.create_string_buffer(512), 512)
        self._cluster = self._call("mock_cluster_new", self._client, 1)
        self._call("mock_topic_create", self._cluster, b"penstock", 4, 1)
        self.address = ctypes.string_at(self._call("mock_cluster_bootstraps", self._cluster))
        self.keys = {"brokers": self.address.decode()}
        self._seen = {}

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def set_down(self, is_down):
        self._call(f"mock_broker_set_{'down' if is_down else 'up'}", self._cluster, 1)

    def fail_next(self, error, requests):
        errors = (ctypes.c_int * requests)(*[error] * requests)
        count = ctypes.c_size_t(requests)
        self._call("mock_push_request_errors_array", self._cluster, self.PRODUCE, count, errors)

    def set_refusing(self, is_refusing):
        self._call("mock_clear_request_errors", self._cluster, self.PRODUCE)
        if is_refusing:
            self.fail_next(self.NOT_AUTHORIZED, 10_000)

    def messages(self):
        """Key and record, also of those that an earlier call saw and the mock has let go."""
        command = ["kcat", "-C", "-q", "-e", "-b", self.address, "-t", "penstock"]
        command += ["-f", r"%p\t%o\t%k\t%s\n", "-X", "fetch.wait.max.ms=10"]
        for line in subprocess.check_output(command, timeout=PATIENCE_S, text=True).splitlines():
            partition, offset, key, body = line.split("\t")
            self._seen[partition, offset] = key, body
        return [(key, json.loads(body)) for key, body in self._seen.values()]

    def arrivals(self):
        return [record for _, record in self.messages()]

    def close(self):
        self._call("mock_cluster_destroy", self._cluster)
        self._call("destroy", self._client)


def fixture_of(*kinds):
    @pytest.fixture(params=kinds, ids=lambda kind: kind.type)
    def made(request, tmp_path):
        receiver = request.param(tmp_path)
        yield receiver
        receiver.close()

    return made


receiver = fixture_of(Mqtt, Webhook, Kafka)
webhook = fixture_of(Webhook)
kafka = fixture_of(Kafka)
