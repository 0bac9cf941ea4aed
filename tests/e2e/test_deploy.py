"""The dashboards and alert rules of docker/, against a real Prometheus and a running service."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from cameras import h264
from harness import PATIENCE_S, ROOT, Penstock, ball, motion, source, wait_for
from prometheus_server import DOCKER, Dashboard, Prometheus, settings_in

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs Prometheus, which `scripts/check-deploy prometheus` brings",
)

DASHBOARDS = sorted(path.stem for path in (DOCKER / "grafana/dashboards").glob("*.json"))
# The CPU device has no series for it.
GPU_ONLY = "timeseries NVDEC sessions/"


def promtool(*arguments, text=""):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def without_data(prometheus):
    dashboards = [Dashboard(name) for name in DASHBOARDS]
    return [
        f"{dashboard.json['title']}: {name}"
        for dashboard in dashboards
        for name, found in (dashboard.results(prometheus) | dashboard.choices(prometheus)).items()
        if not found and not name.startswith(GPU_ONLY)
    ]


def test_every_alert_has_a_test_and_advice(tmp_path):
    folder = DOCKER / "prometheus"
    (tmp_path / "prometheus.yml").write_text(settings_in(tmp_path, "a-token"))
    promtool("check", "config", tmp_path / "prometheus.yml")
    promtool("check", "rules", folder / "alerts.yml")
    promtool("test", "rules", folder / "alerts_test.yml")
    rules = (folder / "alerts.yml").read_text()
    alerts = re.findall(r"- alert: (\w+)", rules)
    assert set(alerts) == set(re.findall(r"Penstock\w+", (folder / "alerts_test.yml").read_text()))
    assert rules.count(" description: ") == len(alerts)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in alerts if f"`{name.removeprefix('Penstock')}`" not in manual] == []


@pytest.mark.parametrize(
    ("unlabelled", "labelled", "events"),
    [
        ("0+0x20", "_x19 1x1", 1),
        ("_x21", "0+0x18 1x1", 1),
        ("0+0x20", "7x20", 0),
        ("_x19 0 0", "_x19 7x1", 0),
    ],
    ids=["new label", "known class", "old count", "Prometheus came late"],
)
def test_the_dashboard_counts_a_first_event_once(tmp_path, unlabelled, labelled, events):
    """There is a sample every 20 s, and the queries are asked at the last."""
    panels = {panel["title"]: panel for panel in Dashboard("results").json["panels"]}
    labels = 'source="a",name="gate",event="cross",direction="in"'
    checks = []
    for title, label in (("Events a minute", ""), ("Event counts", "car")):
        expr = Dashboard("results", top=1).expand(panels[title]["targets"][0]["expr"])
        chosen = f'({expr}) and on (label) label_replace(vector(1), "label", "{label}", "", "")'
        samples = [{"labels": "{}", "value": events}]
        checks.append({"expr": f"round(sum({chosen}) or vector(0))", "exp_samples": samples})
    series = {
        f"penstock_events_total{{{labels}}}": unlabelled,
        f'penstock_events_total{{{labels},label="car"}}': labelled,
        f"penstock_events_total{{{labels.replace('gate', 'back')}}}": "0+0x20",
    }
    test = {
        "interval": "20s",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [check | {"eval_time": "400s"} for check in checks],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"evaluation_interval": "20s", "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_compose_configuration_feeds_every_panel_and_rule(penstock, tmp_path):
    config = (DOCKER / "config/penstock.toml").read_text()
    config = config.replace("/var/lib/penstock", str(tmp_path / "state"))
    penstock.env["PENSTOCK_TOKEN"] = "a-token-for-this-test"
    service = penstock.start(config)
    with Prometheus(tmp_path, [service], token=penstock.env["PENSTOCK_TOKEN"]) as prometheus:
        wait_for(lambda: prometheus.query("penstock_reloads_total"))
        service.process.send_signal(signal.SIGHUP)
        deadline = time.monotonic() + PATIENCE_S
        wait_for(lambda: not without_data(prometheus) or time.monotonic() > deadline - 10)
        assert without_data(prometheus) == []

        def evaluated_rules():
            rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
            return all(rule["health"] != "unknown" for rule in rules) and rules

        # A rule gives nothing while all is well, so ask for what it reads.
        for rule in wait_for(evaluated_rules):
            assert rule["health"] == "ok", rule
            for selector in re.findall(r"\b(?:penstock_\w+|up)(?:\{.*?\})?", rule["query"]):
                assert prometheus.query(selector.replace('"ended"', '"up"')), rule["name"]
    promtool("check", "metrics", text=service.metrics().text)


def test_the_dashboards_show_how_a_camera_is_decoded(penstock, device, tmp_path):
    coded = source("coded", launch=h264(size=(640, 360)) + " ! h264parse")
    config = coded + source("raw", launch=ball(live=True)) + motion()
    service = penstock.start(config, device=device)
    way, decoder = ("software", "software") if device == "cpu" else ("own", "nvdec")
    with Prometheus(tmp_path, [service]) as prometheus:
        wait_for(lambda: prometheus.query("rate(penstock_decoder_frames_total[1m]) > 0"))
        rows = Dashboard("sources").results(prometheus)["table Sources/A"]
        assert {row["source"]: row["decoding"] for row, _ in rows} == {"coded": way, "raw": "none"}

        capacity = Dashboard("capacity").results(prometheus)
        assert capacity["timeseries Sources by decoding/A"] == [({"decoding": way}, 1)]
        assert decoder in [labels["decoder"] for labels, _ in capacity["timeseries Load/A"]]
        if device != "cpu":
            sessions = {labels["state"]: count for labels, count in capacity[GPU_ONLY + "A"]}
            [(_, limit)] = capacity[GPU_ONLY + "B"]
            assert limit >= sessions["lent"] == 1


def test_the_dashboards_add_shards_up_and_bring_out_the_source_that_is_down(tmp_path):
    cameras = 500 if os.environ.get("PENSTOCK_LONG_TESTS") == "1" else 12
    config = "[service]\nshards = 3\n" + motion(width=32, height=32)
    config += "".join(source(f"Tür {i}", launch=ball(live=True, fps=1)) for i in range(cameras))
    config += source("done", launch=ball(frames=1)) + source("broken", uri="missing.mp4")
    with contextlib.ExitStack() as stack:
        services = []
        for index in "012":
            (tmp_path / index).mkdir()
            shard = stack.enter_context(contextlib.closing(Penstock(tmp_path / index)))
            services.append(shard.start(config, "--shard-index", index))
        prometheus = stack.enter_context(Prometheus(tmp_path, services, interval="2s"))
        settled = f"sum(penstock_source_up and rate(penstock_source_up[1m])) == {cameras}"
        settled += ' and count(penstock_source_state{state=~"ended|failed"}) == 2'
        wait_for(lambda: prometheus.query(settled))

        overview = Dashboard("overview").results(prometheus)
        assert overview["stat Shards/A"] == [({}, 3)]
        assert overview["stat Sources up/A"] == [({}, cameras)]
        assert overview["stat Sources down/A"] == [({}, 1)]

        sources = Dashboard("sources", top=5).results(prometheus)
        rows = {labels["source"]: labels["state"] for labels, _ in sources["table Sources/A"]}
        assert len(rows) == len(sources["table Sources/A"]) == cameras + 2
        assert (rows["Tür 0"], rows["done"], rows["broken"]) == ("up", "ended", "failed")
        assert all(len(series) <= 5 for name, series in sources.items() if "table" not in name)
        assert ({"source": "broken"}, 0) in sources["state-timeline Outages/A"]

        one = Dashboard("sources", source="Tür 1").results(prometheus)
        assert {labels.get("source") for series in one.values() for labels, _ in series} == {
            "Tür 1",
            None,
        }
        pending = 'ALERTS{alertname="PenstockSourceDown", source!="broken"}'
        wait_for(lambda: prometheus.query(pending.replace("!=", "=")))
        wait_for(lambda: not prometheus.query(pending))
