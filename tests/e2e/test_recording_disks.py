"""The `clips` and `video` sinks on a small disk of the test's own, which is read-only or full."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cameras import h264, written
from clips import STATS, all_frames, clips, sinks, stored
from footage import ffmpeg, film, hashes, needs_ffmpeg, probe
from harness import BINARY, DEVICE, Service, source, toml, wait_for
from test_sensor_clips import knocks, samples, sensor

pytestmark = needs_ffmpeg

VIDEO = """
[sinks.out]
type = "jsonl"
[sinks.keep]
type = "video"
path = "disk/new/{source}.mp4"
"""


class Disk:
    """A tmpfs that only the commands after `enter` see, and we through `files`."""

    def __init__(self, folder, holder):
        self.folder = folder
        self.enter = ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials"]
        self.files = Path(f"/proc/{holder.pid}/root{folder}")

    def set_read_only(self, is_read_only):
        options = "remount,bind," + ("ro" if is_read_only else "rw")
        subprocess.run([*self.enter, "mount", "-o", options, self.folder], check=True)

    def set_full(self, is_full, room_bytes=0):
        if not is_full:
            (self.files / "filler").unlink()
            return
        with contextlib.suppress(OSError):
            (self.files / "filler").write_bytes(bytes(9 << 20))
        os.truncate(self.files / "filler", (self.files / "filler").stat().st_size - room_bytes)

    def start(self, penstock, config):
        command = [BINARY, "run", penstock.write(config), "--listen", "127.0.0.1:0"]
        command = [*self.enter, *command, "--device", DEVICE]
        penstock.services.append(Service(command, penstock.folder, penstock.env))
        return penstock.services[-1]


@pytest.fixture
def disk(penstock):
    folder = penstock.folder / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && cat'
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        yield Disk(folder, holder)
        penstock.close()


@pytest.mark.parametrize("sinks", [all_frames(dir="disk/new"), VIDEO], ids=["clips", "video"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(Disk.set_read_only, "Read-only file system"), (Disk.set_full, "No space left on device")],
    ids=["read-only", "full"],
)
def test_the_sink_is_down_until_its_disk_works(penstock, disk, sinks, spoil, cause):
    spoil(disk, True)
    service = disk.start(penstock, source("cam", launch=h264()) + STATS + sinks)
    assert service.metrics()("sink_up", sink="keep") == 0
    service.wait_for_log(f"sink keep is down: cannot write in {disk.folder}/new: {cause}")
    wait_for(lambda: len(written(service, stage="image_stats")) > 20)
    metrics = service.metrics(lambda m: m("sink_dropped_total", sink="keep") > 0)
    assert metrics("sink_up", sink="keep") == 0

    spoil(disk, False)
    service.metrics(lambda m: m("sink_up", sink="keep") == 1)
    wait_for(lambda: any(hashes(path, is_whole=False) for path in stored(disk.files / "new")))
    log = service.stop().log
    assert (log.count("sink keep is down"), log.count("sink keep works again")) == (1, 1)
    assert {path.suffix for path in stored(disk.files / "new")} == {".mp4"}


def test_a_sink_with_no_events_comes_up_by_itself(penstock, disk):
    disk.set_read_only(True)
    keep = '[sinks.keep]\ntype = "clips"\ndir = "disk"\n'
    service = disk.start(penstock, source("cam", launch=h264()) + STATS + keep)
    assert service.metrics()("sink_up", sink="keep") == 0
    disk.set_read_only(False)
    service.metrics(lambda m: m("sink_up", sink="keep") == 1)
    service.stop().ok()
    assert stored(disk.files) == []


def test_clips_on_a_disk_that_was_read_only_count_for_the_cap(penstock, disk):
    camera = source("cam", launch=h264()) + STATS
    service = disk.start(penstock, camera + all_frames(dir="disk"))
    wait_for(lambda: len(written(service, stage="image_stats")) > 10)
    service.stop().ok()
    [earlier] = stored(disk.files)
    disk.set_read_only(True)
    service = disk.start(penstock, camera + all_frames(dir="disk", max_mb=0.001))
    service.wait_for_log("sink keep is down")
    disk.set_read_only(False)
    wait_for(lambda: not earlier.exists())


@pytest.mark.parametrize("is_greedy", [False, True], ids=["small", "filled by another"])
def test_on_a_full_disk_old_clips_make_way_for_a_camera_but_not_all(penstock, disk, is_greedy):
    (disk.files / "old").mkdir()
    old = [disk.files / f"old/{number}.mp4" for number in range(10)]
    for age, path in enumerate(old):
        path.write_text(f"penstock clip, version 1, <old/{path.name}>".ljust(200_000))
        os.utime(path, (age, age))
    disk.set_full(True)
    service = disk.start(penstock, source("cam", launch=h264()) + STATS + all_frames(dir="disk"))
    wait_for(lambda: any(hashes(path, is_whole=False) for path in stored(disk.files / "cam")))
    if is_greedy:
        goal = len(written(service, stage="image_stats")) + 40
        wait_for(lambda: disk.set_full(True) or len(written(service, stage="image_stats")) > goal)
    service.stop()
    assert [path for path in old if path.exists()] == old[5 if is_greedy else 3 :]


@pytest.mark.parametrize("sinks", [all_frames(dir="disk/new"), VIDEO], ids=["clips", "video"])
def test_a_file_in_place_of_the_folder_fails_the_start_on_any_disk(penstock, disk, sinks):
    (disk.files / "new").touch()
    disk.set_read_only(True)
    result = disk.start(penstock, source("cam", launch=h264()) + STATS + sinks).wait()
    assert result.status == 1
    assert "cannot write in" in result.log


WAITS = "(records|clips) are kept, and files wait"
LIVE = source("live", launch=h264())


def noise(path, seconds):
    """Some 35 KB a second."""
    raw = path.with_suffix(".gray")
    raw.write_bytes(np.random.default_rng(0).bytes(seconds * 10 * 96 * 64))
    options = "-f rawvideo -pix_fmt gray -s 96x64 -r 10 -i {} -pix_fmt yuv420p -g 10 -qp 30"
    ffmpeg(*(each.format(raw) for each in options.split()), "-preset", "ultrafast", path)
    return path


def wait_out_full_disk(service, disk, total):
    """The file waits before its end, while the live camera goes on, until there is room."""
    service.wait_for_log(WAITS)
    seen = service.metrics()("items_processed_total", source="live")
    metrics = service.metrics(lambda m: m("items_processed_total", source="live") > seen + 10)
    assert metrics("sink_up", sink="keep") == 0
    assert metrics("items_processed_total", source="file") < total
    disk.set_full(False)
    service.metrics(
        lambda m: (
            {"pipeline": "main", "source": "file", "state": "ended"} in m.labels("source_state")
        )
    )


@pytest.mark.parametrize("room", [0, 100_000], ids=["from the start", "in a clip"])
def test_a_file_waits_for_the_disk_of_its_clips(penstock, disk, room):
    original = noise(penstock.folder / "in.mp4", 120)
    disk.set_full(True, room)
    keep = sinks(dir="disk", inputs="main.image_stats", where={"source": "file"}, buffer_mb=2)
    service = disk.start(penstock, source("file", uri="in.mp4") + LIVE + STATS + keep)
    wait_out_full_disk(service, disk, 1200)
    wait_for(lambda: clips(written(service)))
    assert service.metrics()("sink_dropped_total", sink="keep") == 0
    [clip] = stored(disk.files)
    assert hashes(clip) == hashes(original)


@pytest.mark.parametrize(("name", "room"), [("a.mp4", 0), ("a.mkv", 20_000)])
def test_a_file_waits_for_the_disk_of_its_video(penstock, disk, name, room):
    noise(penstock.folder / "in.mp4", 30)
    disk.set_full(True, room)
    keep = {"type": "video", "path": f"disk/{name}", "where": {"source": "file"}}
    config = f"sinks.keep = {toml(keep)}\n" + source("file", uri="in.mp4") + LIVE + STATS
    service = disk.start(penstock, config)
    wait_out_full_disk(service, disk, 300)
    service.metrics(lambda m: m("sink_records_total", sink="keep") == 300)
    service.stop().ok()
    assert len(hashes(disk.files / name)) == 300
    # The muxer has gone back to write this.
    assert float(probe(disk.files / name, "format=duration")["format"]["duration"]) > 29


def short_run(penstock, kind):
    """A configuration that reads its whole file before the sink has written anything."""
    if kind == "samples":
        knocks(5).astype("<f4").tofile(penstock.folder / "in.raw")
        return sensor(format="f32le") + sinks(dir="disk")
    film(penstock.folder / "in.mp4", seconds=1)
    keep = all_frames(dir="disk") if kind == "clips" else VIDEO
    return source("cam", uri="in.mp4") + STATS + keep


@pytest.mark.parametrize("kind", ["clips", "samples", "video"])
@pytest.mark.parametrize("spoil", [Disk.set_read_only, Disk.set_full], ids=["read-only", "full"])
def test_a_run_ends_only_once_its_recordings_are_written(penstock, disk, kind, spoil):
    spoil(disk, True)
    service = disk.start(penstock, short_run(penstock, kind))
    service.wait_for_log(WAITS)
    spoil(disk, False)
    service.wait().ok()
    path = stored(disk.files)[-1]
    if kind == "samples":
        assert np.array_equal(samples({"path": path}), knocks(5)[4000:6100])
    else:
        assert len(hashes(path)) == 10


def test_a_stop_while_a_clip_waits_counts_its_events_and_fails(penstock, disk):
    disk.set_full(True)
    service = disk.start(penstock, short_run(penstock, "clips"))
    service.wait_for_log("sink keep is down: cannot write .*mp4.*records are kept")
    result = service.stop()
    assert result.status == 1
    assert 'sink "keep": lost 10 records' in result.log
