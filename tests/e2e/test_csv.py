"""The `samples` source on tables, as instruments, spreadsheets and scripts save them."""

import datetime
import os
import re
import subprocess

import numpy as np
import pytest
from harness import BINARY, PATIENCE_S, Penstock, parse_records, select
from sample_files import EPOCH_S, Read, config, read

RATE = 500
TIMES = np.arange(600) / RATE
VALUES = np.round([0.02 + 0.5 * np.sin(2 * np.pi * 62.5 * TIMES), 1 + np.cos(100 * TIMES) / 9], 4).T


def rows(form, times=TIMES, values=VALUES):
    """`form` has {i}, {t}, {ms}, {clock}, {x} and {z}."""
    start = datetime.datetime(2026, 2, 28, 23, 59, 59, 500_000)
    return "".join(
        form.format(i=i, t=t, ms=round(t * 1000), clock=start + datetime.timedelta(0, t), x=x, z=z)
        + "\n"
        for i, (t, (x, z)) in enumerate(zip(times, values, strict=False))
    )


PLAIN = "time,x,z\n" + rows("{t:.3f},{x},{z}")
GERMAN = rows("{t:.3f};{x};{z}").replace(".", ",")
LVM = (
    "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
    "Samples\t10\t10\t\nX0\t0\t0\t\nDelta_X\t2.0E-3\t2.0E-3\t\n***End_of_Header***\t\t\t\n"
)
SEGMENT = LVM[LVM.index("Channels") :] + "X_Value\tx\tz\tComment\n"
# Each has VALUES at RATE.
FORMS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "unended": PLAIN.rstrip(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf16": PLAIN.replace(",", "\t").encode("utf-16"),
    "utf16be": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "latin1": ("Zeit [µs];x [m/s²];z [°C]\n" + rows("{ms}000;{x};{z}")).encode("latin-1"),
    "sep": "sep=;\nt;x;z\n" + GERMAN,
    "spreadsheet": "Fan 2, drive end;;\nRange =;16;16\n;;\nTime;x;z\ns;g;g\n" + GERMAN + ";;\n",
    "units_above": "ms,g,g\nelapsed,x,z\n" + rows("{ms},{x},{z}"),
    "quoted": '"Time (s)","x, near","z\nfar"\n' + rows('"{t:.3f}","{x}","{z}"').replace(".", ","),
    "trailing": "X,CH1,CH2,\nSecond,Volt,Volt,\n" + rows("{t:.7e},{x:+.5e},{z:.5e},", TIMES - 0.6),
    "blanks": "time_ms, x, z\n" + rows("{ms} , {x} , {z}\n"),
    "comments": "# by a logger\n" + PLAIN.replace("\n0.400", "\n# checked, fine\n0.400"),
    "savetxt": "# t x z\n" + rows("{t:.18e} {x:.18e} {z:.18e}"),
    "aligned": "      time         x         z\n" + rows("{t:10.3f}{x:10}{z:10}"),
    "pandas": ",t,x,z\n" + rows("{i},{t},{x},{z}"),
    "time_last": "x,z,note,Time [ms]\n" + rows("{x},{z},ok,{ms}"),
    "iso": "at\tx\tz\n" + rows("{clock:%Y-%m-%dT%H:%M:%S.%f}+05:30\t{x}\t{z}"),
    "midnight": "Date;Time;x;z\n" + rows("{clock:%d.%m.%Y;%H:%M:%S,%f};{x};{z}"),
    "american": "when,x,z\n" + rows("{clock:%m/%d/%Y %I:%M:%S.%f %p},{x},{z}"),
    "month": "Time,x,z\n" + rows("{clock:%d-%b-%Y %H:%M:%S.%f},{x},{z}"),
    "month_first": "Time,x,z\n" + rows('"{clock:%a, %B %d, %Y %I:%M:%S.%f %p}",{x},{z}'),
    "month_apart": "Date,Time,x,z\n" + rows("{clock:%d-%b-%y,%H:%M:%S.%f},{x},{z}"),
    "ctime": "Time;x;z\n" + rows("{clock:%a %b %e %H:%M:%S.%f %Y};{x};{z}"),
    "syslog": "Time;x;z\n" + rows("{clock:%b %e %H:%M:%S.%f};{x};{z}"),
    "timedelta": "time,x,z\n" + rows("0 days 00:00:{t:09.6f},{x},{z}"),
    "unit_cells": "time,x,z\n" + rows("{ms} ms,{x} V,{z}%"),
    "prefixes": "time,x,z\n"
    + "".join(
        f"{t:.3f},{x * 1000:.1f} mV,{z}\n" if x > 0.1 else f"{t:.3f},{x}V,{z}\n"
        for t, (x, z) in zip(TIMES, VALUES, strict=True)
    ),
    "twice": "time,x,z\n" + rows("{t:.3f},{x},{z}\n{t:.3f},{x},{z}"),
    "epoch_ms": "timestamp,x,z\n" + rows("{ms},{x},{z}", TIMES + EPOCH_S),
    "ros": "stamp.sec,stamp.nanosec,x,z\n" + rows("{clock:%s},{clock:%f}000,{x},{z}"),
    "joined_unit": "TimeUS,x,z\n" + rows("{ms}000,{x},{z}"),
    "camel_unit": "timeMs,x,z\n" + rows("{ms},{x},{z}"),
    "no_header": rows("{t},{x},{z}"),
    "increment": "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-3e-7,2e-3\n"
    + rows("{i},{x},{z},"),
    "setting": "Gain,10\nSample rate (kHz),0.5\n\nx,z\n" + rows("{x},{z}"),
    "beside": "Record Length,600,,0,"
    + "{},{}\n".format(*VALUES[0])
    + rows(",,,{t},{x},{z}", TIMES[1:], VALUES[1:]),
    "lvm": LVM + "X_Value\tx\tz\tComment\n" + rows("\t{x}\t{z}").replace(".", ","),
    "lvm_times": LVM + "X_Value\tx\tX_Value\tz\tComment\n" + rows("{t}\t{x}\t{t}\t{z}"),
    "lvm_segments": LVM
    + "X_Value\tx\tz\tComment\n"
    + rows("\t{x}\t{z}", TIMES[:300])
    + SEGMENT
    + rows("\t{x}\t{z}", values=VALUES[300:]),
}


