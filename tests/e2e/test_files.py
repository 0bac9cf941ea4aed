"""Files give what FFmpeg reads in them, from a path, a pipe or a server."""

import contextlib
import http.server
import io
import os
import random
import subprocess

import numpy as np
import pytest
from cameras import ThreadedServer, frames, gst_launch, h264
from footage import ffmpeg, needs_ffmpeg
from harness import PATIENCE_S
from media_files import (
    B_FRAMES,
    FILMS,
    FRAMES,
    SOUNDS,
    X264,
    X265,
    by_ffmpeg,
    make_film,
    make_sound,
    reads_of,
    sounds,
    videos,
)
from PIL import Image, ImageOps

pytestmark = needs_ffmpeg


@pytest.fixture
def folder(penstock):
    (penstock.folder / "in").mkdir()
    return penstock.folder / "in"


def check_against_ffmpeg(penstock, folder, device=None):
    reads = reads_of(penstock.run(videos(folder / "*"), device=device).ok())
    for path in folder.iterdir():
        read, (times, colours) = reads[path.name], by_ffmpeg(path)
        assert (len(read.items), read.missing, read.state) == (len(times), 0, "ended"), path.name
        is_known = np.isfinite(times)
        got = np.array(read.column("pts"))
        assert got[is_known] == pytest.approx(times[is_known], abs=1e-3), path.name
        assert np.array(read.column("mean")) == pytest.approx(colours, abs=3), path.name
        assert not any("damaged" in each["data"] for each in read.items), path.name
    return reads


def test_each_container_and_codec(penstock, device, folder):
    for name in FILMS:
        make_film(folder / name)
    for name, read in check_against_ffmpeg(penstock, folder, device).items():
        assert read.column("pts") == pytest.approx(np.arange(FRAMES) / 25, abs=1e-3), name
        assert (read.column("width")[0], read.column("height")[0]) == (96, 64), name


def test_slow_and_odd_rates_keep_their_clock(penstock, folder):
    for rate in ["1", "0.2", "12.5"]:
        for end in ["ts", "mkv", "h264"]:
            make_film(folder / f"{rate}.{end}", B_FRAMES, rate, frames=12)
    for name, read in check_against_ffmpeg(penstock, folder).items():
        assert read.column("pts")[-1] == pytest.approx(11 / float(name.rpartition(".")[0])), name


def test_trims_without_encoding_give_the_frames_of_their_edit(penstock, device, folder):
    for kind, options in {"plain": f"{X264} -bf 0", "b": B_FRAMES, "265": X265}.items():
        whole = make_film(penstock.folder / f"{kind}.mp4", options)
        for start, length in [(0.12, 0.9), (0.4, 0.4), (0.76, 0.2), (1.3, 9)]:
            trim = folder / f"{kind}-{start}.mp4"
            ffmpeg("-ss", str(start), "-i", whole, "-t", str(length), "-c", "copy", trim)
    check_against_ffmpeg(penstock, folder, device)


def test_a_pause_among_b_frames_keeps_its_length(penstock, folder):
    for end in ["mp4", "mkv", "ts"]:
        make_film(folder / f"a.{end}", f"{B_FRAMES} -vf \"select='lt(mod(n,100),9)'\" -vsync vfr")
    check_against_ffmpeg(penstock, folder)


