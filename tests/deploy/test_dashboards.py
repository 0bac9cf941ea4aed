"""The dashboards against the models of Grafana's Foundation SDK. `scripts/check-deploy` runs it."""

import enum
import importlib
import itertools
import json
import types
import typing
from pathlib import Path

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

FOLDER = Path(__file__).parents[2] / "docker/grafana/dashboards"
FILES = sorted(FOLDER.glob("*.json"))
# The Prometheus data source reads these in an annotation. The SDK has only the keys that all share.
NOT_MODELLED = {"titleFormat", "textFormat"}


def assert_kept(written, read, path):
    """The SDK leaves out the keys that it does not know."""
    if isinstance(written, dict):
        for key in written.keys() - NOT_MODELLED:
            assert key in read, f"{path}.{key} is unknown"
            assert_kept(written[key], read[key], f"{path}.{key}")
    elif isinstance(written, list):
        for index, pair in enumerate(zip(written, read, strict=True)):
            assert_kept(*pair, f"{path}[{index}]")
    else:
        assert written == read, path


def fits(value, hint):
    """The SDK declares types and choices, and does not check them."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if isinstance(hint, enum.EnumType):
        return value in list(hint)
    if hint is float:
        return isinstance(value, int | float)
    if isinstance(value, dict) and hasattr(hint, "from_json"):
        value = hint.from_json(value)
    if not isinstance(value, origin or hint):
        return False
    if hasattr(value, "from_json") and not isinstance(value, enum.Enum):
        module = importlib.import_module(type(value).__module__)
        for name, inner in typing.get_type_hints(type(value), vars(module)).items():
            field = getattr(value, name)
            assert field is None or fits(field, inner), f"{type(value).__name__}.{name}: {field!r}"
    return True


def check(written):
    register_default_plugins()
    model = Dashboard.from_json(written)
    assert_kept(written, json.loads(JSONEncoder().encode(model)), written["uid"])
    assert fits(model, Dashboard)


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def dashboard(request):
    return json.loads(request.param.read_text())


def test_keys_types_and_choices_are_grafanas(dashboard):
    check(dashboard)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"fillOpacity"', '"opacity"'), ('"bottom"', '"below"'), ('"instant": true', '"instant": 1')],
)
def test_a_mistake_is_found(right, wrong):
    with pytest.raises(AssertionError):
        check(json.loads((FOLDER / "overview.json").read_text().replace(right, wrong)))


def test_panels_are_described_and_do_not_overlap(dashboard):
    panels = dashboard["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert all(panel["type"] == "row" or panel["description"] for panel in panels)
    cells = []
    for at in (panel["gridPos"] for panel in panels):
        assert at["x"] + at["w"] <= 24
        columns, rows = range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        cells += itertools.product(columns, rows)
    assert len(set(cells)) == len(cells)