def tables(penstock, texts, keys=None, **keywords):
    for name, text in texts.items():
        (penstock.folder / f"{name}.csv").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
    sources = {name: {"uri": f"{name}.csv"} | (keys or {}).get(name, {}) for name in texts}
    return read(penstock, sources, **keywords)


@pytest.fixture(scope="module")
def forms(tmp_path_factory, device):
    penstock = Penstock(tmp_path_factory.mktemp("forms"))
    penstock.device = device
    return tables(penstock, FORMS)[1]


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same(forms, name):
    forms[name].check(VALUES, RATE)


def test_columns_and_a_given_rate(penstock):
    texts = {
        "names": FORMS["latin1"],
        "numbers": rows("14,5,{ms},{x},{z}"),
        "time_too": PLAIN,
        "one_column": rows("{x:.4f}").replace(".", ","),
        "whole_numbers": "run 1\n" + "512,300\n7,41\n" * 200,
        "no_unit": "time,x,z\n" + rows("{ms},{x},{z}"),
        "overruled": PLAIN,
        "patchy": "x,z\n" + rows("{x},{z}", TIMES[:50]) + rows("{x},", values=VALUES[50:]),
    }
    keys = {name: {"rate_hz": RATE} for name in texts}
    keys["names"] = {"columns": ["Z", "x"]}
    keys["numbers"]["columns"] = [4, 5]
    keys["time_too"]["columns"] = "time"
    keys["overruled"]["rate_hz"] = 100
    result, found = tables(penstock, texts, keys)
    found["names"].check(VALUES[:, ::-1], RATE)
    found["patchy"].check(VALUES[:, 0], RATE)
    assert re.findall(r"(\w+).csv has numbers in only some rows of column .z", result.log) == [
        "patchy"
    ]
    found["time_too"].check(TIMES, RATE)
    found["one_column"].check(VALUES[:, 0], RATE)
    found["whole_numbers"].check([[512, 300], [7, 41]] * 200, RATE)
    for name in ("numbers", "no_unit", "overruled"):
        found[name].check(VALUES, RATE)
    assert re.findall(r"(\w+).csv says 500 Hz, so rate_hz = 100 is not", result.log) == [
        "overruled"
    ]


