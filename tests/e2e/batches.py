"""Input files of each source type, and a comparison of what runs over them leave behind."""

import contextlib

import numpy as np
from harness import parse_records, toml, write_clip
from tracks import frames, lines_of, thing

BLOCK = 64
ZONE = {"name": "all", "polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}
LINE = {"name": "middle", "from": [0.5, 0], "to": [0.5, 1]}
STAGES = {
    "records": [{"type": "track"}, {"type": "count", "lines": [LINE], "zones": [ZONE]}],
    "samples": [{"type": "signal_stats"}],
    "video": [
        {"type": "preprocess", "width": 96, "height": 64, "color": "gray"},
        {"type": "motion"},
    ],
}


def contents(kind, items, seed=0):
    """Of a `records` or `samples` file. A shorter one is the start of a longer one."""
    if kind == "samples":
        return np.random.default_rng(seed).bytes(items * BLOCK)
    walk = [[thing(100 + abs((k * 10 + seed * 70) % 1600 - 800), 500)] for k in range(items)]
    return lines_of(frames(walk)).encode()


def write_input(path, kind, items, seed=0):
    if kind == "video":
        return write_clip(path, items, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents(kind, items, seed))
    return path


def batch(kind, sinks=None, service=None, **keys):
    """Reads in/* into out/all.jsonl, as TOML."""
    own = {"format": "u8", "rate_hz": BLOCK * 10} if kind == "samples" else {}
    source = {"type": kind, "uri": "in/*", **own, **keys}
    sinks = sinks or {"out": {"path": "out/all.jsonl"}}
    usual = {"type": "jsonl", "inputs": ["main.*", "health"]}
    tables = {
        "service": service or {},
        "sources": {"all": source},
        "pipelines": {"main": {"block": BLOCK, "stages": STAGES[kind]}},
        "sinks": {name: usual | sink for name, sink in sinks.items()},
    }
    if kind != "samples":
        del tables["pipelines"]["main"]["block"]
    return "".join(f"{name} = {toml(table)}\n" for name, table in tables.items())


def output_bytes(folder):
    total = 0
    for path in (folder / "out").rglob("*jsonl*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def output(folder):
    """The whole lines of all files under out/, the oldest rotation first."""

    def age(path):
        return int(path.suffix[1:]) if path.suffix[1:].isdigit() else 0

    paths = sorted((folder / "out").rglob("*jsonl*"), key=age, reverse=True)
    return [r for path in paths for r in parse_records(path.read_text().rpartition("\n")[0])]


def by_source(records):
    """What two runs must agree on. Only a broken run has `stopped`."""
    sources = {}
    for record in records:
        if record["data"].get("state") != "stopped":
            kept = (record["stage"], record["seq"], record["pts"], record["data"])
            sources.setdefault(record["source"], []).append(kept)
    return sources


def unbroken(penstock, kind):
    result = penstock.run(batch(kind, {"out": {"path": "-"}}, settle_s=0))
    return by_source(result.ok().records)
