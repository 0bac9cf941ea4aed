"""A file that is cut or has holes gives what it has and says so, and none hangs a batch."""

import os
import random
import resource

import pytest
from footage import needs_ffmpeg, probe
from media_files import FILMS, FRAMES, SOUNDS, make_film, make_sound, reads_of, sounds, videos

pytestmark = needs_ffmpeg

# Nothing in these says where a frame or the file should end, or that a frame should be there.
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
    for name in films.keys() - UNCOUNTED:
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