def test_what_cannot_be_read_is_named_with_its_line(penstock):
    def with_line(number, text, table=PLAIN):
        lines = table.splitlines()
        lines[number - 1] = text
        return "\r\n".join(lines)

    # Each has a text, its keys, its samples, and its cause.
    given = {"rate_hz": 1}
    cases = {
        "word": (with_line(302, "0.6,oops,1"), {}, 300, '"oops" on line 302, in column "x"'),
        "first": (with_line(2, "0,1,n/a"), {}, 0, '"n/a" on line 2, in column "z"'),
        "leading": (with_line(2, "#N/A,1,1"), {}, 0, '"#N/A" on line 2, in column "time"'),
        "alone": (with_line(4, "?", rows("{x}")), given, 3, '"?" on line 4, in column 1'),
        "hole": (with_line(9, "0.014,,1"), {}, 7, 'no number on line 9, in column "x"'),
        "cut": (PLAIN + "1.2,0.5", {}, 600, 'no number on line 602, in column "z"'),
        "merged": (with_line(9, "0.014,1,10.016,1,1"), {}, 7, "more numbers on line 9"),
        "rateless": ("x,z\n" + rows("{x},{z}"), {}, 0, "does not say its sample rate; set rate_hz"),
        "names": ("time,x,z\n", {}, 0, "has no rows of numbers"),
        "unknown": (PLAIN, {"columns": "y"}, 0, 'no column "y"; its columns are "time", "x", "z"'),
        "far": (PLAIN, {"columns": 4}, 0, "has no column 4"),
        "commas": ("x,z\n" + rows("{x},{z}").replace(".", ","), given, 0, "both in and between"),
        "thousands": ("x;z\n" + "987;1\n1,234;2\n" * 9, given, 0, '"1,234" on line 3, whose comma'),
        "reversed": ("time,x\n" + rows("{t},{x}", TIMES[::-1]), {}, 0, "times that go backwards"),
        "quote": (PLAIN * 2 + '"' + "1,2,3\n" * 200_000, {}, 1200, "over 1 MiB on line 1203"),
    }
    texts, keys = ({name: case[part] for name, case in cases.items()} for part in (0, 1))
    result, found = tables(penstock, texts, keys)
    assert result.status == 1
    for name, (_, _, samples, cause) in cases.items():
        assert (found[name].end[0], found[name].samples) == ("failed", samples), name
        assert cause in found[name].end[1], name


def test_uneven_times_give_gaps_or_a_message(penstock):
    random = np.random.default_rng(0)
    numbers = np.arange(100_000)
    kept = np.delete(numbers, [*range(700, 705), 80_000])
    faster = np.concatenate([numbers[:70_000], 70_000 + numbers[:1000] * 0.8])
    times = {
        "lost": kept / RATE,
        "jitter": (kept + random.uniform(-0.2, 0.2, len(kept))) / RATE,
        "tenth": numbers[:2000][numbers[:2000] % 10 != 9] / RATE,
        "faster": faster / RATE,
        "two_rates": faster[67_000:] / RATE,
        "again": np.tile(TIMES, 2),
    }
    texts = {
        name: "time,x\n" + "".join(f"{t:.6f},{np.sin(2 * np.pi * 62.5 * t):.3f}\n" for t in each)
        for name, each in times.items()
    }
    texts["six_digits"] = "t,x\n" + "".join(f"{7 + i / 25_600:g},{i % 2}\n" for i in numbers)
    texts["days"] = "Time,x\n" + "".join(f"{45_000 + i / 86_400:.8f},1\n" for i in range(9))
    texts["counted"] = "# fs = 500\nsample,x\n" + "".join(f"{i},{i % 8 // 4}\n" for i in kept)
    result, found = tables(penstock, texts, block=4096)
    for name in ("lost", "jitter", "counted"):
        assert (found[name].gaps, found[name].samples) == ([(700, 5), (80_000, 1)], len(kept))
        assert (found[name].rate_hz, found[name].peak_hz) == pytest.approx((RATE, 62.5), rel=1e-3)
    six = found["six_digits"]
    assert (six.end[0], six.samples, six.gaps, six.rate_hz) == ("ended", 100_000, [], 25_600)
    assert 'days.csv does not say that column "Time" is a spreadsheet' in result.log
    assert found["tenth"].gaps == [(at, 1) for at in range(9, 1990, 10)]
    assert re.search(r"no longer keep to its sample rate .* line 70\d\d\d", found["faster"].end[1])
    assert "unevenly spaced times" in found["two_rates"].end[1]
    assert [block["data"]["samples"] for block in found["again"].blocks] == [600, 600]
    assert "again.csv has a time on line 602 that does not follow" in result.log


