"""Filters and bands against what they stand for: calculus, SciPy's designs and the standards."""

import numpy as np
import pytest
from harness import select
from scipy import signal
from signals import (
    STATS,
    band,
    band_levels,
    channels_in,
    config_for,
    decibels,
    levels,
    measure,
    noise,
    sensor,
    tone,
)

ROOT_HALF = np.sqrt(0.5)


def gains(penstock, device, keys, rate_hz, frequencies, seconds=2, offset=0.0):
    """Of a tone in each channel, over its last second. Frequencies are whole numbers."""
    tones = [offset + tone(hz, rate_hz, seconds) for hz in frequencies]
    size = keys.get("rate_hz", rate_hz // keys.get("decimate", 1))
    whole = {"window": "rectangular", "peaks": 0, "bands": [band("all", 0, size / 2)]}
    stages = [{"type": "filter", **keys}, {"type": "spectrum", "fft_size": size, **whole}]
    records = measure(penstock, device, tones, rate_hz, stages, block=rate_hz, lanes=1, max_batch=1)
    return band_levels(records, "all")[-1] / ROOT_HALF


@pytest.mark.parametrize(
    ("keys", "rate_hz", "frequencies"),
    [
        ({"low_hz": 10}, 51200, [2, 7, 10, 20, 80, 20000]),
        ({"high_hz": 8}, 48000, [1, 4, 8, 16, 40]),
        ({"low_hz": 95, "high_hz": 105}, 25600, [80, 95, 98, 100, 105, 120]),
    ],
    ids=str,
)
def test_edges_far_below_the_rate_are_butterworth(penstock, device, keys, rate_hz, frequencies):
    kind = "bandpass" if len(keys) == 2 else "highpass" if "low_hz" in keys else "lowpass"
    design = signal.butter(4, np.squeeze(list(keys.values())), kind, fs=rate_hz, output="sos")
    expected = np.abs(signal.sosfreqz(design, frequencies, fs=rate_hz)[1])
    found = gains(penstock, device, keys, rate_hz, frequencies, seconds=4)
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_corner_at_a_millionth_of_the_rate_keeps_its_accuracy(penstock, device):
    found = gains(penstock, device, {"low_hz": 1}, 1_000_000, [20], offset=100)
    assert found == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("rate_hz", [5120, 12800, 51200])
def test_the_band_of_iso_20816(penstock, device, rate_hz):
    keys = {"low_hz": 10, "high_hz": 1000}
    found = gains(penstock, device, keys, rate_hz, [2, 20, 80, 700, 2500], seconds=3, offset=9.81)
    assert found[1:4] == pytest.approx(1, abs=0.01)
    assert max(found[0], found[4]) < 0.01


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    ("rate_hz", "keys"),
    [(2560, {}), (12800, {"low_hz": 5}), (48000, {"low_hz": 10, "decimate": 8})],
    ids=str,
)
def test_integrals_are_right_up_to_near_half_the_rate(penstock, device, times, rate_hz, keys):
    frequencies = np.array([25, 80, 333, 1000])
    found = gains(penstock, device, {"integrate": times, **keys}, rate_hz, frequencies, 5, 9.81)
    assert found * (2 * np.pi * frequencies) ** times == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("times", [1, 2])
def test_an_integral_starts_without_a_surge(penstock, device, times):
    cases = [(hz, phase) for hz in (80, 400, 700) for phase in (0, 0.8, 1.6)]
    tones = [
        9.81 + tone(hz, 12800, 1, (2 * np.pi * hz) ** times * 1e-5, phase) for hz, phase in cases
    ]
    stages = [{"type": "filter", "low_hz": 10, "high_hz": 1000, "integrate": times}, STATS]
    found = levels(measure(penstock, device, tones, 12800, stages, block=2560)) / (1e-5 * ROOT_HALF)
    assert found.max() < 1.1
    assert found[0].min() > 0.85


def standard_gain(curve, hz):
    def gain(f):
        both = f**2 / ((f**2 + 20.599**2) * (f**2 + 12194.217**2))
        return both * (f**2 / np.hypot(f, 107.653) / np.hypot(f, 737.862) if curve == "a" else 1)

    return gain(np.array(hz, float)) / gain(1000)


