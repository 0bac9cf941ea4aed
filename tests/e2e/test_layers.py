"""Each folder includes only what the table in docs/architecture.md allows it."""

import re

import pytest
from harness import ROOT

SERVICE_LIBRARIES = ("CLI/", "toml++/", "prometheus/", "microhttpd")
PLUGIN_LIBRARIES = (
    "gst/",
    "gio/",
    "mosquitto",
    "curl/",
    "librdkafka/",
    "turbojpeg",
    "csv.h",
    "pcap/",
    "libav",
    "libsw",
    "ffnvcodec/",
    "nvjpeg",
    "cudnn",
    "onnx",
)
SHARED_LIBRARIES = ("nlohmann/", "sqlite3")
# Our own headers that it may include, and the libraries that it may not.
LAYERS = {
    "kernels": (("kernels/",), (*SERVICE_LIBRARIES, *PLUGIN_LIBRARIES, *SHARED_LIBRARIES)),
    "pipeline/api": (("pipeline/api/",), ("cuda", "nvtx")),
    "pipeline": (
        ("pipeline/",),
        (*SERVICE_LIBRARIES, *PLUGIN_LIBRARIES, *SHARED_LIBRARIES, "opencv2/"),
    ),
    "plugins": (("plugins/", "pipeline/api/", "kernels/"), SERVICE_LIBRARIES),
    "service": (("service/", "pipeline/"), (*PLUGIN_LIBRARIES, "opencv2/", "cuda")),
    "examples": (("pipeline/api/",), ()),
}
# Each of these may include only itself and those before it.
PIPELINE = (
    "api",
    "device",
    "memory",
    "plan",
    "timeline",
    "intake",
    "schedule",
    "deliver",
    "runtime",
)
for place, folder in enumerate(PIPELINE[1:], 2):
    LAYERS[f"pipeline/{folder}"] = (tuple(f"pipeline/{each}/" for each in PIPELINE[:place]), ())


@pytest.mark.skipif(not (ROOT / "pipeline").exists(), reason="no source tree")
def test_each_folder_of_the_pipeline_has_its_place():
    assert {path.name for path in (ROOT / "pipeline").iterdir() if path.is_dir()} == set(PIPELINE)


@pytest.mark.skipif(not (ROOT / "pipeline").exists(), reason="no source tree")
@pytest.mark.parametrize("layer", LAYERS)
def test_includes(layer):
    ours, foreign = LAYERS[layer]
    includes = [
        (str(path.relative_to(ROOT)), bracket, name)
        for path in (ROOT / layer).rglob("*")
        if path.suffix in (".cpp", ".hpp", ".cu") and "build" not in path.relative_to(ROOT).parts
        for bracket, name in re.findall(r'^#include (["<])(.*?)[">]', path.read_text(), re.M)
    ]
    assert includes
    assert not [
        (file, name)
        for file, bracket, name in includes
        if (name.startswith(foreign) if bracket == "<" else not name.startswith(ours))
    ]
