"""Under default settings, a sensor raises the alarms that it should, and no others."""

import socket
import struct

import numpy as np
import pytest
from harness import ROOT, parse_records, select, wait_for
from scipy.io import wavfile
from signals import (
    STATS,
    alarms,
    band,
    band_levels,
    channels_in,
    config_for,
    levels,
    measure,
    noise,
    reasons,
    tone,
    trigger,
)

ENVELOPE = {"type": "envelope"}
RINGING = {"type": "filter", "low_hz": 2000, "high_hz": 5000}


def example(penstock, device, name, values, rate_hz):
    wavfile.write(penstock.folder / "recording.wav", rate_hz, np.float32(values).T)
    penstock.env["PENSTOCK_URI"] = str(penstock.folder / "recording.wav")
    return penstock.run((ROOT / "config" / name).read_text("utf-8"), device=device).ok().records


@pytest.mark.parametrize("rate_hz", [12000, 25600])
def test_no_steady_tone_reads_as_a_bearing_fault(penstock, device, rate_hz):
    # Rectified, each of the first six would have a harmonic that aliases to 162 Hz.
    frequencies = [(rate_hz + side * 162) / n for n in (4, 6, 8) for side in (-1, 1)]
    frequencies += list(np.linspace(50, 0.49 * rate_hz, 26))
    tones = [1 + tone(hz, rate_hz, 16384 * 2 / rate_hz, 0.99, hz) for hz in frequencies]
    stage = {"type": "spectrum", "fft_size": 16384, "bands": [band("faults", 10, 500)]}
    records = measure(penstock, device, tones, rate_hz, [RINGING, ENVELOPE, stage])
    assert band_levels(records, "faults").max() < 1e-3


@pytest.mark.parametrize("before", [[], [RINGING]], ids=["alone", "filtered"])
def test_the_envelope_swings_by_the_depth(penstock, device, before):
    carriers = [3040.5, 4400] if before else [200, 3040.5, 5700]
    values = [(1 + tone(37.5, 12000, 1.2, 0.4)) * tone(hz, 12000, 1.2, 2) for hz in carriers]
    records = measure(penstock, device, values, 12000, [*before, ENVELOPE, STATS], block=4800)
    slack = 5e-3 if before else 1e-4  # The band pass has a ripple of its own.
    assert levels(records, "mean")[-1] == pytest.approx(2, rel=slack)
    spectra = measure(
        penstock, device, values, 12000, [*before, ENVELOPE, {"type": "spectrum"}], block=4800
    )
    for channel in channels_in(spectra, "spectrum")[-1]:
        assert channel["peaks"][0] == pytest.approx({"hz": 37.5, "amplitude": 0.8}, rel=slack)


@pytest.mark.parametrize(
    "keys",
    [
        {"low_hz": 40},
        {"low_hz": 2},
        {"high_hz": 4000},
        {"low_hz": 100, "decimate": 2},
        {"weighting": "c"},
    ],
    ids=str,
)
def test_an_offset_gives_no_surge_at_the_start(penstock, device, keys):
    values = [offset + noise(20480, 0.002) for offset in (1, -9.81, 300)]
    found = levels(measure(penstock, device, values, 10000, [{"type": "filter", **keys}, STATS]))
    assert found[0] / found[1:].mean(axis=0) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("stages", "hz", "most"),
    [
        ([{"type": "filter", "shift_hz": 1000, "high_hz": 100}], 0, 0.004),
        ([{"type": "filter", "high_hz": 1000, "decimate": 16}], 5000, 0.002),
        ([{"type": "filter", "high_hz": 2700, "decimate": 8}], 3030, 0.002),
        ([RINGING], 50, 0.002),
        ([RINGING, ENVELOPE], 3040.5, 0.002),
    ],
    ids=str,
)
def test_what_a_filter_stops_gives_no_surge_at_the_start(penstock, device, stages, hz, most):
    values = [tone(hz, 48000, 0.3, 1, phase) + noise(14400, 0.002) for phase in (0.3, np.pi / 2)]
    records = measure(penstock, device, values, 48000, [*stages, STATS])
    assert levels(records).max() < most
    assert levels(records, "kurtosis").max() < 6


@pytest.mark.parametrize("low_hz", [40, 2])
def test_a_nan_in_an_offset_is_no_knock(penstock, device, low_hz):
    values = 9.81 + noise(16384, 0.02)
    values[8000] = np.nan
    found = levels(
        measure(penstock, device, values, 10000, [{"type": "filter", "low_hz": low_hz}, STATS])
    )
    assert np.isnan(found[:, 0]).tolist() == [False, True, False, False]
    assert np.nanmax(found) < 0.022


