"""Each folder includes only what the table in docs/architecture.md allows it."""

import re

import pytest
from harness import ROOT

SERVICE_LIBRARIES = ("CLI/", "toml++/", "prometheus/", "microhttpd")
PLUGIN_LIBRARIES = (
    "gst/",
    "gio/",
    "mosquitto",
    "sqlite3",
    "turbojpeg",
    "libav",
    "libsw",
    "ffnvcodec/",
    "nvjpeg",
)
# Our own headers that it may include, and the libraries that it may not.
LAYERS = {
    "kernels": (("kernels/",), (*SERVICE_LIBRARIES, *PLUGIN_LIBRARIES, "nlohmann/")),
    "pipeline/api": (("pipeline/api/",), ("cuda", "nvtx")),
    "pipeline": (("pipeline/",), (*SERVICE_LIBRARIES, *PLUGIN_LIBRARIES, "nlohmann/", "opencv2/")),
    "plugins": (("plugins/", "pipeline/api/", "kernels/"), SERVICE_LIBRARIES),
    "service": (("service/", "pipeline/"), (*PLUGIN_LIBRARIES, "opencv2/", "cuda")),
    "examples": (("pipeline/api/",), ()),
}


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