def test_frames_that_xvid_packs_together_all_come(penstock, folder):
    path = make_film(folder / "a.avi", "libxvid -g 12 -bf 2")
    read = reads_of(penstock.run(videos(path)).ok())["all"]
    assert np.array(read.column("mean")) == pytest.approx(by_ffmpeg(path)[1], abs=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_trimmed_film_loops_evenly_and_gives_a_clip(penstock, folder, name):
    whole = make_film(penstock.folder / "whole.mp4", X265)
    ffmpeg("-ss", "0.7", "-i", whole, "-c", "copy", folder / name)
    clips = '[sinks.clips]\ntype = "clips"\ndir = "clips"\ninputs = ["main.image_stats"]\n'
    penstock.run(videos(folder / name) + clips).ok()
    (clip,) = (penstock.folder / "clips").rglob("*.mp4")
    shown = by_ffmpeg(folder / name)[1]
    assert by_ffmpeg(clip)[1][-len(shown) :] == pytest.approx(shown)
    looped = frames(penstock.start(videos(folder / name, loop=True)), "all", at_least=100)
    assert np.diff([each["pts"] for each in looped]) == pytest.approx(0.04)


def test_what_follows_or_lies_between_sound_parts_is_no_damage(penstock, folder):
    for name in ["plain.ts", "fragmented.mp4", "animated.gif"]:
        path = make_film(folder / name)
        path.write_bytes(path.read_bytes() + bytes(3000))
    quarters().save(folder / "a.png")
    (folder / "a.png").write_bytes((folder / "a.png").read_bytes() + b"\n")
    gst_launch(f"{h264(frames=FRAMES, live=False)} ! flvmux ! filesink location={folder}/a.flv")
    reads = reads_of(penstock.run(videos(folder / "*")).ok())
    assert sorted(len(read.items) for read in reads.values()) == [1] + [FRAMES] * 4
    for name in ["a.mp3", "a.opus"]:
        (folder / name).write_bytes(make_sound(folder / name).read_bytes() * 2)
        read = reads_of(penstock.run(sounds(folder / name)).ok())["all"]
        assert (sum(read.column("samples")), read.missing) == (pytest.approx(192_000, 0.03), 0)


def test_a_writer_that_goes_on_gets_its_first_records(penstock, folder):
    os.mkfifo(folder / "pipe")
    service = penstock.start(sounds(folder / "pipe"))
    with (folder / "pipe").open("wb") as pipe:
        pipe.write(ffmpeg("-f", "lavfi", "-i", "sine=r=8000:d=1", "-f", "wav", "-"))
        pipe.flush()
        service.metrics(until=lambda metrics: metrics("items_processed_total") >= 8)


def test_colours_that_only_the_container_states(penstock, device, folder):
    red = ["-f", "lavfi", "-i", "color=0xc03020:size=96x64,format=rgb24", "-frames:v", "3"]
    for matrix, levels in [("bt709", "pc"), ("bt709", "tv"), ("smpte170m", "pc")]:
        convert = f"scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p"
        untagged = penstock.folder / "bare.h264"
        untag = "setparams=range=unknown:colorspace=unknown"
        ffmpeg("-y", *red, "-vf", f"{convert},{untag}", "-c:v", "libx264", "-bf", "0", untagged)
        tags = f"-colorspace {matrix} -color_primaries {matrix} -color_trc {matrix}"
        for end in ["mp4", "mkv"]:
            options = f"-c copy {tags} -color_range {levels} -bsf:v setts=ts=N*DURATION".split()
            ffmpeg("-i", untagged, *options, folder / f"{matrix}-{levels}.{end}", is_whole=False)
    reads = reads_of(penstock.run(videos(folder / "*"), device=device).ok())
    assert len(reads) == 6
    for name, read in reads.items():
        assert read.column("mean")[0] == pytest.approx([0xC0, 0x30, 0x20], abs=3), name


def test_files_that_were_joined_are_whole(penstock, folder):
    parts = []
    for index in range(3):
        options = f"{B_FRAMES} -output_ts_offset {10 + index * 0.8}"
        parts.append(make_film(penstock.folder / "part.ts", options, frames=20).read_bytes())
    (folder / "joined.ts").write_bytes(b"".join(parts))
    read = reads_of(penstock.run(videos(folder / "*")).ok())["joined.ts"]
    assert (len(read.items), read.missing) == (60, 0)
    assert not any("damaged" in each["data"] for each in read.items)


def quarters():
    colours = [[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 60]]]
    return Image.fromarray(np.array(colours, np.uint8).repeat(32, 0).repeat(48, 1))


