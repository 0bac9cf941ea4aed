"""`penstock_value_max` and `_min` show what `penstock_value` had between two scrapes."""

import numpy as np
from harness import toml, wait_for
from test_udp import listen
from web import fetch

BLOCK = 16


def start(penstock, **keys):
    graphs = {"type": "prometheus", "fields": ["channels.*.mean"], **keys}
    service, sender = listen(penstock, BLOCK, sinks={"graphs": graphs})

    def send(*means):
        for mean in means:
            sender.send(np.full(BLOCK, mean, "<f4").tobytes())

    return service, sender, send


def written(service):
    """With the health record that comes first."""
    return fetch(service, "/v1/status").json["sinks"][0]["records"]


def gauges(metrics):
    return [
        metrics(name, field="mean", channel="0") for name in ("value_min", "value", "value_max")
    ]


def test_two_scrapers_both_see_a_peak_that_lasted_for_one_record(penstock):
    service, sender, send = start(penstock)
    with sender:
        send(1)
        assert gauges(service.metrics(lambda m: m.labels("value"))) == [1, 1, 1]
        send(1, 90, -40, 2)
        # The status is no scrape, so none falls on the peak.
        wait_for(lambda: written(service) == 6)
        first, second = service.metrics(), service.metrics()
    assert gauges(first) == gauges(second) == [-40, 2, 90]


def test_a_peak_lapses_and_the_value_that_stands_takes_its_place(penstock):
    service, sender, send = start(penstock, peak_hold_s=0.1)
    with sender:
        send(90, -40, 2)
        wait_for(lambda: written(service) == 4)
        assert gauges(service.metrics()) == [-40, 2, 90]
        service.metrics(lambda m: gauges(m) == [2, 2, 2])


def test_a_peak_outlasts_the_source_that_gave_it(penstock):
    np.repeat([1, 90, 2], BLOCK).astype("<f4").tofile(penstock.folder / "in.raw")
    keys = {"type": "samples", "format": "f32le", "rate_hz": 1}
    sources = {"file": {**keys, "uri": "in.raw"}, "idle": {**keys, "uri": "udp://127.0.0.1:0"}}
    service = penstock.start(
        f"sources = {toml(sources)}\n"
        f"pipelines.p = {toml({'block': BLOCK, 'stages': [{'type': 'signal_stats'}]})}\n"
        f"sinks.graphs = {toml({'type': 'prometheus', 'fields': 'channels.*.mean'})}\n"
    )
    service.metrics(
        lambda m: {"pipeline": "p", "source": "file", "state": "ended"} in m.labels("source_state")
    )
    metrics = service.metrics(lambda m: m.labels("value_max") and m("value_max") == 90)
    assert metrics.labels("value") == []