@pytest.mark.parametrize("curve", ["a", "c"])
@pytest.mark.parametrize("rate_hz", [8000, 16000, 44100, 96000, 256000])
def test_weightings_are_far_within_class_1(penstock, device, curve, rate_hz):
    frequencies = [10, 20, 63, 250, 1000, 2000, 3150, 6300, 10000, 16000, 20000]
    frequencies = [hz for hz in frequencies if hz < 0.46 * rate_hz][rate_hz // 50000 :]
    found = gains(penstock, device, {"weighting": curve}, rate_hz, frequencies)
    assert decibels(found / standard_gain(curve, frequencies)) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(
    "keys",
    [
        {"decimate": 8},
        {"decimate": 8, "high_hz": 2700},
        {"decimate": 8, "high_hz": 3000},
        {"decimate": 8, "low_hz": 3, "high_hz": 2900},
        {"rate_hz": 6000},
        {"rate_hz": 5880},
    ],
    ids=str,
)
def test_nothing_aliases(penstock, device, keys):
    found = gains(penstock, device, keys, 48000, [1500, 3001, 3030, 3100, 4000, 9001, 23000])
    assert found[0] == pytest.approx(1, abs=2e-3)
    assert decibels(found[1:].max()) < -65


@pytest.mark.parametrize(
    ("given", "wanted"), [(44100, 16000), (8000, 44100), (499.98, 500), (1000, 1000)]
)
def test_resampling_keeps_a_tone_and_adds_nothing(penstock, device, given, wanted):
    hz = 0.3 * min(given, wanted)
    values = tone(hz, given, 20000 / given, 3)
    resample = {"type": "filter", "rate_hz": wanted}
    records = measure(penstock, device, values, given, [resample, {"type": "spectrum", "peaks": 2}])
    for first, second in [channels[0]["peaks"] for channels in channels_in(records, "spectrum")][
        1:
    ]:
        assert first["hz"] == pytest.approx(hz, abs=0.01 * wanted / 4096)
        assert first["amplitude"] == pytest.approx(3, rel=2e-3)
        assert second["amplitude"] < 2e-3
    counted = select(
        measure(penstock, device, values, given, [resample, STATS]), stage="signal_stats"
    )
    assert sum(r["data"]["samples"] for r in counted) == np.ceil(20000 * wanted / given - 1e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_tuning_brings_a_channel_to_the_centre(penstock, device, is_complex):
    time = np.arange(100_000) / 1e6
    values = 2 * np.exp(2j * np.pi * 125_700 * time) + 9 * np.exp(2j * np.pi * 160_000 * time)
    stages = [
        {"type": "filter", "shift_hz": 125_000, "decimate": 50},
        {"type": "spectrum", "fft_size": 512, "peaks": 2},
    ]
    records = measure(penstock, device, values if is_complex else values.real, 1e6, stages)
    first, second = channels_in(records, "spectrum")[-1][0]["peaks"]
    assert first == pytest.approx({"hz": 700, "amplitude": 2}, rel=2e-3)
    assert second["amplitude"] < 0.005


@pytest.mark.parametrize(
    "keys",
    [
        {"low_hz": 40},
        {"low_hz": 2, "high_hz": 900, "integrate": 2},
        {"weighting": "a", "rate_hz": 22050},
        {"shift_hz": 777, "decimate": 5},
    ],
    ids=str,
)
def test_the_block_changes_no_spectrum_and_no_time(penstock, device, keys):
    values = 1 + noise(16000, 0.1)
    stages = [
        {"type": "filter", **keys},
        {"type": "envelope"},
        {"type": "spectrum", "fft_size": 500, "average": 3, "psd": True},
    ]
    runs = [
        select(measure(penstock, device, values, 10000, stages, block=block), stage="spectrum")
        for block in (4096, 333, 16384)
    ]
    densities = [np.array([r["data"]["channels"][0]["psd"] for r in run]) for run in runs]
    assert len(runs[0]) > 3
    for run, density in zip(runs[1:], densities[1:], strict=True):
        assert [r["pts"] for r in run] == [r["pts"] for r in runs[0]]
        assert density == pytest.approx(densities[0], rel=1e-4, abs=1e-8 * densities[0].max())


@pytest.mark.parametrize(
    ("kind", "thirds", "lowest"), [("octave", 3, "31.5"), ("third-octave", 1, "25")]
)
def test_standard_bands_hold_their_own_tones(penstock, device, kind, thirds, lowest):
    numbers = range(15 if thirds == 3 else 14, 43, thirds)
    tones = [tone(10 ** (n / 10), 48000, 0.7) for n in numbers]
    stage = {"type": "spectrum", "bands": kind, "db_reference": 20e-6}
    channels = channels_in(measure(penstock, device, tones, 48000, [stage]), "spectrum")[0]
    names = list(channels[0]["bands"])
    assert names[0] == lowest
    assert {"63", "125", "1000", "16000"} <= set(names)
    for index, channel in enumerate(channels):
        found = np.array(list(channel["bands_db"].values())) - decibels(ROOT_HALF / 20e-6)
        assert found[index] == pytest.approx(0, abs=0.1)
        # The least that class 1 of IEC 61260-1 allows at the next band's centre.
        assert np.delete(found, index).max() < -16.6


def test_standard_bands_take_white_noise_by_their_widths(penstock, device):
    impulses = np.zeros(8192)
    impulses[4096] = 1
    stage = {"type": "spectrum", "bands": "third-octave", "fft_size": 8192}
    bands = channels_in(measure(penstock, device, impulses, 48000, [stage]), "spectrum")[0][0][
        "bands"
    ]
    assert np.diff(decibels(np.array(list(bands.values())))) == pytest.approx(1, abs=0.01)


def test_levels_in_db(penstock, device):
    values = [tone(1000, 48000, 0.1, np.sqrt(2)), np.zeros(4800)]
    records = measure(
        penstock, device, values, 48000, [{**STATS, "db_reference": 20e-6}], block=4800
    )
    assert levels(records, "level_db")[0] == pytest.approx([93.979, -300], abs=1e-3)


def test_bands_by_order_follow_each_sources_shaft(penstock, device):
    sources = {
        "slow": sensor(penstock.folder, "slow", tone(50, 2048, 2), 2048),
        "fast": sensor(
            penstock.folder, "fast", tone(120, 2048, 2), 2048, stages={"spectrum": {"shaft_hz": 60}}
        ),
    }
    bands = [{"name": "twice", "low_order": 1.9, "high_order": 2.1}, band("mains", 45, 55)]
    config = config_for(sources, [{"type": "spectrum", "shaft_hz": 25, "bands": bands}])
    records = penstock.run(config, device=device).ok().records
    for name in sources:
        own = select(records, source=name)
        assert band_levels(own, "twice") == pytest.approx(ROOT_HALF, abs=1e-4)
        assert channels_in(own, "spectrum")[0][0]["peaks"][0]["order"] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"type": "filter", "high_hz": 600}, STATS], "high_hz is 600, but samples at 1000 Hz"),
        (
            [
                {"type": "filter", "decimate": 4},
                {"type": "spectrum", "bands": [band("b", 100, 200)]},
            ],
            "samples at 250 Hz hold nothing beyond 125",
        ),
        (
            [
                {
                    "type": "spectrum",
                    "shaft_hz": 30,
                    "bands": [{"name": "b", "low_order": 9, "high_order": 20}],
                }
            ],
            "high_order × shaft_hz",
        ),
        (
            [{"type": "spectrum", "bands": [{"name": "b", "low_order": 1, "high_order": 2}]}],
            "needs shaft_hz",
        ),
        (
            [{"type": "spectrum", "bands": [{"name": "b", "low_order": 1, "high_hz": 2}]}],
            "needs either low_hz and high_hz",
        ),
        ([{"type": "spectrum", "bands": "octaves"}], 'did you mean "octave"'),
        ([{"type": "filter", "rate_hz": 9000}, STATS], "becomes 36864"),
        ([{"type": "filter", "rate_hz": 1}, STATS], "decimate in an earlier one"),
        ([{"type": "filter", "rate_hz": 500, "decimate": 2}, STATS], "both set the rate"),
        ([{"type": "filter", "integrate": 1, "weighting": "a"}, STATS], "put two in a row"),
        (
            [{"type": "filter", "integrate": 1, "low_hz": 0}, STATS],
            "must be above 0 with integrate",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_validate_refuses_what_a_stated_rate_cannot_hold(penstock, stages, message):
    path = penstock.folder / "refused.toml"
    path.write_text(config_for({"s": sensor(penstock.folder, "s", np.zeros(9), 1000)}, stages))
    result = penstock.call("validate", path)
    assert result.status == 2
    assert message in result.log + result.out


@pytest.mark.parametrize(
    ("name", "stage", "status"),
    [
        ("a.npy", {"type": "filter", "high_hz": 600}, 2),
        ("*.NPY", {"type": "spectrum", "bands": [band("b", 100, 600)]}, 2),
        ("a.npy", {"type": "spectrum", "bands": [band("of_complex", -100, 100)]}, 0),
        ("a.npy", {"type": "spectrum", "bands": "octave"}, 0),
        ("a.csv", {"type": "filter", "high_hz": 600}, 0),  # Its times may overrule rate_hz.
    ],
    ids=str,
)
def test_validate_knows_the_rate_of_an_array_and_no_more(penstock, name, stage, status):
    (penstock.folder / name.replace("*", "a")).touch()
    sources = {"s": {"type": "samples", "uri": name, "rate_hz": 1000}}
    result = penstock.call("validate", penstock.write(config_for(sources, [stage])))
    assert result.status == status
    assert ("is 600, but samples at 1000 Hz" in result.log) == (status == 2)
