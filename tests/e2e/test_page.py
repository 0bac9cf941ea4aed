"""The status page, in headless Chromium."""

import json
import re
import shutil
import tomllib

import pytest
from cameras import h264, sources
from changing import SERVICE, TOKEN, reload, sensor
from harness import ROOT, ball, source, wait_for
from mock_service import MockService, overloaded_status
from web import LINE, PIPELINES, ZONE, camera, fetch, sources_of, tone

if not shutil.which("chromedriver"):
    pytest.skip("chromedriver is not installed", allow_module_level=True)

from browser import browser, page  # noqa: F401

# ruff: noqa: F811

MARKUP = '<img src=x onerror=alert(1)>"</h3>&amp;$'


def test_it_shows_the_service(penstock, page):
    missing = source("gone", uri="gone.mp4", pipeline="yard")
    service = penstock.start(SERVICE + camera("cam") + missing + tone("hum", 1000) + PIPELINES)
    page.open(service.url)
    page.log_in("wrong")
    page.wait_for_text("#login-note", "not the service's")
    assert page.texts(".card") == []
    page.log_in(TOKEN)

    wait_for(lambda: page.texts(".card .state") == ["up", "failed", "up"])
    assert page.texts(".card h3") == ["cam", "gone", "hum"]
    page.wait_for_text(".card .note", "gone.mp4")
    page.wait_for_text(".card .counts", r"^[1-9][\d.]*/s · 0 dropped")
    assert page.texts(".total strong")[0] == "2 of 3"
    page.wait_for_text(".spectrum .channel text", "1 kHz")
    wait_for(lambda: page.count(".card canvas.loaded"))
    yellow = pytest.approx([255, 214, 0], abs=70)
    wait_for(lambda: page.colour(".card canvas.loaded", 0.5, 0.55) == yellow)  # The line.
    first = page.picture(".card canvas.loaded")
    wait_for(lambda: page.picture(".card canvas.loaded") != first)

    stages = ["source", "spectrum", "source", "preprocess", "motion", "track", "count"]
    assert page.texts(".node .name") == stages
    page.wait_for_text(".node.device text", r"\d [µm]?s$")
    shares = [float(re.search(r"[\d.]+(?=%)", each)[0]) for each in page.texts(".legend span")]
    assert sum(shares) == pytest.approx(200, abs=1)
    page.wait_for_text("#records td", '"fraction":')
    page.click("#events")
    page.wait_for_text("#records td", '"event":')
    assert all("event" in row or "health" in row for row in page.texts("#records tr"))

    fetch(service, "/v1/pipelines/yard/pause", "POST", token=TOKEN)
    page.wait_for_text(".card .note", "paused")
    assert all(url.startswith(service.url + "/") and TOKEN not in url for url in page.requests())
    service.stop().ok()
    page.wait_for_text("#trouble", "does not answer")


def test_the_link_opens_it_and_leaves_no_token_in_a_url(penstock, page):
    service = penstock.start(camera("cam") + PIPELINES)
    page.open(service.url)
    page.wait_for_text("#login:not([hidden])", "penstock link")
    for _ in ("pasted into the open page", "in a new page"):
        page.open(service.link)
        wait_for(lambda: page.count(".card canvas.loaded"))
        page.wait_for_text("#records td", '"fraction":')
        assert page.driver.current_url == service.url + "/"
        assert service.read_token not in "".join(page.requests())
        page.driver.execute_script("sessionStorage.clear()")
        page.open("about:blank")


@pytest.mark.parametrize("settings", ["", SERVICE], ids=["read token", "token"])
def test_an_element_that_sends_no_header_can_read(penstock, page, settings):
    def width_of_picture():
        script = """const picture = Object.assign(new Image(), { src: arguments[0] });
            return picture.decode().then(() => picture.naturalWidth, () => 0);"""
        return page.driver.execute_script(script, "v1/sources/cam/snapshot.jpg")

    service = penstock.start(settings + camera("cam") + PIPELINES)
    page.open(service.url)
    assert width_of_picture() == 0
    page.log_in(TOKEN if settings else service.read_token)
    wait_for(lambda: page.count(".card canvas.loaded"))
    assert width_of_picture() == 160


def test_it_shows_how_each_camera_is_decoded(penstock, page):
    cameras = sources(coded={"launch": h264() + " ! h264parse"}, raw={"launch": ball(live=True)})
    page.open(penstock.start(cameras, device="cpu").link)
    wait_for(lambda: page.texts(".card .way") == ["software", ""])
    assert page.texts("#ways .pill") == ["1 software"]
    page.wait_for_text(".decoder h3", "^software on cpu$")
    page.wait_for_text(".decoder .gauge", r"^load \d+%$")
    page.wait_for_text(".decoder p", r"^[1-9][\d.]* frames/s · \d+ threads?$")
    assert page.count(".decoder .gauge:not([hidden])") == 1
    page.wait_for_text(".pipeline .bar", r"latency [\d.]+ [µm]?s \([\d.]+ [µm]?s from the ring\)")