@pytest.mark.parametrize(
    ("start", "end", "offset", "calm_s"),
    [
        (20000, 20001, 1000, 2.06),
        (20000, 20600, -1, 2.11),
        (20000, 30000, None, 3.03),
        (20000, None, 1, 3.2),
    ],
    ids=["knock", "dropout", "stuck", "step"],
)
def test_a_sensor_at_rest_reads_so_soon_after_a_mishap(
    penstock, device, start, end, offset, calm_s
):
    values = 1 + noise(60000, 0.002)
    values[start:end] = 0 if offset is None else values[start:end] + offset
    records = measure(penstock, device, values, 10000, [STATS], block=512)
    assert levels([r for r in records if r["pts"] > calm_s]).max() < 0.003


def table(penstock, device, times, values, **pipeline):
    """The levels of a CSV file, whose times may have holes."""
    np.savetxt(
        penstock.folder / "a.csv", np.c_[times, values], "%.4f", ",", header="time,a", comments=""
    )
    sources = {"s": {"type": "samples", "uri": "a.csv"}}
    return levels(
        penstock.run(config_for(sources, [STATS], **pipeline), device=device).ok().records
    )


def test_an_offset_may_be_another_after_an_outage(penstock, device):
    times = np.r_[0:2048, 22048:24096] / 1000
    assert table(penstock, device, times, (times > 10) + noise(4096, 0.01), block=512).max() < 0.012


@pytest.mark.parametrize(("before", "after"), [(0.01, 1), (1, 0.01)])
def test_blocks_that_stay_short_have_levels_of_their_own(penstock, device, before, after):
    rows = np.array([row for row in range(6000) if row < 4096 or row % 20])
    found = table(
        penstock, device, rows / 1000, noise(len(rows), 1) * np.where(rows < 4096, before, after)
    )
    assert np.median(found[5:]) == pytest.approx(after, rel=0.25)


def send(penstock, device, rate_hz, stages, values, lost, **pipeline):
    """Over UDP, 200 samples a packet, less the packets in `lost`. Returns all the records."""
    counter = {"offset": 0, "format": "u32be"}
    udp = {
        "type": "samples",
        "uri": "udp://127.0.0.1:0",
        "format": "f32le",
        "rate_hz": rate_hz,
        "counter": counter,
        "overflow": "block",
    }
    service = penstock.start(config_for({"s": udp}, stages, **pipeline), device=device)
    port = int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    packets = np.float32(values).reshape(-1, 200)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in sorted(set(range(len(packets))) - set(lost)):
            sender.sendto(
                struct.pack(">I", number) + packets[number].tobytes(), ("127.0.0.1", port)
            )

    def has_all():
        counts = [
            r["data"]["samples"]
            for r in select(parse_records(service.output), stage="signal_stats")
        ]
        return sum(counts) == 200 * (len(packets) - len(lost))

    wait_for(has_all)
    return service.stop().ok().records


@pytest.mark.parametrize("low_hz", [40, 2])
def test_gravity_gives_no_surge_behind_a_gap(penstock, device, low_hz):
    stages = [{"type": "filter", "low_hz": low_hz}, STATS, trigger("channels.*.rms", above=0.004)]
    records = send(penstock, device, 10000, stages, 1 + noise(16000, 0.002), [20, 22, 41])
    assert [r["data"]["at"] for r in select(records, stage="health") if "at" in r["data"]] == [
        4000,
        4400,
        8200,
    ]
    assert not alarms(records)


@pytest.mark.parametrize(("for_s", "expected"), [(2, []), (0.6, [4.0])])
def test_for_s_counts_only_time_with_data(penstock, device, for_s, expected):
    values = np.concatenate([noise(1000, 0.01), tone(100, 2000, 3.8), noise(1400, 0.01)])
    stages = [STATS, trigger("channels.*.rms", above=0.3, for_s=for_s)]
    records = send(penstock, device, 2000, stages, values, range(9, 38), block=200)
    assert [pts for reason, pts in alarms(records) if reason == "above"] == pytest.approx(expected)


