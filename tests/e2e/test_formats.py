"""Pictures of every kind come out upright, and in their own colours."""

import numpy as np
import pytest
from cameras import gst_launch, sources
from footage import film, needs_ffmpeg
from harness import ROOT, select
from scipy.ndimage import gaussian_filter

# Frames, and the upright size and mean colour of the first, by FFmpeg.
FILES = {
    "bbb_176x144_128kbps_15fps_h263.3gp": (15, 176, 144, [94.3, 107.4, 54.6]),
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4": (120, 800, 640, [145.6, 135.0, 78.4]),
    "bear-vp9-odd-dimensions.webm": (30, 161, 121, [143.8, 149.2, 148.3]),
    "bt601.mov": (30, 640, 428, [152.2, 146.8, 147.9]),
    "h265_bframes.mp4": (30, 854, 480, [0.0, 0.0, 0.0]),
    "resolution_change_500frames-vp9.ivf": (500, 640, 360, [127.6, 127.7, 127.8]),
    "roadtrip-vp92-10bit.webm": (72, 426, 240, [86.0, 89.6, 87.7]),
    "sample.flv": (30, 1080, 720, [152.7, 147.3, 147.8]),
    "sample_android_slow_motion.mp4": (7, 1280, 720, [87.0, 97.6, 81.8]),
    "sample_av1.mp4": (30, 1080, 720, [152.8, 147.4, 147.9]),
    "sample_h262_mpeg_audio.ts": (3, 640, 426, [153.1, 147.0, 148.4]),
    "sample_h265.ts": (30, 854, 480, [0.0, 0.0, 0.0]),
    "sample_rotate_and_reflect.mp4": (30, 720, 1080, [152.7, 147.3, 147.8]),
    "test-25fps-interlaced.h264": (250, 320, 240, [57.4, 57.4, 57.4]),
    "test-25fps.h264": (250, 320, 240, [57.4, 57.3, 57.4]),
    "test-25fps.vp8": (250, 320, 240, [57.4, 57.4, 57.4]),
}
COLOUR = [200, 60, 110]
WEIGHTS = {"bt601": (4, 0.299, 0.114), "bt709": (3, 0.2126, 0.0722), "bt2020": (6, 0.2627, 0.0593)}


def pictures(result, name):
    return [record["data"] for record in select(result.records, source=name, stage="image_stats")]


def test_real_files_give_their_frames_size_and_colour(penstock, device, data):
    assert {path.name for path in (data / "formats").iterdir()} == {*FILES, "sample_audio_only.mp4"}
    result = penstock.run(sources(all={"uri": f"{data}/formats/*"}), device=device)
    for name, (count, width, height, mean) in FILES.items():
        found = pictures(result, f"all/{name}")
        assert (len(found), found[0]["width"], found[0]["height"]) == (count, width, height), name
        assert found[0]["mean"] == pytest.approx(mean, abs=3), name
    assert not [record for record in result.records if record["data"].get("event") == "gap"]
    assert '"all/sample_audio_only.mp4": unsupported: the input has no video' in result.log
    assert "17 sources, 1 failed" in result.log


@needs_ffmpeg
@pytest.mark.parametrize("name", ["hev1.mp4", "hvc1.mp4", "a.mkv", "a.ts"])
def test_h265_from_ffmpeg_gives_every_frame(penstock, name):
    codec = "libx265 -x265-params log-level=none" + " -tag:v hvc1" * (name == "hvc1.mp4")
    film(penstock.folder / name, seconds=2, flashes=[0, 1.1], codec=codec)
    found = pictures(penstock.run(sources(cam={"uri": name})).ok(), "cam")
    assert [each["mean"][0] > 130 for each in found] == [n in (0, 11) for n in range(20)]


def yuv_of(matrix, full, bits):
    _, red, blue = WEIGHTS[matrix]
    r, g, b = np.array(COLOUR) / 255
    y = red * r + (1 - red - blue) * g + blue * b
    values = np.array([y, (b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)])
    if full:
        return np.round(values * (2**bits - 1) + np.array([0, 1, 1]) * 2 ** (bits - 1))
    return np.round((values * [219, 224, 224] + [16, 128, 128]) * 2 ** (bits - 8))