@pytest.mark.skipif(not (ROOT / "service").exists(), reason="no source tree")
def test_an_overloaded_gpu_with_1000_cameras(page):
    with MockService(overloaded_status) as service:
        page.open(service.url)
        page.wait_for_text(".total strong", "1000 of 1000")
        assert page.texts("#ways .pill") == ["250 own", "150 software", "400 shared", "200 thinned"]
        assert page.texts(".decoder h3") == ["nvdec on cuda:0", "software on cuda:0"]
        assert page.texts('.gauge[data-tone="bad"]') == ["load 130%"]
        assert page.texts('.gauge[data-tone="warn"]') == ["256 of 256 sessions"]
        assert page.count(".decoder .pill:not([hidden])") == 1
        page.wait_for_text(".decoder p", "^5,400 frames/s · 14 threads$")
        assert page.texts('.total[data-tone="warn"]')[-1] == "Device memory15 GiBof 16 GiB"
        assert (page.count(".cell"), page.count(".cell.late"), page.count(".card")) == (
            1000,
            400,
            12,
        )
        assert page.count("*") < 2000
        assert "7 damaged" in page.texts(".card .counts")[0]

        page.type("#way", "thinned")
        assert page.texts("#range") == ["1–12 of 200"]
        assert page.texts(".card .way") == ["thinned"] * 12
        page.open("about:blank")


def test_a_sensor_with_no_spectrum_shows_its_fields(penstock, page):
    (penstock.folder / "steady.u8").write_bytes(bytes([7] * 200))
    pipeline = 'pipelines.p = { block = 100, stages = [{ type = "signal_stats" }] }'
    service = penstock.start(pipeline + sensor("hum", "steady.u8", "loop = true\nrealtime = true"))
    page.open(service.link)
    page.wait_for_text(".card .note", r"^samples = 100\nchannels\.0\.mean = 7\n")


def test_a_spectrum_goes_with_its_stage(penstock, page):
    config = SERVICE + tone("hum") + PIPELINES
    service = penstock.start(config)
    page.open(service.url)
    page.log_in(TOKEN)
    wait_for(lambda: page.count(".trace"))
    reload(penstock, service, config.replace('"spectrum", psd = true', '"signal_stats"'))
    page.wait_for_text(".card .note", "^samples = ")
    assert page.count(".trace") == 0


def test_names_and_labels_stay_text(penstock, page):
    quoted = json.dumps(MARKUP)
    value = quoted.replace("$", "$$")
    stage = '{ type = "image_stats", name = "<b>x</b>" }'
    service = penstock.start(
        camera(MARKUP).replace('"yard"', value)
        + f"labels = {{ site = {value} }}\n"
        + f"[pipelines.{quoted}]\n"
        + f'stages = [{{ type = "preprocess", width = 16, height = 16 }}, {stage}]\n'
        + f'[sinks.{quoted}]\ntype = "jsonl"\n'
    )
    page.open(service.link)
    for selector in (".card h3", ".card .about", ".pipeline h3", "#records td", "#sinks td"):
        page.wait_for_text(selector, re.escape(MARKUP))
    assert "<b>x</b>" in page.texts(".node .name")
    wait_for(lambda: page.count(".card canvas.loaded"))
    page.click(".face")
    page.wait_for_text("#toml", "sources")
    assert list(tomllib.loads(page.texts("#toml")[0])["sources"]) == [MARKUP]
    assert (page.count("img"), page.count("b")) == (1, 0)


def test_drawn_lines_and_zones_can_be_pasted(penstock, page):
    config = SERVICE + PIPELINES + camera("cam")
    service = penstock.start(config)
    page.open(service.url)
    page.log_in(TOKEN)
    wait_for(lambda: page.count(".card canvas.loaded"))
    page.click(".face")
    page.type("#shape-name", 'a "${B}"')
    line = [(0.2, 0.25), (0.8, 0.5)]
    corners = [(0.6, 0.6), (0.9, 0.6), (0.75, 0.9)]
    page.click_at("#drawing", *line)
    page.click("#mode-zone")
    page.click_at("#drawing", (0.1, 0.1))
    page.click("#undo")
    page.click_at("#drawing", *corners, corners[0])

    reload(penstock, service, config + page.texts("#toml")[0])
    [counting] = sources_of(service, token=TOKEN)["cam"]["counting"]
    (old_line, new_line), (old_zone, new_zone) = counting["lines"], counting["zones"]
    assert (old_line, old_zone["polygon"]) == (LINE, ZONE["polygon"])
    assert (new_line["name"], new_zone["name"]) == ('a "${B}"', "zone")
    drawn = [new_line["from"], new_line["to"], *new_zone["polygon"]]
    assert drawn == [pytest.approx(point, abs=0.01) for point in line + corners]


def test_500_sources(penstock, page):
    (penstock.folder / "noise.u8").write_bytes(bytes(n * n % 251 for n in range(4096)))
    template = """
[templates.sensor]
type = "samples"
uri = "noise.u8"
format = "u8"
rate_hz = 256
loop = true
realtime = true
ring_slots = 2
pipeline = "sound"
[sinks.out]
type = "jsonl"
inputs = "health"
[sources]
s250 = { template = "sensor", uri = "gone.u8" }
"""
    sensors = "".join(
        f's{n:03} = {{ template = "sensor", labels.hall = "h{n // 100}" }}\n'
        for n in range(500)
        if n != 250
    )
    service = penstock.start(PIPELINES + template + sensors)
    page.open(service.link)
    page.wait_for_text(".total strong", "499 of 500")
    assert (page.count(".cell"), page.count(".card")) == (500, 12)
    wait_for(lambda: page.count(".trace") == 12)
    assert page.count("*") < 2000
    assert {*page.texts("#records td:nth-child(2)")} <= {*page.texts(".card h3")}

    page.click("#next")
    assert (page.texts(".card h3")[0], page.texts("#range")) == ("s012", ["13–24 of 500"])
    page.click(".cell:last-child")
    assert page.texts(".card h3")[-1] == "s499"
    page.click("#troubled")
    assert page.texts(".card h3") == ["s250"]
    page.click("#troubled")
    page.type("#search", "hall=h3")
    assert page.texts("#range") == ["1–12 of 100"]
    page.wait_for_text("#records td", "s300")
