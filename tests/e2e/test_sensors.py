"""The `audio` source, `samples` from files and pipes, and the example configurations."""

import os
import re
import struct
import subprocess

import numpy as np
import pytest
from harness import BINARY, PATIENCE_S, ROOT, parse_records, select, states, toml

# Samples a channel, channels, and the RMS about zero of channel 0, by SciPy and FFmpeg.
WAV_FILES = {
    "sample_8bit.wav": (44100, 1, 0.00531838),
    "sample_ima_adpcm.wav": (44902, 1, 0.00057898),
    "sample_rf64.wav": (16734, 2, 0.0869676),
    "sample_wav_format_extensible.wav": (24576, 6, 0.353521),
    "sine_24le.wav": (44100, 1, 0.0883692),
    "test-44100Hz-2ch-32bit-float-le.wav": (441, 2, 0.570304),
    "test-44100Hz-be-1ch-4bytes.wav": (4410, 1, 0.49851),
    "test-8000Hz-le-1ch-1byte-ulaw.wav": (9, 1, 0.595644),
    "test-8000Hz-le-3ch-5S-24bit.wav": (5, 3, 0.707107),
    "test-8000Hz-le-3ch-5S-64bit.wav": (5, 3, 0.707107),
}
MAY_BE_REFUSED = {"test-44100Hz-be-1ch-4bytes.wav": "big-endian"}
RAW = {"type": "samples", "format": "i16le", "rate_hz": 100, "stall_timeout_s": 3600}
TONE = "audiotestsrc samplesperbuffer=100 {} ! audio/x-raw,format=S16LE,rate=8000,channels=1"


def stats_of(source, block=4096):
    pipeline = {"block": block, "stages": [{"type": "signal_stats"}]}
    return f"sources.s = {toml(source)}\npipelines.p = {toml(pipeline)}"


def lengths(records):
    return [r["data"]["samples"] for r in select(records, stage="signal_stats")]


def write_wav(path, values):
    """`values` has a column for each channel, and the type that the file is to hold."""
    channels, width = values.shape[1], values.itemsize
    coding = 3 if values.dtype.kind == "f" else 1
    form = struct.pack(
        "<2H2I2H", coding, channels, 8000, 8000 * channels * width, channels * width, 8 * width
    )
    body = b"WAVEfmt \x10\0\0\0" + form + b"data" + struct.pack("<I", values.nbytes)
    body += values.tobytes() + bytes(values.nbytes % 2)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return str(path)


def run_example(penstock, name, device, uri=""):
    penstock.env["PENSTOCK_URI"] = str(uri)
    config = (ROOT / "config" / name).read_text(encoding="utf-8")
    config = config.replace("${HOME}", str(penstock.folder))
    return penstock.run(config.replace("realtime = true", ""), device=device).ok().records


def alarms(records):
    return [(r["data"]["event"], r["data"]["field"]) for r in select(records, stage="trigger")]


def test_the_bearing_monitor_tells_a_fault_from_health(penstock, device, data):
    faulty = run_example(penstock, "bearing.toml", device, data / "sensor/bearing-inner-race.wav")
    band = "channels.0.bands.inner_race"
    assert alarms(faulty) == [("start", band), ("end", band)]
    peaks = [r["data"]["channels"][0]["peaks"][0]["hz"] for r in select(faulty, stage="spectrum")]
    assert peaks == pytest.approx([161.7] * 7, abs=1)

    healthy = run_example(penstock, "bearing.toml", device, data / "sensor/bearing-healthy.wav")
    assert select(healthy, stage="spectrum")
    assert alarms(healthy) == []


def test_the_band_watch_finds_the_busy_band(penstock, device, data):
    records = run_example(penstock, "sdr.toml", device, data / "sensor/modes1.cu8")
    assert alarms(records) == [(event, "channels.0.bands.centre") for event in ("start", "end")]


@pytest.mark.parametrize(("name", "band"), [("acoustic.toml", "beep"), ("demo.toml", "hum")])
def test_the_generated_examples_alarm_three_times(penstock, name, band):
    field = f"channels.0.bands.{band}"
    assert alarms(run_example(penstock, name, "cpu")) == [("start", field), ("end", field)] * 3


