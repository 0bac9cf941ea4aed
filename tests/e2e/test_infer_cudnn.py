"""The cudnn provider, through the whole service."""

import re

import numpy as np
import pytest
from harness import select
from model_runs import (
    RAW,
    clip,
    config,
    has,
    infer,
    needs_onnx_runtime,  # noqa: F401
    preprocess,
    values,
    with_box,
)
from onnx_models import Graph

pytestmark = pytest.mark.parametrize("needs_onnx_runtime", ["cudnn"], indirect=True)

PICTURE = preprocess(width=64, height=48, scale=1 / 255)
FRAMES = 12


def network(path, batch="B", gain=1.0, ending=None):
    """Two convolutions, and the mean of each of 8 channels."""
    random = np.random.default_rng(0)
    graph = Graph([batch, 3, 48, 64])
    first = (gain * random.normal(size=(16, 3, 3, 3))).astype("f4")
    second = (random.normal(size=(8, 16, 3, 3)) / 12 / gain).astype("f4")
    maps = graph.Conv(graph.Relu(graph.Conv("x", first, strides=[2, 2])), second)
    means = graph.Flatten(graph.GlobalAveragePool(maps))
    return graph.save(path, out=ending(graph, means) if ending else means)


def text(penstock, stages, head="", **pipeline):
    frames = [with_box(0, 0, 8 + 25 * k, 200) for k in range(FRAMES)]
    source = {**clip(penstock.folder / "a.y4m", frames), "ring_slots": 16}
    return head + config({"a": source, "b": source}, stages, **{"max_batch": 4, **pipeline})


def check(penstock, model, keys=None, before=(PICTURE,), **more):
    """Runs it on the GPU, compares it with the CPU, and gives the log."""

    def run(device, **own):
        stages = [*before, infer(model, inputs=["preprocess"], **own), RAW]
        result = penstock.run(text(penstock, stages, **more), device=device).ok()
        by_source = [select(result.records, source=name, stage="classify") for name in "ab"]
        return np.array([[values(r["data"]) for r in each] for each in by_source]), result.log

    expected, _ = run("cpu", provider="cpu")
    got, log = run("cuda", **{"provider": "auto", **(keys or {})})
    assert expected.shape == (2, FRAMES, 8)
    assert got == pytest.approx(expected, abs=0.004 * abs(expected).max())
    return log


@pytest.mark.parametrize(("batch", "precision"), [("B", "model"), (1, "f16"), (3, "model")])
def test_auto_takes_cudnn_for_any_batch(penstock, batch, precision):
    log = check(penstock, network(penstock.folder / "m.onnx", batch), {"precision": precision})
    kind = "f16" if precision == "f16" else "f32"
    assert re.search(f"runs with cuDNN [0-9.]+ in {kind}, .*: all its 7 nodes are lowered", log)


def test_a_picture_that_another_stage_reads_too_stays_as_it_is(penstock):
    model = network(penstock.folder / "m.onnx")
    other = infer(model, provider="auto", name="other")
    log = check(penstock, model, before=(PICTURE, other))
    assert log.count("runs with cuDNN") == 2
    assert log.count("choosing plans") == 1


@pytest.mark.parametrize("batch", ["B", 1, 3])
def test_what_is_not_lowered_runs_in_onnx_runtime(penstock, batch):
    model = network(penstock.folder / "m.onnx", batch, ending=lambda g, means: g.CumSum(means, 1))
    log = check(penstock, model)
    assert "runs with cuDNN" in log
    assert "ONNX Runtime runs the rest, from CumSum" in log


def test_a_model_that_overflows_in_f16_runs_in_f32(penstock):
    log = check(penstock, network(penstock.folder / "m.onnx", gain=1e5), {"precision": "f16"})
    assert "does not run in f16, so f32 is tried: it differs from ONNX Runtime" in log
    assert re.search("runs with cuDNN [0-9.]+ in f32", log)


def test_a_model_that_differs_goes_to_cuda_or_is_refused(penstock):
    def unsteady(graph, means):
        """A cut in which TF32's last digits show, and which counts for nothing in the end."""
        large = graph.Mul(means, 1e5)
        noise = graph.CumSum(graph.Sub(large, graph.Floor(large)), 1)
        return graph.Add(means, graph.Mul(noise, 0.0))

    model = network(penstock.folder / "m.onnx", ending=unsteady)
    assert "runs with CUDA, and not with cuDNN: it differs" in check(penstock, model)
    result = penstock.run(text(penstock, [PICTURE, infer(model), RAW]))
    assert result.status != 0
    assert "does not run with cuDNN: it differs" in result.log


def test_with_no_cuda_provider_a_model_runs_on_cudnn_or_else_on_the_cpu(penstock):
    penstock.env.pop("ONNXRUNTIME_ROOT", None)
    report = penstock.call("doctor").ok().out
    if has(report, "CUDA provider") or not has(report, "ONNX Runtime"):
        pytest.skip("needs an ONNX Runtime for the CPU only")

    def last_digits(graph, means):
        large = graph.Mul(means, 1e5)
        return graph.Sub(large, graph.Floor(large))

    for ending, device in [(None, "cuda:0"), (last_digits, "cpu")]:
        model = network(penstock.folder / "m.onnx", ending=ending)
        stages = [PICTURE, infer(model, provider="auto"), RAW]
        result = penstock.run(text(penstock, stages), device="auto").ok()
        assert f'pipeline "main": on {device}' in result.log
        assert len(select(result.records, stage="classify")) == 2 * FRAMES


def test_plans_are_kept_and_a_damaged_file_is_made_again(penstock):
    model = network(penstock.folder / "m.onnx")
    head = 'service.state_dir = "state"\n'
    assert "choosing plans" in check(penstock, model, head=head)
    assert "choosing plans" not in check(penstock, model, head=head)
    [kept] = (penstock.folder / "state" / "plans").iterdir()
    kept.write_bytes(kept.read_bytes()[:-1000] + bytes(1000))
    assert "is not used, so plans are chosen again: it is damaged" in check(
        penstock, model, head=head
    )
    assert "choosing plans" not in check(penstock, model, head=head)


@pytest.mark.parametrize("provider", ["cudnn", "cuda"])
def test_lanes_and_batch_fit_the_memory_or_the_numbers_are_given(penstock, provider):
    graph = Graph(["B", 3, 1024, 1024])
    maps = graph.Conv("x", np.full((16, 3, 1, 1), 0.01, "f4"))
    model = graph.save(penstock.folder / "m.onnx", out=graph.Flatten(graph.GlobalMaxPool(maps)))
    stages = [preprocess(width=1024, height=1024), infer(model, provider=provider), RAW]

    def run(megabytes, **pipeline):
        source = clip(penstock.folder / "a.y4m", [np.full((16, 16), 100)] * 3)
        head = f"service.device_memory_mb = {megabytes}\n"
        return penstock.run(head + config({"a": source}, stages, **pipeline))

    fitted = run(1500).ok()
    assert [
        values(r["data"])[0] for r in select(fitted.records, stage="classify")
    ] == pytest.approx([3] * 3, abs=0.05)
    for refused in (run(64), run(1500, lanes=4, max_batch=64)):
        assert refused.status != 0
        assert re.search(r"no room for [\d.]+ MiB of device memory.*device_memory_mb", refused.log)