@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %H:%M:%S",
        "%d/%m/%y,%H:%M:%S",
        "%Y-%m-%d,%H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%b %d %Y,%H:%M:%S",
    ],
)
def test_days_that_a_logger_was_off_are_a_gap(penstock, form):
    start, lost = datetime.datetime(2026, 3, 30, 9), 3 * 86_400
    seconds = [*range(300), *range(300 + lost, 600 + lost)]
    text = "Date," * form.count(",") + "Time,x,z\n"
    text += "".join(f"{start + datetime.timedelta(0, s):{form}},{s % 7},1\n" for s in seconds)
    found = tables(penstock, {"log": text})[1]["log"]
    assert (found.end[0], found.samples, found.gaps) == ("ended", 600, [(300, lost)])


def test_thousands_are_told_by_the_decimal_mark_of_other_cells(penstock):
    times = np.arange(1500) / RATE
    speeds = {
        "steady": 1480 + np.arange(1500) % 9,
        "mixed": 941 + np.arange(1500) % 130,
        "late": np.arange(1500) - 100,
        "millions": 999_500 + np.arange(1500),
    }
    german = str.maketrans(",.\t", ".,;")
    texts, expected = {}, {}
    for name, speed in speeds.items():
        values = np.c_[np.round(np.sin(times), 3), speed]
        whole = "time\tx\trpm\n" + rows("{t:.3f}\t{x:.3f}\t{z:,.0f}", times, values)
        for form, text in {
            "tabs": whole,
            "german": whole.translate(german),
            "swiss": whole.replace(",", "'"),
            "quoted": "time,x,rpm\n" + rows('{t:.3f},{x:.3f},"{z:,.0f}"', times, values),
            "decimals": "ms\tx\trpm\n" + rows("{ms:,}\t{x:.3f}\t{z:,.2f}", times, values),
        }.items():
            texts[f"{name}_{form}"], expected[f"{name}_{form}"] = text, values
    gravity = np.c_[np.round(np.sin(times), 3), 9.8 + np.arange(1500) % 9 / 1000]
    plain = "time\tx\tz\n" + rows("{t:.3f}\t{x:.3f}\t{z:.3f}", times, gravity)
    for name, text in {"points": plain, "commas": plain.translate(german)}.items():
        texts[name], expected[name] = text, gravity
    texts["untold"] = "ms\trpm\n" + "".join(f"{2 * i}\t{i - 100:,}\n" for i in range(1500))
    texts["guessed"] = "ms\trpm\n" + rows("{ms}\t1,480")
    result, found = tables(penstock, texts)
    for name, values in expected.items():
        found[name].check(values, RATE)
    assert '"1,000" on line 1102, whose comma may' in found["untold"].end[1]
    assert re.findall(r"(\w+).csv has commas in column", result.log) == ["guessed"]


def test_rows_of_several_sensors_are_refused_by_name(penstock):
    refused = {
        "words": "time,which,v\n" + rows("{t:.3f},A,{x}\n{t:.3f},B,{z}"),
        "numbers": "time,channel,v\n" + rows("{t:.3f},1,{x}\n{t:.3f},2,{z}"),
        "staggered": "time,sensor,v\n" + rows("{t:.3f}0,A,{x}\n{t:.3f}9,B,{z}"),
        "coarse": "time,sensor_id,v\n" + rows("{t:.1f},1,{x}\n{t:.1f},2,{z}"),
    }
    toggling = np.c_[VALUES[:, 0], np.arange(600) % 2]
    intact = {
        "one": "time,sensor,x,z\n" + rows("{t:.3f},A,{x},{z}"),
        "state": "time,x,state\n" + rows("{t:.2f},{x},on{z:.0f}", values=toggling),
        "reading": "time,x,sensor\n" + rows("{t:.2f},{x},{z:.0f}", values=toggling),
    }
    found = tables(penstock, refused | intact)[1]
    for name, text in refused.items():
        assert found[name].samples == 0
        assert f'several sensors in turn, by column "{text.split(",")[1]}"' in found[name].end[1]
    for name in intact:
        assert (found[name].end[0], found[name].samples) == ("ended", 600), name


