"""Everything at once goes wrong, in a seeded order, and the books still balance.

It takes a minute, or 20 with PENSTOCK_LONG_TESTS. PENSTOCK_SOAK_S and PENSTOCK_SOAK_SEED override.
"""

import collections
import contextlib
import json
import os
import random
import resource
import socket
import subprocess
import threading
import time
import urllib.parse

import pytest
from cameras import MjpegCamera, RtspCamera, stream
from changing import SERVICE, TOKEN, call, camera, flows, free_udp_port, reload
from gpu_memory import gpu_holdings
from harness import LONG, has_not_grown, motion, parse_records, source, toml, wait_for, write_clip

SECONDS = float(os.environ.get("PENSTOCK_SOAK_S", 1200 if LONG else 60))
SEED = int(os.environ.get("PENSTOCK_SOAK_SEED", 1))
# No fault is aimed at the first two, and no reload touches any of them.
LASTING = ("steady", "film", "rtsp", "mjpeg", "pump")


class Audit(threading.Thread):
    """Reads the records as they come, since a long run's do not fit in memory."""

    def __init__(self, lines):
        super().__init__(daemon=True)
        self._lines = lines
        self._last = {}
        self.items = collections.Counter()
        self.holes = collections.Counter()
        self.disorder = []

    def run(self):
        for line in self._lines:
            self.take(json.loads(line))

    def take(self, record):
        instance, number = record["id"].split("-")
        now = {"number": int(number)}
        if record["stage"] in ("motion", "signal_stats"):
            now |= {"seq": record["seq"], "pts": record["pts"]}
        last = self._last.setdefault(instance, {"number": -1, "seq": -1, "pts": 0})
        if any(now[key] < last[key] + (key != "pts") for key in now):
            self.disorder.append((dict(last), record))
        if "seq" in now:
            self.holes[record["source"]] += now["seq"] - last["seq"] - 1
            self.items[record["source"]] += 1
        last |= now


class Sensor(threading.Thread):
    """Sends 100 packets a second, and loses, repeats or garbles one in 20."""

    def __init__(self):
        super().__init__(daemon=True)
        self.port = free_udp_port()
        self.counter = 0
        self.ended = threading.Event()

    def run(self):
        dice = random.Random(SEED)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            while not self.ended.wait(0.01):
                self.counter += 1
                packet = (self.counter % 2**16).to_bytes(2, "big") + dice.randbytes(64)
                slips = [[], [packet, packet], [packet[:9]]]
                for datagram in dice.choice(slips) if dice.random() < 0.05 else [packet]:
                    sender.sendto(datagram, ("127.0.0.1", self.port))


