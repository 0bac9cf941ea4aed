"""The kafka sink, against librdkafka's mock cluster."""

import pytest
from harness import parse_records, select, wait_for
from publishing import file_source, live_source
from receivers import kafka  # noqa: F401

# ruff: noqa: F811


def test_each_record_is_keyed_by_its_source_and_in_its_order(penstock, kafka):
    other = 'sources."süd-2" = {type = "samples", uri = "in.raw", format = "u8", rate_hz = 10}\n'
    config = file_source(penstock, 300) + other
    records = penstock.run(config + kafka.sink(properties={"linger": {"ms": 1}})).ok().records
    for name in ("file", "süd-2"):
        own = [record for key, record in kafka.messages() if key == name]
        assert own == select(records, source=name)
        assert len(own) == 302


def test_a_batch_that_is_refused_for_its_size_is_sent_in_parts(penstock, kafka):
    kafka.set_down(True)
    first = penstock.run(file_source(penstock, 200) + kafka.sink()).records
    kafka.set_down(False)
    kafka.fail_next(kafka.TOO_LARGE, 3)
    second = penstock.run(file_source(penstock, 1) + kafka.sink()).ok().records
    assert kafka.records() == first + second


def test_a_record_that_is_too_large_is_set_aside(penstock, kafka):
    large = 'sources.big = {type = "samples", uri = "in.raw", format = "u8", rate_hz = 10, '
    large += f'labels = {{note = "{"x" * 1500}"}}}}\n'
    sink = kafka.sink(properties={"message.max.bytes": 1000})
    result = penstock.run(file_source(penstock, 20) + large + sink)
    assert (result.status, kafka.records()) == (1, select(result.records, source="file"))
    aside = penstock.folder / "penstock.state" / "kafka" / "remote.refused.jsonl"
    assert parse_records(aside.read_text()) == select(result.records, source="big")


def test_it_is_up_while_idle_and_says_why_it_is_down(penstock, kafka):
    service = penstock.start(live_source() + kafka.sink(inputs=["health"]))
    wait_for(kafka.records)
    for is_up in (False, True):
        kafka.set_down(not is_up)
        service.metrics(lambda metrics, is_up=is_up: metrics("sink_up", sink="remote") == is_up)
    assert "Connection refused" in service.log or "Disconnected" in service.log


def test_a_login_that_fails_keeps_the_records_and_its_password(penstock, kafka):
    sink = kafka.sink(username="ann", password="hush", timeout_s=2)
    result = penstock.run(file_source(penstock, 3) + sink)
    assert (result.status, kafka.records()) == (1, [])
    assert "has not delivered 5 records" in result.log
    assert "SASL" in result.log
    assert "hush" not in result.log


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"brokers": "ann:hush@gate.example:9092"}, "must be HOST:PORT"),
        ({"topic": "a/b"}, "topic: must be at most 249 letters"),
        ({"properties": {"lingr.ms": 5}}, "properties.lingr.ms: is no property of librdkafka"),
        ({"properties": {"compression.codec": "hush"}}, "has a value that librdkafka does not"),
        ({"properties": {"acks": 0}}, "properties.acks: would hide whether a record has arrived"),
        ({"tls": False, "ca_file": "ca.pem"}, "ca_file: needs tls = true"),
    ],
)
def test_bad_parameters(penstock, kafka, keys, complaint):
    result = penstock.call("validate", penstock.write(live_source() + kafka.sink(**keys)))
    assert result.status == 2
    assert complaint in result.log
    assert "hush" not in result.log
