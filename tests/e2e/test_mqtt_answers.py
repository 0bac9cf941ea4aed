"""Answers of MQTT 5 that Mosquitto cannot be made to give, from a broker that does nothing else."""

import contextlib
import json
import socketserver
import threading

import pytest
from harness import wait_for
from publishing import live_source

CONNECT, PUBLISH = 1, 3
UNSPECIFIED, IMPLEMENTATION_SPECIFIC, QUOTA_EXCEEDED = 0x80, 0x83, 0x97
NOT_AUTHORIZED = 0x87


class Answering(socketserver.StreamRequestHandler):
    def read_length(self):
        [byte] = self.rfile.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.read_length()

    def handle(self):
        with contextlib.suppress(ConnectionError):
            while head := self.rfile.read(1):
                packet = self.rfile.read(self.read_length())
                if head[0] >> 4 == CONNECT:
                    self.wfile.write(bytes([0x20, 3, 0, 0, 0]))
                elif head[0] >> 4 == PUBLISH:
                    # After the topic come the packet's number, no properties and the body.
                    rest = packet[2 + int.from_bytes(packet[:2], "big") :]
                    reason = self.server.reason_for(json.loads(rest[3:]))
                    self.wfile.write(bytes([0x40, 4, *rest[:2], reason, 0]))


@pytest.fixture
def run_against(penstock):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Answering) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()

        def start(reason_for):
            server.reason_for = reason_for
            uri = f"mqtt://127.0.0.1:{server.server_address[1]}"
            sink = f'sinks.mqtt = {{type = "mqtt", uri = "{uri}", inputs = ["main.signal_stats"]}}'
            return penstock.start(live_source(overflow="block") + sink)

        yield start
        server.shutdown()


@pytest.mark.parametrize(
    ("reason", "refusals", "lost"),
    [
        (UNSPECIFIED, 999, {4}),
        (IMPLEMENTATION_SPECIFIC, 999, {4}),
        (UNSPECIFIED, 3, set()),
        (QUOTA_EXCEEDED, 7, set()),
        (NOT_AUTHORIZED, 7, set()),
    ],
)
def test_a_refused_record_is_tried_again_and_blocks_no_others(run_against, reason, refusals, lost):
    taken, tries = set(), []

    def reason_for(record):
        if record.get("seq") == 4 and len(tries) < refusals:
            tries.append(record)
            return reason
        taken.add(record.get("seq"))
        return 0

    service = run_against(reason_for)
    wanted = set(range(200))
    wait_for(lambda: wanted - taken == lost)
    assert service.metrics()("sink_dropped_total", sink="mqtt") == len(lost)


def test_a_broker_that_refuses_all_with_no_cause_costs_none(run_against):
    taken, tries = set(), []

    def reason_for(record):
        if "seq" in record and len(tries) < 7:
            tries.extend([record] if record["seq"] == 0 else [])
            return UNSPECIFIED
        taken.add(record.get("seq"))
        return 0

    service = run_against(reason_for)
    wait_for(lambda: taken >= set(range(200)))
    assert service.metrics()("sink_dropped_total", sink="mqtt") == 0


def test_a_refused_status_blocks_no_record(run_against):
    service = run_against(lambda message: 0 if "seq" in message else UNSPECIFIED)
    service.wait_for_log("cannot publish its status")
    service.metrics(until=lambda metrics: metrics("sink_up", sink="mqtt") == 1)
