"""`start_time_from`: each file of an archive has its own time."""

import os

import pytest
from batches import batch, output, write_input
from harness import select


def first_times(penstock, names, kind="samples", **keys):
    for name in names:
        write_input(penstock.folder / "in" / name, kind, 2)
    result = penstock.run(batch(kind, uri="in/**", settle_s=0, **keys))
    firsts = [r for r in select(output(penstock.folder), seq=0) if r["stage"] != "health"]
    return result, {r["source"].removeprefix("all/"): r["time"] for r in firsts}


@pytest.mark.parametrize("kind", ["samples", "records", "video"])
def test_common_forms(penstock, kind):
    expected = dict.fromkeys(
        [
            "ch01_20260301093000.mp4",
            "2026-03-01_09-30-00.mkv",
            "VID_20260301_093000.mp4",
            "2026-03-01 09.30.00.mov",
            "2026-03-01T09:30:00Z.ts",
            "2026-03-01T10:30:00+01:00.ts",
            "NVR_ch1_main_20260301093000_20260301094500.dav",
            "20260301-093000-094500.mp4",
            "00000001000000123_20260301093000.mp4",
            "2020-01-01_00-00-00/20260301T093000.wav",
            "Screen Recording 2026-03-01 at 09.30.00.mov",
        ],
        "2026-03-01T09:30:00.000000Z",
    ) | {"PXL_20260301_093000123.mp4": "2026-03-01T09:30:00.123000Z"}
    result, times = first_times(penstock, expected, kind, start_time_from="name")
    assert (result.status, times) == (0, expected)


def test_am_and_pm(penstock):
    expected = {
        "WhatsApp Video 2026-03-01 at 09.30.00 PM.mp4": "21:30",
        "WhatsApp Video 2026-03-01 at 12.30.00 AM.mp4": "00:30",
        "WhatsApp Video 2026-03-01 at 12.30.00 PM (1).mp4": "12:30",
        "Screen Recording 2026-03-01 at 9.30.00\u202fPM.mov": "21:30",
        "Screen Recording 2026-03-01 at 9.30.00.mov": "09:30",
        "2026-03-01 9.30.00 p.\u00a0m..mov": "21:30",
        "2026-03-01_9-30-00am.mov": "09:30",
        "2026-03-01_21-30-00_PM.mov": "21:30",
        "20260301_093000_pm25.csv": "09:30",
        "20260301_123000_amp.csv": "12:30",
    }
    _, times = first_times(penstock, [*expected, "2026-03-01_1_09-30-00"], start_time_from="name")
    assert times == {name: f"2026-03-01T{time}:00.000000Z" for name, time in expected.items()}


@pytest.mark.parametrize(
    ("name", "keys", "time"),
    [
        ("20260301093000", {"time_zone": "Europe/Berlin"}, "2026-03-01T08:30:00"),
        ("20260701093000", {"time_zone": "Europe/Berlin"}, "2026-07-01T07:30:00"),
        ("20261025023000", {"time_zone": "Europe/Berlin"}, "2026-10-25T01:30:00"),
        ("20260301093000", {"time_zone": "-05:30"}, "2026-03-01T15:00:00"),
        ("20260301093000Z", {"time_zone": "Asia/Tokyo"}, "2026-03-01T09:30:00"),
        ("cam (2) 01.03.26-0930.x", {"name_pattern": "(2) %d.%m.%y-%H%M"}, "2026-03-01T09:30:00"),
        ("2026-03-01/a/09.30.mp4", {"name_pattern": "%Y-%m-%d/*/%H.%M"}, "2026-03-01T09:30:00"),
        ("03-01-2026 9.30 PM.x", {"name_pattern": "%m-%d-%Y %I.%M %p"}, "2026-03-01T21:30:00"),
        ("gate-1772357400.mp4", {"name_pattern": "-%s"}, "2026-03-01T09:30:00"),
    ],
)
def test_patterns_and_zones(penstock, name, keys, time):
    _, times = first_times(penstock, [name], start_time_from="name", **keys)
    assert times == {name: time + ".000000Z"}


def test_the_hour_that_comes_twice_is_told_by_when_a_file_was_written(penstock):
    change_s = 1792890000  # 2026-10-25T01:00:00Z
    expected = {
        "a-20261025023000": (change_s - 60, "00:30"),
        "b-20261025023000": (change_s + 2400, "01:30"),
        "c-20261025033000": (0, "02:30"),
    }
    for name, (written_s, _) in expected.items():
        write_input(penstock.folder / "in" / name, "samples", 2)
        os.utime(penstock.folder / "in" / name, (written_s, written_s))
    _, times = first_times(penstock, [], start_time_from="name", time_zone="Europe/Berlin")
    assert times == {name: f"2026-10-25T{time}:00.000000Z" for name, (_, time) in expected.items()}


def test_a_name_with_no_time_fails_alone(penstock):
    bad = ["holiday.mp4", "20260230093000.mp4", "20260301253000.mp4"]
    result, times = first_times(penstock, [*bad, "20260301093000.mp4"], start_time_from="name")
    assert (result.status, list(times)) == (1, ["20260301093000.mp4"])
    assert all(f"{name} has no date and time like" in result.log for name in bad)


def test_modified(penstock):
    os.utime(write_input(penstock.folder / "in/a", "samples", 2), (0, 1772357400.5))
    _, times = first_times(penstock, [], start_time_from="modified")
    assert times == {"a": "2026-03-01T09:30:00.500000Z"}


@pytest.mark.parametrize("kind", ["samples", "records", "video"])
def test_a_file_with_no_time_in_its_metadata_fails(penstock, kind):
    result, times = first_times(penstock, ["a"], kind, start_time_from="metadata")
    assert (result.status, times) == (1, {})
    assert "in/a has no time of recording in its metadata" in result.log


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"start_time": "2026-03-01T09:30:00Z"}, "start_time_from: cannot go with start_time"),
        ({"uri": "-"}, 'start_time_from: "name" needs a uri that names a file'),
        ({"time_zone": "Europe/Bern1"}, "time_zone: must be a zone"),
        ({"time_zone": "UTC+1"}, "time_zone: must be a zone"),
        ({"name_pattern": "%H%M%S"}, "name_pattern: must have a year, a month and a day"),
        ({"name_pattern": "%Y%m%d%I"}, "name_pattern: must have %p"),
        ({"name_pattern": "%Y%m%d%"}, "name_pattern: may have only %Y"),
        ({"start_time_from": "modified", "time_zone": "UTC"}, "time_zone: needs start_time_from"),
    ],
)
def test_keys_that_cannot_work(penstock, keys, message):
    config = batch("samples", **{"start_time_from": "name"} | keys)
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    assert f"sources.all.{message}" in result.log
