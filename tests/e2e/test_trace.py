import itertools
import json
from decimal import Decimal

from harness import ball, motion, select, seqs, source


def read_events(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)["traceEvents"]


def test_the_trace_shows_every_job_on_its_lane(penstock, device):
    path = penstock.folder / "trace.json"
    config = (
        source("a", launch=ball(60), pipeline='y"ard')
        + source("b", launch=ball(10), pipeline="b")
        + source("live", launch=ball(live=True), pipeline="idle")
        + motion("'y\"ard'", "lanes = 3\nmax_batch = 1", width=320, height=240)
        + motion("b", "lanes = 1")
        + "[pipelines.idle]"
    )
    service = penstock.start(config, "--trace", path, device=device)
    metrics = service.metrics(
        until=lambda m: sum(m("items_processed_total", source=name) for name in "ab") == 70
    )
    service.stop().ok()

    events = read_events(path)
    pids = {event["args"]["name"]: event["pid"] for event in select(events, name="process_name")}
    for pipeline, lanes, items in [('y"ard', 3, 60), ("b", 1, 10)]:
        own = select(events, pid=pids[pipeline])
        rows = {event["tid"]: event["args"]["name"] for event in select(own, name="thread_name")}
        assert set(rows.values()) <= {f"lane {lane}" for lane in range(lanes)}
        slices = select(own, ph="X")
        assert {event["tid"] for event in slices} <= set(rows)
        assert sum({e["args"]["job"]: e["args"]["items"] for e in slices}.values()) == items
        assert {"upload", "preprocess", "motion", "download"} <= {e["name"] for e in slices}
        for row in rows:
            for before, after in itertools.pairwise(select(slices, tid=row)):
                assert before["ts"] + before["dur"] <= after["ts"]
        assert len(select(own, name="steal")) == metrics("steals_total", pipeline=pipeline)


def test_a_trace_with_no_jobs_is_valid(penstock):
    path = penstock.folder / "trace.json"
    assert penstock.run(source("a", uri="none.mp4") + motion(), "--trace", path).status == 1
    assert read_events(path) == []


def test_a_trace_that_cannot_be_written(penstock):
    config = source("a", launch=ball(5)) + motion()
    early = penstock.run(config, "--trace", penstock.folder / "none" / "trace.json")
    assert (early.status, early.out) == (1, "")
    assert "trace.json: No such file or directory" in early.log
    late = penstock.run(config, "--trace", "/dev/full")
    assert (late.status, seqs(late.records)) == (1, list(range(5)))
    assert "cannot write the trace /dev/full: No space left on device" in late.log
