"""A file that is cut or has holes gives what it has and says so, and none hangs a batch."""

import os
import random
import resource
import subprocess

import pytest
from footage import ffmpeg, needs_ffmpeg, probe
from harness import toml
from media_files import (
    B_FRAMES,
    FILMS,
    FRAMES,
    SOUNDS,
    X265,
    make_film,
    make_sound,
    reads_of,
    sounds,
    videos,
)

pytestmark = needs_ffmpeg

# Nothing in these says where the file should end, or that a frame should be there.
UNCOUNTED = {"plain.h264", "b.h264", "265.h265"}
# Their demuxers may find their way again after a hole without a word.
UNCHECKED = {"b.nut", "animated.gif", "wmv.asf", "theora.ogv"}


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    return {name: make_film(folder / name) for name in FILMS}


@pytest.fixture
def folder(penstock):
    (penstock.folder / "in").mkdir()
    return penstock.folder / "in"


def middle_of_packet(path, index):
    packets = [each for each in probe(path, "packet=pos,size")["packets"] if "pos" in each]
    packet = packets[len(packets) * index // FRAMES]
    return int(packet["pos"]) + int(packet["size"]) // 2


def test_a_cut_file_gives_what_it_has_and_fails(penstock, device, films, folder):
    for name in films.keys() - {"plain.h264", "b.h264"}:
        for index in [13, 30]:
            end = middle_of_packet(films[name], index) | 1
            (folder / f"{index}-{name}").write_bytes(films[name].read_bytes()[:end])
    result = penstock.run(videos(folder / "*"), device=device)
    assert result.status == 1
    for name, read in reads_of(result).items():
        index, whole = name.split("-", 1)
        assert read.state == "failed", name
        assert "is truncated" in read.detail or "is damaged" in read.detail, name
        has_index = not whole.endswith(("mp4", "mov")) or whole.startswith(("frag", "indexed"))
        if has_index and not whole.endswith(("ogv", "asf", "vob", "mpg")):
            assert len(read.items) >= int(index) - 1, name


def test_packets_that_are_cut_out_of_a_transport_stream_are_a_gap(penstock, device, films, folder):
    for name in ["plain.ts", "b.ts", "265.ts", "mpeg2.ts"]:
        packets = probe(films[name], "packet=pos")["packets"]
        start, end = (int(packets[index]["pos"]) for index in [14, 17])
        whole = films[name].read_bytes()
        (folder / name).write_bytes(whole[:start] + whole[end:])
    result = penstock.run(videos(folder / "*"), device=device)
    assert result.status == 1
    for name, read in reads_of(result).items():
        assert (len(read.items) + read.missing, read.state) == (FRAMES, "failed"), name
        assert read.missing >= 3, name


def test_a_cut_sound_fails(penstock, folder):
    for name in SOUNDS:
        path = make_sound(folder / name, "random(0)-0.5")
        os.truncate(path, path.stat().st_size // 2 | 1)
    for name, read in reads_of(penstock.run(sounds(folder / "*"))).items():
        assert read.state == "failed", name


def test_an_mp3_with_no_count_shows_a_cut_by_its_last_frame(penstock, folder):
    whole = ffmpeg("-i", make_sound(penstock.folder / "a.wav"), "-q:a", "4", "-f", "mp3", "-")
    (folder / "whole.mp3").write_bytes(whole)
    (folder / "cut.mp3").write_bytes(whole[:-9])
    reads = reads_of(penstock.run(sounds(folder / "*")))
    assert (reads["whole.mp3"].state, reads["cut.mp3"].state) == ("ended", "failed")


def test_whole_sounds_end_well_also_with_a_tag_and_from_a_pipe(penstock, folder):
    for name in SOUNDS:
        path = make_sound(folder / name)
        if path.suffix in (".aac", ".ac3", ".mp3", ".wv"):
            (folder / f"tagged-{name}").write_bytes(path.read_bytes() + b"TAG" + bytes(125))
    penstock.run(sounds(folder / "*")).ok()
    for name in ["a.wv", "tagged-a.wv", "rf64.wav"]:
        with subprocess.Popen(["cat", folder / name], stdout=subprocess.PIPE) as cat:
            result = penstock.run(sounds("-"), stdin=cat.stdout).ok()
        assert len(reads_of(result)["all"].items) == 200, name


@pytest.mark.parametrize("kind", ["audio", "samples"])
def test_a_cut_wav_of_any_size_fails(penstock, folder, kind):
    whole = make_sound(folder / "rf64.wav").read_bytes()
    (folder / "rf64.wav").write_bytes(whole[:-4000])
    whole = make_sound(folder / "a.wav").read_bytes()
    at = whole.index(b"data") + 4
    (folder / "a.wav").write_bytes(whole[:at] + (3 << 30).to_bytes(4, "little") + whole[at + 4 :])
    reads = reads_of(penstock.run(sounds(folder / "*").replace('"audio"', f'"{kind}"')))
    assert ["is truncated" in read.detail for read in reads.values()] == [True, True]


def test_a_hole_in_the_first_pages_of_an_ogg_fails(penstock, folder):
    for name in ["a.ogg", "a.opus"]:
        whole = make_sound(folder / name, "random(0)-0.5").read_bytes()
        (folder / name).write_bytes(whole[: len(whole) * 4 // 10] + whole[len(whole) * 9 // 20 :])
    reads = reads_of(penstock.run(sounds(folder / "*")))
    assert [read.state for read in reads.values()] == ["failed", "failed"]


def test_a_bare_stream_may_begin_anywhere_but_have_no_hole(penstock, device, folder):
    kinds = {"h264": B_FRAMES, "h265": X265, "m2v": FILMS["mpeg2.ts"]}
    for end, options in kinds.items():
        path = make_film(folder / f"whole.{end}", options)
        whole = path.read_bytes()
        start = int(probe(path, "packet=pos")["packets"][3]["pos"])
        (folder / f"late.{end}").write_bytes(whole[start:])
        (folder / f"joined.{end}").write_bytes(whole * 2)
    # Their slices' numbers show these, whichever decoder gets them.
    for end in kinds:
        path = folder / f"whole.{end}"
        start, stop = (
            middle_of_packet(path, 11),
            middle_of_packet(path, {"h264": 16, "h265": 14, "m2v": 18}[end]),
        )
        (folder / f"hole.{end}").write_bytes(path.read_bytes()[:start] + path.read_bytes()[stop:])
    (folder / "cut.m2v").write_bytes(path.read_bytes()[: middle_of_packet(path, 20)])
    reads = reads_of(penstock.run(videos(folder / "*"), device=device))
    failed = {name for name, read in reads.items() if read.state != "ended"}
    assert failed == {"hole.h264", "hole.h265", "hole.m2v", "cut.m2v"}
    assert all(len(read.items) >= 20 for name, read in reads.items() if name != "cut.m2v")


def test_frames_that_are_cut_out_of_h264_need_no_patch_to_show(penstock, device, films, folder):
    packets = probe(films["plain.h264"], "packet=pos")["packets"]
    start, end = (int(packets[index]["pos"]) for index in [13, 16])
    whole = films["plain.h264"].read_bytes()
    (folder / "a.h264").write_bytes(whole[:start] + whole[end:])
    assert reads_of(penstock.run(videos(folder / "*"), device=device))["a.h264"].state == "failed"


@pytest.mark.parametrize("params", ["bframes=0", "bframes=4:slices=2", "log2-max-poc-lsb=4:hash=1"])
def test_h265_shows_cuts_and_holes_with_no_decoder(penstock, folder, params):
    options = f"{X265}:keyint=20:scenecut=0:{params}"
    path = make_film(folder / "whole.h265", options, size="320x240")
    whole = path.read_bytes()
    starts = [int(each["pos"]) for each in probe(path, "packet=pos")["packets"]]
    (folder / "padded.h265").write_bytes(whole + bytes(999))
    (folder / "bad-hole.h265").write_bytes(whole[: starts[1]] + whole[starts[2] :])
    for index in range(1, FRAMES - 1):
        (folder / f"short-{index}.h265").write_bytes(whole[: starts[index]])
        # Behind its headers, and before any hash.
        slice_at = whole.rindex(b"\0\0\1", 0, starts[index + 1] - 70)
        end = (slice_at + starts[index + 1] - 70) // 2
        if end > slice_at + 40:
            (folder / f"bad-cut-{index}.h265").write_bytes(whole[:end])
        if "slices" in params:
            last_slice = whole.rindex(b"\0\0\1", 0, starts[index + 1] - 4)
            (folder / f"bad-half-{index}.h265").write_bytes(whole[:last_slice])
    config = f"sources.all = {toml({'type': 'video', 'uri': str(folder / '*')})}\n"
    reads = reads_of(penstock.run(config + "pipelines.p.stages = []"))
    failed = {name for name, read in reads.items() if read.state != "ended"}
    assert failed == {each.name for each in folder.glob("bad-*")}
    assert len(failed) > 20


def test_a_patched_picture_fails_a_bare_stream(penstock, films, folder):
    path = films["b.h264"]
    (folder / "a.h264").write_bytes(path.read_bytes()[: middle_of_packet(path, 20)])
    result = penstock.run(videos(folder / "*", decode="software"))
    assert (result.status, reads_of(result)["a.h264"].state) == (1, "failed")


def test_an_mxf_has_the_frames_that_it_counts(penstock, device, folder):
    path = make_film(folder / "whole.mxf", "mpeg2video -g 10 -q:v 3")
    whole = path.read_bytes()
    packets = probe(path, "packet=pos")["packets"]
    start, end = (int(packets[index]["pos"]) for index in [14, 20])
    (folder / "hole.mxf").write_bytes(whole[:start] + whole[end:])
    (folder / "zeros.mxf").write_bytes(whole[:start] + bytes(end - start) + whole[end:])
    (folder / "cut.mxf").write_bytes(whole[:end])
    (folder / "piped.mxf").write_bytes(ffmpeg("-i", path, "-c", "copy", "-f", "mxf", "-"))
    reads = reads_of(penstock.run(videos(folder / "*"), device=device))
    failed = {name for name, read in reads.items() if read.state != "ended"}
    assert failed == {"hole.mxf", "zeros.mxf", "cut.mxf"}
    assert (len(reads["zeros.mxf"].items), reads["zeros.mxf"].missing) == (FRAMES - 6, 6)


def test_a_jpeg_that_has_lost_its_start_fails_its_film(penstock, device, folder):
    jpeg = make_film(penstock.folder / "a.mjpeg", FILMS["mjpeg.avi"], frames=1).read_bytes()
    (folder / "a.mjpeg").write_bytes(jpeg * 3 + jpeg[100:] + jpeg * 3)
    read = reads_of(penstock.run(videos(folder / "*"), device=device))["a.mjpeg"]
    assert (len(read.items), read.state) == (6, "failed")


def spoil(whole, chance):
    """Some bits flipped, mostly among the headers; or a stretch zeroed, made noise or left out."""
    copy = bytearray(whole)
    kind = chance.choice(["bits", "headers", "zeros", "noise", "hole"])
    start = chance.randrange(len(copy))
    length = min(chance.randrange(1, len(copy) // 8), len(copy) - start - 1)
    if kind in ("bits", "headers"):
        for _ in range(chance.randrange(1, 4)):
            place = chance.randrange(-1200, 1200) if kind == "headers" else start
            copy[place] ^= 1 << chance.randrange(8)
    else:
        fillings = {"zeros": bytes(length), "noise": chance.randbytes(length), "hole": b""}
        copy[start : start + length] = fillings[kind]
    return kind, copy


def passes_for_sound(path, frames):
    """One wrong bit in a count or an edit leaves a sound file, and so may damage to a stream that
    takes whole frames and nothing else, or makes it begin later. FFmpeg then reads as many."""
    is_stream = path.suffix in (".ts", ".m2ts", ".mpg", ".vob")
    if not is_stream and path.name.split("-")[1] not in ("bits", "headers"):
        return False
    return len(probe(path, "frame=key_frame", is_whole=False)["frames"]) == frames


@pytest.mark.parametrize("batch", range(12 if os.environ.get("PENSTOCK_LONG_TESTS") else 1))
def test_damaged_copies_give_no_hang_no_crash_and_no_silent_loss(penstock, films, folder, batch):
    chance = random.Random(batch)
    for name, path in films.items():
        for number in range(10):
            kind, copy = spoil(path.read_bytes(), chance)
            (folder / f"{number}-{kind}-{name}").write_bytes(copy)
    result = penstock.run(videos(folder / "*"))
    reads = reads_of(result)
    assert (result.status, len(reads)) == (1, 10 * len(films))
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 4 << 20
    silent = [
        f"{name}: {len(read.items)}"
        for name, read in reads.items()
        if read.state == "ended"
        and len(read.items) < FRAMES
        and name.split("-", 2)[2] not in UNCOUNTED | UNCHECKED
        and not passes_for_sound(folder / name, len(read.items))
    ]
    assert not silent, " ".join(silent)
