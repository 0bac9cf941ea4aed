"""A new configuration takes effect, and touches only what it changes."""

import contextlib
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from changing import SERVICE, call, camera, flows, names, reload, runs, save, sensor
from harness import ball, motion, parse_records, select, seqs, source, states, wait_for, write_clip
from publishing import live_source

BASE = SERVICE + motion() + camera("gate")


def sink(name, path, keys=""):
    return f'\n[sinks.{name}]\ntype = "jsonl"\npath = "{path}"\n{keys}\n'


def written(penstock, *files):
    return parse_records("".join((penstock.folder / file).read_text() for file in files))


def test_only_what_changed_restarts(penstock, device):
    def config(sources, width):
        kept = camera("kept", pipeline="main") + camera("moved", pipeline="side")
        return SERVICE + motion() + motion("side", width=width) + kept + sources

    before = camera("gone", pipeline="main") + camera("edited", pipeline="main")
    after = camera("new", pipeline="main") + camera("edited", pipeline="main", labels=None)
    after = after.replace("null", '{ site = "north" }')
    service = penstock.start(config(before, 96), device=device)
    for name in ("kept", "moved", "gone", "edited"):
        flows(service, name)
    reload(penstock, service, config(after, 48))
    service.wait_for_log(
        re.escape(
            "stopped 2 sources, 1 pipeline; started 2 sources, 1 pipeline; updated 1 source\n"
        )
    )
    assert names(service.metrics()) == ["edited", "kept", "moved", "new"]
    for name in names(service.metrics()):
        flows(service, name)
    records = service.stop().ok().records
    counts = {name: runs(records, name) for name in ("kept", "moved", "gone", "edited", "new")}
    assert counts == {"kept": 1, "moved": 1, "gone": 1, "edited": 2, "new": 1}
    assert [s for s in states(records, "edited") if s != "connecting"] == ["up", "ended"] * 2
    assert select(records, source="edited")[-1]["labels"] == {"site": "north"}


def test_the_same_meaning_in_other_words_restarts_nothing(penstock):
    own = "[sources.gate.stages.motion]\n"
    service = penstock.start(BASE + own + "threshold = 20\nhistory_s = 5")
    rewritten = SERVICE + camera("gate") + own + "history_s = 5.0\nthreshold = 20" + motion()
    assert "nothing restarted" in reload(penstock, service, "\ufeff" + rewritten)
    service.wait_for_log("reloaded")
    assert "stopped" not in service.log


def test_each_record_goes_to_the_old_sink_or_the_new(penstock):
    service = penstock.start(SERVICE + motion() + source("gate", launch=ball()) + sink("a", "0"))
    sinks = [sink("a", "1"), sink("b", "2"), sink("b", "2", 'inputs = "main.*"'), sink("c", "2")]
    for each in sinks:
        flows(service, "gate")
        reload(penstock, service, SERVICE + motion() + source("gate", launch=ball()) + each)
    service.wait_for_log(re.escape("rerouted 1 sink"))
    assert service.metrics().labels("sink_up") == [{"sink": "c"}]
    processed = int(re.search(r"; (\d+) items in", service.stop().ok().log)[1])
    assert seqs(written(penstock, "0", "1", "2")) == list(range(processed))


HUGE = """
[pipelines.huge]
lanes = 32
max_batch = 1024
stages = [{ type = "preprocess", width = 64, height = 64, color = "gray" }, { type = "motion" }]
"""


@pytest.mark.parametrize(
    ("addition", "status", "message"),
    [
        ("[sources.b", 400, "table header"),
        ("[sinks.c]\ntype = 'jsnol'", 400, "did you mean"),
        (sink("bad", "penstock.toml/out"), 500, "cannot "),
        (HUGE, 500, "pinned"),
    ],
    ids=["syntax", "type", "sink", "memory"],
)
def test_a_failed_reload_leaves_all_as_it_was(penstock, addition, status, message):
    head = SERVICE + "service.pinned_memory_mb = 16\n"
    good = head + motion() + camera("gate")
    service = penstock.start(good, device="cpu")  # The budget is sized for its lanes.
    flows(service, "gate")
    other = head + motion(width=48) + camera("yard", pipeline="main") + sink("new", "new.jsonl")
    assert message in reload(penstock, service, other + addition, expect=status)
    service.wait_for_log(re.escape(message))
    metrics = service.metrics()
    assert metrics("config_ok") == metrics("reloads_total", result="ok") == 0
    assert metrics("reloads_total", result="failed") >= 1
    assert names(metrics) == ["gate"]
    assert metrics.labels("sink_up") == [{"sink": "stdout"}]
    flows(service, "gate")

    assert "nothing restarted" in reload(penstock, service, good)
    assert service.metrics()("config_ok") == 1
    assert runs(service.stop().ok().records, "gate") == 1


