"""Who may use the routes, and what keeps probes and scrapes answered."""

import http.client
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from changing import SERVICE, TOKEN, flows, runs, sensor
from harness import ball, motion, source, wait_for
from web import PIPELINES, camera, connect, events, fetch, send, sources_of

CONFIG = camera("a") + PIPELINES
READS = ("/", "/v1/status", "/v1/records", "/v1/sources/a/snapshot.jpg")
PROBES = ("/healthz", "/readyz")
OPEN = ("/metrics", *PROBES)
MAX_CONNECTIONS = 128
MAX_STREAMS = 16


def statuses(service, paths, **keywords):
    return {fetch(service, path, "HEAD", **keywords).status for path in paths}


def start(penstock, config, token=None):
    service = penstock.start(config)
    wait_for(lambda: sources_of(service, token=token)["a"]["processed"])
    return service


def test_reads_need_the_token_if_there_is_one(penstock):
    service = start(penstock, SERVICE + CONFIG, TOKEN)
    for wrong in ("", TOKEN[:-1], TOKEN + TOKEN, TOKEN.upper()):
        assert statuses(service, (*READS, "/metrics"), token=wrong) == {401}
    assert fetch(service, f"/v1/status?token={TOKEN}").headers["WWW-Authenticate"] == "Bearer"
    assert statuses(service, (*READS, "/metrics"), token=TOKEN, host="penstock.example") == {200}
    assert statuses(service, PROBES, token="") == {200}


def test_without_a_token_a_foreign_host_is_refused(penstock):
    service = start(penstock, CONFIG)
    for host in ("localhost", "LocalHost:8080", "127.0.0.1:1", "127.8.8.8", "[::1]", "[::1]:80"):
        assert statuses(service, READS, host=host) == {200}, host
    for host in ("site.example", "localhost.example", "127.0.0.1.example:80", "192.0.2.1", ""):
        assert statuses(service, READS, host=host) == {403}, host
        assert statuses(service, OPEN, token="", host=host) == {200}, host
    assert "set token or token_file" in fetch(service, "/", host="site.example").text


def test_without_a_token_only_loopback_serves_reads(penstock):
    service = penstock.start(CONFIG, listen="0.0.0.0:0")
    assert statuses(service, READS) == {403}
    assert statuses(service, OPEN) == {200}
    assert "unless listen is on loopback" in fetch(service, "/v1/status").text


def test_large_and_malformed_requests_are_refused(penstock):
    service = penstock.start(SERVICE + CONFIG)

    def put(body):
        return fetch(service, "/v1/sources/b", "PUT", token=TOKEN, body=body)

    def status_of(head):
        with connect(service) as connection:
            connection.sendall(head)
            return int(connection.recv(4096).split()[1])

    assert put(b" " * 65536).status == 400
    assert put(b" " * 65537).text == "a body may have at most 65536 bytes\n"
    assert put(iter([b" " * 50_000] * 40)).status == 413  # In chunks, with no length.
    assert status_of(b"PUT /v1/sources/b HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n") == 413
    assert status_of(b"PUT /v1/sources/b HTTP/1.1\r\nContent-Length: many\r\n\r\n") == 400
    with suppress(ConnectionError):  # It may close before we have sent it all.
        assert status_of(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 70_000 + b"\r\n\r\n") == 431
    assert statuses(service, OPEN, token=TOKEN) == {200}


def test_a_connection_serves_many_requests(penstock):
    connection = http.client.HTTPConnection("localhost")
    service = penstock.start(CONFIG)
    headers = {"Authorization": f"Bearer {service.read_token}"}
    with connect(service) as connection.sock:
        first = connection.sock
        for path in ("/healthz", "/nothing", "/v1/status", "/metrics"):
            connection.request("GET", path, headers=headers)
            assert connection.getresponse().read()
        assert connection.sock is first