def jpeg_of(picture, **keys):
    saved = io.BytesIO()
    picture.save(saved, "JPEG", **keys)
    return saved.getvalue()


def test_photos_of_all_kinds_at_once_each_give_their_own_picture(penstock, device, folder):
    dice = random.Random(1)
    for number in range(300):
        size = dice.choice([(640, 480), (1280, 720), (333, 250), (96, 64)])
        colour = tuple(dice.randrange(30, 226) for _ in range(3))
        options = {"subsampling": dice.randrange(3), "progressive": number % 20 == 0}
        Image.new("RGB", size, colour).save(folder / f"{number}.jpg", quality=95, **options)
    reads = reads_of(penstock.run(videos(folder / "*"), device=device).ok())
    for path in folder.iterdir():
        (data,) = [each["data"] for each in reads[path.name].items]
        assert data["mean"] == pytest.approx(Image.open(path).getpixel((9, 9)), abs=3), path.name


def test_a_still_picture_is_one_upright_frame(penstock, device, folder):
    picture = quarters()
    for number in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = number
        for end in ["jpg", "png", "webp"]:
            picture.save(folder / f"{number}.{end}", exif=exif)
    for name in ["a.gif", "a.bmp", "a.tif", "a.ppm", "misnamed.jpg.png"]:
        picture.save(folder / name)
    (folder / "misnamed.jpg.png").rename(folder / "misnamed.jpg")
    picture.convert("CMYK").save(folder / "cmyk.jpg")
    picture.convert("L").save(folder / "grey.jpg")
    picture.convert("L").save(folder / "grey.png")
    picture.quantize().save(folder / "palette.png")
    picture.save(folder / "progressive.jpg", progressive=True)
    picture.save(folder / "two.jpg", "MPO", save_all=True, append_images=[picture.rotate(180)])
    photo = jpeg_of(picture, exif=exif)
    (folder / "preview.jpg").write_bytes(photo + b"trailer" + jpeg_of(picture.resize((24, 16))))
    corner = videos(folder / "*").replace(
        'fit = "stretch"', 'fit = "stretch"\nregion = [0, 0, 0.4, 0.4]'
    )
    reads = reads_of(penstock.run(corner, device=device).ok())
    for path in folder.iterdir():
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        (data,) = [each["data"] for each in reads[path.name].items]
        assert (data["width"], data["height"]) == upright.size, path.name
        assert data["mean"] == pytest.approx(upright.getpixel((8, 8)), abs=4), path.name


def test_jpegs_in_a_row_are_frames(penstock, folder):
    sizes = [(96, 64)] * 3 + [(48, 32)] * 2
    (folder / "a.mjpeg").write_bytes(b"".join(jpeg_of(quarters().resize(each)) for each in sizes))
    read = reads_of(penstock.run(videos(folder / "*")).ok())["a.mjpeg"]
    assert (read.column("width"), read.missing) == ([96, 96, 96, 48, 48], 0)


def test_sounds_have_ffmpegs_length_and_start(penstock, folder):
    for name in SOUNDS:
        make_sound(folder / name)
    reads = reads_of(penstock.run(sounds(folder / "*")).ok())
    for name in SOUNDS:
        expected = np.frombuffer(ffmpeg("-i", folder / name, "-f", "f32le", "-"), "<f4")
        read = reads[name]
        assert (sum(read.column("samples")), read.missing) == (len(expected), 0), name
        levels = [each[0]["rms"] for each in read.column("channels")][:190]
        assert levels == pytest.approx(expected[:91200].reshape(-1, 480).std(1), abs=2e-3), name


@pytest.mark.parametrize("channels", [2, 6, 7, 8])
def test_channels_keep_the_files_order(penstock, folder, channels):
    make_sound(folder / "a.flac", "|".join(f"0.{k + 1}" for k in range(channels)))
    first = reads_of(penstock.run(sounds(folder / "*")).ok())["a.flac"].column("channels")[0]
    assert [each["mean"] for each in first] == pytest.approx(np.arange(1, channels + 1) / 10, 1e-3)


