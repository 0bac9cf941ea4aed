"""The `clips` and `video` sinks on a small disk of the test's own, which is read-only or full."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from cameras import h264, written
from clips import STATS, all_frames, stored
from footage import hashes, needs_ffmpeg
from harness import BINARY, DEVICE, Service, source, wait_for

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

    def set_full(self, is_full):
        if not is_full:
            (self.files / "filler").unlink()
            return
        with contextlib.suppress(OSError):
            (self.files / "filler").write_bytes(bytes(9 << 20))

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


@pytest.mark.parametrize("sinks", [all_frames(dir="disk/new"), VIDEO], ids=["clips", "video"])
def test_a_file_in_place_of_the_folder_fails_the_start_on_any_disk(penstock, disk, sinks):
    (disk.files / "new").touch()
    disk.set_read_only(True)
    result = disk.start(penstock, source("cam", launch=h264()) + STATS + sinks).wait()
    assert result.status == 1
    assert "cannot write in" in result.log
