"""Drives the real binary, and makes its input."""

import functools
import json
import os
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("PENSTOCK_BIN", ROOT / "build" / "penstock")).absolute()
BUNDLE = BINARY.parents[1] if (BINARY.parents[1] / "libexec/environment.sh").exists() else None
# For the tests that name none.
DEVICE = os.environ.get("PENSTOCK_TEST_DEVICE", "cpu")
# Only a hang reaches it, however loaded the machine is.
PATIENCE_S = int(os.environ.get("PENSTOCK_PATIENCE_S", 120))
LONG = bool(os.environ.get("PENSTOCK_LONG_TESTS"))


def toml(value):
    """An inline value. Keys must need no quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def motion(pipeline="main", keys="", width=96, height=64):
    """A pipeline of `preprocess` and `motion`, as TOML."""
    return f"""
[pipelines.{pipeline}]
{keys}
[[pipelines.{pipeline}.stages]]
type = "preprocess"
width = {width}
height = {height}
color = "gray"
interpolation = "area"
[[pipelines.{pipeline}.stages]]
type = "motion"
"""


def source(name, **keys):
    """A video source, as TOML."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    header = f"\n[sources.{json.dumps(name, ensure_ascii=False)}]"
    return "\n".join([header, 'type = "video"', *lines, ""])


def ball(frames=-1, live=False, fps=50):
    """A `launch` description of a moving ball; by default it never ends."""
    return (
        f"videotestsrc pattern=ball num-buffers={frames} is-live={str(live).lower()}"
        f" ! video/x-raw,format=NV12,width=160,height=120,framerate={fps}/1"
    )


def write_clip(path, frames=10, seed=0):
    """A Y4M file, 160 by 120, in which two squares cross a textured, noisy background."""
    random = np.random.default_rng(seed)
    background = random.integers(60, 100, (120, 160))
    squares = [(random.integers(0, 35), 3, 200), (random.integers(60, 95), -2, 20)]
    chroma = bytes([128]) * (2 * 80 * 60)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"YUV4MPEG2 W160 H120 F25:1 Ip A1:1 C420\n")
        for index in range(frames):
            luma = background + random.integers(-3, 4, background.shape)
            for top, speed, level in squares:
                left = (seed * 7 + index * speed) % 136
                luma[top : top + 24, left : left + 24] = level
            file.write(b"FRAME\n" + luma.astype(np.uint8).tobytes() + chroma)
    return path


def parse_records(text):
    return [json.loads(line) for line in text.split("\n") if line]


def select(records, **fields):
    return [r for r in records if all(r[key] == value for key, value in fields.items())]


def seqs(records, **fields):
    return [record["seq"] for record in select(records, stage="motion", **fields)]


def states(records, name):
    return [r["data"].get("state") for r in select(records, stage="health", source=name)]


