"""The `clips` sink on sensors. SciPy and NumPy must find the very samples of the input."""

import json
import signal
import socket
import struct
from pathlib import Path

import numpy as np
import pytest
from cameras import written
from clips import FLASH, START, alarms, clips, sinks, stored
from footage import ffmpeg, film, needs_ffmpeg
from harness import select, source, toml, wait_for
from scipy.io import wavfile

RATE = 1000
BLOCK = 100
TOKEN = "a-token-for-this-test-only"


def sensor(above=100, block=BLOCK, **keys):
    """A source `s`, with an alarm on the peak of its first channel."""
    keys = {"type": "samples", "uri": "in.raw", "rate_hz": RATE, "start_time": START, **keys}
    keys = {key: value for key, value in keys.items() if value is not None}
    rules = [{"name": "knock", "field": "channels.0.peak", "above": above}]
    stages = [{"type": "signal_stats"}, {"type": "trigger", "rules": rules}]
    return (
        f"sources.s = {toml(keys)}\npipelines.feel = {toml({'block': block, 'stages': stages})}\n"
    )


def knocks(*seconds, length_s=20, channels=1):
    """Counts from 0 to 49, and a 250 in the first channel at each of those times."""
    counts = np.random.default_rng(0).integers(0, 50, (length_s * RATE, channels))
    counts[[round(each * RATE) for each in seconds], 0] = 250
    return counts


def record(penstock, raw, config):
    raw.tofile(penstock.folder / "in.raw")
    return penstock.run(config).ok().records


def sidecar(clip):
    return json.loads(Path(clip["path"]).with_suffix(".sigmf-meta").read_text(encoding="utf-8"))


def samples(clip):
    """By sample and channel."""
    values = wavfile.read(clip["path"])[1]
    return values.reshape(len(values), -1)


def test_a_clip_is_a_wav_in_the_units_of_its_source(penstock, device):
    penstock.device = device
    counts, scale, names = knocks(5.55, channels=3), [1, 0.001, -9.81], ["x", "y", "z"]
    config = sensor(format="i16le", channels=3, scale=scale, channel_names=names)
    records = record(penstock, counts.astype("<i2"), config + sinks(before_s=2, after_s=3))
    path = penstock.folder / "clips/s/20260301T093003.500Z.wav"
    [clip] = clips(select(records, source="s"))
    assert clip == {
        "event": "clip",
        "path": str(path),
        "duration_s": 5.1,
        "event_ids": alarms(records),
    }
    assert stored(penstock.folder / "clips") == [path.with_suffix(".sigmf-meta"), path]
    rate, values = wavfile.read(path)
    assert (rate, values.dtype) == (RATE, np.float32)
    assert np.array_equal(values, (counts[3500:8600] * scale).astype(np.float32))
    meta = sidecar(clip)
    assert {
        "core:datatype": "rf32_le",
        "core:dataset": path.name,
        "core:sample_rate": RATE,
        "core:num_channels": 3,
        "penstock:channel_names": names,
    }.items() <= meta["global"].items()
    assert meta["captures"] == [
        {
            "core:sample_start": 0,
            "core:global_index": 3500,
            "core:datetime": "2026-03-01T09:30:03.500000000Z",
            "core:header_bytes": 44,
        }
    ]
    assert meta["annotations"] == []


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("u8", "u1"), ("i16be", ">i2"), ("i32le", "<i4"), ("f32le", "<f4"), ("f32be", ">f4")],
)
def test_real_formats(penstock, name, dtype):
    counts = knocks(5, channels=2)
    [clip] = clips(
        record(penstock, counts.astype(dtype), sensor(format=name, channels=2) + sinks())
    )
    assert samples(clip).dtype == np.float32
    assert np.array_equal(samples(clip), counts[4000:6100])


def test_doubles_stay_doubles(penstock):
    values = knocks(5) + 1e-9
    [clip] = clips(record(penstock, values.astype("<f8"), sensor(format="f64le") + sinks()))
    assert np.array_equal(samples(clip), values[4000:6100])


def test_counts_that_no_float_holds_go_on_as_doubles(penstock):
    counts = knocks()
    counts[5000] = 2**30 + 1
    found = clips(record(penstock, counts.astype(">i4"), sensor(format="i32be") + sinks()))
    assert [samples(clip).dtype for clip in found] == [np.float32, np.float64]
    assert np.array_equal(np.concatenate([samples(clip) for clip in found]), counts[4000:6100])