def raw_picture(layout, matrix, full):
    """Of 32 by 16 pixels."""
    y, u, v = yuv_of(matrix, full, 10 if "10" in layout else 8)
    chroma = {"i420": 128, "y42b": 256, "y444": 512, "i420-10le": 128, "y444-10le": 512}
    if layout == "yuy2":
        values = [y, u, y, v] * 256
    elif layout == "nv12":
        values = [y] * 512 + [u, v] * 128
    else:
        values = [y] * 512 + [u] * chroma[layout] + [v] * chroma[layout]
    return np.array(values, "<u2" if "10" in layout else "u1").tobytes()


def test_each_matrix_range_and_layout_gives_the_same_colour(penstock, device):
    tables = {}
    for layout in ["i420", "nv12", "y42b", "y444", "yuy2", "i420-10le", "y444-10le"]:
        for matrix, (number, _, _) in WEIGHTS.items():
            for full in [False, True]:
                path = penstock.folder / f"{layout}-{matrix}-{full}"
                path.write_bytes(raw_picture(layout, matrix, full))
                tables[path.name] = {
                    "launch": f"filesrc location={path} ! rawvideoparse width=32 height=16"
                    f" format={layout} colorimetry={1 if full else 2}:{number}:5:1"
                }
    result = penstock.run(sources(**tables), device=device).ok()
    for name in tables:
        assert pictures(result, name)[0]["mean"] == pytest.approx(COLOUR, abs=2), name


def test_odd_shapes_keep_their_stored_size(penstock, device):
    def solid(width, height, caps="format=I420", then=""):
        colour = "0xff" + bytes(COLOUR).hex()
        return (
            f"videotestsrc pattern=solid-color foreground-color={colour} num-buffers=2"
            f" ! video/x-raw,width={width},height={height},colorimetry=bt709,{caps} {then}"
        )

    encoded = "! x264enc speed-preset=ultrafast {} ! h264parse"
    shapes = {
        "dot": (1, 1),
        "padded": (33, 17, "format=NV12"),
        "packed": (34, 17, "format=YUY2"),
        "wide-pixels": (720, 576, "format=I420,pixel-aspect-ratio=64/45", encoded.format("")),
        "interlaced": (
            320,
            240,
            "format=I420,interlace-mode=interleaved",
            encoded.format("interlaced=true"),
        ),
        "deep": (160, 120, "format=I422_10LE", encoded.format("")),
        "8k": (7680, 4320),
        "longest": (8192, 2),
    }
    tables = {name: {"launch": solid(*shape)} for name, shape in shapes.items()}
    result = penstock.run(sources(**tables), device=device).ok()
    for name, shape in shapes.items():
        first, _ = pictures(result, name)
        assert (first["width"], first["height"]) == shape[:2], name
        assert first["mean"] == pytest.approx(COLOUR, abs=3), name


def test_a_compressed_picture_past_the_limit_is_refused_before_it_is_decoded(penstock):
    wide = "videotestsrc num-buffers=1 ! video/x-raw,format=I420,width=8208,height=16"
    gst_launch(f"{wide} ! x264enc ! mp4mux ! filesink location={penstock.folder}/wide.mp4")
    result = penstock.run(sources(cam={"uri": "wide.mp4"}))
    assert "unsupported: the picture is 8208×16; the limit is 8192 a side" in result.log


def test_the_tamper_example_tells_frozen_black_and_blurred_apart(penstock, device):
    random = np.random.default_rng(0)
    scene = np.kron(random.integers(40, 200, (18, 32)), np.ones((10, 10)))
    parts = [("", scene, 1), ("frozen", scene, 0), ("", scene, 1), ("black", scene * 0 + 19, 1)]
    parts += [("", scene, 1), ("blurred", gaussian_filter(scene, 5), 0.4), ("", scene, 1)]
    path = penstock.folder / "camera.y4m"
    with path.open("wb") as file:
        file.write(b"YUV4MPEG2 W320 H180 F2:1 Ip A1:1 C420\n")
        for _, luma, noise in parts:
            for _ in range(2 * 20):
                noisy = np.round(luma + random.normal(0, noise, luma.shape)).astype(np.uint8)
                file.write(b"FRAME\n" + noisy.tobytes() + bytes([128]) * (2 * 160 * 90))
    penstock.env["PENSTOCK_URI"] = str(path)
    result = penstock.run((ROOT / "config/tamper.toml").read_text(), device=device).ok()
    alarms = [
        (each["data"]["rule"], each["data"]["event"], each["pts"])
        for each in select(result.records, stage="trigger")
    ]
    assert alarms == [
        ("frozen", "start", 35.5),
        ("frozen", "end", 40),
        ("black", "start", 65),
        ("black", "end", 80),
        ("blurred", "start", 110),
        ("blurred", "end", 120),
    ]