@pytest.mark.parametrize("block", [500, 4096, 32768])
def test_for_s_goes_by_each_spectrums_own_time(penstock, device, block):
    values = noise(30000, 1e-3)
    values[8600:11600] += tone(2000, 10000, 0.3)
    values[20380:20580] += tone(2000, 10000, 0.02)
    stage = {"type": "spectrum", "fft_size": 128, "bands": [band("beep", 1800, 2200)]}
    records = measure(
        penstock,
        device,
        values,
        10000,
        [stage, trigger("channels.*.bands.beep", above=0.05, for_s=0.1)],
        block=block,
    )
    times = [record["pts"] for record in select(records, stage="spectrum")]
    assert times == pytest.approx(0.0064 * np.arange(467), abs=1e-6)
    assert alarms(records) == [
        ("above", pytest.approx(0.955, abs=0.01)),
        ("cleared", pytest.approx(1.16, abs=0.01)),
    ]


def test_an_alarm_never_ends_before_it_starts(penstock, device):
    values = np.concatenate([noise(3000, 1e-3), tone(2000, 10000, 0.1)])
    stage = {"type": "spectrum", "fft_size": 128, "bands": [band("beep", 1800, 2200)]}
    records = measure(
        penstock, device, values, 10000, [stage, trigger("channels.*.bands.beep", above=0.05)]
    )
    (_, started), (reason, ended) = alarms(records)
    assert reason == "ended"
    assert 0.28 < started <= ended


@pytest.mark.parametrize("window", ["hann", "hamming", "blackman", "flattop", "rectangular"])
def test_an_impact_is_seen_wherever_it_falls(penstock, device, window):
    values = np.zeros((64, 4096))
    values[range(64), 1024 + 16 * np.arange(64)] = 1
    stage = {"type": "spectrum", "window": window, "bands": [band("ring", 2000, 7000)]}
    highest = band_levels(
        measure(penstock, device, values, 25600, [stage], block=1024), "ring"
    ).max(axis=0)
    assert highest.min() > 0.4 * highest.max()


@pytest.mark.parametrize(("hz", "block"), [(2, 1024), (0.7, 256), (5, 300)])
def test_a_wave_that_is_slower_than_a_block_keeps_its_level(penstock, device, hz, block):
    records = measure(penstock, device, 3 + tone(hz, 6000, 30, 0.5), 6000, [STATS], block=block)
    late = levels(records)[-round(20 * 6000 / block) : -1]
    assert np.sqrt(np.mean(late**2)) == pytest.approx(0.3536, rel=0.015)


def test_a_carrier_at_the_centre_is_kept(penstock, device):
    values = 8000 * np.exp(0.3j) + noise(8192, 3) + 1j * noise(8192, 3, seed=2)
    stage = {"type": "spectrum", "inputs": "source", "bands": [band("centre", -2000, 2000)]}
    records = measure(penstock, device, values, 1e6, [STATS, stage])
    assert band_levels(records, "centre") == pytest.approx(8000, rel=1e-3)
    assert levels(records) == pytest.approx(8000, rel=1e-3)


WATCHES = {
    "level": [STATS, trigger("channels.*.rms", above=0.33)],
    "band": [
        {"type": "spectrum", "bands": [band("all", 50, 400)]},
        trigger("channels.*.bands.all", above=0.33),
    ],
    "short": [
        {"type": "spectrum", "fft_size": 256, "average": 2, "bands": [band("all", 50, 400)]},
        trigger("channels.*.bands.all", above=0.33),
    ],
}
FILTERS = {
    "raw": [],
    "weights": [{"type": "filter", "low_hz": 40, "decimate": 2}],
    "sections": [{"type": "filter", "low_hz": 2}],
}


@pytest.mark.parametrize("watch", WATCHES)
@pytest.mark.parametrize("before", FILTERS)
def test_a_sensor_that_sticks_does_not_clear_its_alarm(penstock, device, before, watch):
    """In the last channel the machine stops, and the sensor lives."""
    places = [*range(12288, 16384, 293), 15000]
    values = np.tile(tone(187.5, 8000, 4, 0.5) + noise(32000, 1e-3), (len(places), 1))
    for row, place in zip(values, places, strict=True):
        row[place:] = row[place] if place % 2 else 0
    values[-1, 15000:] = noise(17000, 1e-3)
    records = measure(penstock, device, values, 8000, FILTERS[before] + WATCHES[watch])
    for channel in range(len(places) - 1):
        assert reasons(records, channel) == ["above", "stuck"], channel
    assert reasons(records, len(places) - 1) == ["above", "cleared"]
    for record in select(records, stage=WATCHES[watch][0]["type"]):
        stuck = [channel.get("stuck", False) for channel in record["data"]["channels"]]
        assert not stuck[-1]
        assert record["pts"] < 2.1 or all(stuck[:-1])
        assert record["pts"] > 1.2 or not any(stuck)


