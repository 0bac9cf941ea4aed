"""The installed program, its Debian package, and plugins built against them."""

import os
import re
import shutil
from pathlib import Path

import harness
import numpy as np
import pytest
from building import NVCC, call, compile_library, installed, with_plugins
from harness import (
    BINARY,
    BUNDLE,
    ROOT,
    ball,
    motion,
    parse_records,
    select,
    source,
    write_clip,
)
from scipy import ndimage

IS_BUILD = (BINARY.parent / "CPackConfig.cmake").exists()
pytestmark = pytest.mark.skipif(not (IS_BUILD or BUNDLE), reason="neither a build nor a bundle")

HOST_PLUGIN = """
#include "pipeline/api/plugin.hpp"
using namespace penstock;
struct Own : HostStage {
  Shape output() const override { return {}; }
  void process(const Input&, Emitter& emit) const override { emit.record().add("own", true); }
};
PENSTOCK_PLUGIN(registry) {
  registry.add(StageType{.name = NAME, .takes = {Kind::objects},
                         .make = [](const Setting&, auto) { return std::make_unique<Own>(); }});
}
"""


def from_package(folder, prefix):
    call("cpack", "--config", BINARY.parent / "CPackConfig.cmake", "-B", folder)
    [package] = folder.glob("penstock_*.deb")
    depends = set(re.findall(r"[\w.+-]+", call("dpkg-deb", "--field", package, "Depends")))
    # What a build from source gets for run time is loaded later, unseen by dpkg-shlibdeps.
    script = '. "$0"; echo "${build_packages[@]}"'
    for_source = call("bash", "-c", script, ROOT / "scripts/common.sh").split()
    for_building = re.compile(r"g\+\+|c?make|ninja-build|pkgconf|file|.*-dev|.*-tools")
    assert {name for name in for_source if not for_building.fullmatch(name)} < depends
    assert "libgstreamer1.0-0" in depends
    call("dpkg-deb", "--extract", package, folder / "root")
    (folder / "root/usr").rename(prefix)


def from_clone(folder, prefix):
    """Only the long run compiles it. The short one lends it the program."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is no git checkout")
    call("git", "clone", "--depth", "1", ROOT.as_uri(), folder)
    build = folder / "build"
    configure = ["cmake", "-S", folder, "-B", build, "-GNinja", "-DPENSTOCK_CUDA=OFF"]
    if os.environ.get("PENSTOCK_LONG_TESTS"):
        call(*configure)
        call("cmake", "--build", build, "--target", "penstock", timeout=3600)
    else:
        # CMake would not find the paths of its own build in that program.
        call(*configure, "-DCMAKE_SKIP_RPATH=ON")
        shutil.copy(BINARY, build)
    call("cmake", "--install", build, "--prefix", prefix)


def build_example(prefix, folder, *options):
    example = shutil.copytree(prefix / "share/penstock/examples/edges", folder / "edges")
    call("cmake", "-S", example, "-B", example / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    assert " -O3 " in call("cmake", "--build", example / "build", "--verbose")
    return example


def check_edges(penstock, device):
    """Returns the configuration and the `data` of its records, in which each frame differs."""
    width, height, gains = 67, 45, {"plain": 0.25, "faint": 0.125}
    pictures = np.random.default_rng(1).integers(0, 256, (40, height, width), dtype=np.uint8)
    # GStreamer's rows are a multiple of 4 bytes.
    (penstock.folder / "grey").write_bytes(np.pad(pictures, [(0, 0), (0, 0), (0, 1)]).tobytes())
    launch = f"filesrc location={penstock.folder}/grey"
    launch += f" ! rawvideoparse format=gray8 width={width} height={height}"
    config = (
        with_plugins("edges/build")
        + source("plain", launch=launch)
        + source("faint", launch=launch)
        + f"""
