"""What the tests of models share."""

import re

import numpy as np
import pytest
from harness import Penstock, select, toml


@pytest.fixture(autouse=True, scope="module")
def needs_onnx_runtime(tmp_path_factory):
    """Import it into a module to skip that module's tests where the library is missing."""
    report = Penstock(tmp_path_factory.mktemp("doctor")).call("doctor").ok().out
    if not re.search(r"^ +ok +ONNX Runtime", report, re.MULTILINE):
        pytest.skip("no ONNX Runtime: run scripts/fetch-onnxruntime")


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
    return {"type": "infer", "model": str(model), **keys}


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
