"""Follows each guide of docs/guides.md, block by block, as a reader would.

Only what is the reader's own is stood in for: cameras, videos, the model, the sensor and ports.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cameras import PAY, Port, RtspCamera
from footage import FPS, ffmpeg, hashes, needs_ffmpeg
from harness import BINARY, DEVICE, PATIENCE_S, ROOT, Service, parse_records, select, wait_for
from made_up_exports import Diet, ultralytics_metadata
from model_runs import has, with_box
from onnx_models import finder, onnx
from scipy.io import wavfile
from signals import tone

PAGE = ROOT / "docs" / "guides.md"
BASH = ["bash", "-e", "-o", "pipefail", "-c"]
CLASSES = ["car", "truck", "bus", "person"]
RATE_HZ = 25_600
LEFT_BY_RUNS = shutil.ignore_patterns("clips", "*.state")

pytestmark = [
    needs_ffmpeg,
    pytest.mark.skipif(not PAGE.exists(), reason="no manual"),
    pytest.mark.skipif(not all(map(shutil.which, ["jq", "curl"])), reason="needs jq and curl"),
]


def shape(line):
    """A record's keys and types, or a line's words without their numbers."""
    if line.startswith("{"):
        # Some releases of jq write 1.0 as 1.
        return [(key, type(value)) for key, value in json.loads(line, parse_int=float).items()]
    return re.sub(r"\d+(\.\d+)?", "0", line).split()


class Terminal(Service):
    """A block that goes on running."""

    def __init__(self, script, folder, own_folder, env):
        own_folder.mkdir()
        # In a session of its own, so that a signal reaches the whole pipe.
        command = ["setsid", "env", "-C", folder, *BASH, script]
        super().__init__(command, own_folder, env)

    def _configured_token(self):
        return None

    def lines(self, at_least):
        def enough():
            assert self.process.poll() is None, self.log
            return len(self.output.splitlines()) >= at_least

        wait_for(enough)
        return self.output.splitlines()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Guide:
    """Each of `run`, `start`, `edit` and `shows` takes the guide's next block."""

    def __init__(self, heading, scratch, stack):
        self.text = PAGE.read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
        self.blocks = re.findall(r"^```(\w+)\n(.*?)^```", self.text, re.MULTILINE | re.DOTALL)
        self.folder = scratch / "checkout"
        self._scratch, self._stack = scratch, stack
        self._terminals = 0
        shutil.copytree(ROOT / "config", self.folder / "config", ignore=LEFT_BY_RUNS)
        (scratch / "bin").mkdir()
        path = f"{scratch / 'bin'}:{os.environ['PATH']}"
        self._env = os.environ | {"PATH": path, "LC_ALL": "C", "no_proxy": "*"}
        self.address = f"127.0.0.1:{self._own(Port()).port}"
        self.stand_ins = {"127.0.0.1:9464": self.address}
        self.program(
            "penstock",
            f'case $1 in run) set -- "$@" --device {DEVICE};; esac\n'
            f'case $1 in run | link) set -- "$@" --listen {self.address};; esac\n'
            f'exec {shlex.quote(str(BINARY))} "$@"',
        )

    def _own(self, thing):
        return self._stack.enter_context(contextlib.closing(thing))

    def _next(self, *languages):
        language, code = self.blocks.pop(0)
        assert language in languages, code
        for theirs, ours in self.stand_ins.items():
            code = code.replace(theirs, ours)
        return code

    def program(self, name, script):
        (path := self._scratch / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def bash(self, script):
        done = subprocess.run(
            [*BASH, script],
            cwd=self.folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def command(self):
        return self._next("sh")

    def run(self):
        return self.bash(self.command())

    def start(self):
        self._terminals += 1
        own_folder = self._scratch / f"terminal{self._terminals}"
        return self._own(Terminal(self.command(), self.folder, own_folder, self._env))

    def edit(self):
        """Does what the block's first line says."""
        order, code = self._next("toml", "python", "csv").split("\n", 1)
        verb, name = re.match(r"# (Save as|Add to|In) ([\w.]+)", order).groups()
        path = self.folder / name
        kept = "" if verb == "Save as" else path.read_text("utf-8") + "\n"
        if verb == "In":
            header = re.escape(order.split()[-1])
            kept, replaced = re.subn(rf"(?m)^{header}\n(?:(?!\[).*\n)*", "", kept)
            assert replaced
        path.write_text(kept + code, "utf-8")

    def change(self, name, old, new):
        text = (path := self.folder / name).read_text("utf-8")
        assert old in text
        path.write_text(text.replace(old, new), "utf-8")

    def shows(self, lines):
        shown = self._next("text", "json").splitlines()
        assert list(map(shape, lines)) == list(map(shape, shown)), lines

    def get(self, name, path):
        """From the service that runs NAME.toml."""
        header = f'"Authorization: Bearer $(cat {name}.state/read_token)"'
        return json.loads(self.bash(f"curl -fsS -H {header} 'http://{self.address}{path}'")[0])


@pytest.fixture
def follow(tmp_path):
    """Opens a guide, of which the test must leave no block out."""
    with contextlib.ExitStack() as stack:

        @contextlib.contextmanager
        def opened(heading):
            yield (guide := Guide(heading, tmp_path, stack))
            assert not guide.blocks

        yield opened


@pytest.fixture
def detector(doctor_report):
    """Saves an export like Ultralytics', to which all that is white is one thing of this class."""
    if not has(doctor_report, "ONNX Runtime"):
        pytest.skip("no ONNX Runtime: run scripts/fetch-onnxruntime")

    def save(folder, label):
        model = onnx.load(finder(path := folder / "yolo11n.onnx", white=1.0))
        # The other classes score 0.
        pads = np.array([0, 0, 0, 0, len(CLASSES) - 1, 0])
        model.graph.initializer.append(onnx.numpy_helper.from_array(pads, "pads"))
        model.graph.node[-1].output[0] = "one"
        model.graph.node.append(onnx.helper.make_node("Pad", ["one", "pads"], ["output0"]))
        said = ultralytics_metadata(Diet(), names=sorted(CLASSES, key=lambda each: each != label))
        onnx.helper.set_model_props(model, {key: str(value) for key, value in said.items()})
        onnx.save(model, path)

    return save


def scene(path, passes, seconds, step=20):
    """White boxes cross the picture, one at a time. `passes` has each one's start and way."""
    frames = np.array([with_box(0, 0, 0, 0)] * round(seconds * FPS), np.uint8)
    for start_s, way in passes.items():
        tops = range(-40, 240, step)
        for index, top in enumerate(tops if way == "down" else tops[::-1]):
            frames[round(start_s * FPS) + index] = with_box(130, max(top, 0), 190, top + 60)
    path.parent.mkdir(parents=True, exist_ok=True)
    (raw := path.with_suffix(".gray")).write_bytes(frames.tobytes())
    given = shlex.split(f"-f rawvideo -pix_fmt gray -s 320x240 -r {FPS} -i")
    ffmpeg(*given, raw, *shlex.split("-pix_fmt yuv420p -c:v libx264 -preset ultrafast -g 5"), path)
    raw.unlink()
    return path


def playing(path):
    """For a camera that shows this to each who connects."""
    return f'filesrc location="{path}" ! qtdemux ! h264parse ! {PAY}'


def totals(lines):
    return {name: int(count) for count, name in (line.split(maxsplit=1) for line in lines)}


@pytest.mark.parametrize("road", ["drawn", "filmed"])
def test_count_traffic(follow, detector, request, road):
    with follow("Count traffic") as guide:
        video = guide.folder / "road.mp4"
        if road == "drawn":
            scene(video, {1: "up", 4: "down", 7: "up", 10: "up"}, 13)
            up, down = 3, 1
        else:
            video.symlink_to(request.getfixturevalue("data") / "video/car-detection.mp4")
            up, down = 2, 2
        first = guide.command()
        guide.shows(lines := guide.bash(first))
        assert totals(lines) == {"to_left": up, "to_right": down}

        again = "\n".join(first.splitlines()[-2:])
        guide.edit()
        guide.shows(lines := guide.bash(again))
        assert totals(lines) == {"north": up, "south": down}
        assert len(hashes(guide.folder / "check.mp4")) == {"drawn": 130, "filmed": 377}[road]

        guide.edit()
        if road == "drawn":  # The stand-in knows no real car.
            detector(guide.folder, "truck")
            assert totals(guide.bash(again)) == {"north": up, "south": down}
            records = parse_records((guide.folder / "events.jsonl").read_text())
            assert {r["data"]["label"] for r in select(records, stage="count")} == {"truck"}


def test_guard_a_zone(follow, own, broker, tmp_path):
    walk = scene(tmp_path / "walk.mp4", {0.5: "down"}, 3.5, step=10)
    camera = own(RtspCamera(playing(walk)))
    with follow("Guard a zone") as guide:
        guide.stand_ins["rtsp://yard.example/stream1"] = camera.uri()
        guide.change("config/intrusion.toml", "mqtt://localhost", broker.uri)
        subscriber = shlex.quote(shutil.which("mosquitto_sub"))
        guide.program("mosquitto_sub", f'exec {subscriber} -h 127.0.0.1 -p {broker.port} "$@"')
        guide.run()
        guide.edit()
        assert guide.start().url
        second = guide.start()
        wait_for(lambda: "penstock/main/yard/count" in broker.log)
        camera.start()

        link, *events = second.lines(3)[:3]
        token = (guide.folder / "yard.state/read_token").read_text().strip()
        assert link == f"http://{guide.address}/#token={token}"
        guide.shows(events)
        assert [(e["event"], e["zone"], e["occupancy"]) for e in map(json.loads, events)] == [
            ("enter", "forecourt", 1),
            ("leave", "forecourt", 0),
        ]

        guide.edit()
        wait_for(lambda: '{"event":"enter","zone":"door"' in second.output)

        def media():
            found = guide.get("yard", "/v1/events?data.event=enter&media=true")["media"]
            return found and found[0]["clips"] and found[0]

        assert wait_for(media)["picture"]
        assert hashes(min((guide.folder / "clips/yard").glob("*.mp4")))


def test_search_an_archive(follow, detector):
    with follow("Search an archive") as guide:
        detector(guide.folder, "person")
        recordings = guide.folder / "recordings"
        visit = scene(recordings / "ch01_20260301093000.mp4", {1: "down"}, 5, step=10)
        scene(recordings / "ch01_20260301100000.mp4", {}, 2)
        (recordings / "later").mkdir()
        shutil.copy(visit, recordings / "later/ch01_20260302093000.mp4")
        guide.edit()
        assert guide.start().url

        def is_done():
            states = [each["state"] for each in guide.get("search", "/v1/status")["sources"]]
            return states == ["ended"] * 3 and len(media()) >= 2

        def media():
            return guide.get("search", "/v1/events?media=true")["media"]

        wait_for(is_done)

        guide.shows(lines := guide.run())
        time, name, seconds = lines[0].split()
        assert time.startswith("2026-03-01T08:30:01.")
        assert name == f"archive/{visit.name}"
        assert 1 <= float(seconds) < 2
        assert [each["picture"] for each in media()] == [True, True]


def shaking_g(mm_s, seconds):
    """With gravity."""
    return 1 + tone(50, RATE_HZ, seconds, mm_s * np.sqrt(2) * 2 * np.pi * 50 / 9806.65)


def test_watch_a_machine(follow):
    with follow("Watch a machine") as guide:
        limits = re.findall(r"^\| ([B-D]) \|.* ([\d.]+) \|$", guide.text, re.MULTILINE)
        assert len(limits) == 3
        guide.run()
        rate = guide.command()

        def alarms(mm_s):
            wavfile.write(guide.folder / "fan.wav", RATE_HZ, np.float32(shaking_g(mm_s, 10)))
            return guide.bash(rate)

        def zone(mm_s):
            return max(alarms(mm_s), default="zone_a")[len("zone_")].upper()

        for below, (letter, limit) in zip("ABC", limits, strict=True):
            assert [zone(float(limit) * 0.97), zone(float(limit) * 1.03)] == [below, letter]
        guide.shows(lines := alarms(3.5))
        assert float(lines[-1].split()[1]) == pytest.approx(3.5, rel=0.01)

        guide.stand_ins["0.0.0.0:5600"] = "127.0.0.1:0"
        guide.edit()
        terminal = guide.start()
        port = int(terminal.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
        counts = np.rint(np.hstack([shaking_g(2, 6), shaking_g(1, 3)]) / 0.000488).astype("<i2")
        with socket.socket(type=socket.SOCK_DGRAM) as sensor:
            for sent, second in enumerate(counts.reshape(-1, RATE_HZ)):
                # One block at a time, since the socket's buffer may be small.
                terminal.metrics(until=lambda m, sent=sent: m("items_received_total") >= sent - 1)
                sensor.sendto(second.tobytes(), ("127.0.0.1", port))
        guide.shows(terminal.lines(2)[:2])


def test_run_a_thousand_cameras(follow, detector, own):
    server = own(RtspCamera(login=["digest", "viewer", "secret"])).start()  # Of a white ball.
    with follow("Run a thousand cameras") as guide:
        detector(guide.folder, "car")
        (guide.folder / "camera-password").write_text("secret\n")
        for name, camera in {"gate": server, "dock": server, "roof": own(Port())}.items():
            guide.stand_ins[f"rtsp://{name}.example/stream2"] = camera.uri()
        guide.edit()
        guide.edit()
        guide.bash(join := guide.command())
        assert guide.start().url
        ask = guide.command()

        def report(up):
            lines = guide.bash(ask)
            return totals(lines).get("up") == up and lines

        def counted():
            return {row["source"] for row in guide.get("fleet", "/v1/counts")["counts"]}

        wait_for(lambda: counted() == {"gate", "dock"})
        guide.shows(wait_for(lambda: report(2)))

        guide.change("cameras.csv", "roof,", f"shed,{server.uri()},low\r\nroof,")
        guide.bash(join)
        wait_for(lambda: report(3))
        assert not guide.get("fleet", "/v1/events?data.state=ended")["events"]


def test_write_a_rule(follow):
    with follow("Write a rule") as guide:
        # The third is soon after the second too, but goes the other way.
        scene(guide.folder / "road.mp4", {1: "down", 2.7: "down", 4.4: "up", 8: "up"}, 10)
        guide.edit()
        guide.run()
        guide.edit()
        guide.shows(lines := guide.run())
        event = json.loads(lines[0])
        assert (event["event"], event["direction"]) == ("tailgating", "to_right")
        assert event["gap_s"] == 1.7


def test_every_guide_is_followed():
    followed = re.findall(r'with follow\("(.+)"\)', Path(__file__).read_text("utf-8"))
    assert re.findall(r"^## (.*)", PAGE.read_text("utf-8"), re.MULTILINE) == followed
