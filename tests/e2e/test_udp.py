"""The `samples` source on UDP. Nothing here leaves the loopback interface."""

import itertools
import os
import signal
import socket
import time

import numpy as np
import pytest
from harness import select, states, toml, wait_for

GROUP = "239.255.77.1"
SO_MEMINFO = 55


def listen(penstock, block, device="cpu", stages=(), sinks=None, **keys):
    """A service with the source `s`, and a socket that sends to it.

    At 1 Hz a packet is so long that nothing times out, however loaded the machine is.
    """
    source = {"type": "samples", "uri": "udp://127.0.0.1:0", "format": "f32le", "rate_hz": 1}
    source |= {"stall_timeout_s": 3600, "overflow": "block", **keys}
    pipeline = {"block": block, "stages": [{"type": "signal_stats"}, *stages]}
    config = f"sources.s = {toml(source)}\npipelines.p = {toml(pipeline)}\n"
    service = penstock.start(config + (f"sinks = {toml(sinks)}" if sinks else ""), device=device)
    host, port = service.wait_for_log(r"listening on udp://([\d.]+):(\d+)").groups()
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
    sender.bind(("127.0.0.1", 0))
    sender.connect((host, int(port)))
    return service, sender


def settled(service, until):
    """A scrape from after `until` came to hold, since one scrape's series are not of one moment."""
    service.metrics(until)
    return service.metrics()


def ramp(first, length):
    return np.arange(first, first + length, dtype="<f4").tobytes()


def blocks(records):
    """The first value and the length of each block, which must be a ramp."""
    found, longest = [], 0
    for record in select(records, stage="signal_stats"):
        length, stats = record["data"]["samples"], record["data"]["channels"][0]
        # Levels are about a mean that lags behind a ramp, and those of a tail are not its own.
        lag = stats["peak"] - (length - 1) / 2
        if 4 * length >= longest:
            assert stats["rms"] == pytest.approx(np.hypot(np.arange(length).std(), lag), rel=1e-5)
        longest = max(longest, length)
        found.append((round(stats["mean"] - (length - 1) / 2, 1), length))
    return found


def gaps(records):
    return [(r["data"]["at"], r["data"]["missing"]) for r in records if "missing" in r["data"]]


def runs(flags):
    """The start and length of each run of true values."""
    edges = np.flatnonzero(np.diff([0, *flags.astype(int), 0]))
    return [(start, end - start) for start, end in edges.reshape(-1, 2).tolist()]


@pytest.mark.parametrize(
    ("form", "counts"),
    [("u8", "packets"), ("u16le", "samples"), ("u32be", "packets"), ("u64le", "samples")],
)
def test_exactly_the_missing_ranges_are_reported(penstock, device, form, counts):
    packets, each, block = 700, 24, 100
    width = int(form[1:].rstrip("lbe")) // 8
    random = np.random.default_rng(width)
    lost = np.convolve(random.random(packets) < 0.03, [1, 1, 1], "same") > 0
    lost |= random.random(packets) < 0.03
    lost[:8], lost[-51], lost[-50:] = False, True, False  # The last block is a whole one.
    order = [*np.flatnonzero(~lost), *random.choice(np.flatnonzero(~lost[:-50]), 40)]
    order.sort(key=lambda i: i + (random.integers(12) if i > 8 and random.random() < 0.2 else 0))

    counter = {"offset": 2, "format": form, "counts": counts}
    service, sender = listen(penstock, block, device, header_bytes=12, counter=counter)
    with sender:
        for sent, index in enumerate(map(int, order)):
            count = (index - 300) * (each if counts == "samples" else 1) % 256**width
            header = b"hi" + count.to_bytes(width, "little" if "le" in form else "big")
            sender.send(header.ljust(12, b"\xff") + ramp(index * each, each))
            if sent % 100 == 99:  # Lest a small socket buffer add losses of its own.
                sender.send(b"short")
                service.metrics(
                    lambda m, n=sent // 100: m("source_discarded_total", reason="wrong_size") > n
                )
        sender.send(bytes(12 + 4 * each - 1))
    wrong = len(order) // 100 + 1
    metrics = settled(service, lambda m: m("source_discarded_total", reason="wrong_size") == wrong)
    records = service.stop().ok().records

    assert gaps(records) == [(start * each, length * each) for start, length in runs(lost)]
    expected = [
        (first, min(block, (start + length) * each - first))
        for start, length in runs(~lost)
        for first in range(start * each, (start + length) * each, block)
    ]
    assert blocks(records) == expected
    assert [r["pts"] for r in select(records, stage="signal_stats")] == [at for at, _ in expected]
    assert metrics("source_missing_total") == lost.sum() * each
    assert metrics("source_discarded_total", reason="duplicate") == 40
    assert metrics("source_discarded_total") == 40 + wrong
    firsts = list(dict.fromkeys(order))
    overtaken = sum(firsts < np.maximum.accumulate(firsts))
    assert metrics("source_reordered_total") == overtaken > 0
    assert metrics("source_restarts_total") == 0


