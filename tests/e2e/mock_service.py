"""Serves the status page with a made-up `/v1/status`, for states that take a large GPU to reach."""

import http.server
import itertools
import json
import threading

from harness import ROOT

WAYS = ["own"] * 5 + ["software"] * 3 + ["shared"] * 8 + ["thinned"] * 4


def overloaded_status(uptime_s):
    """1,000 cameras at 10 frames a second, of which the thinned ones get 4."""

    def histogram(mean):
        return {"bounds": [1], "counts": [uptime_s, 0], "sum": mean * uptime_s}

    def camera(index, way):
        kept = 4 if way == "thinned" else 10
        return {
            "name": f"cam{index:03}",
            "type": "video",
            "pipeline": "yard",
            "labels": {},
            "state": "up",
            "detail": "",
            "decoder": "avdec_h264" if way == "software" else "nvdec_h264",
            "decoding": way,
            "processed": kept * uptime_s,
            "dropped": {"decoder": (10 - kept) * uptime_s},
            "damaged": 0 if index else 7,
            "missing": 0,
            "reconnects": 0,
            "counting": [],
        }

    def decoder(name, threads, load, rate, sessions):
        return {
            "device": "cuda:0",
            "decoder": name,
            "threads": threads,
            "load_ratio": load,
            "frames": rate * uptime_s,
            "sessions": sessions,
            "session_limit": sessions,
        }

    pipeline = {
        "name": "yard",
        "takes": "video",
        "device": "cuda:0",
        "device_model": "a GPU",
        "lanes": 4,
        "paused": False,
        "seconds": {"busy": uptime_s, "intra_job_gap": 0, "inter_job_gap": 0, "starved": 0},
        "latency_seconds": histogram(0.004),
        "arrival_latency_seconds": histogram(0.9),
        "batch_size": histogram(8),
        "stages": [],
    }
    return {
        "version": "0",
        "uptime_s": uptime_s,
        "trouble": "",
        "memory_bytes": {"pinned": 2**28, "device": 15 * 2**30},
        "memory_limit_bytes": {"pinned": 2**32, "device": 16 * 2**30},
        "decoders": [decoder("nvdec", 14, 1.3, 5400, 256), decoder("software", 8, 0.6, 1500, 0)],
        "pipelines": [pipeline],
        "sources": [camera(*each) for each in zip(range(1000), itertools.cycle(WAYS))],
        "histories": [],
        "sinks": [],
    }


class MockService(http.server.ThreadingHTTPServer):
    """`status_at(uptime_s)` gives each report, a second after the last. Other routes are 404."""

    def __init__(self, status_at):
        clock = itertools.count(1)

        class Handler(http.server.SimpleHTTPRequestHandler):
            error_message_format = "not mocked"

            def __init__(self, *arguments):
                super().__init__(*arguments, directory=ROOT / "service/http/page")

            def do_GET(self):
                if self.path != "/v1/status":
                    self.path = self.path.removeprefix("/page")
                    super().do_GET()
                    return
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(status_at(next(clock))).encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