def test_real_wav_files(penstock, device, data):
    assert sorted(os.listdir(data / "wav")) == sorted(WAV_FILES)
    whole = stats_of({"type": "audio", "uri": f"{data}/wav/*"}, 1 << 17)
    result = penstock.run(whole, device=device)
    assert "WARNING" not in result.log
    for name, (samples, channels, rms) in WAV_FILES.items():
        records = select(result.records, source=f"s/{name}")
        if name in MAY_BE_REFUSED and records[-1]["data"]["state"] == "unsupported":
            assert MAY_BE_REFUSED[name] in records[-1]["data"]["detail"]
            continue
        assert states(records, f"s/{name}") == ["up", "ended"], name
        found = [r["data"]["channels"] for r in select(records, stage="signal_stats")]
        power = [each[0]["rms"] ** 2 + each[0]["mean"] ** 2 for each in found]
        assert (sum(lengths(records)), len(found[0])) == (samples, channels), name
        assert np.average(power, weights=lengths(records)) ** 0.5 == pytest.approx(rms, rel=1e-5)


@pytest.mark.parametrize(
    ("dtype", "channels", "zero", "unit"),
    [("u1", 3, 128, 2**-7), ("<i2", 100, 0, 2**-15), ("<i4", 2, 0, 2**-31), ("<f8", 64, 0, 1)],
)
def test_audio_keeps_its_channels_apart_at_full_scale(penstock, dtype, channels, zero, unit):
    counts = np.arange(1, channels + 1)
    uri = write_wav(penstock.folder / "a.wav", np.tile(counts + zero, (1001, 1)).astype(dtype))
    records = penstock.run(stats_of({"type": "audio", "uri": uri, "scale": 3}, 1000)).ok().records
    assert lengths(records) == [1000, 1]
    assert [r["pts"] for r in select(records, stage="signal_stats")] == [0, 0.125]
    means = [each["mean"] for each in records[1]["data"]["channels"]]
    assert means == pytest.approx(counts * unit * 3, rel=1e-6)


def test_a_truncated_wav_file_gives_its_samples_and_then_fails(penstock):
    uri = write_wav(penstock.folder / "a.wav", np.ones((1000, 1), "<i2"))
    os.truncate(uri, 44 + 600)
    result = penstock.run(stats_of({"type": "audio", "uri": uri}))
    assert (result.status, lengths(result.records)) == (1, [300])
    assert "is truncated: it has 644 bytes of at least 2044" in result.log


def test_lost_audio_is_a_gap_of_exact_place_and_length(penstock):
    launch = TONE.format("num-buffers=300") + " ! identity drop-probability=0.2"
    records = penstock.run(stats_of({"type": "audio", "launch": launch}, 250)).ok().records
    position, gaps = 0, 0
    for record in records[1:-1]:
        if record["stage"] == "health":
            assert (record["data"]["at"], record["data"]["missing"] % 100) == (position, 0)
            position += record["data"]["missing"]
            gaps += 1
        else:
            assert round(record["pts"] * 8000) == position
            position += record["data"]["samples"]
    # Losses at either end cannot be seen; 20 of them in a row have a chance of 1e-14.
    assert gaps > 0
    assert 260 * 100 < position <= 300 * 100


def test_live_audio_that_goes_quiet_gives_what_it_has(penstock):
    launch = TONE.format("is-live=true") + " ! identity sleep-time=1500000"
    service = penstock.start(stats_of({"type": "audio", "launch": launch}, 1_000_000))
    service.metrics(lambda m: m("items_processed_total") > 0)
    assert lengths(service.stop().ok().records)[0] % 100 == 0


def test_a_file_that_ends_in_part_of_a_sample_says_so(penstock):
    (penstock.folder / "raw").write_bytes(bytes(25 * 4 + 3))
    result = penstock.run(stats_of({**RAW, "uri": "raw", "channels": 2}, 10))
    assert (result.status, lengths(result.records)) == (1, [10, 10, 5])
    assert "ends in part of a sample, 3 of its 4 bytes" in result.log


def test_a_loop_goes_on_with_pts_and_time(penstock):
    (penstock.folder / "raw").write_bytes(bytes(2 * 15))
    source = {**RAW, "uri": "raw", "loop": True, "realtime": True}
    service = penstock.start(stats_of({**source, "start_time": "2026-03-01T00:00:00Z"}, 10))
    service.metrics(lambda m: m("items_processed_total") >= 4)
    records = select(service.stop().ok().records, stage="signal_stats")[:4]
    assert (lengths(records), [r["pts"] for r in records]) == ([10, 5] * 2, [0, 0.1, 0.15, 0.25])
    assert records[3]["time"] == "2026-03-01T00:00:00.250000Z"