def test_a_senders_restart_is_no_gap(penstock):
    service, sender = listen(penstock, 100, counter={})
    with sender:
        for index, count in enumerate([*range(3 * 10**9, 3 * 10**9 + 7), *range(10)]):
            sender.send(count.to_bytes(4, "big") + ramp(index * 20, 20))
    metrics = settled(service, lambda m: m("items_processed_total") == 4)
    records = service.stop().ok().records
    assert blocks(records) == [(0, 100), (100, 40), (140, 100), (240, 100)]
    assert (gaps(records), metrics("source_restarts_total")) == ([], 1)


def test_a_counter_in_the_wrong_byte_order_is_logged_and_stalls_the_source(penstock):
    service, sender = listen(penstock, 100, counter={"format": "u32le"}, stall_timeout_s=1)
    counts = itertools.count()

    def stalls_while_sent_to():
        sender.send((next(counts) % 256).to_bytes(4, "big") + ramp(0, 20))
        return "stalled" in service.log.partition("check the counter's offset and format")[2]

    with sender:
        wait_for(stalls_while_sent_to)


def test_a_steady_stream_is_received_in_place_and_none_of_it_is_lost_at_a_stop(penstock):
    service, sender = listen(penstock, 128)
    with sender:
        for first in range(0, 128, 32):
            sender.send(ramp(first, 32))
        before = settled(service, lambda m: m("items_processed_total") == 1)
        for first in range(128, 128 * 20 + 32, 32):
            sender.send(ramp(first, 32))
        sender.send(b"end")
    after = settled(service, lambda m: m("source_discarded_total") == 1)
    copied = [each("copied_bytes_total", direction="host") for each in (before, after)]
    assert copied[1] - copied[0] == len(b"end")
    whole = [(first, 128) for first in range(0, 128 * 20, 128)]
    assert blocks(service.stop().ok().records) == [*whole, (128 * 20, 32)]


def test_a_rate_that_is_not_the_declared_one_is_logged(penstock):
    service, sender = listen(penstock, 4096, rate_hz=2000, counter={})
    start_s, counts = time.monotonic(), itertools.count()
    sent = 0

    def is_logged():
        nonlocal sent
        while sent < (time.monotonic() - start_s) * 4000:
            sender.send(next(counts).to_bytes(4, "big") + ramp(0, 200))
            sent += 200
        return "its rate is not the declared 2000 Hz" in service.log

    with sender:
        wait_for(is_logged)
    assert 'source "s": gets about ' in service.log


def test_multicast(penstock):
    service, sender = listen(penstock, 8, uri=f"udp://{GROUP}:0", interface="lo")
    with sender:
        sender.send(ramp(5, 16))
    service.metrics(lambda m: m("items_processed_total") == 2)
    assert blocks(service.stop().ok().records) == [(5, 8), (13, 8)]


def test_the_kernels_own_drops_are_counted_and_become_a_gap(penstock):
    packets, each = 3000, 15_000  # More than the largest buffer that the source asks for.
    service, sender = listen(penstock, each, rate_hz=1e6)
    with sender:
        try:
            sender.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 64)
        except OSError:
            pytest.skip("this kernel does not count a socket's drops")
        service.process.send_signal(signal.SIGSTOP)
        os.waitpid(service.process.pid, os.WUNTRACED)
        for _ in range(packets):
            sender.send(bytes(4 * each))
        service.process.send_signal(signal.SIGCONT)
    metrics = settled(
        service, lambda m: m("items_processed_total") + m("source_missing_total") / each == packets
    )
    dropped = metrics("source_discarded_total", reason="socket_overflow")
    assert dropped == packets - metrics("items_processed_total") > 0
    assert sum(missing for _, missing in gaps(service.stop().ok().records)) == dropped * each


