"""The webhook sink's requests, and what it makes of the answers."""

import base64
import ssl
import subprocess

import pytest
from harness import parse_records, wait_for
from publishing import file_source, live_source, spooled
from receivers import Webhook, webhook  # noqa: F401

# ruff: noqa: F811


def test_requests_have_the_headers_and_no_secret_is_shown(penstock, webhook):
    (penstock.folder / "password").write_text("hush-1\n")
    webhook.status_for = lambda _: 200 if len(webhook.requests) > 1 else 503
    sink = webhook.sink(
        uri=f"http://{webhook.address}/hush-2?key=hush-3",
        headers={"X-Key": "hush-4"},
        username="ann",
        password_file="password",
    )
    result = penstock.run(file_source(penstock, 5) + sink).ok()
    assert webhook.arrivals() == result.records
    path, headers, _, _ = webhook.requests[-1]
    assert (path, headers["X-Key"]) == ("/hush-2?key=hush-3", "hush-4")
    assert headers["Content-Type"] == "application/json"
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"ann:hush-1").decode()
    assert f"server {webhook.address}: it answers 503" in result.log
    assert "hush" not in result.log


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_record_that_is_refused_alone_is_set_aside(penstock, webhook, status):
    def is_bad(record):
        return record["seq"] in (7, 8, 450)

    webhook.status_for = lambda records: status if any(map(is_bad, records)) else 200
    result = penstock.run(file_source(penstock, 500) + webhook.sink())
    assert webhook.arrivals() == [record for record in result.records if not is_bad(record)]
    aside = penstock.folder / "penstock.state" / "webhook" / "remote.refused.jsonl"
    assert parse_records(aside.read_text()) == list(filter(is_bad, result.records))
    assert result.status == 1
    assert 'sink "remote": lost 3 records' in result.log
    assert [path.name for path in aside.parent.iterdir() if path.stat().st_mode & 0o007] == []


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_server_that_refuses_everything_loses_nothing(penstock, webhook, status):
    webhook.status_for = lambda _: status
    first = penstock.run(file_source(penstock, 20) + webhook.sink())
    assert first.status == 1
    assert 'sink "remote": has not delivered 22 records' in first.log
    webhook.status_for = lambda _: 200
    second = penstock.run(file_source(penstock, 1) + webhook.sink()).ok()
    assert webhook.arrivals() == first.records + second.records


def test_a_bad_record_blocks_nothing_after_a_spell_of_refusing_everything(penstock, webhook):
    def status_for(records):
        alone = [sent[0]["stage"] for _, _, sent, _ in webhook.requests if len(sent) == 1]
        has_refused_all = alone.count("health") >= 3
        return 200 if has_refused_all and all(record["seq"] != 7 for record in records) else 400

    webhook.status_for = status_for
    idle = (
        'sources.x = {type = "samples", uri = "no/*", format = "u8", rate_hz = 1, watch = true}\n'
    )
    service = penstock.start(file_source(penstock, 20) + idle + webhook.sink())
    wait_for(lambda: len(webhook.arrivals()) == 21)
    assert service.metrics()("sink_dropped_total", sink="remote") == 1


def test_a_server_that_takes_only_small_requests_gets_every_record(penstock, webhook):
    webhook.status_for = lambda records: 413 if len(records) > 10 else 200
    records = penstock.run(file_source(penstock, 500) + webhook.sink()).ok().records
    assert webhook.arrivals() == records


@pytest.mark.parametrize("status", [302, 403, 404, 429, 500])
def test_any_other_answer_keeps_the_records(penstock, webhook, status):
    webhook.status_for = lambda _: status if len(webhook.requests) < 3 else 200
    service = penstock.start(live_source() + webhook.sink(inputs=["main.signal_stats"]))
    wait_for(webhook.arrivals)
    assert webhook.arrivals()[0]["seq"] == 0
    assert {path for path, _, _, _ in webhook.requests} == {"/in"}
    assert service.metrics()("sink_dropped_total", sink="remote") == 0


def test_tls_needs_a_server_that_is_trusted(penstock):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=penstock.folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=penstock.folder / "cert.pem")
    tls.load_cert_chain(penstock.folder / "cert.pem", penstock.folder / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    server = Webhook(penstock.folder, tls)
    try:
        own = {"cert_file": "cert.pem", "key_file": "key.pem"}
        first = penstock.run(file_source(penstock, 3) + server.sink(**own))
        assert (first.status, server.requests) == (1, [])
        assert "self-signed certificate" in first.log
        second = penstock.run(file_source(penstock, 3) + server.sink(ca_file="cert.pem", **own))
        assert server.arrivals() == first.records + second.ok().records
    finally:
        server.close()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"uri": "ftp://ann:hush@gate.example/"}, "uri: must be http://"),
        ({"uri": "gate.example/hush"}, "uri: must be http://"),
        ({"uri": "http://ann:hush@hush@gate.example/"}, "uri: must be http://"),
        ({"uri": "http://ann:hush@gate.example/", "username": "bo"}, "is in the uri already"),
        ({"headers": {"X-Key": "hush\r\nHost: other"}}, "headers.X-Key: must be one line"),
        ({"headers": {'"X Key"': "hush"}}, "headers: has a name with other than"),
        ({"ca_file": "ca.pem"}, "ca_file: needs a uri with https://"),
    ],
)
def test_bad_parameters(penstock, webhook, keys, complaint):
    result = penstock.call("validate", penstock.write(live_source() + webhook.sink(**keys)))
    assert result.status == 2
    assert complaint in result.log
    assert "hush" not in result.log


def test_live_records_do_not_evict_those_that_a_file_left_in_an_earlier_run(penstock, webhook):
    webhook.set_down(True)
    sink = webhook.sink(spool_mb=0.25)
    first = penstock.run(file_source(penstock, 200) + sink).records
    service = penstock.start(live_source(1000) + sink)
    service.wait_for_log("remote.sqlite is full")
    webhook.set_down(False)
    wait_for(lambda: webhook.records()[:202] == first)


def test_records_in_the_spool_of_a_sink_that_was_replaced_fail_the_run(penstock, webhook):
    webhook.set_down(True)
    config = file_source(penstock, 3000)
    service = penstock.start(config + webhook.sink(spool_mb=0.25))
    service.wait_for_log("files wait")
    penstock.write(config + 'sinks.remote = {type = "jsonl", path = "rest.jsonl"}')
    result = service.wait()
    rest = parse_records((penstock.folder / "rest.jsonl").read_text())
    assert (result.status, spooled(penstock, "webhook", "remote") + rest) == (1, result.records)
