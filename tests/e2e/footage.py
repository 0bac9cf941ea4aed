"""Makes and reads video with FFmpeg, which shares no muxer with the service."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from harness import PATIENCE_S

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
FPS = 10


def ffmpeg(*arguments, program="ffmpeg", is_whole=True):
    """Returns its output. It may have no complaint, unless the file has been cut short."""
    done = subprocess.run(
        [program, "-v", "error", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert not is_whole or (done.returncode, done.stderr) == (0, b""), done.stderr
    return done.stdout


def probe(path, entries, **keys):
    options = ["-select_streams", "v", "-show_entries", entries, "-of", "json"]
    return json.loads(ffmpeg(*options, path, program="ffprobe", **keys))


def times(path, **keys):
    """When each frame is shown, from the first."""
    packets = probe(path, "packet=pts_time", **keys)["packets"]
    shown = sorted(float(each["pts_time"]) for each in packets)
    return [time - shown[0] for time in shown]


def decode(path, *options, **keys):
    return ffmpeg("-i", path, "-an", "-fps_mode", "passthrough", *options, "-", **keys)


def pictures(path):
    """All frames, by frame, row, column and RGB."""
    stream = probe(path, "stream=width,height")["streams"][0]
    pixels = np.frombuffer(decode(path, "-f", "rawvideo", "-pix_fmt", "rgb24"), np.uint8)
    return pixels.reshape(-1, stream["height"], stream["width"], 3).astype(int)


def hashes(path, **keys):
    """One for each decoded, upright frame."""
    options = ["-enc_time_base", "1/90000", "-f", "framemd5"]
    lines = decode(path, *options, **keys).decode().splitlines()
    return [line.split()[-1] for line in lines if not line.startswith("#")]


def film(path, seconds=20, flashes=(), codec="libx264 -bf 0 -sc_threshold 0"):
    """Dark frames that all differ, with a keyframe each second. Those at `flashes` are bright."""
    luma = np.random.default_rng(0).integers(20, 80, (seconds * FPS, 8, 12), np.uint8)
    for time in flashes:
        luma[round(time * FPS)] += 150
    raw = path.with_suffix(".gray")
    path.parent.mkdir(parents=True, exist_ok=True)
    raw.write_bytes(luma.repeat(8, 1).repeat(8, 2).tobytes())
    given = shlex.split(f"-f rawvideo -pix_fmt gray -s 96x64 -r {FPS} -i")
    ffmpeg(*given, raw, "-pix_fmt", "yuv420p", "-g", str(FPS), "-c:v", *codec.split(), path)
    raw.unlink()
    return path
