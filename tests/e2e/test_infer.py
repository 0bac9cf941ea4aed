"""`infer` and `classify`: batches, types, samples, gates, failures, and real models."""

import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import BINARY, PATIENCE_S, ball, parse_records, select, toml, wait_for
from model_runs import (
    analyse,
    clip,
    config,
    infer,
    needs_onnx_runtime,  # noqa: F401
    preprocess,
    refusal,
    with_box,
)
from onnx_models import Graph, constant, finder, means
from scipy.special import expit, softmax

RAW = {"type": "classify", "activation": "none", "top": 1000}
DTYPES = {"u8": "u1", "f16": "f2", "f32": "f4"}
TO_FILE = '\nsinks.out = {type = "jsonl", path = "out.jsonl", inputs = ["main.classify"]}'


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


def echo(path, shape, dtype="f4"):
    graph = Graph(shape, dtype)
    return graph.save(path, out=graph.Flatten("x"))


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


def test_a_batch_that_is_free_in_name_only(penstock):
    graph = Graph(["B", 8])
    model = graph.save(penstock.folder / "m.onnx", out=graph.Reshape("x", [8]))
    rows = np.arange(3 * 8).reshape(3, 8)
    (data,) = analyse(penstock, {"a": samples(penstock, "a", rows)}, [infer(model), RAW], block=8)[
        "a"
    ]
    assert list(map(values, data["channels"])) == rows.tolist()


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


def test_samples_from_another_stage(penstock):
    rows = -np.arange(16).reshape(2, 8)
    stages = [{"type": "envelope"}, infer(echo(penstock.folder / "m.onnx", ["B", 1, 8])), RAW]
    (data,) = analyse(penstock, {"a": samples(penstock, "a", rows)}, stages, block=8)["a"]
    assert list(map(values, data["channels"])) == (-rows).tolist()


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


@pytest.mark.parametrize(
    ("shape", "dtype", "advice"),
    [
        ([1, 3, 480, 640], "f4", "width = 640, height = 480"),
        (["B", "H", "W", 3], "u1", 'dtype = "u8", layout = "nhwc"'),
        (["B", 28, "W", 1], "f2", 'height = 28, color = "gray", dtype = "f16"'),
    ],
)
def test_a_mismatch_says_what_would_fit(penstock, shape, dtype, advice):
    model = constant(penstock.folder / "m.onnx", shape, dtype, out=[1])
    said = refusal(penstock, [preprocess(), infer(model), RAW])
    assert f"but gets 200×100 rgb f32 nchw; on its preprocess stage, set {advice}\n" in said
    advised = {key: value.strip('"') for key, value in (p.split(" = ") for p in advice.split(", "))}
    advised = {key: int(value) if value.isdigit() else value for key, value in advised.items()}
    stages = [preprocess(**advised), infer(model), RAW]
    assert len(analyse(penstock, {"a": levels(penstock, "a", [0])}, stages)["a"]) == 1


def test_models_that_cannot_be_used(penstock):
    path = penstock.folder / "m.onnx"

    def said(**keys):
        return refusal(penstock, [preprocess(), infer(path, **keys), RAW])

    assert "m.onnx cannot be read: No such file" in said()
    path.write_text("version https://git-lfs.example/spec/v1\n")
    assert "m.onnx cannot be used: " in said()
    echo(path, ["B", 512])
    assert "takes f32 [?, 512], but pictures are [batch, channels, height, width]" in said()
    assert "set block = 512" in refusal(penstock, [infer(path), RAW], samples(penstock, "a", [[0]]))
    assert "models run on the CPU only" in said(provider="cuda")
    assert 'at_least_every_s: needs "when"' in said(at_least_every_s=1)
    graph = Graph(["B", 3, "H", "W"])
    graph.save(path, out=graph.Reshape("x", [-1, 32, 32]))
    assert "it fails on [1, 3, 100, 200]: " in said()
    graph = Graph(["B", 3, "H", "W"])
    graph.save(path, out=graph.NonZero("x"))
    assert "export it with outputs of a fixed size" in said()
    graph = Graph(["B", 3, "H", "W"])
    graph.add_input("mask", [1])
    graph.save(path, out=graph.Mul("x", "mask"))
    assert "it has 2 inputs (x, mask)" in said()


def test_an_item_that_breaks_the_model_spoils_no_other(penstock):
    graph = Graph(["B", 1])
    looked_up = graph.Gather(np.arange(10, dtype="f4") + 100, graph.cast("x", "i8"))
    model = graph.save(penstock.folder / "m.onnx", out=looked_up)
    sources = {
        "good": samples(penstock, "good", [[1, 2, 3] * 100]),
        "bad": samples(penstock, "bad", [[4, 99, 5] * 100]),
    }
    result = penstock.run(config(sources, [infer(model), RAW], block=1))
    assert result.status == 1
    assert "stage main.infer: failed for 100 items" in result.log
    assert "stage main.infer failed on source bad: the model failed: " in result.log
    for name, expected in {"good": [101, 102, 103], "bad": [104, 105]}.items():
        records = select(result.records, source=name, stage="classify")
        assert [values(r["data"])[0] for r in records] == expected * 100