[sources.faint.stages.edges]
gain = {gains["faint"]}
[pipelines.main]
stages = [
  {{ type = "preprocess", width = {width}, height = {height}, color = "gray" }},
  {{ type = "edges" }},
  {{ type = "image_stats" }},
]
"""
    )
    records = penstock.run(config, device=device).ok().records
    found = {}
    for name, gain in gains.items():
        found[name] = [each["data"] for each in select(records, source=name, stage="image_stats")]
        for picture, data in zip(pictures * 1.0, found[name], strict=True):
            strength = np.hypot(*(ndimage.sobel(picture, axis, mode="nearest") for axis in (0, 1)))
            expected = np.minimum(gain * strength, 255).astype(np.uint8).mean()
            assert data["mean"] == [pytest.approx(expected, abs=0.01)]
    return config, found


@pytest.mark.skipif(not IS_BUILD, reason="the program is in no build tree")
def test_a_package_does_not_need_the_libraries_of_a_gpu_provider(tmp_path):
    folder = tmp_path / "runtime"
    compile_library(tmp_path / "libabsent.so", "void absent() {}", "-Wl,-soname,libabsent.so.1")
    needs_absent = ["-Wl,--no-as-needed", f"-L{tmp_path}", "-labsent"]
    compile_library(folder / "libonnxruntime_providers_tensorrt.so", "", *needs_absent)
    compile_library(folder / "libother.so", "void other() { throw 1; }")
    only_these = [
        "-D",
        "CPACK_INSTALL_CMAKE_PROJECTS=",
        "-D",
        f"CPACK_INSTALLED_DIRECTORIES={folder};lib",
    ]
    call("cpack", "--config", BINARY.parent / "CPackConfig.cmake", "-B", tmp_path, *only_these)
    [package] = tmp_path.glob("penstock_*.deb")
    assert "libonnxruntime_providers_tensorrt.so" in call("dpkg-deb", "--contents", package)
    assert "libstdc++6" in call("dpkg-deb", "--field", package, "Depends")


SLOW_THREADS = """
import pathlib, time
from asyncio import BaseEventLoop

def wake_and_linger(*arguments, wake=BaseEventLoop.call_soon_threadsafe, sleep=time.sleep, **more):
    pathlib.Path(__file__).with_name("lingered").touch()
    handle = wake(*arguments, **more)
    for _ in range(400):
        sleep(0.0005)
    return handle

