"""docs/openapi.yaml describes the routes that there are, and the replies that they give."""

import json
from contextlib import closing
from functools import reduce

import pytest
from changing import SERVICE, TOKEN, free_udp_port, save
from harness import ROOT, wait_for
from history import announce, sink
from web import PIPELINES, camera, events, fetch, send, sources_of, tone

yaml = pytest.importorskip("yaml")
jsonschema = pytest.importorskip("jsonschema")

CONFIG = camera("a") + tone("hum") + PIPELINES


def strict(node, document):
    """With references followed, and no property allowed that is not described."""
    if isinstance(node, list):
        return [strict(each, document) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return strict(reduce(dict.__getitem__, node["$ref"].split("/")[1:], document), document)
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: strict(each, document) for key, each in node.items()}


@pytest.fixture(scope="module")
def spec():
    document = yaml.safe_load((ROOT / "docs" / "openapi.yaml").read_text(encoding="utf-8"))
    return strict(document, document)


@pytest.fixture(scope="module")
def operations(spec):
    return {
        f"{method.upper()} {path}": operation
        for path, item in spec["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }


@pytest.fixture
def ask(operations):
    def status_of(service, route, name="a", query="", **keywords):
        """Of a request whose reply is as described."""
        method, path = route.split()
        with closing(
            send(service, path.format(name=name, id=name) + query, method, **keywords)
        ) as reply:
            content = operations[route]["responses"][str(reply.status)]["content"]
            if schema := content[reply.headers.get_content_type()].get("schema"):
                jsonschema.Draft202012Validator(schema).validate(json.load(reply))
            return reply.status

    return status_of


def test_the_routes_are_those_described(penstock, operations):
    listed = fetch(penstock.start(CONFIG), "/nothing").text.splitlines()[1:]
    assert sorted(listed) == sorted(operations)
    manual = (ROOT / "docs" / "http.md").read_text(encoding="utf-8")
    assert [
        route for route in listed if f"`{route.format(name='NAME', id='ID')}`" not in manual
    ] == []


def test_access_is_as_described(penstock, operations, ask):
    def refusals(service, **keywords):
        statuses = {route: ask(service, route, **keywords) for route in operations}
        return {route: status for route, status in statuses.items() if status in (401, 403)}

    def those_without(*ways):
        guarded = {
            route: each["security"] for route, each in operations.items() if each["security"]
        }
        return [route for route, has in guarded.items() if not any(way in has for way in ways)]

    service = penstock.start(SERVICE + CONFIG)
    for host in (None, "site.example"):
        assert refusals(service, token="", host=host) == dict.fromkeys(those_without(), 401)
    cookie = fetch(service, "/v1/status", token=TOKEN).headers["Set-Cookie"].split(";")[0]
    assert refusals(service, cookie=cookie) == dict.fromkeys(those_without({"cookie": []}), 401)
    service.stop()

    service = penstock.start(CONFIG)
    changes = dict.fromkeys(those_without({}, {"readToken": []}), 403)
    assert refusals(service) == changes
    assert refusals(service, token="") == dict.fromkeys(those_without({}), 401) | changes
    assert refusals(service, host="site.example") == dict.fromkeys(those_without({}), 403)


def test_replies_are_as_described(penstock, spec, operations, ask):
    service = penstock.start(SERVICE + sink(pictures=True) + CONFIG)
    wait_for(lambda: sources_of(service, token=TOKEN)["a"]["processed"])
    counted = wait_for(lambda: fetch(service, "/v1/events?stage=count", token=TOKEN).json["events"])
    event = {"name": counted[0]["id"]}
    (penstock.folder / "a.mp4").write_bytes(b"video")
    announce(penstock, event["name"], penstock.folder / "a.mp4")
    uri = f"udp://127.0.0.1:{free_udp_port()}"
    sensor = {"type": "samples", "pipeline": "sound", "uri": uri, "format": "u8", "rate_hz": 100}
    added = {"name": "b", "body": json.dumps(sensor)}
    snapshot = "GET /v1/sources/{name}/snapshot.jpg"
    cases = [
        (200, "GET /metrics", {}),
        (200, "GET /healthz", {}),
        (200, "GET /readyz", {}),
        (200, "GET /", {}),
        (200, "GET /page/{name}", {"name": "app.js"}),
        (404, "GET /page/{name}", {"name": "../status.cpp"}),
        (200, "GET /v1/status", {}),
        (200, "GET /v1/records", {"query": "?pipeline=a&source=a&stage=a&skip_empty=true"}),
        (400, "GET /v1/records", {"query": "?every_s=3601"}),
        (200, snapshot, {"query": "?width=16&annotated=false"}),
        (400, snapshot, {"query": "?width=16385"}),
        (404, snapshot, {"name": "b"}),
        (200, "GET /v1/events", {"query": "?media=true&limit=5&order=asc&sink=past"}),
        (400, "GET /v1/events", {"query": "?limit=1001"}),
        (200, "GET /v1/events/{id}/picture.jpg", event),
        (404, "GET /v1/events/{id}/picture.jpg", {}),
        (200, "GET /v1/events/{id}/clip", event),
        (206, "GET /v1/events/{id}/clip", event | {"byte_range": "bytes=1-"}),
        (416, "GET /v1/events/{id}/clip", event | {"byte_range": "bytes=5-"}),
        (200, "GET /v1/counts", {}),
        (200, "GET /v1/counts", {"query": "?format=csv&every_s=31622400"}),
        (400, "GET /v1/counts", {"query": "?every_s=31622401"}),
        (200, "POST /v1/pipelines/{name}/pause", {"name": "yard"}),
        (503, snapshot, {}),
        (200, "POST /v1/pipelines/{name}/resume", {"name": "yard"}),
        (404, "POST /v1/pipelines/{name}/resume", {}),
        (201, "PUT /v1/sources/{name}", added),
        (200, "PUT /v1/sources/{name}", added),
        (400, "PUT /v1/sources/{name}", {"name": "b", "body": '{"colour": 1}'}),
        (409, "PUT /v1/sources/{name}", added | {"name": "a"}),
        (200, "DELETE /v1/sources/{name}", {"name": "b"}),
        (404, "DELETE /v1/sources/{name}", {"name": "b"}),
        (409, "DELETE /v1/sources/{name}", {}),
        (200, "POST /v1/reload", {}),
    ]
    for status, route, keywords in cases:
        assert ask(service, route, token=TOKEN, **keywords) == status, (route, keywords)
    assert {route for status, route, _ in cases if status == 200} == set(operations)

    for status, text in {
        400: "colour = 1\n",
        409: "service.pinned_memory_mb = 777\n",
        500: 'sinks.out = { type = "jsonl", path = "penstock.toml/records" }\n',
    }.items():
        save(penstock, SERVICE + text + CONFIG)
        assert ask(service, "POST /v1/reload", token=TOKEN) == status

    with send(service, "/v1/records", token=TOKEN) as response:
        _, record = next(events(response))
    jsonschema.Draft202012Validator(spec["components"]["schemas"]["Record"]).validate(record)