@pytest.mark.parametrize("name", ["plain.mp4", "indexed-first.mp4", "b.mkv", "b.ts", "plain.avi"])
def test_a_pipe_gives_what_a_file_does(penstock, folder, name):
    path = make_film(folder / name, FILMS[name] + " -crf 1", size="640x360")
    assert path.stat().st_size > 200_000
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        result = penstock.run(videos("-"), stdin=cat.stdout).ok()
    assert reads_of(result)["all"].column("pts") == pytest.approx(np.arange(FRAMES) / 25)


class FileServer(ThreadedServer):
    """Gives the statuses in turn, and then the body, or the part of it up to `cut`."""

    handler = http.server.BaseHTTPRequestHandler
    scheme = "http"

    def __init__(self, body, statuses=(), cut=None):
        super().__init__()
        self.body, self.statuses, self.cut, self.paths = body, list(statuses), cut, []

    def serve(self, handler):
        self.paths.append(handler.path)
        if self.statuses:
            handler.send_error(self.statuses.pop(0))
            return
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(self.body)))
        handler.end_headers()
        handler.wfile.write(self.body[: self.cut])


@pytest.mark.parametrize("name", ["plain.mp4", "b.ts"])
def test_a_servers_file_is_fetched_once(penstock, folder, name):
    with contextlib.closing(FileServer(make_film(folder / name).read_bytes()).start()) as server:
        read = reads_of(penstock.run(videos(server.uri("export"))).ok())["all"]
    assert (len(read.items), read.state, server.paths) == (FRAMES, "ended", ["/export"])


def test_a_busy_servers_file_stays_a_file(penstock, folder):
    body = make_film(folder / "b.mkv").read_bytes()
    with contextlib.closing(FileServer(body, statuses=[503, 503]).start()) as server:
        read = reads_of(penstock.run(videos(server.uri("export"), ring_slots=1)).ok())["all"]
    assert read.column("pts") == pytest.approx(np.arange(FRAMES) / 25)
    assert (read.state, len(server.paths)) == ("ended", 3)


def test_the_time_of_recording_comes_from_the_container(penstock, folder):
    stamp = "-metadata creation_time=2026-03-01T09:30:00Z"
    for name in ["plain.mp4", "b.mkv"]:
        make_film(folder / name, f"{FILMS[name]} {stamp}")
    reads = reads_of(penstock.run(videos(folder / "*", start_time_from="metadata")).ok())
    assert [read.column("time")[25][:19] for read in reads.values()] == ["2026-03-01T09:30:01"] * 2


def test_a_reply_that_is_cut_short_fails(penstock, folder):
    body = make_film(folder / "b.ts").read_bytes()
    with contextlib.closing(FileServer(body, cut=188 * 40).start()) as server:
        result = penstock.run(videos(server.uri("a?token=hunter2")))
    assert (result.status, reads_of(result)["all"].state) == (1, "unreachable")
    assert 0 < len(reads_of(result)["all"].items) < FRAMES
    assert "hunter2" not in result.log


def test_a_file_leads_to_no_other(penstock, folder):
    # Whoever opened the pipe would wait for ever.
    os.mkfifo(folder / "pipe")
    make_film(folder / "b.ts")
    with contextlib.closing(FileServer(b"").start()) as server:
        for index, target in enumerate(["b.ts", "pipe", server.uri("a.ts")]):
            (folder / f"{index}.mp4").write_text(f"ffconcat version 1.0\nfile '{target}'\n")
        result = penstock.run(videos(folder / "*.mp4"))
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{server.uri('a.ts')}\n"
        with subprocess.Popen(["echo", playlist], stdout=subprocess.PIPE) as echo:
            piped = penstock.run(videos("-"), stdin=echo.stdout)
            echo.wait(PATIENCE_S)
    reads = [*reads_of(result).values(), *reads_of(piped).values()]
    assert [(each.state, each.items) for each in reads] == [("unsupported", [])] * 4
    assert server.paths == []
