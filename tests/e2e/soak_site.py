"""A service with some of everything, what is around it, and the faults that befall it."""

import contextlib
import math
import random
import resource
import signal
import socket
import subprocess
import threading
import time
import urllib.parse

from cameras import MjpegCamera, RtspCamera, stream
from changing import SERVICE, TOKEN, call, camera, flows, free_udp_port, names, reload
from gpu_memory import gpu_holdings
from harness import LONG, motion, source, toml, write_clip
from receivers import Kafka, Webhook

# No fault is aimed at the first two, and no reload restarts any of them.
LASTING = ("steady", "film", "rtsp", "mjpeg", "pump")
FRAMES_IN_A_FILE = 40
# The long run overloads the decoders too, which would starve the tests beside a short one.
RUSH_CAMERAS, RUSH_SIZE = (48, (1920, 1080)) if LONG else (8, (256, 144))


class Sensor(threading.Thread):
    """Sends 100 packets a second, and loses, repeats or garbles one in 20."""

    def __init__(self, seed):
        super().__init__(daemon=True)
        self.seed = seed
        self.port = free_udp_port()
        self.counter = 0
        self.ended = threading.Event()

    def run(self):
        dice = random.Random(self.seed)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            while not self.ended.wait(0.01):
                self.counter += 1
                packet = (self.counter % 2**16).to_bytes(2, "big") + dice.randbytes(64)
                slips = [[], [packet, packet], [packet[:9]]]
                for datagram in dice.choice(slips) if dice.random() < 0.05 else [packet]:
                    sender.sendto(datagram, ("127.0.0.1", self.port))


