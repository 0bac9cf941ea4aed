"""Cameras that come and go hurt no other and leave nothing. `pytest -s` shows the figures."""

import collections
import itertools
import json
import random
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median_low

import numpy as np
from cameras import RtspCamera, health, sources, stream, written
from gpu_memory import gpu_holdings
from harness import LONG, has_not_grown, wait_for

STEADY, TROUBLED, SECONDS = (12, 4, 120) if LONG else (3, 2, 5)


def trouble(service, name, camera, seed, end):
    """Returns how long the source took to give frames again, each time that its camera returned."""
    chance = random.Random(seed)
    kinds = [(camera.stop, camera.start), (camera.freeze, camera.thaw)]
    delays = []

    def processed(metrics):
        return metrics("items_processed_total", source=name)

    while time.monotonic() < end:
        fail, recover = kinds[(seed + len(delays)) % 2]
        fail()
        time.sleep(chance.uniform(1, 20 if LONG else 3))
        before = processed(service.metrics())
        recover()
        returned = time.monotonic()
        service.metrics(until=lambda now, before=before: processed(now) > before + 2)
        delays.append(time.monotonic() - returned)
        time.sleep(chance.uniform(0, 4 if LONG else 1))
    return delays


def test_cameras_that_are_killed_and_frozen_cost_the_others_no_frame(penstock, own):
    video = stream(fps=15, keyframes=15)
    steady = own(RtspCamera(video)).start()
    troubled = {f"troubled{index}": own(RtspCamera(video)).start() for index in range(TROUBLED)}
    # The long run has every default. The short one must hold on a machine that is overloaded.
    slack = {} if LONG else {"ring_slots": 256, "stall_timeout_s": 999}
    tables = {f"steady{index}": {"uri": steady.uri(), **slack} for index in range(STEADY)}
    for index, (name, camera) in enumerate(troubled.items()):
        tables[name] = {"uri": camera.uri(), "transport": "udp" if index >= 2 else "tcp"}
    service = penstock.start(sources(**tables))
    service.metrics(until=lambda metrics: metrics("source_up") == len(tables))

    end = time.monotonic() + SECONDS
    with ThreadPoolExecutor(TROUBLED) as pool:
        runs = [
            pool.submit(trouble, service, name, camera, seed, end)
            for seed, (name, camera) in enumerate(troubled.items())
        ]
        delays = [delay for run in runs for delay in run.result()]
    service.stop().ok()

    steadies = tables.keys() - troubled.keys()
    seqs = {
        name: [record["seq"] for record in written(service, source=name, stage="image_stats")]
        for name in steadies
    }
    sent = sum(each[-1] + 1 for each in seqs.values())
    lost = sent - sum(map(len, seqs.values()))
    print(f"{lost} of {sent} frames lost; {len(delays)} returns, slowest in {max(delays):.1f} s")
    assert lost == 0
    for name in steadies:
        states = [data.get("state") for data in health(service, name)]
        assert [state for state in states if state != "connecting"] == ["up", "ended"]
        assert not LONG or len(seqs[name]) >= SECONDS * 15
    assert not LONG or max(delays) < 10


class Listener(threading.Thread):
    """Notes when each frame of the steady sources comes out of the service."""

    def __init__(self, lines):
        super().__init__(daemon=True)
        self._lines = lines
        self._frames = collections.defaultdict(list)

    def run(self):
        for line in self._lines:
            now, record = time.monotonic(), json.loads(line)
            if record["source"].startswith("steady") and record["stage"] == "image_stats":
                self._frames[record["source"]].append((now, record["pts"], record["seq"]))

    def felt(self, begin, end):
        """A frame's delay is how much later it came, by the camera's clock, than the promptest of
        its source in that time. Unlike `latency_seconds`, that takes in the decoder."""
        lost, delays_ms = 0, []
        for frames in self._frames.values():
            came, pts, seq = np.array([each for each in frames if begin <= each[0] < end]).T
            lost += int(seq[-1] - seq[0] + 1 - len(seq))
            delays_ms.extend(1000 * (came - pts - min(came - pts)))
        quantiles = np.quantile(delays_ms, [0.5, 0.99, 0.999, 1]).round(1).tolist()
        names = ["p50_ms", "p99_ms", "p99.9_ms", "max_ms"]
        return {"frames": len(delays_ms), "lost": lost, **dict(zip(names, quantiles, strict=True))}