def test_keys_that_need_a_restart_are_named(penstock):
    service = penstock.start(BASE)
    fixed = {
        "state_dir": '"x"',
        "plugin_dirs": '"."',
        "pinned_memory_mb": 99,
        "log_format": '"json"',
    }
    lines = "".join(f"service.{key} = {value}\n" for key, value in fixed.items())
    reload(penstock, service, lines + BASE, expect=409)
    for key in fixed:
        service.wait_for_log(f"{key}: cannot change while")
    assert set(re.findall(r"service\.(\w+): cannot change while", service.log)) == set(fixed)
    # The command line has the last word on these two.
    reload(penstock, service, 'service.listen = ""\nservice.device = "cuda:9"\n' + BASE)


def test_a_pipe_holds_up_no_reload(penstock):
    service = penstock.start(BASE)
    os.mkfifo(penstock.folder / "pipe")
    config = BASE.replace(SERVICE, 'service.token_file = "pipe"\n')
    assert "a pipe is read at start-up only" in reload(penstock, service, config, expect=409)
    assert "nothing restarted" in reload(penstock, service, BASE)


def test_the_log_level_changes(penstock):
    service = penstock.start(BASE)
    reload(penstock, service, 'service.log_level = "error"\n' + BASE)
    assert "reloaded" not in service.log
    reload(penstock, service, BASE)
    service.wait_for_log("reloaded")
    assert service.stop().log.count("reloaded") == 1


def truncate_then_write(penstock, config):
    with (penstock.folder / "penstock.toml").open("w") as file:
        time.sleep(0.1)  # A slow editor.
        file.write(config)


def swap_link(penstock, config):
    """As the kubelet updates a ConfigMap."""
    folder = penstock.folder
    version = folder / f"..{len(config)}"
    version.mkdir()
    (version / "penstock.toml").write_text(config)
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").replace(folder / "..data")


@pytest.mark.parametrize("write", [save, truncate_then_write, swap_link])
def test_a_changed_file_is_noticed(penstock, write):
    if write is swap_link:
        swap_link(penstock, BASE)
        (penstock.folder / "penstock.toml").symlink_to("..data/penstock.toml")
    service = penstock.start(BASE)
    flows(service, "gate")
    write(penstock, BASE + camera("yard"))
    service.wait_for_log(r"reloaded \(a file changed\): started 1 source\n")
    flows(service, "yard")
    assert runs(service.stop().ok().records, "gate") == 1


def test_changed_secrets_count(penstock):
    token, password = penstock.folder / "token", penstock.folder / "password"
    token.write_text("first\n")
    password.write_text("first\n")
    login = camera("locked", username="viewer", password_file="password")
    service = penstock.start('service.token_file = "token"' + motion() + camera("gate") + login)
    flows(service, "locked")
    token.write_text("second\r\n")
    service.wait_for_log("reloaded .*: nothing restarted")
    assert call(service, "POST", "/v1/pipelines/main/resume", token="first")[0] == 401
    password.write_text("second\n")
    service.wait_for_log("reloaded .*: stopped 1 source; started 1 source")
    flows(service, "locked")

    password.unlink()
    assert "nothing restarted" in call(service, "POST", "/v1/reload", token="second")[1]
    token.write_text("")
    service.wait_for_log("reload failed .*: token_file ")
    assert call(service, "POST", "/v1/pipelines/main/resume", token="second")[0] == 200
    records = service.stop().ok().records
    assert (runs(records, "gate"), runs(records, "locked")) == (1, 2)


def test_a_pause_survives_and_costs_a_file_nothing(penstock):
    write_clip(penstock.folder / "clip.y4m", frames=3)
    service = penstock.start(BASE)
    assert call(service, "POST", "/v1/pipelines/main/pause")[0] == 200
    sources = camera("gate") + source("clip", uri="clip.y4m")
    reload(penstock, service, SERVICE + motion() + sources)
    # The camera may have had a frame through before the pause.
    before = service.metrics(lambda m: m("items_in_flight", source="clip") == 3)
    reload(penstock, service, SERVICE + motion(width=48) + sources)
    metrics = service.metrics()
    assert (metrics("pipeline_paused"), metrics("items_processed_total", source="clip")) == (1, 0)
    assert metrics("items_processed_total") == before("items_processed_total")
    call(service, "POST", "/v1/pipelines/main/resume")
    service.metrics(lambda m: m("items_processed_total", source="clip") == 3)
    assert seqs(service.stop().ok().records, source="clip") == [0, 1, 2]


