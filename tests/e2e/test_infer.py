"""`infer` and `classify`: batches, types and samples."""

import numpy as np
import pytest
from harness import select, toml
from model_runs import (
    RAW,
    analyse,
    config,
    infer,
    levels,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    preprocess,
    samples,
    values,
)
from onnx_models import Graph, constant, echo, means
from scipy.io import wavfile
from scipy.special import expit, softmax

DTYPES = {"u8": "u1", "f16": "f2", "f32": "f4"}


@on_each_device
@pytest.mark.parametrize(
    ("batch", "dtype", "layout", "output"),
    [
        ("B", "f32", "nchw", "f4"),
        (1, "f16", "nchw", "f2"),
        (3, "u8", "nhwc", "u1"),
        (16, "f32", "nhwc", "i8"),
        ("B", "f16", "nhwc", "f8"),
        ("B", "u8", "nchw", "i4"),
    ],
)
def test_each_item_gets_its_own_answer(penstock, batch, dtype, layout, output):
    shape, axes = {"nchw": ([3, 100, 200], [2, 3]), "nhwc": ([100, 200, 3], [1, 2])}[layout]
    model = means(penstock.folder / "m.onnx", [batch, *shape], axes, DTYPES[dtype], output)
    expected = {f"s{i}": list(range(4 * i, 250, 20)) for i in range(5)}
    sources = {name: levels(penstock, name, each) for name, each in expected.items()}
    stages = [preprocess(dtype=dtype, layout=layout), infer(model, threads=2), RAW]
    for name, got in analyse(penstock, sources, stages, lanes=2, max_batch=8).items():
        assert list(map(values, got)) == [pytest.approx([v] * 3, abs=1) for v in expected[name]]


@on_each_device
def test_a_batch_that_is_free_in_name_only(penstock):
    graph = Graph(["B", 8])
    model = graph.save(penstock.folder / "m.onnx", out=graph.Reshape("x", [8]))
    rows = np.arange(3 * 8).reshape(3, 8)
    (data,) = analyse(penstock, {"a": samples(penstock, "a", rows)}, [infer(model), RAW], block=8)[
        "a"
    ]
    assert list(map(values, data["channels"])) == rows.tolist()


@on_each_device
def test_samples_are_scaled_and_a_short_block_is_padded(penstock):
    counts = np.arange(40).reshape(2, 20)
    sources = {
        "mono": samples(penstock, "mono", counts[:1]),
        "two": samples(penstock, "two", counts, "i16le", scale=[1, 0.5], channel_names=["l", "r"]),
    }
    model = echo(penstock.folder / "m.onnx", ["B", "T"])
    got = analyse(penstock, sources, [infer(model), RAW], block=8)
    left, right = np.pad(counts * [[1], [0.5]], [(0, 0), (0, 4)]).reshape(2, 3, 8).tolist()
    assert list(map(values, got["mono"])) == left
    assert [[(c["name"], values(c)) for c in data["channels"]] for data in got["two"]] == [
        [("l", a), ("r", b)] for a, b in zip(left, right, strict=True)
    ]


@on_each_device
@pytest.mark.parametrize(("shape", "dtype"), [(["B", 2, 8], "f4"), ([2, 8, 2], "f2")])
def test_a_model_of_two_channels_takes_stereo_or_i_and_q(penstock, shape, dtype):
    rows = np.arange(16).reshape(2, 8)
    sources = {
        "stereo": samples(penstock, "stereo", rows),
        "radio": samples(penstock, "radio", [rows[0] + 1j * rows[1]], "cf32le"),
        "mono": samples(penstock, "mono", rows[:1]),
    }
    model = echo(penstock.folder / "m.onnx", shape, dtype)
    result = penstock.run(config(sources, [infer(model), RAW], block=8))
    expected = (rows if shape[2] == 8 else rows.T).ravel().tolist()
    got = {r["source"]: values(r["data"]) for r in select(result.records, stage="classify")}
    assert got == {"stereo": expected, "radio": expected}
    assert "the model takes 2 channels, but the source has 1" in result.log


@on_each_device
def test_samples_from_another_stage(penstock):
    rows = np.arange(16).reshape(2, 8)
    stages = [{"type": "envelope"}, infer(echo(penstock.folder / "m.onnx", ["B", 1, 8])), RAW]
    radio = samples(penstock, "a", rows * (3 - 4j), "cf32le")
    (data,) = analyse(penstock, {"a": radio}, stages, block=8)["a"]
    assert np.array(list(map(values, data["channels"]))) == pytest.approx(5 * rows)


