import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("broker", "harness", "cameras", "clips", "footage")

from broker import broker, make_broker  # noqa: E402, F401
from harness import BINARY, Penstock  # noqa: E402


@pytest.fixture
def penstock(tmp_path):
    driver = Penstock(tmp_path)
    yield driver
    driver.close()


@pytest.fixture(scope="session")
def has_gpu(tmp_path_factory):
    report = Penstock(tmp_path_factory.mktemp("doctor")).call("doctor").ok().out
    return bool(re.search(r"^ +ok +cuda:0", report, re.MULTILINE))


@pytest.fixture(scope="session")
def gpu(has_gpu):
    if not has_gpu:
        if os.environ.get("PENSTOCK_REQUIRE_GPU"):
            pytest.fail("PENSTOCK_REQUIRE_GPU is set, and there is no GPU")
        pytest.skip("no GPU")
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("PENSTOCK_TEST_DATA"):
        pytest.skip("PENSTOCK_TEST_DATA is not set")
    return Path(os.environ["PENSTOCK_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def whole_gstreamer():
    if (BINARY.parents[1] / "libexec/environment.sh").exists():
        pytest.skip("a bundle has no libav, HTTP, SRT or TLS")


@pytest.fixture(scope="session")
def rtsp_server_installed():
    probe = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False).returncode:
        pytest.skip("needs python3-gi and gir1.2-gst-rtsp-server-1.0")


@pytest.fixture
def own(rtsp_server_installed):
    """Closes a camera when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda camera: stack.enter_context(contextlib.closing(camera))
