"""Supervision: globs, sources that fail, and live input."""

import itertools
import os

import pytest
from harness import ball, motion, select, seqs, source, states, write_clip


def in_order_of_appearance(records):
    return [name for name, _ in itertools.groupby(record["source"] for record in records)]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("clips/*.y4m", ["all/B.y4m", "all/a.y4m", "all/c[1].y4m", r"all/caf\xe9.y4m"]),
        ("clips/*/?.y4m", ["all/x/d.y4m"]),
        ("clips/**/[a-e].y4m", ["all/a.y4m", "all/x/d.y4m", "all/x/y/e.y4m"]),
        ("clips/x/**", ["all/d.y4m", "all/y/e.y4m"]),
        ("clips/c[1].y4m", ["all"]),
    ],
)
def test_a_glob_runs_its_files_in_sorted_order(penstock, pattern, names):
    for name in ["a", "B", "c[1]", os.fsdecode(b"caf\xe9"), ".hidden", "x/d", "x/y/e"]:
        write_clip(penstock.folder / "clips" / f"{name}.y4m", frames=3)
    (penstock.folder / "clips" / "folder.y4m").mkdir()
    records = penstock.run(source("all", uri=pattern, max_open=1) + motion()).ok().records
    assert in_order_of_appearance(records) == names
    assert all(seqs(records, source=name) == [0, 1, 2] for name in names)


def test_a_large_glob_keeps_to_max_open_and_bounds_the_metrics(penstock):
    clip = write_clip(penstock.folder / "clip", frames=1)
    for index in range(300):
        (penstock.folder / f"{index:03}.y4m").symlink_to(clip)
    config = source("all", uri="*.y4m", max_open=3) + source("live", launch=ball(live=True, fps=5))
    service = penstock.start(config + motion())

    def all_ended(metrics):
        names = {labels["source"] for labels in metrics.labels("source_info")}
        return "all/299.y4m" in names and len(names) == 256 + 1

    service.metrics(until=all_ended)
    records = [r for r in service.stop().ok().records if r["source"] != "live"]
    assert len(seqs(records)) == 300
    steps = [{"up": 1, "ended": -1}.get(record["data"].get("state"), 0) for record in records]
    assert max(itertools.accumulate(steps)) <= 3


@pytest.mark.parametrize(
    ("keys", "state", "cause"),
    [
        ({"uri": "none.mp4"}, "failed", "none.mp4: No such file or directory"),
        ({"uri": "none/*.mp4"}, "failed", "no file matches "),
        ({"uri": "*.mp4", "loop": True, "max_open": 1}, "failed", "max_open must be at least 2"),
        ({"uri": "empty.mp4"}, "failed", "empty.mp4 is empty"),
        ({"uri": "text.mp4"}, "unsupported", "cannot decode"),
        ({"launch": "videotestsrc ! nosuchelement"}, "unsupported", "nosuchelement"),
    ],
    ids=["missing", "no-match", "endless-glob", "empty", "undecodable", "missing-element"],
)
def test_a_bad_source_is_named_and_the_others_finish(penstock, keys, state, cause):
    (penstock.folder / "empty.mp4").touch()
    (penstock.folder / "text.mp4").write_text("This is no video.\n" * 500)
    result = penstock.run(source("bad", **keys) + source("good", launch=ball(30)) + motion())
    assert result.status == 1
    (line,) = [line for line in result.log.splitlines() if 'source "bad"' in line]
    assert f'error source "bad": {state}: ' in line
    assert cause in line
    assert cause in select(result.records, source="bad")[-1]["data"]["detail"]
    assert states(result.records, "bad")[-1] == state
    assert seqs(result.records, source="good") == list(range(30))
    assert states(result.records, "good")[-1] == "ended"


def test_a_bad_file_does_not_stop_its_glob(penstock):
    write_clip(penstock.folder / "a.y4m")
    (penstock.folder / "b.y4m").symlink_to("gone")
    write_clip(penstock.folder / "c.y4m")
    result = penstock.run(source("all", uri="*.y4m", max_open=1) + motion())
    assert result.status == 1
    assert 'source "all/b.y4m": failed: ' in result.log
    assert "done: 3 sources, 1 failed; 20 items" in result.log


def test_standard_input_is_read_once_even_with_loop(penstock):
    with write_clip(penstock.folder / "clip.y4m").open("rb") as clip:
        result = penstock.run(source("a", uri="-", loop=True) + motion(), stdin=clip)
    assert seqs(result.ok().records) == list(range(10))


def test_live_input_that_ends_is_run_again(penstock):
    service = penstock.start(source("cam", launch=ball(3, live=True)) + motion())
    service.metrics(until=lambda metrics: metrics("source_reconnects_total") >= 2)
    result = service.stop().ok()
    assert result.log.count('source "cam": unreachable: the stream ended; trying again') >= 2
    seen = [state for state in states(result.records, "cam") if state != "connecting"]
    assert seen[:4] == ["up", "unreachable", "up", "unreachable"]
    times = [record["pts"] for record in select(result.records, stage="motion")]
    assert len(times) >= 6
    assert times == sorted(times)


def test_a_camera_that_stays_down_is_logged_once(penstock):
    silent = "videotestsrc is-live=true num-buffers=0"
    service = penstock.start(source("cam", launch=silent) + motion())
    metrics = service.metrics(until=lambda metrics: metrics("source_reconnects_total") >= 2)
    assert metrics("source_up") == 0
    assert service.stop().ok().log.count('warning source "cam"') == 1
