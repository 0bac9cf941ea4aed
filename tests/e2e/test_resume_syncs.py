"""What the disk must have before a resumed file counts as finished."""

import shutil

import pytest
from batches import batch, write_input
from building import call, compile_library, needs_compiler
from harness import write_clip

pytestmark = needs_compiler

WATCHED_DISK = r"""
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

extern "C" int fsync(int file) {
  const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file));
  if (const char* bad = std::getenv("FAILING"); bad && path.extension() == bad) {
    errno = EIO;
    return -1;
  }
  struct stat status {};
  fstat(file, &status);
  std::ofstream(std::getenv("SYNCED"), std::ios::app)
      << status.st_size << ' ' << path.native() << '\n';
  return syscall(SYS_fsync, file);
}
"""

CLIPS = {"type": "clips", "dir": "out", "inputs": ["main.*"]}
# The kind of input, the sink, and the endings of the files that it makes.
OUTPUTS = {
    "jsonl": ("samples", {"path": "out/{source}.jsonl"}, {".jsonl"}),
    "sample clips": ("samples", CLIPS, {".wav", ".sigmf-meta"}),
    "video clips": ("video", CLIPS, {".mp4"}),
    "video": ("video", {"type": "video", "path": "out/{source}.mp4"}, {".mp4"}),
}
each_output = pytest.mark.parametrize(("kind", "sink", "endings"), OUTPUTS.values(), ids=OUTPUTS)


@pytest.fixture(scope="module")
def watched_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "disk.so"
    compile_library(library, WATCHED_DISK)
    return library


@pytest.fixture
def run(penstock, watched_disk, kind, sink):
    """Runs over two files, and returns the result and each synced path's size at its last sync."""
    inputs, log = penstock.folder / "in", penstock.folder / "synced"
    inputs.mkdir()
    for index in range(2):
        if kind == "video":
            raw = write_clip(penstock.folder / f"{index}.y4m", 20, index)
            call("ffmpeg", "-i", raw, "-c:v", "libx264", inputs / f"{index}.mp4")
        else:
            write_input(inputs / str(index), kind, 20, index)
    penstock.env |= {"LD_PRELOAD": str(watched_disk), "SYNCED": str(log)}

    def run(resume):
        log.write_text("")
        result = penstock.run(batch(kind, {"out": sink}, resume=resume, settle_s=0))
        lines = (line.split(" ", 1) for line in log.read_text().splitlines())
        return result, {path: int(size) for size, path in lines}

    return run


def made(penstock):
    return [path.resolve() for path in (penstock.folder / "out").rglob("*") if path.is_file()]


@each_output
def test_all_output_is_synced_whole_with_its_folder(penstock, run, endings):
    result, synced = run(resume=True)
    result.ok()
    assert sorted(path.suffix for path in made(penstock)) == sorted([*endings] * 2)
    for path in made(penstock):
        assert synced.get(str(path)) == path.stat().st_size, path
        assert str(path.parent) in synced


@each_output
def test_a_batch_that_does_not_resume_waits_for_no_disk(penstock, run, endings):
    result, synced = run(resume=False)
    result.ok()
    assert {path.suffix for path in made(penstock)} == endings
    assert not [path for path in made(penstock) if str(path) in synced]


@each_output
def test_a_file_whose_output_the_disk_lost_is_read_again(penstock, run, endings):
    penstock.env["FAILING"] = max(endings)
    failed, _ = run(resume=True)
    assert "cannot sync" in failed.log
    assert failed.status == 1
    shutil.rmtree(penstock.folder / "out")

    del penstock.env["FAILING"]
    run(resume=True)[0].ok()
    assert sorted(path.suffix for path in made(penstock)) == sorted([*endings] * 2)
