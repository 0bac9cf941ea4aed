"""The mqtt sink's dealings with a broker. Its spool has test_spool.py."""

import os
import re
import resource
import signal
import subprocess

import pytest
from broker import Message
from harness import BINARY, PATIENCE_S, select, toml, wait_for
from publishing import file_source, live_source, spooled, wait_for_more, wait_for_up
from tracks import frames, lines_of, replay_config

PASSWORD = 'p@ss: "wörd"/#'


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_file_arrives_whole_and_in_order(penstock, broker, protocol):
    result = penstock.run(file_source(penstock, 500) + broker.sink(protocol=protocol)).ok()
    assert len(result.records) == 502
    assert broker.records_through(result.records[-1]) == result.records
    assert {(m.topic, m.qos, m.retain) for m in broker.messages() if "id" in m.body} == {
        ("penstock/main/file/signal_stats", 1, False),
        ("penstock/main/file/health", 1, False),
    }
    assert f"(p{5 if protocol == '5' else 2}, c1, k15)" in broker.log
    assert spooled(penstock) == []


def test_names_stay_within_their_level(penstock, broker):
    config = file_source(penstock, 1, name="$SYS/+/# é%\u0085")
    result = penstock.run(config + broker.sink(topic="{source}/x-{stage}", retain=True)).ok()
    topic = "%24SYS%2F%2B%2F%23 é%25%C2%85/x-signal_stats"
    (record,) = select(result.records, stage="signal_stats")
    assert broker.retained("+/x-signal_stats") == Message(topic, 1, True, record)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_status_says_when_it_is_gone(penstock, broker, ending):
    service = penstock.start(live_source() + broker.sink(client_id="yard/1"))
    topic = "penstock/status/yard%2F1"
    assert broker.retained(topic) == Message(topic, 1, True, {"state": "online"})
    service.stop(ending)
    wait_for(lambda: broker.retained(topic) == Message(topic, 1, True, {"state": "offline"}))


def test_it_starts_without_its_broker_and_outlasts_outages(penstock, broker):
    broker.stop()
    service = penstock.start(live_source() + broker.sink(status_topic=""))
    service.wait_for_log(f"sink mqtt: broker 127.0.0.1:{broker.port}: Connection refused")
    for _ in range(2):
        broker.stop()
        wait_for_up(service, False)
        wait_for_more(service)
        broker.start()
        wait_for_up(service)
    count = wait_for_more(service)
    wait_for(lambda: len(broker.records()) >= count)
    assert service.metrics()("sink_dropped_total") == 0
    assert broker.records()[:count] == service.stop().ok().records[:count]
    assert all("id" in message.body for message in broker.messages())


def test_a_frozen_broker_holds_nothing_up(penstock, broker):
    sink = broker.sink(timeout_s=1, spool_mb=0.25)
    service = penstock.start(live_source(1000, ring_slots=4096) + sink)
    wait_for_up(service)
    broker.freeze()
    service.wait_for_log("it does not answer")
    service.wait_for_log("the spool is full")
    wait_for_more(service, 500, sink="out")
    metrics = wait_for_up(service, False)
    assert metrics("items_dropped_total") == metrics("sink_dropped_total", sink="out") == 0
    assert metrics("sink_dropped_total", sink="mqtt") > 0
    result = service.stop().ok()
    assert "in time" not in result.log
    assert spooled(penstock)[-1] == result.records[-1]


def test_descriptors_above_1023(penstock, broker):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    taken = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    try:
        path = penstock.write(file_source(penstock, 1) + broker.sink())
        command = [BINARY, "run", path, "--listen", "", "--device", "cpu"]
        subprocess.run(command, pass_fds=taken, timeout=PATIENCE_S, check=True)
    finally:
        for descriptor in taken:
            os.close(descriptor)
    wait_for(lambda: len(broker.records()) == 3)


def test_another_topic_frees_the_records_that_were_not_authorized(penstock, make_broker):
    (penstock.folder / "acl").write_text("topic read #\ntopic write right/#\n")
    broker = make_broker("acl_file ../acl")
    first = penstock.run(file_source(penstock, 50) + broker.sink(topic="wrong/{source}"))
    assert (first.status, spooled(penstock)) == (1, first.records)
    second = penstock.run(file_source(penstock, 1) + broker.sink(topic="right/{source}")).ok()
    assert broker.records_through(second.records[-1]) == first.records + second.records
    assert {message.topic for message in broker.messages()} == {"right/file"}


