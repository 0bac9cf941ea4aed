"""The status page's view of stored events, in headless Chromium."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from changing import SERVICE, TOKEN
from clips import FLASH, sinks
from footage import film, needs_ffmpeg
from harness import source, wait_for
from history import ENTRY, IDLE, announce, counting, pacing, replayed, sink, stored
from scipy.io import wavfile

if not shutil.which("chromedriver"):
    pytest.skip("chromedriver is not installed", allow_module_level=True)

from browser import browser, page  # noqa: F401

# ruff: noqa: F811

MARKUP = "=<img src=x onerror=alert(1)>&amp;"


@needs_ffmpeg
def test_a_thumbnail_leads_to_its_playing_clip(penstock, page):
    film(penstock.folder / "in.mp4", flashes=[5])
    past = sink(pictures=True)
    penstock.run(past + source("cam", uri="in.mp4") + FLASH + sinks(after_s=3)).ok()
    page.open(penstock.start(SERVICE + past + IDLE).url)
    page.log_in(TOKEN)
    wait_for(lambda: page.texts(".thumbnail strong") == ["flash · end", "flash · start"])
    wait_for(lambda: page.values(".thumbnail img", "naturalWidth") == [96, 96])
    assert page.values(".has-clip", "hidden") == [True, False]

    page.click(".thumbnail:last-child")
    wait_for(lambda: page.values("#viewer video", "currentTime")[0] > 0.5)
    assert page.values("#viewer video", "videoWidth") == [96]
    assert page.values("#viewer video", "error") == [None]
    assert "rule = flash" in page.texts("#viewer-fields")[0]
    assert all(TOKEN not in url for url in page.requests())
    page.click("#viewer-close")
    assert page.count("video") == 0

    shutil.rmtree(penstock.folder / "clips")
    page.driver.refresh()  # Or the browser would play what it has kept.
    wait_for(lambda: page.count(".thumbnail") == 2)
    page.click(".thumbnail:last-child")
    page.wait_for_text(".remark", "has been deleted")


def test_filters_hours_pages_and_csv(penstock, page):
    pacing(penstock.folder / "in.jsonl", 11, ["person", MARKUP])
    later = replayed(MARKUP, start_time="2026-03-01T12:00:00Z")
    penstock.run(replayed("gate") + later + counting(ENTRY | {"name": MARKUP}) + sink()).ok()
    service = penstock.start(sink() + IDLE)

    def shows(query):
        count = len(stored(service, {"stage": "count", **query}))
        page.wait_for_text("#past-note", f"^{count} events$")
        return count

    page.open(service.link)
    page.wait_for_text("#past-note", "^0 events$")
    page.choose("#past-span", "Any time")
    each = shows({}) // 2
    assert [text.split(": ")[1] for text in page.texts(".hour title")] == [str(each)] * 2
    page.wait_for_text(".thumbnail strong", re.escape(MARKUP))
    page.click(".thumbnail")
    assert MARKUP in page.texts("#viewer-title")[0]
    assert page.count("img") == 1

    page.choose("#past-label", MARKUP)
    shows({"data.label": MARKUP})
    page.choose("#past-place", f"{MARKUP} (line)")
    assert shows({"data.label": MARKUP, "data.line": MARKUP}) == 20
    assert page.count(".thumbnail") == 12
    page.click("#older")
    wait_for(lambda: page.count(".thumbnail") == 8)
    assert page.values("#older", "disabled") == [True]

    def sources():
        return [text.split(" · ")[1] for text in page.texts(".thumbnail .dim")]

    page.click(".hour")
    wait_for(lambda: sources() == ["gate"] * 10)
    page.click("#past-hour")
    page.choose("#past-source", MARKUP)
    wait_for(lambda: sources() == [MARKUP] * 10)
    saved = page.download("#past-csv", penstock.folder / "downloads")
    assert saved.name == "counts.csv"
    rows = list(csv.DictReader(saved.read_text().splitlines()))
    cells = [(row["source"], row["direction"], row["count"]) for row in rows]
    assert cells == [("'" + MARKUP, "in", "5"), ("'" + MARKUP, "out", "5")]


@pytest.mark.parametrize(("datatype", "peak"), [("rf32_le", "1 kHz"), ("cf64_le", "-1 kHz")])
def test_a_sensor_clip_has_a_waveform_and_a_spectrum(penstock, page, datatype, peak):
    tone = 0.5 * np.exp(-2j * np.pi * 1000 * np.arange(16000) / 8000)
    if datatype == "rf32_le":
        clip = penstock.folder / "a.wav"
        wavfile.write(clip, 8000, tone.real.astype(np.float32))
        capture = {"core:header_bytes": clip.stat().st_size - 4 * len(tone)}
    else:
        clip, capture = penstock.folder / "a.sigmf-data", {}
        (tone * np.linspace(0, 1, len(tone))).tofile(clip)
    meta = {"global": {"core:datatype": datatype, "core:sample_rate": 8000}, "captures": [capture]}
    clip.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    pacing(penstock.folder / "in.jsonl", 2, ["person"])
    penstock.run(replayed("gate", start_time=None) + counting(zones=()) + sink()).ok()
    service = penstock.start(sink() + IDLE)
    page.open(service.link)
    wait_for(lambda: page.count(".thumbnail"))
    page.click(".thumbnail")
    page.wait_for_text("#viewer-note", "No clip")

    announce(penstock, stored(service, {"stage": "count"})[0]["id"], clip)
    page.wait_for_text("#viewer .spectrum .channel text", f"^ {peak}$")
    levels = ["-0.5", "0", "0.5"] if datatype == "rf32_le" else ["0", "0.25", "0.5"]
    assert page.texts(".waveform text") == [*levels, "0", "2 s"]
    assert page.count(".waveform .trace") == 1
