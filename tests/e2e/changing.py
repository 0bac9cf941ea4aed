"""For tests that change a running service."""

import json
import socket
import urllib.error
import urllib.parse
import urllib.request

from harness import ball, seqs, source

TOKEN = "open-sesame"
SERVICE = f'service.token = "{TOKEN}"\n'


def camera(name, **keys):
    """Live, and blocking, so that a slow machine drops none of its frames."""
    return source(name, launch=ball(live=True, fps=25), overflow="block", **keys)


def sensor(name, uri, keys=""):
    return (
        f'\n[sources.{name}]\ntype = "samples"\nuri = "{uri}"\n'
        f'format = "u8"\nrate_hz = 1000\n{keys}\n'
    )


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def call(service, method, path, body=None, token=TOKEN):
    """Returns the status, and the reply as text."""
    if isinstance(body, dict):
        body = json.dumps(body)
    return service.request(urllib.parse.quote(path, errors="surrogateescape"), method, token, body)


def save(penstock, config):
    """In one step, as the service may look at any time."""
    draft = penstock.folder / "draft"
    draft.write_text(config, encoding="utf-8")
    draft.replace(penstock.folder / "penstock.toml")


def reload(penstock, service, config=None, expect=200):
    service.wait_for_log("metrics at")  # By then it has read the old file.
    if config is not None:
        save(penstock, config)
    status, reply = call(service, "POST", "/v1/reload")
    assert status == expect, reply
    return reply


def names(metrics):
    return sorted(labels["source"] for labels in metrics.labels("source_up"))


def flows(service, name):
    """Waits until more of the source's items have been processed."""
    seen = service.metrics(lambda m: name in names(m))("items_processed_total", source=name)
    service.metrics(lambda m: m("items_processed_total", source=name) > seen + 1)


def runs(records, name):
    """How often the source was started. None of those runs may have a hole."""
    order = seqs(records, source=name)
    assert all(now in (0, before + 1) for before, now in zip([-1, *order], order, strict=False))
    return order.count(0)