def test_refused_records_are_counted_and_block_no_others(penstock, make_broker):
    broker = make_broker("max_packet_size 250")
    sink = broker.sink(topic="{stage}", status_topic="")
    result = penstock.run(file_source(penstock, 300) + sink)
    assert result.status == 1
    assert broker.records_through(result.records[-1]) == select(result.records, stage="health")
    assert re.search("is losing records: .*bytes are more than the broker takes", result.log)
    assert "lost 300 records" in result.log


@pytest.mark.parametrize(
    ("settings", "protocol"), [("max_packet_size 2000", "3.1.1"), ("message_size_limit 2000", "5")]
)
def test_a_record_that_ends_each_connection_is_given_up(penstock, make_broker, settings, protocol):
    broker = make_broker(settings)
    saved = frames([[]] * 60)
    saved[30]["data"]["note"] = "x" * 2000
    config = replay_config({"track": {}}, uri="in.fifo", stall_timeout_s=0.1)
    os.mkfifo(penstock.folder / "in.fifo")
    # While the pipe is open the run does not end, as it would with its broker down.
    with open(os.open(penstock.folder / "in.fifo", os.O_RDWR), "w") as pipe:
        service = penstock.start(config + broker.sink(protocol=protocol, inputs=["main.track"]))
        print(lines_of(saved), file=pipe, flush=True)
        wait_for(lambda: len(broker.records()) == 59)
        assert service.metrics()("sink_dropped_total") == 1
    assert [record["seq"] for record in broker.records()] == [*range(30), *range(31, 60)]


def test_a_password_is_read_anew_and_never_shown(penstock, make_broker):
    users = penstock.folder / "users"
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "ann", PASSWORD], check=True)
    broker = make_broker("password_file ../users")
    secret = penstock.folder / "secret"
    secret.write_text("wrong-one")
    service = penstock.start(live_source() + broker.sink(username="ann", password_file="secret"))
    service.wait_for_log("it refuses the connection: Not authorized")
    secret.write_text(f"\ufeff{PASSWORD}\r\n", encoding="utf-8")
    wait_for(broker.records)
    first = service.stop().ok()
    assert broker.records()[0] == first.records[0]

    uri = broker.uri.replace("//", "//ann:p%40ss%3A%20%22w%C3%B6rd%22%2F%23@")
    second = penstock.run(file_source(penstock, 1) + broker.sink(uri=uri)).ok()
    broker.records_through(second.records[-1])
    assert not re.search("wrong-one|p@ss|p%40ss", first.log + second.log)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority `ca` that has signed `server` and `client`, and a `stranger`."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "",
        "stranger": "",
        "client": signed,
        "server": signed + " -addext subjectAltName=IP:127.0.0.1",
    }.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            f" -subj /CN={name} -out {name}.pem -keyout {name}.key {options}"
        )
        subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
    return folder


@pytest.fixture
def tls_broker(make_broker, keys):
    return make_broker(
        f"cafile {keys}/ca.pem\ncertfile {keys}/server.pem\nkeyfile {keys}/server.key\n"
        "require_certificate true"
    )


def tls_sink(broker, keys, host="127.0.0.1", timeout_s=15, **changed):
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key", **changed}
    paths = {key: str(keys / name) for key, name in files.items() if name}
    return broker.sink(uri=f"mqtts://{host}:{broker.port}", timeout_s=timeout_s, **paths)


@pytest.mark.parametrize("ca_file", ["ca.pem", None])
def test_tls_with_a_client_certificate(penstock, tls_broker, keys, ca_file):
    if not ca_file:
        penstock.env["SSL_CERT_FILE"] = str(keys / "ca.pem")
    sink = tls_sink(tls_broker, keys, ca_file=ca_file)
    records = penstock.run(file_source(penstock, 500) + sink).ok().records
    assert tls_broker.records_through(records[-1]) == records


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"ca_file": "stranger.pem"}, "certificate verify failed"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"host": "localhost"}, "host name verification failed"),
        ({"ca_file": "ca.key"}, "Unable to load CA certificates"),
        ({"key_file": "stranger.key"}, "Unable to load client key"),
        ({"cert_file": None, "key_file": None}, ""),
    ],
    ids=range(6),
)
def test_tls_that_cannot_be_trusted_sends_nothing(penstock, tls_broker, keys, changed, cause):
    result = penstock.run(file_source(penstock, 1) + tls_sink(tls_broker, keys, **changed))
    assert result.status == 1
    assert re.search(rf"sink mqtt: broker \S+: .*{cause}", result.log), result.log
    assert spooled(penstock) == result.records
    assert tls_broker.messages() == []


