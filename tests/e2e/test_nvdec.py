"""Hardware decoding gives what software does. These need a GPU. They share one run."""

import numpy as np
import pytest
from cameras import gst_launch, picture, sources
from harness import Penstock, select
from test_formats import FILES, pictures

# No GPU has H.263, not all have AV1, and NVDEC takes VP9 from 128 rows up.
LACKING = {"bbb_176x144_128kbps_15fps_h263.3gp", "sample_av1.mp4", "bear-vp9-odd-dimensions.webm"}
BY_HARDWARE = sorted(FILES.keys() - LACKING)
# MPEG-2 leaves its rounding to the decoder.
EXACT = [name for name in FILES if "h262" not in name]
pytestmark = pytest.mark.xdist_group("nvdec")


@pytest.fixture(scope="module")
def result(tmp_path_factory, gpu, data):
    penstock = Penstock(tmp_path_factory.mktemp("nvdec"))
    small = picture(frames=5, size=(32, 32), live=False)
    gst_launch(f"{small} ! vp9enc ! webmmux ! filesink location={penstock.folder}/small.webm")
    tables = {
        f"{decode}-{name}": {"uri": f"{data}/formats/{name}", "decode": decode}
        for decode, names in {"hardware": BY_HARDWARE, "auto": EXACT, "software": EXACT}.items()
        for name in names
    }
    tables |= {f"{how}-small": {"uri": "small.webm", "decode": how} for how in ["auto", "hardware"]}
    return penstock.run('[service]\nlog_level = "debug"\n' + sources(**tables), device=gpu)


def logged(result, source):
    return "\n".join(line for line in result.log.splitlines() if f'"{source}"' in line)


@pytest.mark.parametrize("name", BY_HARDWARE)
def test_real_files_give_their_frames_size_and_colour(result, name):
    count, width, height, mean = FILES[name]
    source = f"hardware-{name}"
    assert "decoded by nv" in logged(result, source)
    found = pictures(result, source)
    assert (len(found), found[0]["width"], found[0]["height"]) == (count, width, height)
    assert found[0]["mean"] == pytest.approx(mean, abs=3)
    records = select(result.records, source=source)
    assert not [each for each in records if each["data"].get("event") == "gap"]
    assert min(np.diff([each["pts"] for each in select(records, stage="image_stats")])) > 0


@pytest.mark.parametrize("name", EXACT)
def test_every_frame_is_that_of_software(result, name):
    def frames(decode):
        records = select(result.records, source=f"{decode}-{name}", stage="image_stats")
        return np.array([[r["pts"], r["data"]["width"], *r["data"]["mean"]] for r in records])

    assert len(frames("auto")) == FILES[name][0]
    assert frames("auto") == pytest.approx(frames("software"), abs=0.05)


def test_a_picture_too_small_for_the_gpu_is_decoded_in_software_or_refused(result):
    reason = "NVDEC does not take vp9 of 32×32, 8-bit 4:2:0"
    assert len(pictures(result, "auto-small")) == 5
    assert f"decoding in software, since {reason}" in logged(result, "auto-small")
    assert f'unsupported: decode is "hardware", but {reason}' in logged(result, "hardware-small")
