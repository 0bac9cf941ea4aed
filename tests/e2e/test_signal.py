"""The signal stages against SciPy in float64. With `-s`, pytest shows the errors measured."""

import numpy as np
import pytest
from harness import select, toml
from scipy import signal

TOLERANCE = 1e-4
# Of a spectrum's highest bin. A float transform's error does not shrink with the bin.
FLOOR = 1e-4
RATE_HZ = 48000
DTYPES = {
    "u8": "u1",
    "i16le": "<i2",
    "i16be": ">i2",
    "i32le": "<i4",
    "i32be": ">i4",
    "f32le": "<f4",
    "f32be": ">f4",
    "cu8": "u1",
    "ci16le": "<i2",
    "cf32le": "<f4",
}
BANDS = {"low": (0, 900), "middle": (900, 2500.5), "high": (2500.5, 4000)}


def analyse(penstock, device, sources, stages, **pipeline):
    """Returns the `data` of the last stage's records, by source."""
    config = f"sources = {toml(sources)}\npipelines.main = {toml({**pipeline, 'stages': stages})}"
    records = penstock.run(config, device=device).ok().records
    return {
        name: [r["data"] for r in select(records, source=name, stage=stages[-1]["type"])]
        for name in sources
    }


def raw_source(path, form, rate_hz=RATE_HZ, **keys):
    return {"type": "samples", "uri": str(path), "format": form, "rate_hz": rate_hz, **keys}


