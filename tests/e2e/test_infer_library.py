"""Finding ONNX Runtime, and choosing a device by what it can do."""

import shutil
import subprocess

import pytest
from harness import BINARY, PATIENCE_S, ball, toml
from model_runs import (
    RAW,
    analyse,
    config,
    has,
    infer,
    needs_onnx_runtime,  # noqa: F401
    preprocess,
    refusal,
)
from onnx_models import Graph, constant

NO_CUDA = "this ONNX Runtime cannot use CUDA ("


def two_pipelines(penstock, **keys):
    sources = {
        name: {"type": "video", "launch": ball(2), "pipeline": name} for name in ("main", "plain")
    }
    graph = Graph(["B", 3, 100, 200])
    means = graph.Flatten(graph.GlobalAveragePool("x"))
    model = graph.save(penstock.folder / "m.onnx", out=graph.CumSum(means, 1))  # Not lowered.
    stages = [preprocess(), infer(model, **keys), RAW]
    plain = f"\npipelines.plain.stages = {toml([preprocess(), {'type': 'image_stats'}])}"
    return config(sources, stages) + plain


@pytest.fixture
def cpu_only_library(penstock):
    penstock.env.pop("ONNXRUNTIME_ROOT", None)
    report = penstock.call("doctor").ok().out
    if has(report, "CUDA provider") or not has(report, "ONNX Runtime"):
        pytest.skip("needs an ONNX Runtime for the CPU only")


@pytest.mark.usefixtures("cpu_only_library")
def test_auto_keeps_only_the_pipelines_with_a_model_off_the_gpu(penstock, has_gpu):
    result = penstock.run(two_pipelines(penstock), device="auto").ok()
    assert result.log.count("device auto: took cpu for pipeline") == 1
    assert '"main": its stage "infer" does not run on a GPU: ' in result.log
    assert NO_CUDA in result.log
    assert 'pipeline "main": on cpu' in result.log
    assert f'pipeline "plain": on {"cuda:0" if has_gpu else "cpu"}' in result.log


@pytest.mark.usefixtures("cpu_only_library")
def test_a_gpu_is_refused_with_a_library_for_the_cpu(penstock, gpu):
    result = penstock.run(two_pipelines(penstock), device=gpu)
    assert result.status != 0
    assert "stage infer: " in result.log
    assert NO_CUDA in result.log


@pytest.mark.usefixtures("cpu_only_library")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_provider_that_the_library_lacks_is_refused(penstock, has_gpu, provider):
    result = penstock.call("validate", penstock.write(two_pipelines(penstock, provider=provider)))
    assert result.status == 2
    assert f"provider: {NO_CUDA}" in result.log
    # With no GPU, that script would fetch the same library again.
    assert ("PENSTOCK_ONNXRUNTIME=cuda13" in result.log) == has_gpu
    assert ("takes an NVIDIA GPU" in result.log) != has_gpu


def test_the_cpu_provider_keeps_its_pipeline_on_the_cpu(penstock):
    result = penstock.run(two_pipelines(penstock, provider="cpu"), device="auto").ok()
    assert 'does not run on a GPU: its provider is "cpu"' in result.log
    assert 'pipeline "main": on cpu' in result.log


@pytest.mark.parametrize("needs_onnx_runtime", ["cuda"], indirect=True)
def test_auto_takes_the_gpu_and_a_provider_must_suit_the_device(penstock):
    result = penstock.run(two_pipelines(penstock, provider="cuda"), device="auto").ok()
    assert 'pipeline "main": on cuda:0' in result.log
    assert "loaded on a lane with CUDA" in result.log
    for provider, device in [("cuda", "cpu"), ("cpu", "cuda")]:
        result = penstock.run(two_pipelines(penstock, provider=provider), device=device)
        assert result.status != 0
        assert f'stage infer: its provider is "{provider}", which needs' in result.log


def test_where_the_library_is_looked_for(penstock):
    def finding(binary=BINARY):
        report = subprocess.check_output(
            [binary, "doctor"], env=penstock.env, text=True, timeout=PATIENCE_S
        )
        return next(line for line in report.splitlines() if "ONNX Runtime:" in line)

    library = finding().split(", ", 1)[1]
    if "/" not in library or BINARY.read_bytes()[:2] == b"#!":
        pytest.skip("the library is the system's, or the program is a bundle's")
    own = penstock.folder / "my own"
    (own / "lib").mkdir(parents=True)
    penstock.env["ONNXRUNTIME_ROOT"] = str(own)
    assert f"missing  ONNX Runtime: ONNXRUNTIME_ROOT is {own}, but" in finding()
    stages = [preprocess(), infer(constant(penstock.folder / "m.onnx", out=[1])), RAW]
    assert "there is no libonnxruntime.so" in refusal(penstock, stages)
    sources = {"a": {"type": "video", "launch": ball(2)}}
    assert len(analyse(penstock, sources, [preprocess(), {"type": "image_stats"}])["a"]) == 2

    (own / "lib" / "libonnxruntime.so.1.2").symlink_to(library)
    assert f"{own}/lib/libonnxruntime.so.1.2" in finding()

    del penstock.env["ONNXRUNTIME_ROOT"]
    for folder in ("bin", "lib/penstock"):
        (own / folder).mkdir()
    (own / "lib" / "penstock" / "libonnxruntime.so.1").symlink_to(library)
    assert f"{own}/lib/penstock/libonnxruntime.so.1" in finding(shutil.copy(BINARY, own / "bin"))
