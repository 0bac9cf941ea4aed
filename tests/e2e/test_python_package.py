"""The `penstock` package, against the real program."""

import os
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pytest
from building import call
from harness import BINARY, ROOT, ball, motion, select, source, wait_for, write_clip
from history import IDLE, counting, pacing, replayed, sink

sys.path.insert(0, str(ROOT / "python"))
client = pytest.importorskip("penstock", reason="no source tree")

TOKEN = "a-long-enough-token"


@pytest.fixture(autouse=True)
def program(monkeypatch):
    monkeypatch.setenv("PENSTOCK_BIN", str(BINARY))
    monkeypatch.setenv("no_proxy", "*")


def test_a_run_gives_its_records_and_a_frame(penstock):
    write_clip(penstock.folder / "clip.y4m")
    config = penstock.write(
        source("s", uri="${CLIP}", labels={"site": "north"}).replace('{"site": ', "{site = ")
        + motion()
    )
    records = list(
        client.run(config, variables={"CLIP": penstock.folder / "clip.y4m"}, device="cpu")
    )
    found = select(records, stage="motion")
    assert [record["seq"] for record in found] == list(range(10))
    pytest.importorskip("pandas")
    frame = client.to_frame(records, each="objects")
    assert list(frame["data.box"]) == [each["box"] for r in found for each in r["data"]["objects"]]
    assert set(frame["labels.site"]) == {"north"}
    assert str(frame["time"].dt.tz) == "UTC"
    assert list(client.to_frame([]).columns)[:2] == ["id", "time"]


def test_a_run_that_fails_says_why(penstock):
    with pytest.raises(client.RunError, match='did you mean "motion"') as caught:
        list(
            client.run(
                penstock.write(source("s", launch=ball()) + motion().replace('"motion"', '"moton"'))
            )
        )
    assert caught.value.status == 2
    with pytest.raises(client.PenstockError, match="set PENSTOCK_BIN"):
        list(client.run("any.toml", program=penstock.folder / "missing"))


def test_closing_a_run_stops_it_and_its_other_sinks_are_whole(penstock):
    sinks = 'sinks = { out = { type = "jsonl" }, file = { type = "jsonl", path = "all.jsonl" } }\n'
    run = client.run(
        penstock.write(sinks + source("s", launch=ball(live=True)) + motion()), device="cpu"
    )
    first = next(run)
    run.close()
    saved = list(client.read(penstock.folder / "all.jsonl"))
    assert saved[0] == first
    assert saved[-1]["data"]["state"] == "ended"


def test_a_script_may_end_in_the_middle_of_a_run(penstock):
    config = penstock.write(source("s", launch=ball(live=True)) + motion())
    script = "import sys, penstock\nrun = penstock.run(sys.argv[1], device='cpu')\nnext(run)"
    call(sys.executable, "-Bc", script, config, cwd=ROOT / "python")


def test_events_and_counts_through_all_pages(penstock):
    pacing(penstock.folder / "in.jsonl", 41)
    penstock.run(sink() + counting() + replayed("gate")).ok()
    service = client.Service(penstock.start(sink() + IDLE).link)
    wanted = {"data": {"event": "cross", "label": ["car"]}}
    events = list(service.events(limit=7, **wanted))
    assert [event["seq"] for event in events] == list(range(1, 41))
    since = datetime(2026, 3, 1, 9, 30, 31, tzinfo=UTC)
    assert list(service.events(since=since, skip_health=True, **wanted)) == events[30:]
    assert sorted((row["direction"], row["count"]) for row in service.counts(**wanted)) == [
        ("in", 20),
        ("out", 20),
    ]
    rows = service.counts(by=["direction", "source"], **wanted)
    assert sorted((row["direction"], row["source"]) for row in rows) == [
        ("in", "gate"),
        ("out", "gate"),
    ]
    assert [row["count"] for row in service.counts(by=[], **wanted)] == [40]
    with pytest.raises(ValueError, match="source is an empty list"):
        list(service.events(source=[]))


def test_a_service_is_followed_and_its_sources_changed(penstock):
    running = penstock.start(f'service.token = "{TOKEN}"\n' + IDLE)
    with pytest.raises(client.ServiceError) as caught:
        client.Service(running.url, "wrong").status()
    assert caught.value.status == 401

    service = client.Service(running.url, TOKEN)
    name = "Küche 1?#"
    records = service.records(source=name, stage="health")
    table = {"type": "samples", "uri": "udp://127.0.0.1:0", "format": "u8", "rate_hz": 100}
    with pytest.raises(client.ServiceError, match="rate_hz"):
        service.add_source(name, **{**table, "rate_hz": -1})
    service.add_source(name, **table)
    assert name in [each["name"] for each in service.status()["sources"]]
    service.remove_source(name)
    assert next(r for r in records if r["data"]["state"] == "ended")["source"] == name
    running.stop().ok()
    assert list(records) == []
    with pytest.raises(client.ServiceError, match="does not answer"):
        service.status()


def test_a_reader_that_falls_behind_is_told(penstock):
    config = source(
        "s", launch=ball().replace("160", "16").replace("120", "16"), labels="LABELS"
    ) + motion(width=16, height=16)
    running = penstock.start(
        'sinks.graphs.type = "prometheus"\n'
        + config.replace('"LABELS"', f'{{ long = "{"x" * 200}" }}')
    )
    records = client.Service(running.link).records()
    before = running.metrics()("items_processed_total")
    wait_for(lambda: running.metrics()("items_processed_total") > before + 40_000)
    with pytest.raises(client.RecordsLost):
        for _ in records:
            pass


def test_it_installs_from_a_wheel_and_from_git(tmp_path):
    pytest.importorskip("wheel")
    copy = tmp_path / "repository"
    shutil.copytree(
        ROOT / "python", copy / "python", ignore=shutil.ignore_patterns("build", "*.egg-info")
    )
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *command], check=True)
    pip, offline = [sys.executable, "-m", "pip", "-q"], ["--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, copy / "python"], check=True)
    (wheel,) = tmp_path.glob("penstock-*-py3-none-any.whl")
    assert "penstock/py.typed" in zipfile.ZipFile(wheel).namelist()
    for number, origin in enumerate([wheel, f"git+file://{copy}#subdirectory=python"]):
        target = tmp_path / str(number)
        subprocess.run([*pip, "install", *offline, "--target", target, origin], check=True)
        subprocess.run(
            [sys.executable, "-c", "from penstock import Service"], cwd=target, check=True
        )


def test_the_example_plots_an_archive_by_hour(tmp_path):
    pytest.importorskip("pandas")
    pytest.importorskip("matplotlib")
    falling = (
        "color=gray:320x240:r=10:d=4[a];color=white:40x40:r=10:d=4[b];[a][b]overlay=140:t*100-100"
    )
    first = tmp_path / "ch01_20260301093000.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-filter_complex", falling, first], check=True)
    for name in ("ch01_20260301094500.mp4", "ch01_20260301110000.mp4"):
        shutil.copy(first, tmp_path / name)
    script = ROOT / "examples" / "by_hour" / "by_hour.py"
    env = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "MPLCONFIGDIR": str(tmp_path)}
    table = subprocess.check_output(
        [sys.executable, script, tmp_path, tmp_path / "chart.png"], env=env, text=True
    )
    assert [(line[11:16], line[-1]) for line in table.splitlines()[1:]] == [
        ("09:00", "2"),
        ("10:00", "0"),
        ("11:00", "1"),
    ]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