def test_standard_input(penstock):
    command = [BINARY, "run", penstock.write(stats_of({**RAW, "uri": "-"})), "--listen", ""]
    done = subprocess.run(
        command, input=bytes(2 * 100_000), capture_output=True, timeout=PATIENCE_S, check=True
    )
    assert lengths(parse_records(done.stdout.decode())) == [4096] * 24 + [1696]


def test_a_quiet_pipe_stalls_resumes_and_can_be_stopped(penstock):
    os.mkfifo(penstock.folder / "pipe")
    service = penstock.start(stats_of({**RAW, "uri": "pipe", "stall_timeout_s": 0.1}))
    service.wait_for_log("stalled: no data for 0.1 s")
    with open(penstock.folder / "pipe", "wb", buffering=0) as pipe:
        for count, part in enumerate([b"\1\0\1\0\1", b"\0\1\0\1\0"]):
            pipe.write(part)
            service.metrics(
                lambda m, n=count: m("items_processed_total") > n and not m("source_up")
            )
        result = service.stop().ok()
    assert "did not stop in time" not in result.log
    assert lengths(result.records) == [2, 3]
    means = [r["data"]["channels"][0]["mean"] for r in select(result.records, stage="signal_stats")]
    assert means == [1, 1]


@pytest.mark.parametrize("field", ["channels.0.peaks.0.amplitude", "channels.0.bands.all"])
def test_a_nan_does_not_end_an_alarm(penstock, device, field):
    tone = np.sin(np.arange(300), dtype="<f4")
    tone[150] = np.nan
    tone.tofile(penstock.folder / "raw")
    spectrum = {"type": "spectrum", "bands": [{"name": "all", "low_hz": 0, "high_hz": 50}]}
    trigger = {"type": "trigger", "rules": [{"name": "tone", "field": field, "above": 0.5}]}
    source = {**RAW, "uri": "raw", "format": "f32le"}
    pipeline = {"block": 100, "stages": [spectrum, trigger]}
    config = f"sources.s = {toml(source)}\npipelines.p = {toml(pipeline)}"
    events = select(penstock.run(config, device=device).ok().records, stage="trigger")
    assert [each["data"]["reason"] for each in events] == ["above", "ended"]


def test_a_long_block_leaves_room_for_fewer_channels(penstock):
    config = 'pipelines.main = {block = 1048576, stages = [{type = "signal_stats"}]}\n'
    for channels in (4, 5):
        (penstock.folder / f"{channels}.raw").write_bytes(bytes(100 * channels))
        keys = f'uri = "{channels}.raw", format = "u8", rate_hz = 1, channels = {channels}'
        config += f'sources.of{channels} = {{type = "samples", {keys}}}\n'
    result = penstock.run(config)
    assert result.status == 1
    assert "unsupported: it has 5 channels, and the limit at this block size is 4" in result.log
    assert [each["source"] for each in result.records if each["stage"] != "health"] == ["of4"]


def test_a_channel_that_only_the_input_shows_to_be_missing_is_logged(penstock):
    mistyped = ["channels.1.non_finite"]
    fields = [*mistyped, "channels.0.peaks.4.hz"]
    rules = [{"name": field, "field": field, "above": 1} for field in fields]
    stages = [{"type": "spectrum"}, {"type": "trigger", "rules": rules}]
    source = {"type": "audio", "launch": TONE.format("num-buffers=1")}
    log = penstock.run(f"sources.s = {toml(source)}\npipelines.p.stages = {toml(stages)}").ok().log
    assert re.findall(r"finds no number at (\S+)", log) == mistyped


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"uri": "udp://127.0.0.1"}, "uri: must be udp://HOST:PORT"),
        ({"uri": "udp://127.0.0.1:65536"}, "uri: must be udp://HOST:PORT"),
        ({"uri": "udp://5000"}, "uri: must be udp://HOST:PORT"),
        ({"uri": "tcp://127.0.0.1:1"}, "uri: must be udp://HOST:PORT, a path, or -"),
        ({"uri": "raw", "counter": {}}, "counter: is for udp:// only"),
        ({"counter": {"offset": 2}, "header_bytes": 5}, "must be at least 6 to hold the counter"),
        ({"scale": [1, 2]}, "scale: lists 2, and the source has 1 channel"),
        ({"channels": 2, "channel_names": ["x"]}, "lists 1, and the source has 2 channels"),
        ({"channels": 2, "channel_names": ["x", "x"]}, '"x" is there twice'),
    ],
)
def test_bad_samples_source(penstock, keys, complaint):
    config = stats_of({**RAW, "uri": "udp://127.0.0.1:0", **keys})
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    assert complaint in result.out + result.log