@pytest.mark.parametrize(
    ("name", "dtype", "zero"), [("cu8", "u1", 127.5), ("ci16le", "<i2", 0), ("cf32le", "<f4", 0)]
)
def test_iq_is_sigmf(penstock, name, dtype, zero):
    counts = knocks(5, channels=4) + int(zero) * (knocks(5, channels=4) < 250)
    config = sensor(above=35, format=name, channels=2, scale=0.5) + sinks()
    [clip] = clips(record(penstock, counts.astype(dtype), config))
    assert Path(clip["path"]).name == "20260301T093004.000Z.sigmf-data"
    meta = sidecar(clip)["global"]
    assert (meta["core:datatype"], meta["core:num_channels"]) == ("cf32_le", 2)
    assert "core:dataset" not in meta
    values = np.fromfile(clip["path"], "<f4").reshape(-1, 4)
    assert np.array_equal(values, (counts[4000:6100] - zero) * 0.5)


@needs_ffmpeg
def test_audio_has_a_full_scale_of_one_and_ffmpeg_reads_it(penstock):
    counts = knocks(5, channels=2).astype(np.int16) * 100
    wavfile.write(penstock.folder / "in.wav", RATE, counts)
    config = sensor(above=0.5, type="audio", uri="in.wav", rate_hz=None) + sinks()
    [clip] = clips(penstock.run(config).ok().records)
    values = np.frombuffer(ffmpeg("-i", clip["path"], "-f", "f32le", "-"), "<f4")
    assert np.array_equal(values.reshape(-1, 2), counts[4000:6100] / 32768)


def test_events_that_overlap_share_a_clip(penstock):
    counts = knocks(0, 5, 6.5, 19.95)
    found = clips(record(penstock, counts.astype("u1"), sensor(format="u8") + sinks()))
    assert [len(clip["event_ids"]) for clip in found] == [1, 2, 1]
    for clip, (first, end) in zip(found, [(0, 1100), (4000, 7600), (18900, 20000)], strict=True):
        assert np.array_equal(samples(clip), counts[first:end])


def test_a_short_gap_is_zeros_and_a_long_one_begins_a_file(penstock):
    counts = knocks(0.5, length_s=4) + 1
    counter = {"offset": 0, "format": "u32be", "counts": "packets"}
    keys = {"uri": "udp://127.0.0.1:0", "start_time": None, "header_bytes": 4, "counter": counter}
    config = sensor(format="u8", **keys) + sinks(before_s=3600, after_s=3600)
    service = penstock.start(config)
    port = int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number, packet in enumerate(counts.astype("u1").reshape(-1, 50)):
            if number not in (15, 21, 22) and not 40 <= number < 70:
                sender.sendto(struct.pack(">I", number) + packet.tobytes(), ("127.0.0.1", port))
    wait_for(lambda: len(list((penstock.folder / "clips").rglob("*.wav"))) == 2)
    first, second = clips(service.stop().ok().records)
    counts[750:800] = counts[1050:1150] = 0
    assert np.array_equal(samples(first), counts[:2000])
    assert (first["missing"], first["duration_s"]) == (150, 2)
    assert sidecar(first)["annotations"] == [
        {"core:sample_start": 750, "core:sample_count": 50, "core:label": "gap"},
        {"core:sample_start": 1050, "core:sample_count": 100, "core:label": "gap"},
    ]
    assert np.array_equal(samples(second), counts[3500:])
    assert sidecar(second)["captures"][0]["core:global_index"] == 3500
    assert first["event_ids"] == second["event_ids"]


def test_a_clip_starts_later_if_the_buffer_is_small(penstock):
    counts = knocks(19.95, channels=2)
    config = sensor(format="f32le", channels=2) + sinks(before_s=15, buffer_mb=0.02)
    [clip] = clips(record(penstock, counts.astype("<f4"), config))
    kept = samples(clip)
    assert 0.01 * 2**20 < kept.nbytes <= 0.02 * 2**20
    assert np.array_equal(kept, counts[-len(kept) :])