def test_connecting_again_and_again_leaks_nothing_and_costs_the_others_no_frame(
    penstock, own, device
):
    on_gpu = device == "cuda"
    size, steadies, cyclers = ((1920, 1080), 8, 8) if on_gpu else ((256, 144), 1, 3)
    cycles = 500 if LONG else 150 if on_gpu else 30
    steady = own(RtspCamera(stream(size=size, fps=30, keyframes=30), shared=True)).start()
    camera = own(RtspCamera(stream(size=size, frames=8, fps=50)))
    # On the CPU it must hold on a machine that is overloaded.
    slack = {} if on_gpu else {"ring_slots": 256, "stall_timeout_s": 999}
    tables = {f"steady{index}": {"uri": steady.uri(), **slack} for index in range(steadies)}
    steady_names = list(tables)
    keys = {"uri": camera.uri(), "latency_ms": 20, "stall_timeout_s": 3}
    for index in range(cyclers):
        tables[f"cam{index}"] = keys | {"transport": "udp" if index % 3 == 1 else "tcp"}
    service = penstock.start(sources(**tables), device=device, stdout=subprocess.PIPE)
    listener = Listener(service.process.stdout)
    listener.start()
    metrics = service.metrics(until=lambda now: now("source_up") == steadies)
    decoders = {each["source"]: each["decoder"] for each in metrics.labels("source_info")}
    print(f"{steadies} steady and {cyclers} cycling sources of {size}, by {decoders['steady0']}")

    def connections():
        return len(re.findall(r'"cam\d+": up: ', service.log))

    def cycle(total):
        """Returns when that was. The camera is off again then, so that each reading finds the
        sources in the same state."""
        camera.start()
        begin = time.monotonic()
        while (count := connections()) < total:
            wait_for(lambda count=count: connections() > count)
        camera.stop()
        cycling = tables.keys() - steady_names
        gauges = list(itertools.product(["source_up", "items_in_flight"], cycling))
        service.metrics(until=lambda now: not any(now(key, source=name) for key, name in gauges))
        return begin, time.monotonic()

    def holdings():
        """The least, since a source holds more during an attempt to connect."""
        readings = []
        for _ in range(40):
            readings.append(service.holdings())
            time.sleep(0.05)
        least = {key: min(reading[key] for reading in readings) for key in readings[0]}
        # A steady source has one less for a moment between two waits.
        least["descriptors"] = median_low(reading["descriptors"] for reading in readings)
        return least | (gpu_holdings(service) if on_gpu else {})

    cycle(cycles // 5)
    warm, first = holdings(), service.metrics()
    busy = cycle(cycles // 5 + cycles)
    # GLib keeps a few idle threads for a while. A short run ends before the allocator is warm.
    slack = {"descriptors": 0, "threads": 4, "resident_mb": 48 if on_gpu else 4 if LONG else 12}
    # The steady decoders' pools may grow to fill their rings. A picture lost each cycle is more.
    slack |= dict.fromkeys(warm.keys() & {"gpu_mb", "whole_gpu_mb"}, 256)
    last = holdings()
    # An attempt that the camera's end has caught may last as long as a reading. A leak stays.
    if not has_not_grown(warm, last, slack):
        last = holdings()
    quiet_s = 6 if on_gpu or LONG else 0
    time.sleep(quiet_s)
    quiet = (busy[1] + 1, time.monotonic())
    metrics = service.metrics()
    log = service.stop().ok().log
    listener.join()

    print(f"before: {warm}\nafter {cycles} cycles in {busy[1] - busy[0]:.1f} s: {last}")
    felt = listener.felt(*busy)
    print(f"the steady sources meanwhile: {felt}\nand in quiet: {listener.felt(*quiet)}")
    assert felt["lost"] == 0
    for key, name in itertools.product(["missing", "reconnects"], steady_names):
        before, after = (each(f"source_{key}_total", source=name) for each in (first, metrics))
        assert after == before, (key, name)
    if on_gpu:
        assert all(name.startswith("nv") for name in re.findall(r"decoded by (\w+)", log))
        assert decoders["steady0"].startswith("nv")
    assert has_not_grown(warm, last, slack)
