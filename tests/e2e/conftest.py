import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("broker", "building", "harness", "cameras", "clips", "footage")

from broker import broker, make_broker  # noqa: E402, F401
from cameras import python  # noqa: E402
from harness import BUNDLE, Penstock  # noqa: E402


@pytest.fixture
def penstock(tmp_path):
    driver = Penstock(tmp_path)
    yield driver
    driver.close()


@pytest.fixture(scope="session")
def doctor_report(tmp_path_factory):
    return Penstock(tmp_path_factory.mktemp("doctor")).call("doctor").ok().out


@pytest.fixture(scope="session")
def has_gpu(doctor_report):
    return bool(re.search(r"^ +ok +cuda:0", doctor_report, re.MULTILINE))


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
def rtsp_server_installed():
    probe = [*python(), "-c", "import rtsp_server"]
    done = subprocess.run(probe, cwd=Path(__file__).parent, stderr=subprocess.PIPE, check=False)
    if done.returncode:
        assert not BUNDLE, done.stderr.decode()
        pytest.skip("needs libgstrtspserver-1.0-0")


@pytest.fixture
def own(rtsp_server_installed):
    """Closes a camera when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda camera: stack.enter_context(contextlib.closing(camera))