def test_an_alarm_on_a_peak_ends_with_stuck_too(penstock, device):
    values = np.concatenate([tone(300, 10000, 2.03), np.full(20000, 0.1)])
    stages = [{"type": "spectrum"}, trigger("channels.*.peaks.0.amplitude", above=0.2)]
    assert reasons(measure(penstock, device, values, 10000, stages)) == ["above", "stuck"]


@pytest.mark.parametrize(
    "stage", [STATS, {"type": "spectrum", "fft_size": 512}], ids=["stats", "spectrum"]
)
def test_a_rule_can_name_stuck(penstock, device, stage):
    dead = noise(8192, 1)
    dead[2048:4096] = 0.25
    clipped = np.clip(tone(20, 1000, 8.192, 5), -1, 1)
    coarse = np.round(noise(8192, 0.3))
    rule = trigger("channels.*.stuck", above=0)
    records = measure(penstock, device, [dead, clipped, coarse], 1000, [stage, rule], block=512)
    assert alarms(records, 0) == alarms(records)
    assert alarms(records) == [("above", 2.048), ("cleared", 4.096 if stage == STATS else 3.84)]


@pytest.mark.parametrize("tail", [1, 2, 5, 40, 700])
def test_a_tail_raises_nothing_that_is_not_there(penstock, device, tail):
    loud = [tone(3.90625 * 2, 8000, (8192 + tail) / 8000, 0.5, phase) for phase in (0, np.pi / 2)]
    quiet = np.concatenate([loud[0][:4096], noise(4096 + tail, 1e-3)])
    knocked = noise(8192 + tail, 0.35)
    knocked[-1] = 9
    limits = {
        "quiet": ("rms", {"below": 0.2}),
        "loud": ("rms", {"above": 0.42}),
        "knock": ("peak", {"above": 5}),
    }
    rules = [
        {"name": name, "field": f"channels.*.{field}", **limit}
        for name, (field, limit) in limits.items()
    ]
    records = measure(
        penstock,
        device,
        [*loud, quiet, knocked],
        8000,
        [STATS, {"type": "trigger", "rules": rules}],
    )
    starts = {(r["data"]["rule"], r["data"]["field"]) for r in select(records, stage="trigger")}
    assert starts == {("quiet", "channels.2.rms"), ("knock", "channels.3.peak")}


def test_a_scrap_between_two_gaps_gives_no_spectrum(penstock, device):
    stage = {"type": "spectrum", "inputs": "source", "bands": [band("beside", 160, 400)]}
    records = send(penstock, device, 8000, [STATS, stage], tone(100, 8000, 2), [30, 32])
    assert 0 < band_levels(records, "beside").max() < 1e-3


@pytest.mark.parametrize(
    ("mm_s", "zones"),
    [(1, set()), (2, {"zone_b"}), (3.5, {"zone_b", "zone_c"}), (6, {"zone_b", "zone_c", "zone_d"})],
)
def test_the_vibration_example_tells_the_zone(penstock, device, mm_s, zones):
    shaking_g = tone(49.3, 25600, 8, mm_s * np.sqrt(2) * 2 * np.pi * 49.3 / 9806.65)
    records = example(
        penstock, device, "vibration.toml", 1 + shaking_g + tone(6000, 25600, 8), 25600
    )
    assert levels(records)[1:] == pytest.approx(mm_s, rel=0.01)
    assert {record["data"]["rule"] for record in select(records, stage="trigger")} == zones


def test_the_noise_example_gives_laeq_and_thirds(penstock, device):
    # In Pa these are 94 and 74 dB, and the curve takes 19.1 dB off the first.
    pascals = tone(100, 48000, 3, np.sqrt(2) * 1.0024) + tone(1000, 48000, 3, np.sqrt(2) * 0.10024)
    records = example(penstock, device, "noise.toml", pascals / 20, 48000)
    laeq = select(records, stage="laeq")[-1]["data"]["channels"][0]["level_db"]
    assert laeq == pytest.approx(10 * np.log10(10**7.486 + 10**7.4), abs=0.05)
    thirds = select(records, stage="thirds")[-1]["data"]["channels"][0]["bands_db"]
    assert [thirds["100"], thirds["1000"]] == pytest.approx([94, 74], abs=0.05)
