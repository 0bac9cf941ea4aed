"""The `samples` source on binary files: .npy, WAV, SigMF, and others that are not raw."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import zipfile

import numpy as np
import pytest
from footage import ffmpeg, needs_ffmpeg
from harness import BINARY, PATIENCE_S, parse_records, toml
from sample_files import Read, config, iq_tone, pcap, pcapng, read
from scipy.io import savemat, wavfile

COUNTS = np.random.default_rng(0).integers(0, 100, (700, 3)) + np.array([0, 10, 20])


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def npy(array):
    return saved(lambda file: np.save(file, array))


def wav(array):
    return saved(lambda file: wavfile.write(file, 500, array))


def files(penstock, contents, **keys):
    for name, content in contents.items():
        (penstock.folder / name).write_bytes(content)
    return read(penstock, {name: {"uri": name, **keys} for name in contents})


def sigmf(penstock, name, values, datatype, captures=(), **more):
    fields = {"datatype": datatype, "sample_rate": 1e6, **more}
    metadata = {
        "global": {f"core:{key}": value for key, value in fields.items()},
        "captures": [{f"core:{key}": value for key, value in each.items()} for each in captures],
    }
    (penstock.folder / f"{name}.sigmf-meta").write_text(json.dumps(metadata))
    (penstock.folder / f"{name}.sigmf-data").write_bytes(values.tobytes())


def test_npy_of_each_type_and_order(penstock, device):
    penstock.device = device
    arrays = {
        dtype.replace(">", "big_"): (COUNTS - (0 if "u" in dtype else 60)).astype(dtype)
        for dtype in ("u1", "i1", "u2", "i2", ">i2", "i4", ">u4", "i8", "f4", ">f4", "f8", ">f8")
    }
    arrays |= {"flat": COUNTS[:, 0] / 7, "fortran": np.asfortranarray(COUNTS / 7)}
    contents = {name: npy(array) for name, array in arrays.items()}
    _, found = files(penstock, contents | {"row": npy(COUNTS.T[:1])}, rate_hz=1000)
    for name, array in arrays.items():
        found[name].check(array, 1000)
    found["row"].check(COUNTS[:, 0])


def test_columns_of_arrays_and_of_wav(penstock):
    contents = {
        "c": npy(COUNTS.astype("i2")),
        "fortran": npy(np.asfortranarray(COUNTS)),
        "floats": wav(COUNTS.astype("f4")),
        "counts": wav(COUNTS.astype("i2")),
    }
    _, found = files(penstock, contents, rate_hz=500, columns=[3, 1])
    for name in ("c", "fortran", "floats"):
        found[name].check(COUNTS[:, [2, 0]], 500)
    found["counts"].check(COUNTS[:, [2, 0]] / 32768, 500)


@pytest.mark.parametrize("save", [npy, wav])
def test_standard_input_is_known_by_its_first_bytes(penstock, save):
    path = penstock.write(config({"s": {"uri": "-", "rate_hz": 500}}))
    done = subprocess.run(
        [BINARY, "run", path, "--listen", ""],
        input=save(COUNTS.astype("f4")),
        capture_output=True,
        timeout=PATIENCE_S,
        check=True,
    )
    Read(parse_records(done.stdout.decode())).check(COUNTS)


def test_npy_that_holds_no_samples_or_not_all(penstock):
    cases = {
        "cut": (npy(COUNTS.astype("f4"))[:-13], 698, "is truncated: it has 698 of its 700 samples"),
        "two": (npy(COUNTS) * 2, 700, "goes on behind its array"),
        "cube": (npy(np.zeros((2, 2, 2))), 0, "3 dimensions"),
        "rows": (npy(COUNTS.T.copy()), 0, "each channel must be a column"),
        "records": (npy(np.zeros(3, "f4,i2")), 0, "structured array"),
        "texts": (npy(np.array(["a"])), 0, "NumPy's type <U1"),
    }
    result, found = files(penstock, {name: case[0] for name, case in cases.items()}, rate_hz=1)
    assert result.status == 1
    for name, (_, samples, cause) in cases.items():
        assert (found[name].samples, cause in found[name].end[1]) == (samples, True), name


def test_complex_samples_of_each_kind_have_their_tone(penstock, device):
    penstock.device = device
    tone = iq_tone(1024, -1 / 8, 100)
    sources = {}
    for datatype, dtype in {
        "ci8": "i1",
        "ci16_le": "<i2",
        "ci16_be": ">i2",
        "ci32_le": "<i4",
        "cf32_le": "<f4",
        "cf32_be": ">f4",
        "cf64_le": "<f8",
    }.items():
        sigmf(penstock, datatype, tone.astype(dtype), datatype)
        sources[datatype] = {"uri": f"{datatype}.sigmf-meta"}
    sources["data"] = {"uri": "ci16_le.sigmf-data"}
    sources["stated"] = {"uri": "ci16_le.sigmf-data", "format": "ci16le", "rate_hz": 1e6}
    for form, dtype in {"ci8": "i1", "ci16be": ">i2"}.items():
        tone.astype(dtype).tofile(penstock.folder / form)
        sources[f"raw_{form}"] = {"uri": form, "format": form, "rate_hz": 1e6}
    np.save(penstock.folder / "iq.npy", tone @ [1, 1j])
    sources["npy"] = {"uri": "iq.npy", "rate_hz": 1e6}
    result, found = read(penstock, sources)
    result.ok()
    for name, each in found.items():
        rms = each.blocks[0]["data"]["channels"][0]["rms"]
        assert (each.samples, each.peak_hz, rms) == pytest.approx((1024, -125e3, 100), 5e-3), name


def test_a_glob_reads_a_sigmf_pair_once(penstock):
    sigmf(penstock, "one", COUNTS.astype("<i2"), "ri16_le", num_channels=3)
    result, _ = read(penstock, {"both": {"uri": "one.*"}, "meta": {"uri": "*-meta"}})
    names = sorted(record["source"] for record in result.records if "samples" in record["data"])
    assert names == ["both/one.sigmf-data", "meta/one.sigmf-meta"]


def test_sigmf_channels_captures_and_faults(penstock):
    counts = COUNTS.astype("<i2")
    sigmf(penstock, "real", counts, "ri16_le", num_channels=3)
    captures = [
        {"sample_start": 0, "global_index": 1000, "datetime": "2026-03-01T09:30:00.25Z"},
        {"sample_start": 300, "global_index": 1350},
    ]
    sigmf(penstock, "gap", counts, "ri16_le", captures, num_channels=3)
    hops = [{"sample_start": start, "frequency": 1e8 + start} for start in (0, 400)]
    sigmf(penstock, "hops", counts[:, :2], "ci16_le", hops)
    sigmf(penstock, "cut", counts.ravel()[:-1], "ri16_le", num_channels=3)
    sigmf(penstock, "alone", counts, "ri16_le")
    (penstock.folder / "alone.sigmf-meta").unlink()
    sources = {
        name: {"uri": f"{name}.sigmf-data"} for name in ("real", "gap", "hops", "cut", "alone")
    }
    sources["gap"]["start_time_from"] = "metadata"
    sources["other"] = {"uri": "real.sigmf-data", "format": "u8", "rate_hz": 1}
    sources["raw"] = {"uri": "alone.sigmf-data", "format": "i16le", "channels": 3, "rate_hz": 1}
    _, found = read(penstock, sources)
    found["real"].check(COUNTS, 1e6)
    found["raw"].check(COUNTS, 1)
    assert (found["gap"].gaps, found["gap"].samples) == ([(300, 50)], 700)
    assert found["gap"].blocks[0]["time"] == "2026-03-01T09:30:00.250000Z"
    assert [block["data"]["samples"] for block in found["hops"].blocks] == [400, 300]
    assert (found["cut"].samples, "is truncated" in found["cut"].end[1]) == (699, True)
    assert "alone.sigmf-meta: No such file" in found["alone"].end[1]
    assert "is a SigMF recording of ri16_le" in found["other"].end[1]


def test_no_known_file_is_read_as_raw(penstock):
    def zipped(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("a", "1\n2\n")

    table = "time;x\n0,0;1,5\n0,1;2,5\n0,2;3,5\n"
    contents = {
        "WAV": wav(COUNTS.astype("i2")),
        "NumPy": npy(COUNTS),
        "CSV": table.encode(),
        "text": table.encode("utf-16"),
        "LabVIEW": b"LabVIEW Measurement\t\nWriter_Version\t2\n",
        "pcap": pcap([bytes(8)]),
        "pcapng": pcapng([bytes(8)]),
        "TDMS": b"TDSm\x0e\0\0\0" + bytes(100),
        "MATLAB": saved(lambda file: savemat(file, {"x": COUNTS})),
        "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
        "gzip": gzip.compress(bytes(100)),
        "bzip2": bz2.compress(bytes(100)),
        "xz": lzma.compress(bytes(100)),
        "ZIP": saved(zipped),
        "FLAC": b"fLaC\0\0\0\x22" + bytes(100),
    }
    raw = {"letters": b"ABBA" * 50, "digits": b"1" * 200, "mark": b"\xff\xfe" + bytes(198)}
    result, found = files(penstock, contents | raw, format="u8", rate_hz=1000)
    assert result.status == 1
    for name in contents:
        state, cause = found[name].end
        assert (state, found[name].samples) == ("unsupported", 0), name
        assert name in cause.partition(" is ")[2]
    for name, content in raw.items():
        found[name].check(list(content))

    # With no format either, only a file of no known kind gets the hint to set one.
    _, found = files(penstock, contents | {"noise": np.random.default_rng(0).bytes(999)})
    assert [name for name, each in found.items() if "set format" in each.end[1]] == ["noise"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"uri": "udp://127.0.0.1:0"}, "format: is required for udp://"),
        ({"format": "u8"}, "rate_hz: is required with a raw format"),
        ({"format": "u8", "rate_hz": 1, "columns": 1}, "columns: is for CSV"),
        ({"format": "u8", "rate_hz": 1, "center_hz": 1e6}, "center_hz: is for complex samples"),
        ({"columns": [0]}, "must be names, or numbers from 1"),
        ({"columns": ["x", "z"], "channel_names": ["a"]}, "lists 1, and the source has 2 channels"),
        ({"stream_id": 1}, 'stream_id: needs format = "vita49"'),
        ({"uri": "udp://127.0.0.1:0", "format": "vita49", "counter": {}}, "is for raw formats"),
    ],
)
def test_keys_that_do_not_go_together(penstock, keys, complaint):
    (penstock.folder / "a").write_bytes(b"1")
    result = penstock.call("validate", penstock.write(config({"s": {"uri": "a"} | keys})))
    assert result.status == 2
    assert complaint in result.out + result.log


@needs_ffmpeg
@pytest.mark.parametrize(("rate_hz", "each"), [(1000, 1), (8000, 9)])
def test_one_sample_in_ten_that_is_missing_from_sound_is_told(penstock, rate_hz, each):
    """Each tenth has no packet, or else each packet of 9 stands for 10."""
    stamps = "N+floor(N/9)"
    sound = f"sine=50:r={rate_hz}:samples_per_frame={each},atrim=end_sample=4500,asetpts={stamps}"
    ffmpeg("-f", "lavfi", "-i", sound, "-c:a", "pcm_s16le", penstock.folder / "a.mka")
    source = {"type": "audio", "uri": "a.mka", "settle_s": 0}
    result = penstock.run(
        f'sources.s = {toml(source)}\npipelines.p.stages = [{{type = "signal_stats"}}]'
    )
    gaps = Read(result.ok().records).gaps
    if each == 1:
        assert gaps == [(at, 1) for at in range(9, 4990, 10)]
    else:
        assert "% of its samples are missing" in result.log