def test_it_may_end_while_a_connection_is_being_set_up(penstock, broker, keys):
    # So many that OpenSSL is still reading them at the exit.
    (keys / "many.pem").write_text((keys / "ca.pem").read_text() * 20_000)
    sink = tls_sink(broker, keys, timeout_s=0.5, ca_file="many.pem")
    others = "".join(sink.replace("sinks.mqtt", f"sinks.other{i}") for i in range(7))
    result = penstock.run(file_source(penstock, 1) + sink + others)
    assert result.status == 1
    assert result.records == spooled(penstock)


def test_a_tls_handshake_that_hangs_is_begun_anew(penstock, tls_broker, keys):
    tls_broker.freeze()
    sink = tls_sink(tls_broker, keys, timeout_s=1)
    service = penstock.start(live_source() + sink)
    service.wait_for_log("it does not answer")
    tls_broker.thaw()
    wait_for(tls_broker.records)
    assert tls_broker.records()[0] == service.stop().ok().records[0]


def test_tls_to_a_broker_that_is_down_or_has_none(penstock, broker):
    broker.stop()
    service = penstock.start(live_source() + broker.sink(uri=broker.uri.replace("mqtt", "mqtts")))
    service.wait_for_log("Connection refused")
    broker.start()
    service.wait_for_log(r"Connection refused[\s\S]*sink mqtt: broker")
    assert service.stop().ok().records == spooled(penstock)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"uri": "http://ann:hunter2@127.0.0.1"}, "uri: must be mqtt://HOST[:PORT]"),
        ({"uri": "127.0.0.1:1883"}, "uri: must be mqtt://HOST[:PORT]"),
        ({"uri": "mqtt://127.0.0.1:70000"}, "uri: must be mqtt://HOST[:PORT]"),
        ({"uri": "mqtt://127.0.0.1/a/b"}, "uri: must end with the host or port"),
        ({"uri": "mqtt://ann:a@hunter2@127.0.0.1"}, "uri: has an @ in its user or password"),
        ({"ca_file": "ca.pem"}, "ca_file: needs a uri with mqtts://"),
        ({"uri": "mqtts://127.0.0.1", "key_file": "k"}, "key_file: needs cert_file"),
        ({"password": "hunter2"}, "password: needs a username"),
        ({"username": "a\n"}, "username: must be"),
        ({"client_id": ""}, "client_id: must not be empty"),
        ({"topic": ""}, "topic: must not be empty"),
        ({"topic": "a/#"}, "topic: must not hold + or #"),
        ({"topic": "a\t"}, "topic: must be at most 65535 bytes of text"),
        ({"topic": "a" * 65536}, "topic: must be at most 65535 bytes of text"),
        ({"topic": "a/{source"}, "topic: has a { with no }"),
        ({"topic": "{sorce}"}, "topic: unknown field {sorce}"),
        ({"status_topic": "{source}"}, "status_topic: unknown field {source}"),
        ({"spool_mb": 0}, "spool_mb: must be"),
    ],
    ids=range(18),
)
def test_bad_parameters(penstock, given, message):
    sink = toml({"type": "mqtt", "uri": "mqtt://127.0.0.1", **given})
    result = penstock.call("validate", penstock.write(live_source() + f"sinks.mqtt = {sink}"))
    assert result.status == 2
    assert message in result.log
    assert "hunter2" not in result.log


def test_a_missing_file_fails_the_start(penstock, broker, keys):
    result = penstock.run(file_source(penstock, 1) + tls_sink(broker, keys, ca_file="none"))
    assert result.status != 0
    assert re.search("ca_file: .*none", result.log), result.log