BaseEventLoop.call_soon_threadsafe = wake_and_linger
"""


@pytest.mark.skipif(not IS_BUILD, reason="the program is in no build tree")
@pytest.mark.skipif("ONNXRUNTIME_ROOT" in os.environ, reason="no headers may need fetching")
def test_headers_are_fetched_on_a_machine_so_busy_that_threads_outlast_python(tmp_path):
    env = os.environ | {"PYTHONUSERBASE": str(tmp_path / "python")}
    site = Path(call("/usr/bin/python3", "-m", "site", "--user-site", env=env).strip())
    site.mkdir(parents=True)
    (site / "usercustomize.py").write_text(SLOW_THREADS)
    call(ROOT / "scripts/fetch-onnxruntime", "--headers", tmp_path, env=env)
    assert (site / "lingered").exists()
    assert (tmp_path / "onnxruntime-headers/onnxruntime_cxx_api.h").exists()


@pytest.mark.skipif(not IS_BUILD, reason="the program is in no build tree")
@pytest.mark.parametrize("install", [from_package, from_clone])
def test_an_install_runs_and_a_plugin_builds_against_it(penstock, tmp_path, monkeypatch, install):
    prefix = tmp_path / "a prefix"
    install(tmp_path / "origin", prefix)
    shutil.rmtree(tmp_path / "origin")
    monkeypatch.setattr(harness, "BINARY", prefix / "bin" / "penstock")
    monkeypatch.chdir(tmp_path)
    assert "is valid" in penstock.call("validate", prefix / "share/penstock/config/demo.toml").out
    call("ffmpeg", "-i", write_clip(tmp_path / "clip.y4m", frames=50), "clip.mp4")
    penstock.env["PENSTOCK_URI"] = str(tmp_path / "clip.mp4")
    config = prefix / "share/penstock/config/video.toml"
    records = penstock.call("run", config, "--listen", "").ok().records
    assert any(len(each["data"].get("objects", [])) == 2 for each in records)

    # One with nvcc, if there is one, and one without.
    with_nvcc = install is from_package
    example = build_example(prefix, tmp_path, *([] if with_nvcc else ["-DCMAKE_CUDA_COMPILER=OFF"]))
    has_kernel = b".nv_fatbin" in (example / "build/libedges.so").read_bytes()
    assert has_kernel == bool(with_nvcc and NVCC)
    records = penstock.call("run", example / "edges.toml", "--device", "cpu").ok().records
    assert len(select(records, stage="image_stats")) == 10
    assert "gain" in penstock.call("types", "--plugin-dir", example / "build", "edges").ok().out
    assert "stage edges" in penstock.call("doctor", "--plugin-dir", example / "build").ok().out
    config, _ = check_edges(penstock, "cpu")

    shutil.copy(example / "build" / "libedges.so", example / "build" / "twin.so")
    twice = penstock.run(config)
    assert twice.status == 2
    assert "twin.so" in twice.log
    assert "edges" in twice.log.partition("twin.so")[2]


def test_the_example_gives_the_same_on_both_devices(penstock, tmp_path, monkeypatch, gpu):
    prefix = installed(tmp_path / "prefix")
    monkeypatch.setattr(harness, "BINARY", prefix / "bin/penstock")
    example = build_example(prefix, tmp_path)
    (_, on_cpu), (_, on_gpu) = (check_edges(penstock, device) for device in ("cpu", gpu))
    for name in on_cpu:
        for ours, theirs in zip(on_gpu[name], on_cpu[name], strict=True):
            assert ours == {key: pytest.approx(value, rel=1e-4) for key, value in theirs.items()}
    result = penstock.call("run", example / "edges.toml", "--device", gpu).ok()
    assert len(select(result.records, stage="image_stats")) == 10


def test_a_plugin_needs_a_name_of_its_own(penstock, tmp_path, monkeypatch):
    prefix = installed(tmp_path / "prefix")
    monkeypatch.setattr(harness, "BINARY", prefix / "bin/penstock")
    headers = f"-I{prefix}/include/penstock"
    compile_library(tmp_path / "mine/own.so", HOST_PLUGIN, headers, '-DNAME="own"')
    (tmp_path / "mine/same.so").symlink_to("own.so")
    (tmp_path / "mine/._own.so").write_text("left by a copy from macOS")
    config = (
        with_plugins("mine")
        + source("a", uri=str(write_clip(tmp_path / "a.y4m", frames=3)))
        + motion()
        + '[[pipelines.main.stages]]\ntype = "own"\n'
        # It declares no fields, so any may be asked for.
        + '[sinks.out]\ntype = "jsonl"\nwhere = { data.own = true }\n'
    )
    result = penstock.run(config).ok()
    assert [each["data"] for each in select(result.records, stage="own")] == [{"own": True}] * 3

    # Relative paths in a pipe start at the working directory.
    piped = call(harness.BINARY, "run", "/dev/stdin", "--listen", "", input=config, cwd=tmp_path)
    assert len(select(parse_records(piped), stage="own", data={"own": True})) == 3

    compile_library(tmp_path / "mine/taken.so", HOST_PLUGIN, headers, '-DNAME="trigger"')
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    assert 'taken.so: its stage type "trigger" has the name of a built-in one' in result.log


ENTRY = 'extern "C" void penstock_add_types() { __builtin_trap(); }\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("int other;", "it has no PENSTOCK_PLUGIN"),
        (ENTRY + "unsigned penstock_version[] = {99, 0};", "built for plugin interface 99"),
        (ENTRY + "unsigned penstock_version[] = {6, 0};", "other sizes than ours"),
        ("void gone(); void f() { gone(); }", "undefined symbol"),
        (None, "No such file or directory"),
    ],
)
def test_a_library_that_does_not_fit_is_refused_with_the_cause(penstock, tmp_path, text, cause):
    if text:
        compile_library(tmp_path / "mine/bad.so", text)
    config = with_plugins("mine") + source("a", launch=ball(1)) + motion()
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    [line] = result.log.splitlines()
    assert ":2: service.plugin_dirs: " in line
    assert cause in line
