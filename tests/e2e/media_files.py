"""Small films and sounds in many containers and codecs, and what FFmpeg reads in them."""

import shlex
from collections import defaultdict

import numpy as np
from cameras import sources
from footage import decode, ffmpeg, probe
from harness import toml

FRAMES = 40
X264 = "libx264 -g 10 -sc_threshold 0 -preset veryfast"
X265 = "libx265 -preset ultrafast -x265-params log-level=none:keyint=10"
B_FRAMES = f"{X264} -bf 2 -b_strategy 0"
# By name, the options of its encoder.
FILMS = {
    **{f"plain.{end}": f"{X264} -bf 0" for end in ["mp4", "mkv", "ts", "flv", "avi", "h264"]},
    **{f"b.{end}": B_FRAMES for end in ["mov", "mkv", "ts", "m2ts", "flv", "avi", "h264", "nut"]},
    **{f"265.{end}": X265 for end in ["mp4", "mkv", "ts", "h265"]},
    "fragmented.mp4": f"{B_FRAMES} -movflags frag_keyframe+empty_moov",
    "indexed-first.mp4": f"{B_FRAMES} -movflags faststart",
    "h264.mpg": f"{X264} -bf 0",
    "mpeg2.vob": "mpeg2video -g 10 -bf 2 -q:v 3",
    "mpeg2.ts": "mpeg2video -g 10 -bf 2 -q:v 3",
    "mpeg4.avi": "mpeg4 -g 10 -bf 2 -q:v 3",
    "mpeg4.mp4": "mpeg4 -g 10 -q:v 3",
    "mjpeg.avi": "mjpeg -pix_fmt yuvj422p -q:v 3",
    "vp8.ivf": "libvpx -deadline realtime -g 10",
    "vp9.webm": "libvpx-vp9 -deadline realtime -cpu-used 8 -g 10",
    "av1.mp4": "libaom-av1 -usage realtime -cpu-used 8 -g 10",
    "raw.y4m": "wrapped_avframe",
    "wmv.asf": "wmv2 -g 10 -q:v 3",
    "sorenson.flv": "flv -g 10 -q:v 3",
    "theora.ogv": "libtheora -g 10 -q:v 7",
    "prores.mov": "prores -pix_fmt yuv422p10le",
    "ffv1.mkv": "ffv1 -g 10 -pix_fmt yuv444p16le",
    "png.mov": "png -pix_fmt rgb48be",
    "packed.avi": "rawvideo -pix_fmt yuyv422",
    "nv12.avi": "rawvideo -pix_fmt nv12",
    "grey.avi": "rawvideo -pix_fmt gray",
    "palette.avi": "rawvideo -pix_fmt pal8",
    "animated.gif": "gif -pix_fmt rgb8",
}
SOUNDS = {
    "a.wav": "pcm_s24le",
    "a.w64": "pcm_s16le",
    "a.aiff": "pcm_s16be",
    "rf64.wav": "pcm_s16le -rf64 always",
    "a.au": "pcm_s16be",
    "a.caf": "pcm_s16be",
    "a.aac": "aac",
    "a.ac3": "ac3",
    "a.eac3": "eac3",
    "a.wv": "wavpack",
    "a.flac": "flac",
    "a.mp3": "libmp3lame",
    "aac.m4a": "aac",
    "alac.m4a": "alac",
    "a.ogg": "libvorbis",
    "a.opus": "libopus",
    "a.mka": "ac3",
    "mp2.ts": "mp2",
}


def make_film(path, options=None, rate=25, frames=FRAMES, size="96x64"):
    given = f"-y -f lavfi -i testsrc2=rate={rate}:size={size} -frames:v {frames} -pix_fmt yuv420p"
    ffmpeg(*shlex.split(f"{given} -c:v {options or FILMS[path.name]}"), path)
    return path


def make_sound(path, signal="0.5*sin(2*PI*440*t)*gte(t\\,1)"):
    given = ["-f", "lavfi", "-i", f"aevalsrc={signal}:s=48000:d=2"]
    ffmpeg(*given, "-c:a", *SOUNDS[path.name].split(), path)
    return path


def by_ffmpeg(path):
    """Each frame's time from the first, if it has one, and its mean colour."""
    frames = probe(path, "frame=best_effort_timestamp_time")["frames"]
    times = np.array([float(each.get("best_effort_timestamp_time", "nan")) for each in frames])
    pixels = decode(
        path, "-sws_flags", "accurate_rnd+full_chroma_int", "-f", "rawvideo", "-pix_fmt", "rgb24"
    )
    colours = np.frombuffer(pixels, np.uint8).reshape(len(frames), -1, 3).mean(1)
    return times - times[0], colours


class Read:
    """What a run has given of one file."""

    def __init__(self):
        self.items, self.missing, self.state, self.detail = [], 0, None, ""

    def column(self, name):
        return [each[name] if name in each else each["data"][name] for each in self.items]


def reads_of(result):
    reads = defaultdict(Read)
    for record in result.records:
        read, data = reads[record["source"].removeprefix("all/")], record["data"]
        if record["stage"] != "health":
            read.items.append(record)
        elif "state" in data:
            read.state, read.detail = data["state"], data.get("detail", "")
        else:
            read.missing += data["missing"]
    return reads


def videos(uri, **keys):
    return sources(all={"uri": str(uri), **keys}).replace(
        "height = 32", 'height = 32\nfit = "stretch"'
    )


def sounds(uri, block=480):
    pipeline = {"block": block, "stages": [{"type": "signal_stats"}]}
    return (
        f"sources.all = {toml({'type': 'audio', 'uri': str(uri)})}\npipelines.p = {toml(pipeline)}"
    )