def test_a_reload_takes_up_a_new_model_and_keeps_the_old_for_a_broken_one(penstock):
    path = penstock.folder / "m.onnx"
    constant(path, out=[1])
    sources = {"a": {"type": "video", "launch": ball(live=True, fps=10)}}
    service = penstock.start(config(sources, [preprocess(), infer(path), RAW]) + TO_FILE)

    def wait_for_more(score):
        seen = len(written(penstock))
        wait_for(lambda: [score] in [values(r["data"]) for r in written(penstock)[seen:]])

    wait_for_more(1)
    constant(path, out=[2])
    service.process.send_signal(signal.SIGHUP)
    wait_for_more(2)
    path.write_bytes(path.read_bytes()[:100])
    service.process.send_signal(signal.SIGHUP)
    service.wait_for_log("m.onnx cannot be used")
    wait_for_more(2)
    service.stop().ok()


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


def gated(penstock, at="infer", **keys):
    gate = {"preprocess": {}, "infer": {}, at: {"when": "motion", **keys}}
    return [
        preprocess(width=320, height=240, dtype="u8", color="gray", name="small"),
        {"type": "motion"},
        preprocess(width=320, height=240, inputs=["source"], **gate["preprocess"]),
        infer(finder(penstock.folder / "m.onnx"), **gate["infer"]),
        {"type": "detect"},
    ]


@pytest.mark.parametrize(
    ("at", "lanes", "max_batch"), [("infer", 1, 1), ("infer", 3, 8), ("preprocess", 3, 8)]
)
def test_when_runs_the_model_on_motion_and_on_the_clock(penstock, at, lanes, max_batch):
    def scene(name, start, **keys):
        lefts = [None] * start + list(range(20, 120, 10)) + [None] * (50 - start)
        frames = [with_box(x, 50, x + 40, 90) if x else with_box(0, 0, 0, 0) for x in lefts]
        return lefts, {**clip(penstock.folder / f"{name}.y4m", frames), "ring_slots": 16, **keys}

    scenes = {
        "slow": scene("slow", 10),
        "quick": scene("quick", 30, stages={at: {"at_least_every_s": 0.4}}),
    }
    sources = {name: source for name, (_, source) in scenes.items()}
    text = config(
        sources, gated(penstock, at, at_least_every_s=2), lanes=lanes, max_batch=max_batch
    )
    text += '\nsinks.out = {type = "jsonl", inputs = ["main.motion", "main.detect"]}'
    records = penstock.run(text).ok().records
    for name, period in {"slow": 50, "quick": 10}.items():
        moving = {
            r["seq"] for r in select(records, source=name, stage="motion") if r["data"]["objects"]
        }
        assert 5 <= len(moving) <= 25
        found = [r["data"] for r in select(records, source=name, stage="detect")]
        assert len(found) == 60
        for seq, (data, x) in enumerate(zip(found, scenes[name][0], strict=True)):
            if seq in moving or seq % period == 0:
                assert "stale" not in data
                assert [o["box"] for o in data["objects"]] == ([[x, 50, x + 40, 90]] if x else [])
            else:
                assert data == {**found[seq - 1], "stale": True}


def test_a_detector_gates_a_second_model(penstock):
    frames = [with_box(0, 0, side, side) for side in (0, 0, 100, 0)]
    second = means(penstock.folder / "second.onnx", ["B", 3, 100, 200], [1, 2, 3])
    stages = [
        preprocess(),
        infer(finder(penstock.folder / "first.onnx")),
        {"type": "detect"},
        infer(second, name="second", inputs=["preprocess"], when="detect"),
        RAW,
    ]
    got = analyse(penstock, {"a": clip(penstock.folder / "a.y4m", frames)}, stages)["a"]
    assert ["stale" in data for data in got] == [False, True, False, True]
    assert [values(data)[0] for data in got] == pytest.approx([40, 40, 68, 68], abs=1)
    stages[3]["when"] = "infer"
    assert "must name a device stage that gives records" in refusal(penstock, stages)


