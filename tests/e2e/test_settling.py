"""A filter's start raises no alarm, and hides no fault for longer than it must."""

import numpy as np
import pytest
from harness import select
from signals import STATS, alarms, band, config_for, levels, measure, noise, sensor, tone, trigger

RATE_HZ = 6400
ENVELOPE = {"type": "envelope"}


def filtered(**keys):
    return {"type": "filter", **keys}


# The stages, a frequency that passes with this gain, and one that is stopped.
CHAINS = {
    "low": ([filtered(high_hz=4)], 2.3, 1, 38.9),
    "low, decimated": ([filtered(high_hz=4, decimate=4)], 2.3, 1, 38.9),
    "high": ([filtered(low_hz=2)], 6.1, 1, 0.3),
    "band": ([filtered(low_hz=48, high_hz=52)], 50, 1, 61),
    "long taps": ([filtered(low_hz=8)], 13, 1, 4.7),
    "short taps": ([filtered(low_hz=300, high_hz=900)], 600, 1, 170),
    "decimation": ([filtered(decimate=8)], 97, 1, 420),
    "weighting": ([filtered(weighting="c")], 250, 1, 1),
    "velocity": ([filtered(integrate=1, low_hz=4)], 10, 1 / (20 * np.pi), 0.15),
    "displacement": ([filtered(integrate=2, low_hz=4)], 10, 1 / (20 * np.pi) ** 2, 500),
    "tuning": ([filtered(shift_hz=200, high_hz=4)], 201, np.sqrt(2), 240),
    "two": ([filtered(low_hz=3), {**filtered(high_hz=100), "name": "second"}], 9, 1, 170),
}


def watch(kind, high_hz):
    """A stage, and the field of its level."""
    if kind == "stats":
        return STATS, "channels.*.rms"
    bands = [band("all", 0, high_hz)]
    return {"type": "spectrum", "fft_size": 4096, "bands": bands}, "channels.*.bands.all"


def with_gaps(penstock, device, values, stages, lost, **pipeline):
    """Reads a row for each channel from a table that lacks the samples in `lost`."""
    rows = np.c_[np.arange(values.shape[1]) / RATE_HZ, values.T]
    names = ",".join(["time", *(f"c{index}" for index in range(len(values)))])
    np.savetxt(
        penstock.folder / "a.csv", np.delete(rows, lost, 0), "%.8f", ",", header=names, comments=""
    )
    sources = {"s": {"type": "samples", "uri": "a.csv", "settle_s": 0}}
    return penstock.run(config_for(sources, stages, **pipeline), device=device).ok().records


def events(records):
    """By rule and channel, the reason and the time of each start and end."""
    found = {}
    for record in select(records, stage="trigger"):
        data = record["data"]
        place = data["rule"], int(data["field"].split(".")[1].removeprefix("c"))
        found.setdefault(place, []).append((data["reason"], record["pts"]))
    return found


@pytest.mark.parametrize(("kind", "block"), [("stats", 1024), ("stats", 8192), ("spectrum", 1024)])
@pytest.mark.parametrize("chain", CHAINS)
def test_only_what_is_there_raises_an_alarm(penstock, device, chain, kind, block):
    """The first three channels are always loud and the others quiet, on both sides of a gap."""
    stages, passed_hz, gain, stopped_hz = CHAINS[chain]
    values = np.array(
        [
            1 + tone(hz, RATE_HZ, 10, 1, phase)
            for hz in (passed_hz, stopped_hz)
            for phase in (0, 1, 2.1)
        ]
    )
    stage, field = watch(kind, 400 if chain != "short taps" else 1000)
    if kind == "spectrum" and "decimate" in stages[0]:
        stage["fft_size"] = 1024
    rules = [
        {"name": "surge", "field": field, "above": 1.05 * gain},
        {"name": "loud", "field": field, "above": 0.02 * gain},
        {"name": "quiet", "field": field, "below": 0.15 * gain},
    ]
    stages = [*stages, stage, {"type": "trigger", "rules": rules}]
    found = events(with_gaps(penstock, device, values, stages, range(32768, 33001), block=block))
    assert set(found) == {("loud", c) for c in (0, 1, 2)} | {("quiet", c) for c in (3, 4, 5)}
    for (_, started), (reason, _) in found.values():
        assert started < 3
        assert reason == "ended"


def test_an_envelope_waits_for_the_high_pass_before_it(penstock, device):
    stages = [filtered(low_hz=2), ENVELOPE, STATS, trigger("channels.*.mean", below=0.8)]
    assert not alarms(measure(penstock, device, tone(11, RATE_HZ, 4), RATE_HZ, stages, block=512))


def test_a_gliding_high_pass_rings_in_no_band(penstock, device):
    stage = {"type": "spectrum", "fft_size": 2048, "bands": [band("beneath", 3, 12)]}
    stages = [filtered(low_hz=2), stage, trigger("channels.*.bands.beneath", above=0.005)]
    values = [tone(25, RATE_HZ, 3, 1, phase) for phase in (0, 1, 2.1)]
    assert not alarms(measure(penstock, device, values, RATE_HZ, stages))


@pytest.mark.parametrize("kind", ["stats", "spectrum"])
def test_a_knock_is_heard_while_a_high_pass_rises(penstock, device, kind):
    values = 1 + noise(RATE_HZ, 1e-3)
    values[2500:2600] += tone(1000, RATE_HZ, 100 / RATE_HZ)
    stage, field = watch(kind, 2000)
    if kind == "spectrum":
        stage["bands"][0]["low_hz"] = 500
    stages = [filtered(low_hz=0.5), stage, trigger(field, above=0.02)]
    assert alarms(measure(penstock, device, values, RATE_HZ, stages))[0] == ("above", 0)


def test_short_taps_leave_a_single_block_to_be_judged(penstock, device):
    stages = [filtered(low_hz=300), STATS, trigger("channels.*.rms", below=0.1)]
    assert alarms(measure(penstock, device, noise(4096, 0.01), RATE_HZ, stages))[0] == ("below", 0)


def test_gaps_that_never_let_a_filter_settle_hide_no_fault(penstock, device):
    lost = [row for row in range(8000, 38400) if row % 2000 < 20]
    values = tone(50, RATE_HZ, 6)[None] * (np.arange(38400) > 8000)
    stages = [filtered(high_hz=4, shift_hz=50), STATS, trigger("channels.*.rms", above=0.5)]
    assert alarms(with_gaps(penstock, device, values, stages, lost, block=512))[0][0] == "above"


def test_a_file_that_is_too_short_to_settle_gives_its_records_and_says_so(penstock, device):
    sources = {"s": sensor(penstock.folder, "s", tone(2, RATE_HZ, 0.32), RATE_HZ)}
    stages = [filtered(high_hz=4), STATS, trigger("channels.*.rms", above=0.01)]
    result = penstock.run(config_for(sources, stages, block=512), device=device).ok()
    assert np.isfinite(levels(result.records)).sum() == 4
    assert all(
        record["data"]["settling"] for record in select(result.records, stage="signal_stats")
    )
    assert "ended before its filters had settled" in result.log
