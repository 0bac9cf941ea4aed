"""Start-up, memory, scrape and reload with 50 sources and with 500, on the CPU device.

Usage: /usr/bin/python3 tests/bench/scale.py

Cameras replay a file of 160 by 120 at one frame a second; sensors listen on loopback, and get
nothing. Each figure is the median of three runs.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from changing import SERVICE, TOKEN, reload, sensor
from harness import Penstock, motion, source, wait_for, write_clip


def cameras(count):
    keys = {"uri": "clip.y4m", "loop": True, "realtime": True}
    return SERVICE + motion() + "".join(source(f"s{n}", **keys) for n in range(count))


def sensors(count):
    uri, keys = "udp://127.0.0.1:0", "stall_timeout_s = 3600"
    pipeline = 'pipelines.main.stages = [{ type = "signal_stats" }]'
    return SERVICE + pipeline + "".join(sensor(f"s{n}", uri, keys) for n in range(count))


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(penstock, config, count):
    start = time.perf_counter()
    service = penstock.start(config(count))
    signs = ("listening on udp", '"state":"up"')
    wait_for(lambda: sum(map((service.log + service.output).count, signs)) == count)
    figures = {"start ms": 1e3 * (time.perf_counter() - start)}
    time.sleep(2)
    held = service.holdings()
    scrapes = [seconds(lambda: service.request("/metrics", token=TOKEN)) for _ in range(9)]
    return figures | {
        "MiB": held["resident_mb"],
        "threads": held["threads"],
        "scrape ms": 1e3 * statistics.median(scrapes),
        "reload ms": 1e3 * seconds(lambda: reload(penstock, service, config(count + 1))),
        "stop ms": 1e3 * seconds(lambda: service.stop().ok()),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        penstock = Penstock(Path(folder))
        clip = write_clip(penstock.folder / "clip.y4m", frames=60)
        clip.write_bytes(clip.read_bytes().replace(b"F25:1", b"F1:1", 1))
        try:
            for config in (cameras, sensors):
                for count in (50, 500):
                    runs = [measure(penstock, config, count) for _ in range(3)]
                    medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
                    cells = [f"{value:.1f} {key}" for key, value in medians.items()]
                    print(f"{count} {config.__name__}: {', '.join(cells)}", flush=True)
        finally:
            penstock.close()


if __name__ == "__main__":
    main()