@needs_ffmpeg
def test_video_and_samples_of_all_runs_share_the_cap(penstock):
    folder = penstock.folder / "clips"
    film(penstock.folder / "in.mp4", seconds=3, flashes=[1])
    penstock.run(source("cam", uri="in.mp4") + FLASH + sinks()).ok()
    counts = knocks(2, 6, 10, 14).astype("u1")
    first = clips(record(penstock, counts, sensor(format="u8") + sinks()))
    size = sum(path.stat().st_size for path in stored(folder / "s")) / 4
    renamed = Path(first[0]["path"]).rename(folder / "s/kept.wav")
    left_behind = Path(first[0]["path"]).with_suffix(".sigmf-meta")
    foreign = folder / "s/20200101T000000.000Z.wav"
    wavfile.write(foreign, RATE, counts)

    second = clips(record(penstock, counts, sensor(format="u8") + sinks(max_mb=2.5 * size / 2**20)))
    assert Path(second[0]["path"]).name == "20260301T093001.000Z-2.wav"
    kept = [Path(clip["path"]) for clip in second[2:]]
    kept += [path.with_suffix(".sigmf-meta") for path in kept]
    assert stored(folder) == sorted([foreign, renamed, left_behind, *kept])


def test_an_event_that_never_ends_stays_under_the_cap(penstock):
    counts, cap = knocks(length_s=60), 50_000
    config = sensor(format="u8") + sinks(inputs="feel.signal_stats", where={}, max_mb=cap / 2**20)
    found = clips(record(penstock, counts.astype("u1"), config))
    assert cap / 3 < sum(path.stat().st_size for path in stored(penstock.folder / "clips")) <= cap
    kept = np.concatenate([samples(clip) for clip in found if Path(clip["path"]).exists()])
    assert np.array_equal(kept, counts[-len(kept) :])


def test_a_clip_cut_short_by_a_crash_is_read_and_counts_for_the_cap(penstock):
    counts = knocks(0, length_s=600)
    counts.astype("u1").tofile(penstock.folder / "in.raw")
    service = penstock.start(sensor(format="u8", realtime=True) + sinks(after_s=600))
    path = penstock.folder / "clips/s/20260301T093000.000Z.wav"
    wait_for(lambda: path.exists() and path.stat().st_size > 2000)
    assert clips(service.stop(signal.SIGKILL).records) == []
    kept = samples({"path": path})
    assert len(kept) >= 400
    assert np.array_equal(kept, counts[: len(kept)])
    assert sidecar({"path": path})["annotations"] == []
    penstock.run(sensor(format="u8") + sinks(max_mb=0.001)).ok()
    assert not path.exists()


@needs_ffmpeg
def test_without_save_samples_only_the_cameras_are_recorded(penstock):
    film(penstock.folder / "in.mp4")
    config = sensor(format="u8", pipeline="feel", cameras="cam") + "pipelines.watch = {}\n"
    config += source("cam", uri="in.mp4", pipeline="watch", start_time=START)
    record(penstock, knocks(5).astype("u1"), config + sinks(save_samples=False))
    assert [path.name for path in stored(penstock.folder / "clips")] == ["20260301T093004.000Z.mp4"]


def test_each_pass_of_a_loop_has_its_own_file(penstock):
    counts = knocks(0.5, length_s=1)
    counts.astype("u1").tofile(penstock.folder / "in.raw")
    service = penstock.start(sensor(format="u8", loop=True, realtime=True) + sinks())
    for clip in wait_for(lambda: clips(written(service))[1:] and clips(written(service))):
        assert np.array_equal(samples(clip), counts)


def test_a_clip_has_the_blocks_that_the_ring_dropped(penstock):
    counts = knocks(0, length_s=2)
    config = sensor(format="u8", uri="udp://127.0.0.1:0", start_time=None) + sinks(after_s=3600)
    service = penstock.start(config + f'[service]\ntoken = "{TOKEN}"\n')
    address = "127.0.0.1", int(service.wait_for_log(r"listening on udp://[\d.]+:(\d+)")[1])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(counts[:1000].astype("u1").tobytes(), address)
        service.metrics(lambda m: m("items_processed_total") == 10)
        assert service.request("/v1/pipelines/feel/pause", "POST", TOKEN)[0] == 200
        sender.sendto(counts[1000:].astype("u1").tobytes(), address)
    service.metrics(lambda m: m("items_dropped_total") == 10)
    [clip] = clips(service.stop().ok().records)
    assert np.array_equal(samples(clip), counts)


def test_a_file_that_is_larger_than_the_buffer_loses_no_block(penstock):
    counts = knocks(*range(5, 1000, 50), length_s=1000)
    config = sensor(format="f32le") + sinks(buffer_mb=1)
    found = clips(record(penstock, counts.astype("<f4"), config))
    assert len(found) == 20
    for clip, knock_s in zip(found, range(5, 1000, 50), strict=True):
        assert np.array_equal(samples(clip), counts[(knock_s - 1) * RATE :][: 2 * RATE + BLOCK])