def read_raw(path, form, channels=1):
    """A row of counts for each channel."""
    counts = np.fromfile(path, DTYPES[form]).astype(float) - (127.5 if form == "cu8" else 0)
    return (counts.view(complex) if form[0] == "c" else counts).reshape(-1, channels).T


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A source in each format, of several rates and widths, and the values in each."""
    folder = tmp_path_factory.mktemp("samples")
    random = np.random.default_rng(4)
    sources, values = {}, {}
    for index, (form, dtype) in enumerate(DTYPES.items()):
        channels, rate_hz = 1 + index % 3, RATE_HZ - 1000 * index
        shape = (20011 + 700 * index, channels * (2 if form[0] == "c" else 1))
        tone = np.sin(0.21 * np.arange(shape[0])[:, None] + np.arange(shape[1]))
        (130 + 20 * tone + random.laplace(0, 6, shape)).astype(dtype).tofile(folder / form)
        scale = [0.01, -2.5, 7.0][:channels]
        sources[form] = raw_source(folder / form, form, rate_hz, channels=channels, scale=scale)
        values[form] = read_raw(folder / form, form, channels) * np.array(scale)[:, None]
    return sources, values


def column(records, field):
    """By record, then by channel."""
    return np.array([[channel[field] for channel in data["channels"]] for data in records], float)


def worst(measured, expected, floor=0.0):
    """The largest relative error. Below `floor`, an error is relative to that."""
    assert np.shape(measured) == np.shape(expected)
    return np.max(np.abs(measured - expected) / np.maximum(np.abs(expected), floor))


def check(title, errors):
    print(f"\n{title}: largest relative error {np.max(errors):.1e}")
    assert np.max(errors) <= TOLERANCE


def centres(blocks, lengths, rate_hz, unsettled):
    """What each real block is measured about: halfway to the mean that has followed it."""
    yield from (block.mean(axis=1) for block in blocks[:unsettled])
    mean, count = blocks[unsettled].mean(axis=1), 0
    for block, length in zip(blocks[unsettled:], lengths[unsettled:], strict=True):
        count += length
        share = max(2 * length / (count + length), -np.expm1(-length / (3 * rate_hz)))
        before, mean = mean, mean + share * (block.mean(axis=1) - mean)
        yield (before + mean) / 2


def stats_error(records, values, rate_hz=RATE_HZ, settling=0):
    lengths = [data["samples"] for data in records]
    assert sum(lengths) == values.shape[1]
    blocks = np.split(values, np.cumsum(lengths)[:-1], axis=1)
    unsettled = 0
    for index, length in enumerate(lengths):
        assert records[index].get("settling", False) == (settling > length * 3 // 4)
        unsettled += settling > length // 2
        blocks[index] = blocks[index][:, min(settling, length * 3 // 4) :]
        settling = max(settling - length, 0)
    real = np.isrealobj(values)
    errors, before = [], (0, 0, 0, 0)
    about = centres(blocks, lengths, rate_hz, unsettled)
    for data, block, centre in zip(records, blocks, about, strict=True):
        away = np.abs(block - real * centre[:, None])
        own = (
            data["samples"],
            np.mean(away**2, axis=1),
            np.mean(away**4, axis=1),
            away.max(axis=1),
        )
        length, second, fourth, peak = own
        if 4 * length < before[0]:  # A tail is topped up from the block before.
            share = length / before[0]
            second, fourth = (before[i] + share * (own[i] - before[i]) for i in (1, 2))
            peak = np.maximum(peak, before[3])
        before = own
        rms, kurtosis = np.sqrt(second), (1 if real else 1.5) * fourth / second**2
        expected = {"rms": rms, "peak": peak, "crest": peak / rms, "kurtosis": kurtosis}
        errors += [worst(column([data], key)[0], each) for key, each in expected.items()]
        mean = block.mean(axis=1)
        errors.append(worst(column([data], "mean")[0], mean if real else abs(mean), floor=rms))
    return np.max(errors)


def filtered_by(taps, values):
    """Until the window is full, it finds the samples so far mirrored before the first."""
    filtered = signal.lfilter(taps, 1, values)
    for last in range(len(taps) - 1):
        known = np.pad(values[:, : last + 1], [(0, 0), (len(taps) - 1 - last, 0)], "reflect")
        filtered[:, last] = known @ taps[::-1]
    return filtered


def spectrum_error(records, values, rate_hz, fft_size, overlap=None, average=1, window="hann", **_):
    """Of each band and each bin, down to `FLOOR`."""
    overlap = {"flattop": 0.75, "rectangular": 0}.get(window, 0.5) if overlap is None else overlap
    shared = int(fft_size * overlap)
    hop = fft_size - shared
    starts = range(0, values.shape[1] - fft_size + 1, hop * average)
    assert len(records) == len(starts)
    real = np.isrealobj(values)
    errors = []
    for data, start in zip(records, starts, strict=True):
        part = values[:, start : start + (average - 1) * hop + fft_size]
        shape = "boxcar" if window == "rectangular" else window
        detrend = "constant" if real else False
        hz, psd = signal.welch(part, rate_hz, shape, fft_size, shared, None, detrend, real)
        if not real:
            hz, psd = np.fft.fftshift(hz), np.fft.fftshift(psd, axes=1)
        assert data["bin_hz"] == pytest.approx(rate_hz / fft_size)
        assert data["segments"] == (part.shape[1] - shared) // hop
        floor = FLOOR * psd.max(axis=1)
        errors.append(worst(column([data], "psd")[0], psd, floor[:, None]))
        for name in data["channels"][0]["bands"]:
            inside = (hz >= BANDS[name][0] - 1e-6) & (hz < BANDS[name][1] - 1e-6)
            levels = np.array([channel["bands"][name] for channel in data["channels"]])
            expected = np.sqrt(psd[:, inside].sum(axis=1) * data["bin_hz"])
            errors.append(worst(levels, expected, np.sqrt(floor * data["bin_hz"])))
    return np.max(errors)


def spectrum(**keys):
    bands = [{"name": name, "low_hz": low, "high_hz": high} for name, (low, high) in BANDS.items()]
    return {"type": "spectrum", "psd": True, "bands": bands, **keys}


def test_stats_agree_in_every_format(penstock, device, mixed):
    sources, values = mixed
    found = analyse(penstock, device, sources, [{"type": "signal_stats"}])
    check(
        "signal_stats", [stats_error(found[n], values[n], sources[n]["rate_hz"]) for n in sources]
    )


@pytest.mark.parametrize("offset", [10**6, 2 * 10**9])
def test_a_large_offset_spoils_nothing(penstock, device, tmp_path, offset):
    path = tmp_path / "offset"
    (offset + np.random.default_rng(5).normal(0, 3, 12288)).astype("<i4").tofile(path)
    sources = {"s": raw_source(path, "i32le", scale=0.001)}
    values = read_raw(path, "i32le") * 0.001
    moments = analyse(penstock, device, sources, [{"type": "signal_stats"}])["s"]
    spectra = analyse(penstock, device, sources, [spectrum()])["s"]
    errors = [stats_error(moments, values), spectrum_error(spectra, values, RATE_HZ, 4096)]
    check(f"offset {offset}", errors)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"overlap": 0},
        {"fft_size": 1000, "overlap": 0.5, "average": 3, "window": "hamming"},
        {"fft_size": 9009, "overlap": 0.75, "average": 2, "window": "blackman"},
        {"fft_size": 257, "average": 1000, "window": "flattop"},
        {"fft_size": 8192, "window": "rectangular"},
    ],
    ids=str,
)
def test_spectra_agree_with_welch(penstock, device, mixed, keys):
    sources, values = mixed
    found = analyse(penstock, device, sources, [spectrum(**keys)])
    keys = {"fft_size": 4096, **keys}
    errors = [spectrum_error(found[n], values[n], sources[n]["rate_hz"], **keys) for n in sources]
    check(f"spectrum {keys}", errors)


@pytest.mark.parametrize(
    "keys",
    [
        {"high_hz": 5000, "taps": 64},
        {"low_hz": 1000, "taps": 2501},
        {"low_hz": 700, "high_hz": 3900, "taps": 255, "decimate": 3},
        {"decimate": 4, "taps": 101},
    ],
    ids=str,
)
def test_filters_agree_with_lfilter(penstock, device, mixed, keys):
    sources, values = mixed
    decimate = keys.get("decimate", 1)
    stage = {"type": "filter", **keys}
    welch = {"fft_size": 1024, "overlap": 0.5}
    moments = analyse(penstock, device, sources, [stage, {"type": "signal_stats"}], block=1000)
    spectra = analyse(penstock, device, sources, [stage, spectrum(**welch)], block=1000)
    errors = []
    for name, source in sources.items():
        rate_hz = source["rate_hz"]
        edges = [keys[key] for key in ("low_hz", "high_hz") if key in keys]
        edges = edges or 0.4 * rate_hz / decimate
        taps = signal.firwin(keys["taps"], edges, pass_zero="low_hz" not in keys, fs=rate_hz)
        filtered = filtered_by(taps, values[name])[:, ::decimate]
        settling = -(-(len(taps) - 1) // decimate)
        errors.append(stats_error(moments[name], filtered, rate_hz / decimate, settling))
        errors.append(spectrum_error(spectra[name], filtered, rate_hz / decimate, **welch))
    check(f"filter {keys}", errors)


@pytest.mark.parametrize(
    "last",
    [{"type": "signal_stats"}, spectrum(fft_size=512, overlap=0.6, average=5)],
    ids=lambda stage: stage["type"],
)
def test_lanes_and_batches_change_nothing(penstock, device, mixed, last):
    weighting = {"type": "filter", "name": "weighting", "weighting": "c", "rate_hz": 44100}
    stages = [
        weighting,
        {"type": "filter", "low_hz": 300, "decimate": 3},
        {"type": "envelope"},
        last,
    ]
    alone, *others = (
        analyse(penstock, device, mixed[0], stages, block=700, lanes=lanes, max_batch=batch)
        for lanes, batch in [(1, 1), (4, 3), (3, 256)]
    )
    assert all(alone.values())
    for other in others:
        if device == "cpu" or last["type"] == "signal_stats":
            assert other == alone
        else:  # cuFFT may round differently for another batch.
            for name, records in alone.items():
                psd = column(records, "psd")
                assert worst(column(other[name], "psd"), psd, FLOOR * psd.max()) <= TOLERANCE


@pytest.mark.parametrize(("block", "channels"), [(1 << 20, 2), (256, 256)])
def test_the_longest_block_and_the_widest_source(penstock, device, tmp_path, block, channels):
    path = tmp_path / "large"
    np.random.default_rng(7).integers(-999, 999, 2 * block * channels, "<i2").tofile(path)
    sources = {"s": raw_source(path, "i16le", channels=channels)}
    values = read_raw(path, "i16le", channels)
    stages = [spectrum(fft_size=256, average=1000), {"type": "signal_stats", "inputs": "source"}]
    spectra = analyse(penstock, device, sources, stages[:1], block=block, lanes=2)["s"]
    moments = analyse(penstock, device, sources, stages, block=block, lanes=2)["s"]
    errors = [
        spectrum_error(spectra, values, RATE_HZ, 256, 0.5, 1000),
        stats_error(moments, values),
    ]
    check(f"{channels} channels of {block}", errors)


def test_a_nan_is_null_in_its_own_record_only(penstock, device, tmp_path):
    values = np.random.default_rng(6).normal(size=(3 * 4096, 2)).astype("<f4")
    values[5000, 0], values[5001, 0] = np.nan, np.inf
    values.tofile(tmp_path / "nan")
    sources = {"s": raw_source(tmp_path / "nan", "f32le", channels=2)}
    for stage, field, count in [
        ({"type": "signal_stats"}, "rms", 2),
        (spectrum(overlap=0), "psd", 1),
    ]:
        records = analyse(penstock, device, sources, [stage])["s"]
        spoilt = np.array([[0, 0], [count, 0], [0, 0]])
        assert (column(records, "non_finite") == spoilt).all()
        assert np.isfinite(column(records, field)[spoilt == 0]).all()
        assert set(np.ravel(records[1]["channels"][0][field])) == {None}


def test_a_radio_capture_agrees(penstock, device, data):
    path = data / "sensor" / "modes1.cu8"
    sources, values = {"s": raw_source(path, "cu8", 2e6)}, read_raw(path, "cu8")
    welch = {"fft_size": 1024, "overlap": 0.5, "average": 64}
    spectra = analyse(penstock, device, sources, [{"type": "spectrum", "psd": True, **welch}])["s"]
    levels = analyse(penstock, device, sources, [{"type": "envelope"}, {"type": "signal_stats"}])
    errors = [
        spectrum_error(spectra, values, 2e6, **welch),
        stats_error(levels["s"], abs(values), 2e6),
    ]
    check(path.name, errors)


@pytest.mark.parametrize("keys", [{}, {"fft_size": 16384, "overlap": 0.5, "average": 99}], ids=str)
def test_the_envelope_shows_a_bearing_fault(penstock, device, data, keys):
    sources = {"s": {"type": "audio", "uri": str(data / "sensor" / "bearing-inner-race.wav")}}
    stages = [
        {"type": "filter", "low_hz": 2000, "high_hz": 5000},
        {"type": "envelope"},
        {"type": "spectrum", "min_hz": 10, "max_hz": 500, **keys},
    ]
    records = analyse(penstock, device, sources, stages)["s"]
    found = np.array([each["channels"][0]["peaks"][0]["hz"] for each in records])
    print(f"\nbearing {keys}: the largest peak is at {found.min():.2f} to {found.max():.2f} Hz")
    assert len(found) == (1 if keys else 58)
    assert np.abs(found - 161.7).max() <= 1
