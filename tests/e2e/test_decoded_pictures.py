"""What shows a decoded frame shows the right one, wherever the decoder left it. Unlike the sinks'
own tests, these need no FFmpeg, so they run from a bundle."""

import numpy as np
import pytest
from cameras import gst_launch, h264, sources
from clips import FLASH, START, clips, sinks
from harness import select, source
from web import fetch

# Neither is a multiple of 16, so the decoder's pictures are padded.
WIDTH, HEIGHT, FRAMES, FLASH_AT = 360, 200, 60, 35
CHROMA = (100, 150)


def lumas():
    """Blocks of 40 pixels, which differ in each frame. One frame is bright."""
    blocks = np.random.default_rng(0).integers(40, 120, (FRAMES, HEIGHT // 40, WIDTH // 40))
    blocks[FLASH_AT] += 90
    return blocks


def middles(planes):
    return planes[..., 20::40, 20::40].astype(int)


@pytest.fixture
def film(penstock):
    """H.264 at 10 frames a second, with a keyframe each second."""
    chroma = np.repeat(np.uint8(CHROMA), WIDTH * HEIGHT // 4).tobytes()
    planes = lumas().astype(np.uint8).repeat(40, 1).repeat(40, 2)
    raw, path = penstock.folder / "film.yuv", penstock.folder / "film.mp4"
    raw.write_bytes(b"".join(plane.tobytes() + chroma for plane in planes))
    gst_launch(
        f"filesrc location={raw} ! rawvideoparse width={WIDTH} height={HEIGHT} framerate=10/1"
        " ! x264enc speed-preset=ultrafast key-int-max=10 pass=quant quantizer=10"
        f" ! h264parse ! mp4mux ! filesink location={path}"
    )
    return str(path)


def decoded(path):
    """The luma of each block of each frame, and the median chroma."""
    software = "qtdemux ! h264parse ! openh264dec ! video/x-raw,format=I420"
    data = gst_launch(f"filesrc location={path} ! {software} ! fdsink")
    frames = np.frombuffer(data, np.uint8).reshape(-1, WIDTH * HEIGHT * 3 // 2)
    luma, chroma = np.split(frames, [WIDTH * HEIGHT], axis=1)
    return middles(luma.reshape(-1, HEIGHT, WIDTH)), np.median(chroma.reshape(len(luma), 2, -1), 2)


def test_the_video_sink_has_every_frame_and_a_clip_those_of_its_event(penstock, film, device):
    show = '[sinks.show]\ntype = "video"\npath = "shown.mp4"\ninputs = ["main.*"]\n'
    config = source("cam", uri=film, start_time=START) + FLASH + sinks() + show
    records = penstock.run(config, device=device).ok().records

    luma, chroma = decoded(penstock.folder / "shown.mp4")
    assert np.median(np.abs(luma - lumas()), axis=(1, 2)).max() <= 6
    assert np.abs(chroma - CHROMA).max() <= 6

    [clip] = clips(records)
    luma, _ = decoded(clip["path"])
    assert np.abs(luma - lumas()[20 : FLASH_AT + 11]).max() <= 3


def test_a_snapshot_is_one_of_the_frames(penstock, film, device):
    config = source("cam", uri=film, loop=True, realtime=True) + FLASH
    service = penstock.start(config, device=device)
    service.metrics(until=lambda metrics: metrics("items_processed_total") > 0)
    pixels = fetch(service, "/v1/sources/cam/snapshot.jpg?annotated=false").pixels
    assert pixels.shape == (HEIGHT, WIDTH, 3)
    luma = 16 + middles(pixels @ [0.299, 0.587, 0.114]) * 219 / 255
    assert np.abs(luma - lumas()).max(axis=(1, 2)).min() <= 5
    red, _, blue = np.median(pixels, axis=(0, 1))
    assert red - blue > 60
    service.stop().ok()


def test_the_size_may_change(penstock, device):
    parts = [((256, 144), "white"), ((642, 362), "black"), ((176, 144), "white")]
    with (penstock.folder / "changing.h264").open("wb") as file:
        for size, pattern in parts:
            encoded = h264(frames=10, size=size, live=False).replace("ball", pattern)
            file.write(gst_launch(f"{encoded} ! video/x-h264,stream-format=byte-stream ! fdsink"))
    records = penstock.run(sources(cam={"uri": "changing.h264"}), device=device).ok().records
    found = [each["data"] for each in select(records, stage="image_stats")]
    for data, (size, pattern) in zip(found, [p for p in parts for _ in range(10)], strict=True):
        assert (data["width"], data["height"]) == size
        assert data["mean"] == pytest.approx([255 * (pattern == "white")] * 3, abs=3)