def test_auto_keeps_only_the_pipelines_with_a_model_off_the_gpu(penstock, has_gpu):
    sources = {
        name: {"type": "video", "launch": ball(2), "pipeline": name} for name in ("main", "plain")
    }
    plain = f"\npipelines.plain.stages = {toml([preprocess(), {'type': 'image_stats'}])}"
    result = penstock.run(config(sources, gated(penstock)) + plain, device="auto").ok()
    assert result.log.count("device auto: took cpu for pipeline") == 1
    assert 'for pipeline "main": its stage "infer" does not run on a GPU' in result.log
    assert 'pipeline "main": on cpu' in result.log
    assert f'pipeline "plain": on {"cuda:0" if has_gpu else "cpu"}' in result.log


def test_a_gpu_is_refused(penstock, gpu):
    sources = {"a": {"type": "video", "launch": ball(1)}}
    result = penstock.run(config(sources, gated(penstock)), device=gpu)
    assert result.status != 0
    assert 'set device = "cpu" on this pipeline' in result.log


def test_where_the_library_is_looked_for(penstock):
    def finding(binary=BINARY):
        report = subprocess.check_output(
            [binary, "doctor"], env=penstock.env, text=True, timeout=PATIENCE_S
        )
        return next(line for line in report.splitlines() if "ONNX Runtime" in line)

    library = finding().split(", ", 1)[1].rsplit(";", 1)[0]
    if "/" not in library or BINARY.read_bytes()[:2] == b"#!":
        pytest.skip("the library is the system's, or the program is a bundle's")
    own = penstock.folder / "my own"
    (own / "lib").mkdir(parents=True)
    penstock.env["ONNXRUNTIME_ROOT"] = str(own)
    assert f"missing  ONNX Runtime: ONNXRUNTIME_ROOT is {own}, but" in finding()
    assert "there is no libonnxruntime.so" in refusal(penstock, gated(penstock))
    sources = {"a": {"type": "video", "launch": ball(2)}}
    assert len(analyse(penstock, sources, gated(penstock)[:2])["a"]) == 2

    (own / "lib" / "libonnxruntime.so.1.2").symlink_to(library)
    assert f"{own}/lib/libonnxruntime.so.1.2" in finding()

    del penstock.env["ONNXRUNTIME_ROOT"]
    for folder in ("bin", "lib/penstock"):
        (own / folder).mkdir()
    (own / "lib" / "penstock" / "libonnxruntime.so.1").symlink_to(library)
    assert f"{own}/lib/penstock/libonnxruntime.so.1" in finding(shutil.copy(BINARY, own / "bin"))


def iou(a, b):
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


# What ONNX Runtime gives after OpenCV's resize: by file and `seq`, label, score and box.
KNOWN = {
    "fastestdet-yolov8-layout.onnx": {
        ("models/astronaut.png", 0): [("person", 0.79, [31, 13, 391, 512])],
        ("models/chelsea.png", 0): [("cat", 0.82, [0, 0, 423, 290])],
        ("video/book.mkv", 30): [("person", 0.89, [193, 89, 415, 478])],
        ("video/bottle-detection.mp4", 0): [
            ("bottle", 0.82, [56, 109, 127, 311]),
            ("bottle", 0.82, [506, 99, 578, 320]),
        ],
    },
    "version-RFB-320.onnx": {
        ("models/astronaut.png", 0): [("face", 1.0, [179, 63, 269, 173])],
        ("video/book.mkv", 30): [("face", 1.0, [274, 97, 327, 173])],
    },
}


@pytest.mark.parametrize("model", KNOWN)
def test_real_models_give_the_known_detections(penstock, data, model):
    if model.startswith("fastestdet"):
        picture = preprocess(width=352, height=352, color="bgr", scale=1 / 255)
        decoding = {"format": "yolov8", "labels": str(data / "models" / "coco.names")}
    else:
        picture = preprocess(width=320, height=240, mean=127, std=128)
        decoding = {"format": "ssd", "labels": ["background", "face"]}
    detect = {"type": "detect", "min_score": 0.75, "iou": 0.45, **decoding}
    known = {f"s{i}": (*key, each) for i, (key, each) in enumerate(KNOWN[model].items())}
    sources = {name: {"type": "video", "uri": str(data / each[0])} for name, each in known.items()}
    service = penstock.start(
        config(sources, [picture, infer(data / "models" / model), detect])
        + TO_FILE.replace("classify", "detect")
    )
    for name, (path, seq, expected) in known.items():

        def record(name=name, seq=seq):
            return select(written(penstock), source=name, seq=seq)

        got = sorted(wait_for(record)[0]["data"]["objects"], key=lambda each: each["box"])
        assert [each["label"] for each in got] == [label for label, _, _ in expected], path
        for each, (label, score, box) in zip(got, expected, strict=True):
            print(
                f"{path}: {label} {each['score']:.3f} for {score}, IoU {iou(each['box'], box):.3f}"
            )
            assert each["score"] == pytest.approx(score, abs=0.05)
            assert iou(each["box"], box) >= 0.9
    service.stop().ok()
