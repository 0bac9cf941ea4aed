"""VITA 49 and DIFI, from captures and on the loopback interface."""

import json
import socket

import numpy as np
import pytest
from harness import ROOT, parse_records, select, wait_for
from sample_files import Read, config, context_packet, data_packets, iq_tone, pcap, pcapng, read

RATE = 48_000
EACH = 400
LOST = [3, 30, *range(40, 56), *range(70, 105)]  # The count wraps at 16.
GAPS = [(3 * EACH, EACH), (30 * EACH, EACH), (40 * EACH, 16 * EACH), (70 * EACH, 35 * EACH)]


def stream(bits, **keywords):
    """120 packets of a tone at an eighth of the rate, less the lost, with a swap and a repeat."""
    tone = iq_tone(120 * EACH, 1 / 8, 0.9 * 2 ** (bits - 1))
    packets = data_packets(tone, EACH, RATE, bits, **keywords)
    packets[20], packets[21] = packets[21], packets[20]
    kept = [packet for index, packet in enumerate(packets) if index not in LOST]
    return kept[:12] + kept[11:]


def check(found, bits, gaps=GAPS):
    assert (found.gaps, found.samples) == (gaps, (120 - len(LOST)) * EACH)
    assert (found.rate_hz, found.peak_hz) == pytest.approx((RATE, RATE / 8), rel=1e-4)
    for block in found.blocks:
        rms = block["data"]["channels"][0]["rms"]
        assert rms == pytest.approx(0.9 * 2 ** (bits - 1), abs=1)


def captures(penstock, contents, keys=None):
    for name, content in contents.items():
        (penstock.folder / name).write_bytes(content)
    usual = {"format": "vita49"}
    return read(penstock, {n: usual | {"uri": n} | (keys or {}).get(n, {}) for n in contents})


def send_to(service, datagrams):
    port = int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in datagrams:
            sender.sendto(datagram, ("127.0.0.1", port))


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_captures(penstock, device, bits):
    penstock.device = device
    context = context_packet(RATE, 145e6, bits)
    other = [context_packet(1000, 1e6, 16, stream=9), *stream(16, stream=9)[:5]]
    contents = {
        "classic": pcap([context, *stream(bits)]),
        "next": pcapng([b"other traffic", context, *stream(bits), context]),
        "late": pcap([*stream(bits), context]),
        "jitter": pcap([context, *stream(bits, late_ps=lambda i: i * 7919 % 1000 * 10**6)]),
        "chosen": pcap([*other, context, *stream(bits), *other]),
    }
    keys = {"chosen": {"stream_id": 0}, "late": {"start_time_from": "metadata"}}
    result, found = captures(penstock, contents, keys)
    result.ok()
    for each in found.values():
        check(each, bits)
    assert found["late"].blocks[0]["time"] == "2026-03-01T09:30:00.000000Z"
    assert "VITA" not in result.log


def test_captures_that_lack_something(penstock):
    context = context_packet(RATE, 145e6, 16)
    contents = {
        "given": pcap(stream(16)),
        "rateless": pcap(stream(16)),
        "foreign": pcap([b"other traffic"]),
        "cut": pcap([context, *stream(16)[:3]])[:-10],
        "clockless": pcap(
            [context, *(each[:16] + bytes(12) + each[28:] for each in stream(16)[:36])]
        ),
        "two": pcap([context, *stream(16), *stream(16, stream=9)]),
        "wrong": pcap([context_packet(RATE * 2, 145e6, 16), *stream(16)]),
    }
    result, found = captures(penstock, contents, {"given": {"rate_hz": RATE}})
    check(found["given"], 16)
    check(found["two"], 16)
    assert found["clockless"].gaps == GAPS[:2]
    assert "given has no VITA 49 context packet that says its payload format" in result.log
    assert "two has the VITA 49 stream 9 beside 0" in result.log
    assert "wrong gets about 48000 samples a second" in result.log
    assert "set rate_hz" in found["rateless"].end[1]
    assert "no VITA 49 data packets" in found["foreign"].end[1]
    assert (found["cut"].samples, "is truncated" in found["cut"].end[1]) == (2 * EACH, True)


def test_a_retuned_radio_gives_clips_with_each_centre(penstock):
    packets = data_packets(iq_tone(20 * EACH, 1 / 8, 1000), EACH, RATE, 16)
    first, second = (context_packet(RATE, hz, 16) for hz in (145e6, 433.92e6))
    (penstock.folder / "a").write_bytes(pcap([first, *packets[:10], second, *packets[10:]]))
    text = config({"s": {"uri": "a", "format": "vita49"}})
    penstock.run(text + 'sinks.c = {type = "clips", dir = "c", inputs = ["p.signal_stats"]}').ok()
    sidecars = sorted(penstock.folder.glob("c/s/*.sigmf-meta"))
    found = [json.loads(path.read_text())["captures"][0]["core:frequency"] for path in sidecars]
    assert found == [145e6, 433.92e6]
    values = np.fromfile(sidecars[0].with_suffix(".sigmf-data"), "<f4").reshape(-1, 2)
    assert np.array_equal(values, iq_tone(10 * EACH, 1 / 8, 1000))


def test_udp_with_context_that_comes_late(penstock, device):
    source = {"uri": "udp://127.0.0.1:0", "format": "vita49", "stall_timeout_s": 3600}
    service = penstock.start(config({"s": source}, peak=True), device=device)
    packets = stream(8)
    send_to(service, [*packets[:9], context_packet(RATE, 145e6, 8), *packets[9:], b"end"])
    service.metrics(lambda m: m("source_discarded_total", reason="wrong_size") == 1)
    check(Read(service.stop().ok().records), 8)


def test_a_raw_format_on_such_a_stream_is_warned_of(penstock):
    source = {"uri": "udp://127.0.0.1:0", "format": "ci16be", "rate_hz": RATE, "header_bytes": 28}
    service = penstock.start(config({"s": source}))
    send_to(service, stream(16)[:1])
    service.wait_for_log('look like VITA 49.*set format = "vita49"')


def test_the_band_monitor_finds_the_busy_band(penstock, device):
    penstock.env["PENSTOCK_URI"] = "udp://127.0.0.1:0"
    service = penstock.start((ROOT / "config/difi.toml").read_text(), device=device)
    packets = data_packets(iq_tone(80 * EACH, 1 / 4, 9000), EACH, 1_000_000, 16)
    send_to(service, [context_packet(1_000_000, 1950e6, 16), *packets])
    events = wait_for(lambda: select(parse_records(service.output), stage="trigger"))
    assert [each["data"]["field"] for each in events] == ["channels.0.bands.above"]
