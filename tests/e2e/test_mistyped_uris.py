"""A URI with no scheme passes for a path, and must not give its password away."""

import pytest
from cameras import picture, reaches, sources
from harness import select, write_clip

MISTYPED = [
    "camera/v?pwd=Tk5",
    "camera?Tk5",
    "camera.example:554/user=admin&password=Tk5.sdp",
    "camera.example/Tk5.m3u8",
    "camera/live/Tk5",
    "Tk5@camera/v",
    "//camera/v;key=Tk5*",
]


def test_a_uri_with_no_scheme_shows_no_more_than_its_host(penstock):
    tables = {f"cam{index}": {"uri": uri} for index, uri in enumerate(MISTYPED)}
    service = penstock.start(sources(**tables, good={"launch": picture()}))
    for name in tables:
        assert "begin it with its scheme" in reaches(service, "failed", name)
    assert "/camera/***" in reaches(service, "failed", "cam0")
    replies = service.request("/metrics")[1] + service.request("/v1/status")[1]
    result = service.stop()
    assert "Tk5" not in result.log + result.out + replies


@pytest.mark.parametrize("uri", ["day=1/v?a=b&c.y4m", "day=?/v*=b&?.y4m"])
def test_files_and_patterns_may_have_such_characters(penstock, uri):
    write_clip(penstock.folder / "day=1/v?a=b&c.y4m", frames=3)
    records = penstock.run(sources(cam={"uri": uri})).ok().records
    assert len(select(records, stage="image_stats")) == 3
