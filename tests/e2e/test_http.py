"""Routes, metrics, and pause and resume."""

import re
import socket
from urllib.parse import quote, urlsplit

import pytest
from harness import PATIENCE_S, ROOT, ball, motion, seqs, source, write_clip

TOKEN = "s3cret-t0ken"
SENSOR = """
[sources.tone]
type = "audio"
launch = "audiotestsrc is-live=true"
pipeline = "sound"
[pipelines.sound]
stages = [
  { type = "signal_stats" },
  { type = "trigger", rules = [{ name = "on", field = "samples", above = 0 }] },
]
[sinks]
stdout = { type = "jsonl" }
graphs = { type = "prometheus", inputs = "sound.*", fields = "samples" }
"""
WITH_TOKEN = f'[service]\ntoken = "{TOKEN}"\n'
LIVE = source("cam", launch=ball(live=True)) + motion()


def test_probes_and_unknown_routes(penstock):
    service = penstock.start(LIVE)
    assert service.request("/healthz") == service.request("/readyz") == (200, "ok\n")
    assert service.request("/nothing")[0] == 404
    assert service.request("/v1/pipelines/pause", "POST")[0] == 404
    assert service.request("/metrics", "POST") == (405, "use GET\n")
    status, text = service.request("/v1/pipelines/main/pause", "POST", token="")
    assert (status, text) == (
        403,
        "this route needs a token: set token or token_file in [service]\n",
    )


def test_a_port_in_use_is_an_error(penstock):
    address = urlsplit(penstock.start(LIVE).url).netloc
    result = penstock.call("run", penstock.write(LIVE), "--listen", address)
    assert (result.status, result.out) == (1, "")
    assert f"cannot listen at http://{address}: Address already in use" in result.log


def test_a_host_that_is_unknown_is_named_as_such(penstock):
    # With an empty label it is no name that a name server would be asked for.
    result = penstock.call("run", penstock.write(LIVE), "--listen", "a..b:0")
    assert result.status == 1
    assert "cannot listen at http://a..b:0: Name or service not known" in result.log


def test_a_stray_byte_in_a_label_spoils_no_scrape(penstock):
    penstock.env["SITE"] = "K\udcfcche, Küche\n"
    config = source("a", launch=ball(live=True)) + 'labels.site = "${SITE}"' + motion()
    [labels] = penstock.start(config).metrics().labels("source_info")
    assert labels["site"] == "K\\xfcche, Küche\n"


def test_pause_needs_the_token(penstock):
    (penstock.folder / "token").write_bytes(f"{TOKEN}\r\n".encode("utf-8-sig"))
    settings = '[service]\ntoken_file = "token"\nlog_level = "debug"'
    service = penstock.start(settings + source("a", launch=ball(live=True)) + motion('"a b/é"'))
    pause = f"/v1/pipelines/{quote('a b/é', safe='')}/pause"
    for wrong in ("", TOKEN[:-1], TOKEN * 2, TOKEN.upper()):
        assert service.request(pause, "POST", wrong)[0] == 401
    assert service.request(pause, "GET", TOKEN)[0] == 405
    assert service.request("/v1/pipelines/b/pause", "POST", TOKEN) == (
        404,
        'unknown pipeline "b"\n',
    )
    assert service.metrics()("pipeline_paused") == 0

    # As `curl -X POST` sends it: with neither a body nor a length.
    url = urlsplit(service.url)
    with socket.create_connection((url.hostname, url.port), PATIENCE_S) as connection:
        request = f"POST {pause} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
        connection.sendall(request.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    metrics = service.metrics()
    assert metrics("pipeline_paused") == 1
    result = service.stop().ok()
    assert TOKEN not in result.log + result.out + metrics.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("none", "cannot be read: No such file"),
        ("empty", "must hold one line"),
    ],
)
def test_a_bad_token_file_fails_the_start(penstock, name, cause):
    (penstock.folder / "empty").write_text("\n")
    result = penstock.run(f'[service]\ntoken_file = "{name}"' + LIVE)
    assert result.status == 1
    assert f"token_file {penstock.folder / name}: {cause}" in result.log


def test_a_token_is_taken_as_it_is_written(penstock):
    token = "a%41+b/= c"
    service = penstock.start(f'service.token = "{token}"' + LIVE)
    assert service.request("/v1/status", token=token)[0] == 200
    assert service.request("/v1/status", token=token.replace("%41", "A"))[0] == 401