def test_copies_of_rows_are_told_from_a_coarse_clock(penstock):
    def table(numbers, digits, held=1):
        lines = (f"{i / RATE + 1e-6:.{digits}f},{i // held % 1000}\n" for i in numbers)
        return "time,x\n" + "".join(lines)

    numbers = np.arange(70_000)
    texts = {
        "some": table(np.sort(np.r_[numbers, numbers[::17]]), 3),
        "slow": table(numbers, 1, held=333),
        "given": table(np.repeat(numbers[:35_000], 2), 3),
        "lost": table(np.delete(numbers, [*range(2300, 2379), *range(68_300, 68_310)]), 0),
    }
    result, found = tables(penstock, texts, {"given": {"rate_hz": 2 * RATE}})
    for name, rate_hz in {"some": RATE, "slow": RATE, "given": 2 * RATE}.items():
        assert (found[name].samples, found[name].gaps, found[name].rate_hz) == (70_000, [], rate_hz)
    assert (found["lost"].rate_hz, [lost for _, lost in found["lost"].gaps]) == (RATE, [79, 10])
    assert re.findall(r"(\w+).csv has rows that repeat", result.log) == ["some"]


def test_days_of_spreadsheets_and_of_durations(penstock):
    kept = [*range(300), *range(400, 700)]

    def table(names, form, period_s):
        seconds = (i * period_s for i in kept)
        return f"{names},x\n" + "".join(f"{form(s)},{i % 2}\n" for i, s in enumerate(seconds))

    def serial(s):
        return f"{46_082.5 + s / 86_400:.8f}"

    # Each has its names, its form, and its period.
    cases = {
        "second": ("Timestamp", serial, 1),
        "tenth": ("Time", serial, 0.1),
        "quarter": ("Time", serial, 900),
        "given": ("Time", serial, 7),
        "date": ("Date", serial, 7),
        "unit": ("Time (d)", lambda s: f"{s / 86_400:.8f}", 7),
        "apart": ("Date,Time", lambda s: f"{46_082 + s // 86_400},{s / 86_400 % 1:.8f}", 600),
        "pandas": ("time", lambda s: f"{s // 86_400} days {s // 3600 % 24:02}:00:00", 3600),
        "python": ("time", lambda s: f'"{datetime.timedelta(0, s)}"', 600),
    }
    for rate_hz in (100, 1000, 25_600, 44_100, 100_000):
        cases[f"midnight_{rate_hz}"] = ("Time", lambda s: f"{46_082.5 + s:.9f}", 1 / rate_hz)
    texts = {name: table(*case) for name, case in cases.items()}
    keys = {"given": {"rate_hz": 1 / 7}, "second": {"start_time_from": "metadata"}}
    found = tables(penstock, texts, keys)[1]
    for name, (_, _, period_s) in cases.items():
        assert found[name].gaps == [(300, 100)], name
        assert found[name].rate_hz == pytest.approx(1 / period_s, 1e-4), name
    assert found["second"].blocks[0]["time"] == "2026-03-01T12:00:00.000000Z"


def test_a_column_that_is_not_read_is_named(penstock):
    texts = {
        "money": "time,x,z\n" + rows("{t:.3f},{x},${z}"),
        "strange": "time,x,z\n" + rows("{t:.3f},{x},{z} furlongs"),
        "quiet": "date,time,x,note\n" + rows("1 Mar 2026,{t:.3f},{x},run 1"),
        "times": "time,x\n" + rows("{clock:%Hh%Mm%S.%f},{x}"),
    }
    result, found = tables(penstock, texts, {"times": {"rate_hz": RATE}})
    for each in found.values():
        each.check(VALUES[:, 0], RATE)
    told = re.findall(r'(\w+).csv has cells such as .* in column "(\w+)"', result.log)
    assert sorted(told) == [("money", "z"), ("strange", "z"), ("times", "time")]


def test_a_rising_temperature_is_no_time(penstock):
    warming = np.c_[20 + np.arange(600) / 64, VALUES[:, 1]]
    texts = {"given": "T,z\n" + rows("{x},{z}", values=warming)}
    texts["beside"] = "T,z,time\n" + rows("{x},{z},{t}", values=warming)
    texts["time"] = "T,x,z\n" + rows("{t},{x},{z}")
    found = tables(penstock, texts, {"given": {"rate_hz": RATE}, "time": {"rate_hz": RATE}})[1]
    found["given"].check(warming, RATE)
    found["beside"].check(warming, RATE)
    found["time"].check(VALUES, RATE)


@pytest.mark.parametrize("rate_hz", [700, 833, 900, 990])
def test_times_rounded_to_nearly_their_step_are_told_from_gaps(penstock, rate_hz):
    lines = [f"{i / rate_hz:.3f},{i % 2}\n" for i in range(5000)]
    texts = dict.fromkeys(["bare", "given"], "time,x\n" + "".join(lines))
    texts["cut"] = "time_ms,x\n" + "".join(f"{i * 1000 // rate_hz},{i % 2}\n" for i in range(5000))
    holed = {"holed": "time,x\n" + "".join(lines[:3000] + lines[3100:])}
    found = tables(penstock, texts | holed, {"given": {"rate_hz": rate_hz}})[1]
    assert found["holed"].gaps == [(3000, pytest.approx(100, abs=1))]
    for name in texts:
        assert (found[name].gaps, found[name].rate_hz) == ([], pytest.approx(rate_hz)), name