def test_finished_files_are_not_read_again_and_new_ones_are(penstock):
    def config(block):
        files = sensor("all", "in/*.raw") + sensor("late", "late.raw")
        return (
            SERVICE
            + f"pipelines.p.block = {block}"
            + files
            + sensor("live", "in/a.raw", "loop = true\nrealtime = true")
        )

    def have_ended(*files):
        service.metrics(
            lambda m: (
                {s["source"] for s in m.labels("source_state") if s["state"] == "ended"}
                == set(files)
            )
        )

    (penstock.folder / "in").mkdir()
    (penstock.folder / "in/a.raw").write_bytes(bytes(100))
    service = penstock.start(config(10))
    have_ended("all/a.raw")
    flows(service, "live")
    service.wait_for_log('source "late": failed')
    for file in ("in/b.raw", "late.raw"):
        (penstock.folder / file).write_bytes(bytes(100))
    reload(penstock, service, config(20))
    have_ended("all/a.raw", "all/b.raw", "late")
    flows(service, "live")
    assert "nothing restarted" in reload(penstock, service)
    result = service.stop().ok()
    ups = Counter(r["source"] for r in result.records if r["data"].get("state") == "up")
    assert ups == {"all/a.raw": 1, "all/b.raw": 1, "late": 1, "live": 2}
    assert "done: 4 sources, 0 failed" in result.log


def test_a_source_that_has_ended_starts_again_once_it_is_live(penstock):
    service = penstock.start(BASE + source("short", launch=ball(2)))
    service.metrics(lambda m: "ended" in {s["state"] for s in m.labels("source_state")})
    reload(penstock, service, BASE + source("short", launch=ball(2), live=True))
    service.wait_for_log(re.escape("started 1 source"))
    flows(service, "short")


def is_streaming(service, element):
    """GStreamer names a thread after the element that drives it."""
    with contextlib.suppress(OSError):  # Another thread has just ended.
        tasks = Path(f"/proc/{service.process.pid}/task").glob("*/comm")
        return any(task.read_text().startswith(element) for task in tasks)


def test_a_source_that_hangs_on_stop_blocks_nothing(penstock):
    hangs = "videotestsrc name=hanger ! identity sleep-time=600000000"
    gate = SERVICE + motion() + camera("gate", pipeline="main")
    service = penstock.start(gate + motion("side") + source("a", launch=hangs, pipeline="side"))
    service.metrics()
    wait_for(lambda: is_streaming(service, "hanger"))
    flows(service, "gate")
    reload(penstock, service, gate + motion("side", width=48) + camera("a", pipeline="side"))
    service.wait_for_log(re.escape('source "a" did not stop in time'))
    flows(service, "a")
    assert names(service.metrics()) == ["a", "gate"]
    reload(penstock, service, gate)
    assert runs(service.stop().ok().records, "gate") == 1


def test_a_service_whose_last_source_is_taken_away_stays_up(penstock):
    service = penstock.start(motion() + camera("gate"))
    flows(service, "gate")
    save(penstock, motion() + camera("gate", enabled=False))
    service.process.send_signal(signal.SIGHUP)
    idle_s = service.metrics(lambda m: not names(m))("pipeline_seconds_total")
    service.metrics(lambda m: m("pipeline_seconds_total") > idle_s + 0.3)
    save(penstock, motion() + source("gate", launch=ball(3)))
    service.process.send_signal(signal.SIGHUP)
    assert seqs(service.wait().ok().records)[-3:] == [0, 1, 2]


def test_an_active_alarm_outlasts_a_reload_of_its_sink(penstock):
    rule = '{type = "trigger", rules = [{name = "loud", field = "channels.*.rms", above = 0}]}'
    config = live_source().replace('"signal_stats"}', f'"signal_stats"}}, {rule}')
    config += 'sinks.graphs = {type = "prometheus", inputs = "main.*"'
    service = penstock.start(config + "}")
    service.metrics(lambda m: m.labels("trigger_active") and m("trigger_active") == 1)
    reload(penstock, service, config + ', fields = ["channels.*.peak"]}')
    metrics = service.metrics(lambda m: m.labels("value"))
    assert metrics("trigger_active", name="loud") == metrics("events_total", event="start") == 1
