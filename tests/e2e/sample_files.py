"""Makes the packets and captures of VITA 49, and reads back what a source of samples gave."""

import struct
from dataclasses import dataclass

import numpy as np
import pytest
from harness import select, toml

EPOCH_S = 1_772_357_400  # 2026-03-01T09:30:00Z


def config(sources, block=1 << 16, peak=False):
    """`sources` has the keys of each by its name. By default a small file is one block."""
    stages = [{"type": "signal_stats"}]
    if peak:
        stages.append({"type": "spectrum", "inputs": ["source"], "fft_size": 256, "peaks": 1})
    tables = {name: {"type": "samples", "settle_s": 0} | keys for name, keys in sources.items()}
    for table in tables.values():
        if table["uri"] == "-" or table["uri"].startswith("udp:"):
            del table["settle_s"]
    return f"sources = {toml(tables)}\npipelines.p = {toml({'block': block, 'stages': stages})}\n"


@dataclass
class Read:
    """The records of one source."""

    records: list

    @property
    def blocks(self):
        return select(self.records, stage="signal_stats")

    @property
    def samples(self):
        return sum(block["data"]["samples"] for block in self.blocks)

    @property
    def gaps(self):
        return [(r["data"]["at"], r["data"]["missing"]) for r in self.records if "at" in r["data"]]

    @property
    def end(self):
        """The last state, and its cause."""
        data = [r["data"] for r in select(self.records, stage="health") if "state" in r["data"]][-1]
        return data["state"], data.get("detail", "")

    @property
    def rate_hz(self):
        spectrum = select(self.records, stage="spectrum")[0]["data"]
        return spectrum["bin_hz"] * 256

    @property
    def peak_hz(self):
        return select(self.records, stage="spectrum")[0]["data"]["channels"][0]["peaks"][0]["hz"]

    def check(self, values, rate_hz=None):
        """It must have ended well, with these real values as its one block."""
        assert self.end[0] == "ended", self.end
        values = np.reshape(values, (len(values), -1)).astype(float)
        [block] = self.blocks
        channels = block["data"]["channels"]
        assert (self.samples, len(channels), self.gaps) == (*values.shape, [])
        assert [each["mean"] for each in channels] == pytest.approx(values.mean(0), 1e-4, 1e-6)
        assert [each["rms"] for each in channels] == pytest.approx(values.std(0), 1e-4, 1e-6)
        assert rate_hz is None or self.rate_hz == pytest.approx(rate_hz, rel=1e-6)


def read(penstock, sources, **keywords):
    """Returns the result, and a `Read` for each source."""
    result = penstock.run(config(sources, peak=True, **keywords))
    assert result.status in (0, 1), result.log
    records = result.records
    return result, {name: Read(select(records, source=name)) for name in sources}


def iq_tone(samples, cycles_per_sample, amplitude):
    """Whole counts, with a column for I and one for Q."""
    tone = amplitude * np.exp(2j * np.pi * cycles_per_sample * np.arange(samples))
    return np.rint(np.stack([tone.real, tone.imag], 1)).astype(int)


def _packet(kind, count, stream, time_ps, body):
    seconds, fraction = divmod(time_ps, 10**12)
    first = kind << 28 | 1 << 27 | 1 << 22 | 2 << 20 | count % 16 << 16 | 7 + len(body) // 4
    return struct.pack(">5IQ", first, stream, 0x6A621E, 0, EPOCH_S + seconds, fraction) + body


def context_packet(rate_hz, center_hz, bits, stream=0):
    """DIFI's, with its bandwidth, levels and the other fields that stand between those of use."""
    hz = [round(each * 2**20) for each in (rate_hz * 0.8, 0, center_hz, 0)]
    payload_format = 0xA000_0000 | (bits - 1) << 6 | bits - 1
    body = struct.pack(">2I4q2I", 0xFBB9_8000, 100, *hz, 0, 0)
    body += struct.pack(">qq4I", round(rate_hz * 2**20), 0, 0, 0, payload_format, 0)
    return _packet(4, 0, stream, 0, body)


def data_packets(counts, each, rate_hz, bits, stream=0, late_ps=lambda _: 0):
    packets = []
    for index in range(len(counts) // each):
        values = counts[index * each : (index + 1) * each].ravel()
        body = np.packbits(values[:, None] >> np.arange(bits)[::-1] & 1).tobytes()
        assert len(body) % 4 == 0
        time_ps = index * each * 10**12 // rate_hz + late_ps(index)
        packets.append(_packet(1, index, stream, time_ps, body))
    return packets


def frames_of(datagram, mtu=1500):
    """Ethernet frames, with IPv4's fragments if it takes several."""
    udp = struct.pack(">4H", 5600, 5600, 8 + len(datagram), 0) + datagram
    most = (mtu - 20) // 8 * 8
    for at in range(0, len(udp), most):
        part = udp[at : at + most]
        place = (at + most < len(udp)) << 13 | at // 8
        header = struct.pack(">2B3H2BH", 0x45, 0, 20 + len(part), 1, place, 64, 17, 0)
        yield bytes(12) + b"\x08\x00" + header + bytes([127, 0, 0, 1]) * 2 + part


def pcap(datagrams):
    frames = [frame for datagram in datagrams for frame in frames_of(datagram)]
    return struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(
        struct.pack("<4I", EPOCH_S, index, len(frame), len(frame)) + frame
        for index, frame in enumerate(frames)
    )


def pcapng(datagrams):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<2I", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    frames = [frame for datagram in datagrams for frame in frames_of(datagram)]
    return (
        block(0x0A0D0D0A, struct.pack("<I2Hq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack("<2HI", 1, 0, 65535))
        + b"".join(
            block(6, struct.pack("<5I", 0, 0, index, len(frame), len(frame)) + frame)
            for index, frame in enumerate(frames)
        )
    )
