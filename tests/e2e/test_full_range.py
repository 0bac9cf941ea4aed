"""A stream that declares the full range of levels, and nothing else of its colours, is read so by
every decoder. Only libav's do that by themselves."""

import subprocess

import pytest
from cameras import gst_launch, sources
from harness import select

# Read as limited, a full-range 40 would be 28. Read as full, a limited one would be 40.
LUMA = 40
LEVEL = {"full": LUMA, "limited": (LUMA - 16) * 255 / 219}


def write_grey(path):
    path.write_bytes((bytes([LUMA]) * 320 * 200 + bytes([128]) * 320 * 100) * 8)
    return path


def check_levels(result, names):
    for name in names:
        means = [
            r["data"]["mean"] for r in select(result.records, source=name, stage="image_stats")
        ]
        assert means, name
        for mean in means:
            assert mean == pytest.approx([LEVEL[name.split("-")[0]]] * 3, abs=2), name


def test_the_decoder_of_the_device(penstock, device):
    raw = write_grey(penstock.folder / "grey.yuv")
    stream = gst_launch(
        f"filesrc location={raw} ! rawvideoparse width=320 height=200 ! x264enc"
        " ! video/x-h264,stream-format=byte-stream,profile=baseline ! fdsink"
    )
    # x264enc always names its colours: a bit for the range, one that says so, and a byte thrice.
    bits, named = "".join(f"{byte:08b}" for byte in stream), "01" + "00000110" * 3
    assert bits.count(named) == 1
    tables = {}
    for levels, flag in {"full": "1", "limited": "0"}.items():
        edited = int(bits.replace(named, flag + "0"), 2).to_bytes(len(stream) - 3)
        (penstock.folder / f"{levels}.h264").write_bytes(edited)
        tables[levels] = {"uri": f"{levels}.h264"}
    check_levels(penstock.run(sources(**tables), device=device).ok(), tables)


def test_headers_with_optional_parts(penstock):
    raw = write_grey(penstock.folder / "grey.yuv")
    h264, h265 = "h264parse ! openh264dec", "h265parse ! libde265dec"
    lists = ",".join(map(str, range(10, 26)))
    variants = {
        "plain.h264": (h264, "libx264 -profile:v baseline"),
        "lists.h264": (h264, f"libx264 -x264-params cqm4={lists}:sar=100/99:overscan=show"),
        "plain.hevc": (h265, "libx265 -x265-params log-level=none"),
        "layers.hevc": (
            h265,
            "libx265 -x265-params log-level=none:temporal-layers=1:scaling-list=default",
        ),
        "boxed.mp4": (f"qtdemux ! {h265}", "libx265 -x265-params log-level=none"),
    }
    tables = {}
    for levels, tag in {"full": "pc", "limited": "tv"}.items():
        for name, (decoder, encoder) in variants.items():
            path = penstock.folder / f"{levels}-{name}"
            source = f"-v error -s 320x200 -color_range {tag} -i {raw}"
            subprocess.run(["ffmpeg", *source.split(), "-c:v", *encoder.split(), path], check=True)
            tables[path.name] = {"launch": f"filesrc location={path} ! {decoder}"}
    check_levels(penstock.run(sources(**tables)).ok(), tables)