def test_regular_gaps_that_rounding_cannot_explain_are_gaps(penstock):
    kept = [i for i in range(5000) if i % 100 != 99]
    texts = {"slow": "time,x\n" + "".join(f"{i / 500:.3f},{i % 2}\n" for i in kept)}
    texts["given"] = "time,x\n" + "".join(f"{i / 1000:.3f},{i % 2}\n" for i in kept)
    texts["fine"] = "time,x\n" + "".join(f"{i / 995:.6f},{i % 2}\n" for i in kept)
    found = tables(penstock, texts, {"given": {"rate_hz": 1000}})[1]
    assert [len(found[name].gaps) for name in texts] == [49, 49, 49]
    assert [found[name].rate_hz for name in texts] == pytest.approx([500, 1000, 995])


def test_a_glob_of_tables_has_their_own_times_and_resumes(penstock):
    (penstock.folder / "in").mkdir()
    (penstock.folder / "in/a.TSV").write_text(FORMS["iso"])
    text = config({"s": {"uri": "in/*", "start_time_from": "metadata", "resume": True}}, block=400)
    text += 'service.state_dir = "state"\n'
    blocks = Read(penstock.run(text).ok().records).blocks
    assert [each["time"] for each in blocks] == [
        "2026-02-28T18:29:59.500000Z",
        "2026-02-28T18:30:00.300000Z",
    ]
    (penstock.folder / "in/b").write_text(FORMS["epoch_ms"])
    blocks = Read(penstock.run(text).ok().records).blocks
    assert [(each["source"], each["time"][11:]) for each in blocks] == [
        ("s/b", "09:30:00.000000Z"),
        ("s/b", "09:30:00.800000Z"),
    ]


def test_a_table_loops(penstock):
    (penstock.folder / "a.csv").write_text(PLAIN)
    service = penstock.start(config({"s": {"uri": "a.csv", "loop": True}}))
    service.metrics(lambda m: m("items_processed_total") >= 3)
    records = service.stop().records
    assert [each["pts"] for each in select(records, stage="signal_stats")[:3]] == [0, 1.2, 2.4]
    assert service.log.count("is read from line 2 at 500 Hz") == 1


def test_a_paced_table_stops_where_it_is(penstock):
    (penstock.folder / "a.csv").write_text("time,x\n" + rows("{i},{x}"))
    service = penstock.start(config({"s": {"uri": "a.csv", "realtime": True}}, block=100))
    service.metrics(lambda m: m("items_processed_total") > 0)
    found = Read(service.stop().records)
    assert (found.end[0], found.samples < len(VALUES)) == ("stopped", True)


def test_a_pipe_that_falls_silent_gives_its_rows(penstock):
    os.mkfifo(penstock.folder / "pipe")
    service = penstock.start(config({"s": {"uri": "pipe", "stall_timeout_s": 0.1}}))
    service.wait_for_log("stalled")
    with open(penstock.folder / "pipe", "wb", buffering=0) as pipe:
        pipe.write(PLAIN.encode())
        service.metrics(lambda m: m("items_processed_total") > 0 and not m("source_up"))
        assert Read(service.stop().ok().records).samples == len(VALUES)


def test_memory_does_not_grow_with_the_table(penstock):
    command = [BINARY, "run", penstock.write(config({"s": {"uri": "-", "rate_hz": 1000}}, 4096))]
    piece = rows("{x},{z}").encode() * 100
    with (penstock.folder / "out").open("w+") as out:
        process = subprocess.Popen(
            [*command, "--listen", "", "--device", "cpu"], stdin=subprocess.PIPE, stdout=out
        )
        peaks_kb = []
        with process.stdin:
            for _ in range(2):
                process.stdin.writelines([piece] * 40)
                with open(f"/proc/{process.pid}/status") as status:
                    peaks_kb.append(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]))
        assert process.wait(PATIENCE_S) == 0
        out.seek(0)
        assert Read(parse_records(out.read())).samples == 80 * 100 * len(VALUES)
    assert (peaks_kb[1] - peaks_kb[0]) * 1024 < 20 * len(piece)