def iou(a, b):
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def wait_for(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


def has_not_grown(before, now, slack):
    return all(now[key] <= before[key] + slack[key] for key in slack)


@dataclass
class Result:
    status: int
    out: str
    log: str

    @property
    def records(self):
        return parse_records(self.out)

    def ok(self):
        assert self.status == 0, self.log
        return self


class Metrics:
    """One scrape. Names leave out `penstock_`."""

    def __init__(self, text):
        self.text = text
        self.series = []
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                series = re.fullmatch(r"penstock_(\w+)(?:\{(.*)\})? (\S+)", line)
                name, inside, value = series.groups("")
                pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', inside)
                assert ",".join(f"{key}={quoted}" for key, quoted in pairs) == inside
                labels = {key: json.loads(quoted, strict=False) for key, quoted in pairs}
                self.series.append((name, labels, float(value)))

    def labels(self, name):
        return [labels for each, labels, _ in self.series if each == name]

    def __call__(self, name, /, **labels):
        """The sum of the series that have these labels, of which there must be one."""
        values = [v for n, has, v in self.series if n == name and labels.items() <= has.items()]
        assert values, f"no {name} with {labels}"
        return sum(values)


class Service:
    """A `penstock run` in progress."""

    _scrape_token = None

    def __init__(self, command, folder, env, stdout=None):
        self._out = folder / "stdout.jsonl"
        self._log = folder / "stderr.log"
        with self._out.open("wb") as out, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout or out, stderr=log, env=env
            )
        self._env = env
        self._scrape_token = self._configured_token()

    @property
    def _config(self):
        command = self.process.args
        return Path(command[command.index("run") + 1])

    def _setting(self, key):
        """A text of `[service]`. The file need not be valid, and a pipe is left alone."""
        text = self._config.read_text("utf-8", "replace") if self._config.is_file() else ""
        match = re.search(rf'(?m)(?:^|[.{{ ]){key} = "(.*?)"', text)
        return match and re.sub(r"\$\{(\w+)\}", lambda name: self._env[name[1]], match[1])

    def _secret_in(self, name):
        path = self._config.parent / name
        return path.read_text("utf-8-sig").strip() if path.is_file() else None

    def _configured_token(self):
        name = self._setting("token_file")
        return self._secret_in(name) if name else self._setting("token")

    @property
    def read_token(self):
        """The one that the service makes if none is set."""
        assert self.url  # It is made before the address is logged.
        state_dir = self._setting("state_dir") or self._config.with_suffix(".state").absolute()
        return self._secret_in(f"{state_dir}/read_token")

    @property
    def link(self):
        return f"{self.url}/#token={self.read_token}"

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    @property
    def output(self):
        """The whole lines so far."""
        written = self._out.read_bytes()
        return written[: written.rfind(b"\n") + 1].decode()

    def holdings(self):
        """What a leak would make grow."""
        process = Path(f"/proc/{self.process.pid}")
        resident_kb = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]
        metrics = self.metrics()
        return {
            "threads": len(list((process / "task").iterdir())),
            "descriptors": len(list((process / "fd").iterdir())),
            "series": len(metrics.series),
            "arena_mb": metrics("memory_bytes") / 2**20,
            "resident_mb": int(resident_kb) / 1024,
        }

    def wait_for_log(self, pattern):
        def found():
            alive = self.process.poll() is None
            match = re.search(pattern, self.log)
            assert match or alive, self.log
            return match

        return wait_for(found)

    @functools.cached_property
    def url(self):
        return self.wait_for_log(r"metrics at (http://\S+)/metrics")[1]

    def request(self, path, method="GET", token=None, body=None):
        """Returns status and body. By default it sends the read token, and with "" none."""
        token = self.read_token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {"Content-Type": "application/json"} if body else {}
        data = body.encode() if body else None
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=PATIENCE_S) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self, until=lambda _: True):
        """The first scrape for which `until` holds, with the configuration's token."""

        def scrape():
            status, text = self.request("/metrics", token=self._scrape_token or "")
            if status == 401:  # A reload has changed it.
                self._scrape_token = self._configured_token()
                return None
            assert status == 200, text
            metrics = Metrics(text)
            return until(metrics) and metrics

        return wait_for(scrape)

    def wait(self, timeout_s=PATIENCE_S):
        status = self.process.wait(timeout_s)
        return Result(status, self._out.read_text(encoding="utf-8"), self.log)

    def stop(self, sent=signal.SIGTERM, timeout_s=PATIENCE_S):
        self.process.send_signal(sent)
        return self.wait(timeout_s)


class Penstock:
    """The binary, with a folder for its configuration. It runs in another."""

    def __init__(self, folder):
        self.folder = folder
        self.env = dict(os.environ)
        self.device = DEVICE
        self.services = []

    def call(self, *arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        done = subprocess.run(
            [BINARY, *arguments],
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=self.env,
            timeout=PATIENCE_S,
            check=False,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def write(self, config):
        path = self.folder / "penstock.toml"
        path.write_bytes(config.encode() if isinstance(config, str) else config)
        return path

    def run(self, config, *options, device=None, **keywords):
        path, device = self.write(config), device or self.device
        return self.call("run", path, "--listen", "", "--device", device, *options, **keywords)

    def start(self, config, *options, device=None, stdout=None, listen="127.0.0.1:0"):
        device = device or self.device
        command = [BINARY, "run", self.write(config), "--listen", listen, "--device", device]
        self.services.append(Service([*command, *options], self.folder, self.env, stdout))
        return self.services[-1]

    def close(self):
        for service in self.services:
            service.process.kill()
            service.process.wait()