def test_a_sensor_that_goes_away_ends_its_alarm_and_its_values(penstock):
    name = 'x "1"\\'
    rule = {"name": "high", "field": "channels.*.mean", "above": 5}
    graphs = {"type": "prometheus", "inputs": ["p.*"], "fields": ["channels.*.mean"]}
    service, sender = listen(
        penstock,
        16,
        stages=[{"type": "trigger", "rules": [rule]}],
        sinks={"out": {"type": "jsonl"}, "graphs": graphs, "again": graphs},
        rate_hz=1000,
        stall_timeout_s=1,
        channel_names=[name],
    )
    sent = []
    with sender:

        def alarmed(metrics):
            sent.append(sender.send(np.full(16, 7, "<f4").tobytes()))
            return metrics.labels("value") and metrics.labels("trigger_active")

        metrics = service.metrics(lambda m: alarmed(m) and m("trigger_active"))
    labels = {"pipeline": "p", "source": "s", "stage": "signal_stats", "field": "mean"}
    assert metrics.labels("value") == [{**labels, "channel": name}]
    assert (metrics("value"), metrics("trigger_active", name="high", stage="trigger")) == (7, 1)

    # On a loaded machine it may have stalled once already, with a datagram still to come.
    service.metrics(lambda m: m("items_processed_total") == len(sent))
    service.metrics(lambda m: m("source_up") == 0)
    metrics = service.metrics(lambda m: m("trigger_active") == 0)
    assert metrics.labels("value") == []
    assert metrics("events_total", event="start") == metrics("events_total", event="end")
    assert select(service.stop().ok().records, stage="trigger")[-1]["data"] == {
        "event": "end",
        "rule": "high",
        "field": f"channels.{name}.mean",
        "value": 7,
        "reason": "stalled",
    }


def test_an_unfinished_average_does_not_restart_an_alarm_after_an_outage(penstock, device):
    rule = {"name": "tone", "field": "channels.0.peaks.0.amplitude", "above": 0.5}
    stages = [
        {"type": "spectrum", "inputs": ["source"], "average": 4},
        {"type": "trigger", "rules": [rule]},
    ]
    service, sender = listen(penstock, 100, device, stages, stall_timeout_s=0.1)
    with sender:
        sender.send(np.sin(np.arange(600), dtype="<f4").tobytes())
        service.metrics(lambda m: m("items_processed_total") == 6)
        service.metrics(lambda m: m("source_up") == 0)
        sender.send(bytes(4 * 400))
        service.metrics(lambda m: m("items_processed_total") == 10)
    events = select(service.stop().ok().records, stage="trigger")
    assert [each["data"]["reason"] for each in events] == ["above", "stalled"]


def test_input_that_goes_quiet_gives_what_it_has(penstock):
    service, sender = listen(penstock, 100, rate_hz=1000, counter={"format": "u8"})
    with sender:
        sender.send(b"\x07" + ramp(0, 10))
        service.metrics(lambda m: m("items_processed_total") == 1)
        sender.send(b"\x08" + ramp(10, 10))
        service.metrics(lambda m: m("items_processed_total") == 2)
    records = service.stop().ok().records
    assert (blocks(records), states(records, "s")) == ([(0, 10), (10, 10)], ["up", "ended"])


def test_a_port_that_is_taken_is_tried_again(penstock):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        uri = f"udp://127.0.0.1:{taken.getsockname()[1]}"
        source = {"type": "samples", "uri": uri, "format": "u8", "rate_hz": 1}
        service = penstock.start(f"sources.s = {toml(source)}\n[pipelines.p]")
        service.wait_for_log(f"unreachable: cannot listen on {uri}: Address already in use")
    service.wait_for_log(f"listening on {uri}")
