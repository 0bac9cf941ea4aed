"""Cameras that come and go hurt no other and leave nothing. `pytest -s` shows the figures."""

import os
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cameras import RtspCamera, health, sources, stream, written
from harness import LONG, wait_for

STEADY, TROUBLED, SECONDS = (12, 4, 120) if LONG else (3, 2, 5)
CYCLES = 500 if LONG else 30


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


def usage(service):
    """Kilobytes, threads and descriptors."""
    folder = Path(f"/proc/{service.process.pid}")
    status = (folder / "status").read_text()
    numbers = [int(re.search(rf"{key}:\s+(\d+)", status)[1]) for key in ["RssAnon", "Threads"]]
    return [*numbers, len(os.listdir(folder / "fd"))]


def test_connecting_again_and_again_leaks_nothing(penstock, own):
    camera = own(RtspCamera(stream(frames=8, fps=50)))
    keys = {"uri": camera.uri(), "latency_ms": 20, "stall_timeout_s": 3}
    tables = {f"cam{index}": keys | {"transport": "udp" if index else "tcp"} for index in range(2)}
    tables["cam2"] = keys
    service = penstock.start(sources(**tables))

    def after(cycles):
        """With the camera off again, so that each reading finds the sources in the same state."""
        camera.start()
        while (count := service.log.count(": up: ")) < cycles:
            wait_for(lambda count=count: service.log.count(": up: ") > count)
        camera.stop()
        service.metrics(until=lambda now: now("source_up") == 0 and now("items_in_flight") == 0)
        readings = []
        for _ in range(40):
            readings.append(usage(service))
            time.sleep(0.05)
        kilobytes, threads, descriptors = zip(*readings, strict=True)
        return statistics.median(kilobytes), min(threads), min(descriptors)

    warm = after(CYCLES // 5)
    last = after(CYCLES // 5 + CYCLES)
    print(f"kB, threads and descriptors: {warm}, and {CYCLES} cycles later {last}")
    assert last[2] <= warm[2]
    # The short run ends before the allocator has warmed up.
    assert last[0] - warm[0] < (4096 if LONG else 12288)
    assert last[1] <= warm[1] + 4  # GLib keeps a few idle ones for a while.
    service.stop().ok()
