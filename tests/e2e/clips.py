"""Sets a `clips` sink up, and reads what it leaves."""

import numpy as np
import pytest
from footage import FPS, hashes, times
from harness import select, toml

START = "2026-03-01T09:30:00Z"
STATS = """
[[pipelines.main.stages]]
type = "preprocess"
width = 8
height = 8
color = "gray"
[[pipelines.main.stages]]
type = "image_stats"
"""
FLASH = f"""{STATS}
[[pipelines.main.stages]]
type = "trigger"
rules = [{{ name = "flash", field = "mean.0", above = 130 }}]
"""


def sinks(**keys):
    keys = {"dir": "clips", "before_s": 1, "after_s": 1, "where": {"data.event": "start"}, **keys}
    lines = [f"{key} = {toml(value)}" for key, value in keys.items()]
    return "\n".join(['[sinks.out]\ntype = "jsonl"\n[sinks.keep]\ntype = "clips"', *lines, ""])


def all_frames(**keys):
    """Each frame is an event, in a pipeline that has `STATS`."""
    return sinks(inputs="main.image_stats", where={}, **keys)


def clips(records):
    return [r["data"] for r in select(records, stage="health") if r["data"].get("event") == "clip"]


def alarms(records):
    return [r["id"] for r in select(records, stage="trigger") if r["data"]["event"] == "start"]


def spans(records, original, **keys):
    """The first and last second of `original` in each clip, which must have all between."""
    whole = hashes(original)
    found = []
    for clip in clips(records):
        part = hashes(clip["path"], **keys)
        first = whole.index(part[0])
        assert part == whole[first : first + len(part)]
        assert times(clip["path"], **keys) == pytest.approx(np.arange(len(part)) / FPS, abs=2e-3)
        assert clip["duration_s"] == pytest.approx((len(part) - 1) / FPS)
        found.append((first / FPS, (first + len(part) - 1) / FPS))
    return found


def stored(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
