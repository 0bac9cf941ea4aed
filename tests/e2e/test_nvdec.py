"""Hardware decoding gives what software does. These need a GPU."""

import numpy as np
import pytest
from cameras import gst_launch, picture, sources
from harness import select
from test_formats import FILES, pictures

# Every GPU from Turing on has the codecs of the rest.
BY_HARDWARE = sorted(FILES.keys() - {"bbb_176x144_128kbps_15fps_h263.3gp", "sample_av1.mp4"})
# The bundle's decoders for these are exact too.
EXACT = [name for name in BY_HARDWARE if "vp" in name]


def run(penstock, gpu, **keys):
    config = '[service]\nlog_level = "debug"\n' + sources(cam=keys)
    result = penstock.run(config, device=gpu).ok()
    assert not [each for each in result.records if each["data"].get("event") == "gap"]
    return result


@pytest.mark.parametrize("name", BY_HARDWARE)
def test_real_files_give_their_frames_size_and_colour(penstock, gpu, data, name):
    count, width, height, mean = FILES[name]
    result = run(penstock, gpu, uri=f"{data}/formats/{name}", decode="hardware")
    assert "decoded by nv" in result.log
    found = pictures(result, "cam")
    assert (len(found), found[0]["width"], found[0]["height"]) == (count, width, height)
    assert found[0]["mean"] == pytest.approx(mean, abs=3)
    pts = [each["pts"] for each in select(result.records, stage="image_stats")]
    assert min(np.diff(pts)) > 0


@pytest.mark.parametrize("name", EXACT)
def test_every_frame_is_that_of_software(penstock, gpu, data, name):
    def frames(decode):
        result = run(penstock, gpu, uri=f"{data}/formats/{name}", decode=decode)
        return np.array(
            [
                [each["pts"], each["data"]["width"], each["data"]["height"], *each["data"]["mean"]]
                for each in select(result.records, stage="image_stats")
            ]
        )

    assert frames("auto") == pytest.approx(frames("software"), abs=0.05)


def test_a_picture_too_small_for_the_gpu_is_decoded_in_software_or_refused(penstock, gpu):
    path = penstock.folder / "small.webm"
    small = picture(frames=5, size=(32, 32), live=False)
    gst_launch(f"{small} ! vp9enc ! webmmux ! filesink location={path}")
    result = run(penstock, gpu, uri=str(path))
    assert len(pictures(result, "cam")) == 5
    assert "decoding in software, since NVDEC does not take video/x-vp9" in result.log
    refused = penstock.run(sources(cam={"uri": str(path), "decode": "hardware"}), device=gpu)
    assert 'unsupported: decode is "hardware", but NVDEC does not take' in refused.log