class Site:
    """A service and what is around it. A fault is a context, at whose end the cause is gone."""

    def __init__(self, penstock, broker, device, closing, seed):
        def own(thing):
            return closing.enter_context(contextlib.closing(thing))

        self.penstock, self.broker, self.device = penstock, broker, device
        self.turn = self.edits = self.files = 0
        self.is_rushed = False
        self.rtsp = own(RtspCamera(stream(size=(256, 144)))).start()
        self.large = own(RtspCamera(stream(size=RUSH_SIZE), shared=True)).start()
        self.mjpeg = own(MjpegCamera()).start()
        self.webhook, self.kafka = own(Webhook(None)), own(Kafka(None))
        self.sensor = Sensor(seed)
        closing.callback(self.sensor.ended.set)
        write_clip(penstock.folder / "film.y4m", frames=50)
        self.begin_archive()
        self.service = penstock.start(self.config(), device=device, stdout=subprocess.PIPE)
        self.address = urllib.parse.urlsplit(self.service.url)
        self.sensor.start()

    def add_file(self):
        write_clip(self.penstock.folder / "draft.y4m", FRAMES_IN_A_FILE, self.files).rename(
            self.penstock.folder / "archive" / f"{self.files:04}.y4m"
        )
        self.files += 1

    def begin_archive(self):
        """An earlier run is killed in the first of two files."""
        (self.penstock.folder / "archive").mkdir()
        self.add_file()
        self.add_file()
        earlier = self.penstock.start(self.archive(), device=self.device)
        earlier.metrics(lambda m: m.labels("sink_records_total") and m("sink_records_total") > 5)
        earlier.stop(signal.SIGKILL)

    def archive(self):
        files = {"type": "video", "uri": "archive/*", "pipeline": "past", "realtime": True}
        files |= {"resume": True, "watch": True, "settle_s": 0, "max_open": 1}
        files["labels"] = {"files": str(self.files)}
        return (
            f"sources.archive = {toml(files)}\n"
            + 'sinks.found = { type = "jsonl", path = "found.jsonl", inputs = ["past.motion"] }\n'
            + motion("past")
        )

    def sinks(self):
        most = ["main.*", "side.*", "sound.*"]
        events = ["main.count", "health"]
        # Not the archive: a pipe gets its records again if a full disk loses the place.
        tables = {
            "audit": {
                "type": "jsonl",
                "inputs": [*most, "main.health", "side.health", "sound.health"],
            },
            "levels": {"type": "prometheus", "fields": "channels.*.rms"},
            "disk": {"type": "jsonl", "inputs": most, "path": "disk.jsonl", "rotate_mb": 1},
            "clips": {"type": "clips", "inputs": ["main.count"], "dir": "clips", "max_mb": 1},
            "history": {"type": "history", "inputs": events, "pictures": True},
            "hook": {"type": "webhook", "inputs": events, **self.webhook.keys},
            "bus": {"type": "kafka", "inputs": events, **self.kafka.keys},
        }
        tables["disk"]["keep"] = 2 + self.turn % 2
        tables["clips"] |= {"before_s": 1, "after_s": 1, "buffer_mb": 2}
        return "".join(f"sinks.{name} = {toml(table)}\n" for name, table in tables.items())

    def rush(self):
        """Many cameras at once, and a film that is read without pause."""
        cameras = (
            source(f"rush{n}", uri=self.large.uri(), pipeline="rush") for n in range(RUSH_CAMERAS)
        )
        flood = source("flood", uri="film.y4m", loop=True, overflow="drop_oldest", pipeline="rush")
        return (
            motion("rush", 'priority = "low"', *((1280, 720) if LONG else (480, 270)))
            + "".join(cameras)
            + flood
        )

    def config(self):
        pump = {"type": "samples", "pipeline": "sound", "format": "i16le", "rate_hz": 3200}
        pump |= {"uri": f"udp://127.0.0.1:{self.sensor.port}", "counter": {"format": "u16be"}}
        x = 0.5 + self.edits % 2 / 10
        line = {"name": "middle", "from": [x, 0], "to": [x, 1]}
        return (
            SERVICE
            + "service.decoder_cores = 1\n"
            + f"sources.pump = {toml(pump)}\n"
            + 'pipelines.sound = { block = 256, stages = [{ type = "signal_stats" }] }\n'
            + self.sinks()
            + self.broker.sink(inputs=["sound.signal_stats", "health"], spool_mb=1)
            + self.archive()
            + motion(width=96 + 16 * (self.edits // 2 % 2))
            + '[[pipelines.main.stages]]\ntype = "track"\n'
            + f'[[pipelines.main.stages]]\ntype = "count"\nlines = {toml([line])}\n'
            + motion("side", width=48 + 16 * (self.turn % 2))
            + camera("steady", pipeline="main")
            + source("film", uri="film.y4m", loop=True, realtime=True, pipeline="main")
            + source("rtsp", uri=self.rtsp.uri(), stall_timeout_s=2, pipeline="main")
            + source("mjpeg", uri=self.mjpeg.uri(), pipeline="main")
            + camera("rebuilt", pipeline="side")
            + self.rush() * self.is_rushed
        )

    def reload(self):
        reload(self.penstock, self.service, self.config())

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
        self.reload()

    @contextlib.contextmanager
    def stages_are_edited(self, _):
        """The line moves, and every other time its pipeline is built anew under its sources."""
        self.edits += 1
        self.reload()
        yield

    @contextlib.contextmanager
    def archive_is_interrupted(self, _):
        """A new file is begun, and then its source restarts, since its labels change."""
        self.add_file()
        yield
        self.reload()

    @contextlib.contextmanager
    def overload(self, _):
        self.is_rushed = True
        self.reload()
        self.service.metrics(
            lambda m: "flood" in names(m) and m("items_dropped_total", source="flood")
        )
        if LONG and self.device == "cpu":
            self.service.metrics(lambda m: m("items_dropped_total", reason="decoder"))
        yield
        self.is_rushed = False
        self.reload()

    @contextlib.contextmanager
    def receivers_fail(self, dice):
        troubles = [
            dice.choice([each.set_down, each.set_refusing]) for each in (self.webhook, self.kafka)
        ]
        for trouble in troubles:
            trouble(True)
        yield
        for trouble in troubles:
            trouble(False)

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

    def fill_rings(self, dice):
        """The worst rush. The arenas keep what it took for half a minute."""
        with self.overload(dice), self.source_visits(dice), self.archive_is_interrupted(dice):
            pipelines = ("rush", "main", "side", "past")
            for pipeline in pipelines:
                self.change("POST", f"/v1/pipelines/{pipeline}/pause")
            held = 0
            while held < (held := self.service.metrics()("memory_bytes")):
                time.sleep(20 if LONG else 1)
            for pipeline in pipelines:
                self.change("POST", f"/v1/pipelines/{pipeline}/resume")
            self.edits += 2
            self.reload()

    def faults(self):
        return [
            *(self.rtsp_fails, self.mjpeg_dies, self.broker_fails, self.disk_is_full),
            *(self.pipeline_pauses, self.file_changes, self.source_visits, self.clients_dawdle),
            *(self.stages_are_edited, self.archive_is_interrupted, self.overload),
            self.receivers_fail,
        ]

    def check_books(self):
        assert self.service.request("/healthz")[0] == 200
        metrics = self.service.metrics()
        for labels in metrics.labels("items_received_total"):
            parts = ("items_processed_total", "items_dropped_total", "items_in_flight")
            total = sum(metrics(part, **labels) for part in parts)
            assert metrics("items_received_total", **labels) == total, labels

    def suffer(self, dice, seconds, check):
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
                    check()
            for fault in present:
                fault.close()
            self.kafka.messages()  # On a GPU, the flood's gaps fill a partition within minutes.
        return count

    def holdings(self):
        if self.device != "cuda":
            return self.service.holdings()
        sessions = {"sessions": self.service.metrics()("decoder_sessions", state="lent")}
        return self.service.holdings() | gpu_holdings(self.service) | sessions

    def wait_until_memory_is_back(self):
        """Until the arenas have given nothing back for longer than they keep what is idle."""
        least, since = math.inf, time.monotonic()
        while time.monotonic() - since < 45:
            if (held := self.service.metrics()("memory_bytes")) < least:
                least, since = held, time.monotonic()
            time.sleep(1)

    def recover(self):
        self.change("DELETE", "/v1/sources/visitor", expect=(200, 404))
        for name in (*LASTING, "rebuilt"):
            flows(self.service, name)
        self.service.metrics(lambda m: m("sink_up") == len(m.labels("sink_up")))
