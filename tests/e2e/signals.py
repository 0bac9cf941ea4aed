"""Runs made-up signals through the stages that read samples."""

import numpy as np
from harness import select, toml

STATS = {"type": "signal_stats"}


def tone(hz, rate_hz, seconds, amplitude=1.0, phase=0.7):
    return amplitude * np.sin(
        2 * np.pi * hz * np.arange(round(seconds * rate_hz)) / rate_hz + phase
    )


def noise(count, rms, seed=1):
    return np.random.default_rng(seed).normal(0, rms, count)


def sensor(folder, name, values, rate_hz, **keys):
    """A source that reads `values`, which is one channel or a row for each."""
    rows = np.atleast_2d(values)
    form = "cf32le" if np.iscomplexobj(rows) else "f32le"
    rows.T.astype("<c8" if form == "cf32le" else "<f4").tofile(folder / name)
    keys = {"format": form, "rate_hz": rate_hz, "channels": len(rows), **keys}
    return {"type": "samples", "uri": str(folder / name), **keys}


def config_for(sources, stages, **pipeline):
    return f"sources = {toml(sources)}\npipelines.main = {toml({**pipeline, 'stages': stages})}\n"


def measure(penstock, device, values, rate_hz, stages, **pipeline):
    """All the records that one source gives."""
    sources = {"s": sensor(penstock.folder, "signal", values, rate_hz)}
    return penstock.run(config_for(sources, stages, **pipeline), device=device).ok().records


def channels_in(records, stage):
    return [record["data"]["channels"] for record in select(records, stage=stage)]


def levels(records, field="rms"):
    """By record of `signal_stats`, then by channel."""
    found = channels_in(records, "signal_stats")
    return np.array([[channel[field] for channel in channels] for channels in found], float)


def band_levels(records, name):
    found = channels_in(records, "spectrum")
    return np.array([[channel["bands"][name] for channel in channels] for channels in found])


def band(name, low_hz, high_hz):
    return {"name": name, "low_hz": low_hz, "high_hz": high_hz}


def trigger(field, **keys):
    return {"type": "trigger", "rules": [{"name": "rule", "field": field, **keys}]}


def alarms(records, channel=None):
    """The reason and the time of each start and end."""
    return [
        (record["data"]["reason"], record["pts"])
        for record in select(records, stage="trigger")
        if channel is None or record["data"]["field"].startswith(f"channels.{channel}.")
    ]


def reasons(records, channel=None):
    return [reason for reason, _ in alarms(records, channel)]


def decibels(ratio):
    return 20 * np.log10(ratio)
