"""Each built-in stage declares every field that its real records have.

A record is turned into a `where` that asks for all of its values at once. `validate` refuses that
unless one declared form of record can hold them all.
"""

import json
import re

import numpy as np
from harness import toml
from model_runs import clip, infer, needs_onnx_runtime, preprocess, samples, with_box  # noqa: F401
from onnx_models import constant, echo

MOST_SINKS = 64
GRAY = {"type": "preprocess", "name": "gray", "width": 160, "height": 120, "color": "gray"}
LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


def video_stages(folder):
    model = constant(folder / "boxes.onnx", names=["cat"], out=[[20, 10, 60, 50, 0.9, 0]] * 2)
    line = {"name": "middle", "from": [0.5, 0], "to": [0.5, 1]}
    rule = {"name": "busy", "field": "occupancy", "above": 0}
    return [
        GRAY,
        {"type": "motion"},
        {"type": "track"},
        {"type": "count", "lines": [line], "zones": [{"name": "left", "polygon": LEFT}]},
        {"type": "trigger", "rules": [rule]},
        preprocess(inputs="source", when="motion"),
        {**infer(model), "name": "boxes"},
        {"type": "detect", "format": "boxes"},
        {"type": "track", "name": "track_detected", "ground": {"points": LEFT, "metres": LEFT}},
        {**infer(constant(folder / "scores.onnx", out=[0.2, 0.8])), "inputs": "preprocess"},
        {"type": "classify"},
        {"type": "crop", "inputs": "detect", "width": 200, "height": 100, "max_objects": 1},
        {**infer(folder / "scores.onnx"), "name": "second"},
        {"type": "classify", "name": "best"},
        {"type": "classify", "name": "all", "inputs": "second", "multi_label": True},
        {"type": "embed", "inputs": "second", "in_json": True},
        {"type": "image_stats", "inputs": "gray"},
    ]


def sample_stages(folder):
    bands = [{"name": "hum", "low_hz": 100, "high_hz": 300}]
    return [
        {"type": "signal_stats"},
        {"type": "trigger", "rules": [{"name": "loud", "field": "channels.*.rms", "above": 0}]},
        {"type": "spectrum", "inputs": "source", "fft_size": 64, "bands": bands, "psd": True},
        {**infer(echo(folder / "echo.onnx", ["B", 16])), "inputs": "source"},
        {"type": "classify"},
    ]


def leaves(value, path="data"):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, f"{path}.{key}")
    else:
        yield path, 0 if value is None else value  # A number that is not finite.


def sink_for(index, record, conditions):
    where = ", ".join(f'"{path}" = {json.dumps(value)}' for path, value in conditions.items())
    inputs = f"{record['pipeline']}.{record['stage']}"
    return f'sinks.s{index} = {{ type = "jsonl", inputs = "{inputs}", where = {{ {where} }} }}\n'


def test_every_field_of_real_records_is_declared(penstock):
    folder = penstock.folder
    noise = np.random.default_rng(1).normal(size=(2, 256))
    # While nothing moves, the gated stages repeat their last records.
    still = [with_box(0, 0, 0, 0)] * 15
    frames = [*still, *(with_box(x, 90, x + 50, 150) for x in range(0, 270, 9)), *still]
    sources = {
        "camera": {**clip(folder / "a.y4m", frames), "pipeline": "see"},
        "named": samples(penstock, "named", noise, pipeline="hear", channel_names=["x", "y"]),
        "short": samples(penstock, "short", noise[:1, :32], pipeline="hear"),
    }
    pipelines = {
        "see": {"stages": video_stages(folder)},
        "hear": {"block": 16, "stages": sample_stages(folder)},
    }
    head = f"sources = {toml(sources)}\npipelines = {toml(pipelines)}\n"
    everything = 'sinks.all = { type = "jsonl", inputs = ["*.*", "health"] }'
    records = penstock.run(head + everything).ok().records

    # One of each kind: numbers may differ, but paths and texts may not.
    kinds = {}
    for record in records:
        conditions = {"source": record["source"], **dict(leaves(record["data"]))}
        texts = tuple((path, v if isinstance(v, str) else None) for path, v in conditions.items())
        kinds[record["stage"], texts] = (record, conditions)
    sinks = [sink_for(index, *kind) for index, kind in enumerate(kinds.values())]
    for first in range(0, len(sinks), MOST_SINKS):
        text = head + "".join(sinks[first : first + MOST_SINKS])
        penstock.call("validate", penstock.write(text)).ok()

    # A stage that declared nothing would have passed that.
    by_stage = {(record["pipeline"], record["stage"]): record for record in records}
    for record in by_stage.values():
        text = head + sink_for(0, record, {"data.undeclared": 1})
        assert 'has "undeclared"' in penstock.call("validate", penstock.write(text)).log

    paths = {path for _, conditions in kinds.values() for path in conditions}
    assert not {"data.stale", "data.padding", "data.direction", "data.channels.0.psd.0"} - paths
    reference = penstock.call("types", "--markdown").ok().out
    sections = re.split(r"^### ", reference, flags=re.MULTILINE)
    with_records = {re.match(r"Stage `(\w+)", each)[1] for each in sections if "`data`:" in each}
    with_records.remove("python")  # Its fields are the user's.
    assert with_records == {stage for _, stage in by_stage} - {
        "health",
        "track_detected",
        "best",
        "all",
    }


def test_no_built_in_sink_leaves_health_records_open(penstock):
    sinks = {
        "jsonl": {"inputs": "health", "where": {"data": {"undeclared": 1}}},
        "prometheus": {},
        "mqtt": {"uri": "mqtt://127.0.0.1"},
        "clips": {"dir": "clips"},
        "history": {},
        "video": {"path": "out.mp4"},
    }
    tables = {name: {"type": name, **keys} for name, keys in sinks.items()}
    text = f'sources.a = {{ type = "video", uri = "a.mp4" }}\nsinks = {toml(tables)}\n[pipelines.p]'
    [complaint] = penstock.call("validate", penstock.write(text)).log.splitlines()
    assert 'has "undeclared"' in complaint