def model_of_rate(penstock, rate_hz):
    graph = Graph(["B", 160])
    return graph.save(
        penstock.folder / "m.onnx", metadata={"sample_rate": rate_hz}, out=graph.Flatten("x")
    )


@on_each_device
def test_a_model_is_given_the_rate_that_it_states(penstock):
    path = penstock.folder / "sound.wav"
    wavfile.write(path, 44100, np.full(882, 0.25, np.float32))
    sources = {"a": {"type": "audio", "uri": str(path)}}
    stages = [infer(model_of_rate(penstock, 16000)), RAW]
    result = penstock.run(config(sources, stages, block=160))
    assert result.status == 1
    assert not select(result.records, stage="classify")
    assert (
        "rate_hz = 16000 and block = 160 before it, and on the pipeline set block = 441"
        in result.log
    )

    resample = {"type": "filter", "rate_hz": 16000, "block": 160}
    got = analyse(penstock, sources, [resample, *stages], block=441)["a"]
    assert np.array(list(map(values, got))) == pytest.approx(np.full((2, 160), 0.25), abs=1e-3)
    assert "they have 145.12" in penstock.run(config(sources, [resample, *stages], block=400)).log


@on_each_device
def test_a_rule_can_name_a_class(penstock):
    scores = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.2, 0.55, 0.25], [0.9, 0.1, 0]]
    sources = {"a": samples(penstock, "a", [np.ravel(scores)])}
    classify = {"type": "classify", "labels": ["quiet", "dog", "glass break"], "top": 2}

    def run(field):
        rules = {"type": "trigger", "rules": [{"name": "r", "field": field, "above": 0.5}]}
        model = infer(echo(penstock.folder / "m.onnx", ["B", 3]))
        return penstock.run(config(sources, [model, classify, rules], block=3))

    found = select(run("classes.glass break.score").ok().records, stage="trigger")
    assert [(r["seq"], r["data"]["reason"]) for r in found] == [(1, "above"), (2, "cleared")]
    assert found[0]["data"]["field"] == "classes.glass break.score"
    assert 'did you mean "quiet"' in run("classes.quite.score").log


@on_each_device
def test_operators_that_a_gpu_leaves_to_the_cpu_get_the_right_rows(penstock):
    graph = Graph(["B", 4])
    model = graph.save(penstock.folder / "m.onnx", out=graph.Asinh("x"))
    rows = np.arange(2 * 1200).reshape(2, 1200) / 100
    stages = [infer(model), RAW]
    got = analyse(penstock, {"a": samples(penstock, "a", rows)}, stages, block=4, max_batch=7)["a"]
    got = [[values(channel) for channel in data["channels"]] for data in got]
    assert np.hstack(got) == pytest.approx(np.arcsinh(rows), abs=1e-5)


@on_each_device
@pytest.mark.parametrize(
    ("given", "keys", "expected"),
    [
        ([1, 903, 902], {}, zip("bca", softmax([903, 902, 1]), strict=True)),
        ([0.2, 0.5, 0.3], {"top": 2}, [("b", 0.5), ("c", 0.3)]),
        ([0, 30, 40], {"activation": "sigmoid"}, [("c", 1), ("b", 1), ("a", expit(0))]),
        ([np.nan, 2, 2], {}, [("b", 0.5), ("c", 0.5)]),
        ([np.nan] * 3, {}, []),
        ([7], {"labels": ["anomaly"]}, [("anomaly", 7)]),
    ],
)
def test_classify(penstock, given, keys, expected):
    model = constant(penstock.folder / "m.onnx", names=list("abc"), features=[0] * 9, out=given)
    stages = [preprocess(), infer(model), {"type": "classify", **keys}]
    (data,) = analyse(penstock, {"a": levels(penstock, "a", [0])}, stages)["a"]
    assert data == {"classes": [{"label": k, "score": pytest.approx(v)} for k, v in expected]}


@on_each_device
def test_pipelines_share_a_model_at_different_sizes(penstock):
    graph = Graph(["B", "T"])
    model = graph.save(penstock.folder / "m.onnx", out=graph.Neg("x"))
    blocks = {"a": 2, "b": 4, "c": 4}
    sources = {name: samples(penstock, name, [[1, 2, 3, 4]], pipeline=name) for name in blocks}
    pipelines = {name: {"block": n, "stages": [infer(model), RAW]} for name, n in blocks.items()}
    records = penstock.run(f"sources = {toml(sources)}\npipelines = {toml(pipelines)}").ok().records
    assert [
        [values(r["data"]) for r in select(records, source=name, stage="classify")]
        for name in blocks
    ] == [[[-1, -2], [-3, -4]], [[-1, -2, -3, -4]], [[-1, -2, -3, -4]]]