class Site:
    """A service and what is around it. A fault is a context, at whose end the cause is gone."""

    def __init__(self, penstock, broker, device, closing):
        self.penstock, self.broker, self.turn = penstock, broker, 0
        self.device = device
        video = stream(size=(256, 144))
        self.rtsp = closing.enter_context(contextlib.closing(RtspCamera(video))).start()
        self.mjpeg = closing.enter_context(contextlib.closing(MjpegCamera())).start()
        self.sensor = Sensor()
        closing.callback(self.sensor.ended.set)
        write_clip(penstock.folder / "film.y4m", frames=50)
        self.service = penstock.start(self.config(), device=device, stdout=subprocess.PIPE)
        self.address = urllib.parse.urlsplit(self.service.url)
        self.audit = Audit(self.service.process.stdout)
        self.audit.start()
        self.sensor.start()

    def config(self):
        pump = {"type": "samples", "pipeline": "sound", "format": "i16le", "rate_hz": 3200}
        pump |= {"uri": f"udp://127.0.0.1:{self.sensor.port}", "counter": {"format": "u16be"}}
        line = {"name": "middle", "from": [0.5, 0], "to": [0.5, 1]}
        disk = {"type": "jsonl", "path": "disk.jsonl", "rotate_mb": 1, "keep": 2 + self.turn % 2}
        clips = {"type": "clips", "dir": "clips", "inputs": ["main.count"], "max_mb": 1}
        return (
            SERVICE
            + f"sources.pump = {toml(pump)}\n"
            + 'pipelines.sound = { block = 256, stages = [{ type = "signal_stats" }] }\n'
            + 'sinks.audit = { type = "jsonl", inputs = ["*.*", "health"] }\n'
            + 'sinks.levels = { type = "prometheus", fields = "channels.*.rms" }\n'
            + f"sinks.disk = {toml(disk | {'inputs': ['*.*']})}\n"
            + f"sinks.clips = {toml(clips | {'before_s': 1, 'after_s': 1})}\n"
            + self.broker.sink(inputs=["sound.signal_stats", "health"], spool_mb=1)
            + motion()
            + '[[pipelines.main.stages]]\ntype = "track"\n'
            + f'[[pipelines.main.stages]]\ntype = "count"\nlines = {toml([line])}\n'
            + motion("side", width=48 + 16 * (self.turn % 2))
            + camera("steady", pipeline="main")
            + source("film", uri="film.y4m", loop=True, realtime=True, pipeline="main")
            + source("rtsp", uri=self.rtsp.uri(), stall_timeout_s=2, pipeline="main")
            + source("mjpeg", uri=self.mjpeg.uri(), pipeline="main")
            + camera("rebuilt", pipeline="side")
        )

    def change(self, method, path, body=None, expect=(200,)):
        status, reply = call(self.service, method, path, body)
        assert status in expect, reply
        return status

    @contextlib.contextmanager
    def rtsp_fails(self, dice):
        begin, end = dice.choice(
            [(self.rtsp.stop, self.rtsp.start), (self.rtsp.freeze, self.rtsp.thaw)]
        )
        begin()
        yield
        end()

    @contextlib.contextmanager
    def mjpeg_dies(self, _):
        self.mjpeg.stop()
        yield
        self.mjpeg.start()

    @contextlib.contextmanager
    def broker_fails(self, dice):
        broker = self.broker
        begin, end = dice.choice([(broker.stop, broker.start), (broker.freeze, broker.thaw)])
        begin()
        yield
        end()

    @contextlib.contextmanager
    def disk_is_full(self, _):
        pid = self.service.process.pid
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    @contextlib.contextmanager
    def pipeline_pauses(self, dice):
        pipeline = dice.choice(["main", "side", "sound"])
        self.change("POST", f"/v1/pipelines/{pipeline}/pause")
        yield
        self.change("POST", f"/v1/pipelines/{pipeline}/resume")

    @contextlib.contextmanager
    def file_changes(self, dice):
        """The sensor's sender restarts too, as after a visit."""
        reload(self.penstock, self.service, self.config() + "slip", expect=400)
        self.sensor.counter = dice.randrange(2**16)
        yield
        self.turn += 1
        reload(self.penstock, self.service, self.config())

    @contextlib.contextmanager
    def source_visits(self, _):
        """With the disk full, a change that cannot be saved is refused."""
        table = {"type": "video", "uri": self.rtsp.uri(), "pipeline": "main"}
        self.change("PUT", "/v1/sources/visitor", table, expect=(200, 201, 500))
        yield
        self.change("DELETE", "/v1/sources/visitor", expect=(200, 404, 500))

    @contextlib.contextmanager
    def clients_dawdle(self, dice):
        """They stop part-way through a request, or never read the reply."""
        paths = ["/v1/records", "/metrics", "/v1/status", "/v1/sources/rtsp/snapshot.jpg"]
        with contextlib.ExitStack() as clients:
            for _ in range(24):
                client = clients.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
                client.connect((self.address.hostname, self.address.port))
                head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
                request = f"GET {dice.choice(paths)} HTTP/1.1\r\n{head}"
                client.sendall(request[: dice.choice([9, None, None])].encode())
            yield

    def faults(self):
        return [
            *(self.rtsp_fails, self.mjpeg_dies, self.broker_fails, self.disk_is_full),
            *(self.pipeline_pauses, self.file_changes, self.source_visits, self.clients_dawdle),
        ]

    def check_books(self):
        assert self.service.request("/healthz")[0] == 200
        metrics = self.service.metrics()
        for labels in metrics.labels("items_received_total"):
            parts = ("items_processed_total", "items_dropped_total", "items_in_flight")
            total = sum(metrics(part, **labels) for part in parts)
            assert metrics("items_received_total", **labels) == total, labels
        assert self.audit.is_alive()
        assert not self.audit.disorder

    def suffer(self, dice, seconds):
        """Rounds of every fault, up to three at a time. Returns their number."""
        deadline, count = time.monotonic() + seconds, 0
        while not count or time.monotonic() < deadline:
            present = []
            for fault in dice.sample(self.faults(), len(self.faults())):
                if len(present) == 3:
                    present.pop(dice.randrange(3)).close()
                present.append(contextlib.ExitStack())
                present[-1].enter_context(fault(dice))
                count += 1
                for _ in range(dice.randint(1, 6)):
                    time.sleep(0.3)
                    self.check_books()
            for fault in present:
                fault.close()
        return count

    def holdings(self):
        on_gpu = gpu_holdings(self.service) if self.device == "cuda" else {}
        return self.service.holdings() | on_gpu

    def recover(self):
        self.change("DELETE", "/v1/sources/visitor", expect=(200, 404))
        for name in (*LASTING, "rebuilt"):
            flows(self.service, name)
        self.service.metrics(lambda m: m("sink_up") == len(m.labels("sink_up")))


@pytest.mark.usefixtures("rtsp_server_installed")
def test_soak(penstock, broker, device):
    dice = random.Random(SEED)
    with contextlib.ExitStack() as closing:
        site = Site(penstock, broker, device, closing)
        service, audit = site.service, site.audit
        site.recover()
        faults = site.suffer(dice, SECONDS / 4)
        site.recover()
        before = site.holdings()
        faults += site.suffer(dice, SECONDS * 3 / 4)
        site.recover()
        print(faults, "faults; before", before, "after", site.holdings())
        print("decoders", [each["decoder"] for each in service.metrics().labels("source_info")])
        # A clip may be open, GLib keeps idle threads, and the allocators what they may need again.
        slack = {"threads": 4, "descriptors": 4, "arena_mb": 8, "resident_mb": 48}
        slack |= dict.fromkeys(before.keys() & {"gpu_mb", "whole_gpu_mb"}, 64)
        wait_for(lambda: has_not_grown(before, site.holdings(), slack))

        for pipeline in ("main", "sound"):
            site.change("POST", f"/v1/pipelines/{pipeline}/pause")
        metrics = service.metrics(
            lambda m: all(m("items_processed_total", source=s) == audit.items[s] for s in LASTING)
        )
        for name in LASTING:
            assert audit.holes[name] <= service.metrics()("items_dropped_total", source=name)
        service.stop().ok()
    audit.join()
    print("items", dict(audit.items), "holes", dict(audit.holes))

    assert not audit.disorder
    assert audit.holes["steady"] == audit.holes["film"] == 0
    assert metrics("source_reconnects_total") > 0
    assert metrics("source_missing_total", source="pump") > 0

    # What reached the disk and the broker is whole, and in order too.
    files = sorted(penstock.folder.glob("disk*"), key=lambda path: path.stat().st_mtime_ns)
    for records in (parse_records("".join(f.read_text() for f in files)), broker.records()):
        copy = Audit([])
        for record in records:
            copy.take(record)
        assert copy.items["pump"] > 0
        assert not copy.disorder