def test_stalled_clients_make_way(penstock):
    service = start(penstock, CONFIG)
    stalls = (
        b"",
        b"GET /metrics HTTP/1.1\r\nHost: loc",
        b"PUT /v1/sources/b HTTP/1.1\r\nContent-Length: 100\r\n\r\n{",
        b"GET /metrics HTTP/1.1\r\n\r\n" * 20,  # It reads none of the replies.
    )
    with ExitStack() as stack:
        stream = events(stack.enter_context(send(service, "/v1/records")))
        stalled = []
        for index in range(5 * MAX_CONNECTIONS):
            stalled.append(stack.enter_context(connect(service, receive_bytes=1024)))
            stalled[-1].sendall(stalls[index % len(stalls)])
            if index % 64 == 63:
                assert statuses(service, OPEN) == {200}
        assert stalled[0].recv(1) == b""
        seq = sources_of(service)["a"]["received"]
        assert any(record["seq"] > seq for _, record in stream)
        assert runs(service.stop().ok().records, "a") <= 1


def test_scrapes_that_come_together_are_never_stale(penstock):
    service = start(penstock, source("a", launch=ball()) + motion())

    def growth(_):
        before = sources_of(service)["a"]["received"]
        return service.metrics()("items_received_total") - before

    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(growth, range(100))) >= 0


def test_a_low_soft_limit_on_descriptors_is_raised(penstock):
    (penstock.folder / "zeros").write_bytes(bytes(4096))
    keys = 'loop = true\nrealtime = true\npipeline = "sound"'
    config = PIPELINES + "".join(sensor(f"s{n}", "zeros", keys) for n in range(128))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, hard))
    try:
        service = penstock.start(config)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert service.metrics(lambda m: m("source_up") == 128)


def test_streams_are_limited_and_give_their_places_back(penstock):
    service = penstock.start(CONFIG)
    quiet = "/v1/records?source=none"
    with ExitStack() as stack:
        streams = [stack.enter_context(send(service, quiet)) for _ in range(MAX_STREAMS)]
        assert {stream.status for stream in streams} == {200}
        refused = fetch(service, quiet)
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert statuses(service, (*OPEN, "/v1/status")) == {200}
        streams[0].close()
        wait_for(lambda: statuses(service, [quiet]) == {200})


def test_a_slow_reader_holds_nothing_back_and_is_told_what_it_lost(penstock):
    flood = """
[sources.flood]
type = "samples"
pipeline = "sound"
uri = "noise.u8"
format = "u8"
rate_hz = 8000
loop = true
ring_slots = 1
[pipelines.sound]
stages = [{ type = "spectrum", psd = true, overlap = 0 }]
[sinks.out]
type = "jsonl"
inputs = "main.motion"
"""
    (penstock.folder / "noise.u8").write_bytes(bytes(n * n % 251 for n in range(1 << 18)))
    video = source("a", launch=ball(live=True), overflow="block", pipeline="main") + motion()
    service = penstock.start(SERVICE + video + flood)
    with send(service, "/v1/records?stage=spectrum", token=TOKEN, receive_bytes=4096) as response:
        stream = events(response)
        first = next(stream)[1]["seq"]
        # At over 20 kB each, that is more than all the buffers on the way hold.
        service.metrics(lambda m: m("items_processed_total", source="flood") > first + 1500)
        flows(service, "a")
        fetch(service, "/v1/pipelines/sound/pause", "POST", token=TOKEN)
        held = service.metrics(
            lambda m: (
                m("items_in_flight", source="flood") == m("ring_fill_ratio", source="flood") == 1
            )
        )
        due = held("items_processed_total", source="flood") - first
        read, lost = 1, 0
        while read + lost < due:
            kind, data = next(stream)
            read += kind == "message"
            lost += data["records"] if kind == "lost" else 0
        assert due - read == lost > 0
    assert service.metrics()("items_dropped_total") == service.metrics()("sink_dropped_total") == 0
    assert runs(service.stop().ok().records, "a") == 1