def test_pause_and_resume(penstock, device):
    write_clip(penstock.folder / "clip.y4m", frames=25)
    config = (
        WITH_TOKEN
        + source("file", uri="clip.y4m", loop=True, realtime=True, pipeline="held")
        + source("live", launch=ball(live=True), pipeline="held")
        + source("other", launch=ball(), realtime=True, pipeline="free")
        + motion("held")
        + motion("free", 'priority = "high"')
    )
    service = penstock.start(config, device=device)

    def once_processed(count, name):
        return service.metrics(until=lambda m: m("items_processed_total", source=name) >= count)

    once_processed(3, "file")
    assert service.request("/v1/pipelines/held/pause", "POST", TOKEN) == (200, "paused\n")
    held = service.metrics(
        until=lambda m: (
            m("ring_fill_ratio", source="file") == 1
            and m("items_dropped_total", source="live", reason="paused") >= 5
            and m("items_in_flight", source="live") == 0
            and m("items_in_flight", source="file") == 4  # Those in the ring, so none in a job.
        )
    )
    later = once_processed(held("items_processed_total", source="other") + 15, "other")
    assert later("items_processed_total", pipeline="held") == held(
        "items_processed_total", pipeline="held"
    )
    assert later("pipeline_paused", pipeline="held") == 1
    assert later("pipeline_paused", pipeline="free") == 0

    assert service.request("/v1/pipelines/held/resume", "POST", TOKEN) == (200, "resumed\n")
    once_processed(later("items_processed_total", source="live") + 3, "live")
    last = once_processed(later("items_received_total", source="file") + 3, "file")
    records = service.stop().ok().records
    for name in ("file", "other"):
        order = seqs(records, source=name)
        assert order == list(range(len(order)))
        assert last("items_dropped_total", source=name) == 0
    live = seqs(records, source="live")
    assert live[-1] + 1 - len(live) >= last("items_dropped_total", source="live", reason="paused")


def test_metrics_add_up(penstock, device):
    name = 'a "b"\\\nc'
    config = (
        source(name, launch=ball(40), pipeline="finite")
        + 'labels = { site = "n\\"orth" }'
        + source("flood", launch=ball(), overflow="drop_newest", ring_slots=1, pipeline="busy")
        + source(
            "coded",
            launch=f"{ball(5)} ! videoconvert ! video/x-raw,format=I420 ! x264enc",
            pipeline="coded",
        )
        + motion("coded")
        + motion("finite", "lanes = 2")
        + motion("busy", "lanes = 1", width=640, height=480)
        + SENSOR
    )
    service = penstock.start(config, device=device)

    def settled(metrics):
        for each in (name, "flood"):
            assert metrics("items_received_total", source=each) == sum(
                metrics(f"items_{part}", source=each)
                for part in ("processed_total", "dropped_total", "in_flight")
            )
        return (
            metrics("items_processed_total", source=name) == 40
            and metrics("latency_seconds_count", pipeline="finite") == 40
            and metrics("source_up", source=name) == 0
            and metrics("items_processed_total", source="flood") >= 20
            and metrics("pipeline_seconds_total", pipeline="finite", state="busy") > 0
            and metrics("items_processed_total", source="coded") == 5
            and metrics.labels("value")
            and metrics.labels("trigger_active")
        )

    metrics = service.metrics(until=settled)
    finite = {"pipeline": "finite"}
    assert metrics("source_info", source=name, type="video", site='n"orth', **finite) == 1
    assert metrics("batch_size_sum", **finite) == 40
    assert metrics("latency_seconds_bucket", le="+Inf", **finite) == 40
    assert metrics("graph_launches_total", **finite) >= metrics("batch_size_count", **finite) > 0
    assert metrics("stage_seconds_sum", stage="motion", **finite) > 0
    assert metrics("stage_errors_total") == metrics("sink_dropped_total", sink="stdout") == 0
    assert metrics("sink_up", sink="stdout") == metrics("source_up", source="flood") == 1
    for pipeline in ("finite", "busy"):
        assert metrics("copied_bytes_total", direction="host", pipeline=pipeline) == 0
    if device == "cuda":
        assert metrics("copied_bytes_total", direction="upload", **finite) >= 40 * 160 * 120
    assert metrics("memory_bytes", kind="pinned") > 0
    assert metrics("build_info", device={"cpu": "cpu", "cuda": "cuda:0"}[device]) == 1
    whole_s = metrics("pipeline_seconds_total", **finite)
    for lane in "01":
        assert metrics("lane_seconds_total", lane=lane, **finite) == pytest.approx(
            whole_s, rel=0.01
        )

    # The manual's table gives the same names and labels as the scrape.
    page = (ROOT / "docs" / "monitoring.md").read_text(encoding="utf-8")
    tables = page.split("## Metrics")[1].split("## Dashboards")[0]
    rows = re.findall(r"^\| (`\w+`.*?) \|(.*?)\|.*\|$", tables, re.MULTILINE)
    documented = {
        family: set(re.findall(r"`(\w+)`", labels))
        for families, labels in rows
        for family in re.findall(r"`(\w+)`", families)
    }
    if device == "cpu":
        del documented["decoder_sessions"], documented["decoder_sessions_limit"]
    del documented["uncropped_objects_total"]  # test_crops.py has it.
    assert documented == {
        re.sub("_(bucket|sum|count)$", "", family): set(labels) - {"le", "site"}
        for family, labels, _ in metrics.series
    }
    assert all(f"`{labels['reason']}`" in page for labels in metrics.labels("items_dropped_total"))
    assert len({(family, *labels.items()) for family, labels, _ in metrics.series}) == len(
        metrics.series
    )
