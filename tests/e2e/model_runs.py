"""What the tests of models share."""

import re

import numpy as np
import pytest
from harness import parse_records, select, toml

RAW = {"type": "classify", "activation": "none", "top": 1000}
TO_FILE = '\nsinks.out = {type = "jsonl", path = "out.jsonl", inputs = ["main.classify"]}'

# Runs a test on the CPU device, and on the GPU with each provider that can be used.
on_each_device = pytest.mark.parametrize(
    "needs_onnx_runtime", ["cpu", "cuda", "cudnn"], indirect=True
)
# What `infer` has in the test that is running, unless it says otherwise.
USUAL_KEYS = {}


def has(report, subject):
    return bool(re.search(f"^ +ok +{subject}", report, re.MULTILINE))


@pytest.fixture(autouse=True)
def needs_onnx_runtime(request, monkeypatch, penstock, doctor_report):
    """Import it into a module to skip what the library cannot run."""
    if not has(doctor_report, "ONNX Runtime"):
        pytest.skip("no ONNX Runtime: run scripts/fetch-onnxruntime")
    provider = getattr(request, "param", "cpu")
    penstock.device = "cpu" if provider == "cpu" else "cuda"
    if provider == "cpu":
        return
    request.getfixturevalue("gpu")
    monkeypatch.setitem(USUAL_KEYS, "provider", provider)
    # What is not lowered takes the CUDA provider.
    for title in ["CUDA"] if provider == "cuda" else ["CUDA", "cuDNN"]:
        if not has(doctor_report, f"{title} provider"):
            pytest.skip(re.search(f"{title} provider: .*", doctor_report)[0])


def clip(path, frames):
    """A source of grey frames, from levels of 0 to 255, at 25 a second."""
    height, width = np.shape(frames[0])
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 C420\n".encode())
        for frame in frames:
            luma = np.rint(16 + np.asarray(frame, float) * 219 / 255).astype(np.uint8)
            file.write(b"FRAME\n" + luma.tobytes() + bytes([128]) * (width * height // 2))
    return {"type": "video", "uri": str(path)}


def with_box(x1, y1, x2, y2, width=320, height=240):
    frame = np.full((height, width), 40)
    frame[y1:y2, x1:x2] = 255
    return frame


def preprocess(**keys):
    return {"type": "preprocess", "width": 200, "height": 100, "dtype": "f32", **keys}


def infer(model, **keys):
    return {"type": "infer", "model": str(model), **USUAL_KEYS, **keys}


def config(sources, stages, **pipeline):
    return f"sources = {toml(sources)}\npipelines.main = {toml({**pipeline, 'stages': stages})}"


def analyse(penstock, sources, stages, **pipeline):
    """The `data` of the last stage's records, by source."""
    records = penstock.run(config(sources, stages, **pipeline)).ok().records
    return {
        name: [r["data"] for r in select(records, source=name, stage=stages[-1]["type"])]
        for name in sources
    }


def refusal(penstock, stages, source=None, **pipeline):
    """What `validate` says."""
    sources = {"a": source or {"type": "video", "uri": "rtsp://gate.example/"}}
    result = penstock.call("validate", penstock.write(config(sources, stages, **pipeline)))
    assert result.status == 2, result.log
    return result.log


def written(penstock):
    """The records so far in the file of `TO_FILE`."""
    out = penstock.folder / "out.jsonl"
    return parse_records(out.read_text().rpartition("\n")[0]) if out.exists() else []


def values(data):
    """What the model gave, from a record of `RAW`."""
    return [each["score"] for each in sorted(data["classes"], key=lambda c: int(c["label"]))]


def levels(penstock, name, each):
    frames = [np.full((16, 16), level) for level in each]
    return {**clip(penstock.folder / f"{name}.y4m", frames), "ring_slots": 16}


def samples(penstock, name, rows, form="f32le", **keys):
    path = penstock.folder / f"{name}.raw"
    np.transpose(rows).astype({"f32le": "<f4", "i16le": "<i2", "cf32le": "<c8"}[form]).tofile(path)
    source = {"type": "samples", "uri": str(path), "format": form, "rate_hz": 1000}
    return {**source, "channels": len(rows), **keys}
