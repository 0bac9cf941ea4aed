"""`validate` refuses the rules, conditions and field paths that no record can satisfy."""

import pytest
from changing import SERVICE, call, free_udp_port
from harness import toml
from tracks import frames, replay, thing

GRAY = {"type": "preprocess", "width": 64, "height": 48, "color": "gray"}
MOTION = [GRAY, {"type": "motion"}]
CAMERA = {"type": "video", "uri": "gate.mp4", "labels": {"site": "north"}}
SENSOR = {"type": "samples", "uri": "pump.raw", "format": "u8", "rate_hz": 8000}
NAMED = {**SENSOR, "channels": 2, "channel_names": ["x", "v1.2"]}
DOOR = {"name": "door", "from": [0, 0], "to": [1, 1]}


def zone(name):
    return {"name": name, "polygon": [[0, 0], [1, 0], [1, 1]]}


def band(name):
    return {"name": name, "low_hz": 100, "high_hz": 200}


def rules(field, **keys):
    return {"rules": [{"name": "alarm", "field": field, "above": 1, **keys}]}


def trigger(field, **keys):
    return {"type": "trigger", **rules(field, **keys)}


COUNT = [*MOTION, {"type": "track"}, {"type": "count", "lines": [DOOR], "zones": [zone("till")]}]
SPECTRUM = {"type": "spectrum", "bands": [band("hum"), band("2.4GHz")]}


def config(stages, more="", **sources):
    return f"sources = {toml(sources)}\npipelines.p.stages = {toml(stages)}\n{more}\n"


def complaints(penstock, text):
    """Each without the file's name."""
    result = penstock.call("validate", penstock.write(text))
    assert result.status == (2 if result.log else 0), result.log
    return [line.split(":", 1)[1] for line in result.log.splitlines()]


LACKS = "no record that it reads has "


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("channels.*.bands.hum", None),
        ("channels.v1.2.bands.2.4GHz", None),
        ("channels.1.peaks.4.hz", None),
        ("*", None),
        ("*.*.*.*.*", None),
        ("bin_hx", LACKS + '"bin_hx"; did you mean "bin_hz"?'),
        ("channels.*.bands.humm", LACKS + '"channels.*.bands.humm"; did you mean "hum"?'),
        (
            "channels.x.rms",
            LACKS
            + '"channels.x.rms"; "channels.x" has bands, held, name, non_finite, peaks, stuck',
        ),
        ("channels.y.non_finite", LACKS + '"channels.y"; "channels" has v1.2, x'),
        ("channels.2.non_finite", LACKS + '"channels.2"; "channels" has at most 2 elements'),
        (
            "channels.0.peaks.hz",
            LACKS + '"channels.0.peaks.hz"; "channels.0.peaks" is a list, so an index or * comes '
            "next",
        ),
        ("segments.count", LACKS + '"segments.count"'),
        ("channels.*.bands", '"channels.*.bands" is a table, not a number'),
        ("channels.0.name", '"channels.0.name" is text, not a number'),
    ],
)
def test_a_rule_needs_a_number(penstock, field, complaint):
    expected = [f"2: pipelines.p.stages[1].rules[0].field: {complaint}"] if complaint else []
    assert complaints(penstock, config([SPECTRUM, trigger(field)], a=NAMED)) == expected


@pytest.mark.parametrize(
    ("stages", "field", "name", "complaint"),
    [
        (COUNT, "occupancy", "till", None),
        ([*COUNT, {**trigger("occupancy"), "name": "first"}], "value", "till", None),
        (COUNT, "occupancy", "til", 'zone: "zone" is never "til"; did you mean "till"?'),
        (COUNT, "occupancy", "door", 'zone: "zone" is never "door"; it can be till'),
        (MOTION, "fraction", "till", f'zone: {LACKS}"zone"; they have damaged, fraction, '),
    ],
)
def test_a_rule_needs_its_zone(penstock, stages, field, name, complaint):
    found = complaints(penstock, config([*stages, trigger(field, zone=name)], a=CAMERA))
    assert [complaint in each for each in found] == ([True] if complaint else [])


def test_a_rule_is_kept_if_it_suits_one_of_its_sources(penstock):
    stages = [{"type": "spectrum"}, trigger("channels.x.bands.whine")]
    whines = {**NAMED, "stages": {"spectrum": {"bands": [band("whine")]}}}
    assert not complaints(penstock, config(stages, a=SENSOR, b=whines))
    assert not complaints(penstock, config(stages, a=SENSOR, b={**whines, "enabled": False}))
    assert complaints(penstock, config(stages, a=SENSOR, b=NAMED))
    # The one source that has the band does not have the rule.
    whines["stages"]["trigger"] = rules("segments")
    assert complaints(penstock, config(stages, a=NAMED, b=whines))


def test_sources_that_may_be_added_can_bring_names_but_not_fields(penstock):
    def with_token(*stages, source=SENSOR):
        return complaints(penstock, config(list(stages), SERVICE, a=source))

    assert not with_token(SPECTRUM, trigger("channels.v1.2.bands.whine"))
    assert not with_token(*COUNT, trigger("occupancy", zone="exit"), source=CAMERA)
    [complaint] = with_token(SPECTRUM, trigger("channels.x.bnads.hum"))
    assert complaint.endswith('"channels.x.bnads"; did you mean "bands"?')
    own = {**SENSOR, "stages": {"trigger": rules("channels.0.bands.whine")}}
    [complaint] = with_token(SPECTRUM, trigger("segments"), source=own)
    assert complaint.startswith("1: sources.a.stages.trigger.rules[0].field: ")


def test_a_rule_in_a_template_is_one_problem_or_none(penstock):
    stages = [*COUNT, trigger("occupancy")]
    shared = {**CAMERA, "stages": {"trigger": rules("occupancy", zone="exit")}}
    template, plain = f"templates.t = {toml(shared)}\n", {"template": "t"}
    assert complaints(penstock, config(stages, template, a=plain, b=plain)) == [
        '3: templates.t.stages.trigger.rules[0].zone: "zone" is never "exit"; it can be till'
    ]
    has_it = {**plain, "stages": {"count": {"zones": [zone("exit")]}}}
    assert not complaints(penstock, config(stages, template, a=plain, b=has_it))
    assert not complaints(penstock, config(stages, template + SERVICE, a=plain))


def test_an_added_source_answers_for_its_own_rules_only(penstock):
    stages = [SPECTRUM, trigger("channels.x.bands.whine")]
    service = penstock.start(SERVICE + f"pipelines.p.stages = {toml(stages)}")
    source = {**SENSOR, "uri": f"udp://127.0.0.1:{free_udp_port()}"}
    own = {**source, "stages": {"trigger": rules("channels.0.bands.humm")}}
    status, reply = call(service, "PUT", "/v1/sources/a", own)
    assert status == 400
    assert "sources.a.stages.trigger.rules[0].field" in reply
    assert call(service, "PUT", "/v1/sources/a", source)[0] == 201


def test_replayed_records_may_hold_anything(penstock):
    stages = [{"type": "track"}, trigger("objects.*.height_m", zone="any")]
    sink = 'sinks.s = { type = "jsonl", inputs = "p.track", where = { data.weather = "rain" } }'
    assert not complaints(penstock, config(stages, sink, a={"type": "records", "uri": "in.jsonl"}))


@pytest.mark.parametrize(
    ("where", "complaint"),
    [
        ('data.event = "leave", data.reason = "stopped", data.zone = "till"', None),
        ('data.event = "gap", stage = "health", pipeline = "p", labels.site = "north"', None),
        ('source = "clips/monday.mp4"', None),
        ('data.evnet = "enter"', f'data.evnet: {LACKS}"evnet"; did you mean "event"?'),
        ('data.event = "entr"', 'data.event: "event" is never "entr"; did you mean "enter"?'),
        (
            'data.event = "start"',
            'data.event: "event" is never "start"; it can be cross, enter, gap, leave',
        ),
        ('data.label = "person"', 'data.label: "label" is never "person"; it can be motion'),
        ('data.track = "7"', 'data.track: "track" is a number, not text'),
        (
            'data.event = "cross", data.zone = "till"',
            "data.zone: holds for no record that also meets data.event",
        ),
        (
            "data.fraction = 0",
            f'data.fraction: {LACKS}"fraction"; to read "p.motion", which has it, name it '
            "in inputs",
        ),
        (
            'source = "gaet"',
            'source: "source" is never "gaet" in what it reads; did you mean "gate"?',
        ),
        (
            'stage = "motion"',
            'stage: "stage" is never "motion" in what it reads; it can be count, health',
        ),
        (
            'labels.stie = "north"',
            'labels.stie: no source that it reads has the label "stie"; did you mean "site"?',
        ),
    ],
)
def test_where(penstock, where, complaint):
    sink = f'sinks.s = {{ type = "jsonl", where = {{ {where} }} }}'
    text = config(COUNT, sink, gate=CAMERA, clips={"type": "video", "uri": "*.mp4"})
    assert complaints(penstock, text) == ([f"3: sinks.s.where.{complaint}"] if complaint else [])


def test_where_knows_what_depends_on_the_rest_of_the_file(penstock):
    def with_where(where, more="", stages=MOTION, source=CAMERA):
        sink = f'sinks.s = {{ type = "jsonl", where = {{ {where} }} }}\n'
        return complaints(penstock, config(stages, sink + more, gate=source))

    assert not with_where('source = "dock", labels.floor = "2"', SERVICE)
    assert with_where('data.event = "clip"')
    assert not with_where('data.event = "clip"', 'sinks.c = { type = "clips", dir = "c" }')
    assert not with_where("data.stale = true")
    assert with_where("data.stale = false")[0].endswith("is true or absent, not false")
    # Unlike a field path, a condition takes no channel's name.
    [complaint] = with_where("data.channels.x.non_finite = 0", "", [SPECTRUM], NAMED)
    assert complaint.endswith('"channels" is a list, so an index or * comes next')


def test_each_of_a_sinks_fields_must_be_in_its_inputs(penstock):
    sink = {"type": "prometheus", "fields": ["value", "valeu", "channels.*.rms"]}
    stages = [{"type": "signal_stats"}, trigger("samples")]
    assert complaints(penstock, config(stages, f"sinks.s = {toml(sink)}", a=SENSOR)) == [
        f'3: sinks.s.fields[1]: {LACKS}"valeu"; did you mean "value"?',
        f'3: sinks.s.fields[2]: {LACKS}"channels"; to read "p.signal_stats", which has it, name it '
        "in inputs",
    ]


def test_another_mistake_brings_no_complaint_about_fields(penstock):
    bad_band = {**SENSOR, "stages": {"spectrum": {"bands": [{"name": "whine"}]}}}
    found = complaints(penstock, config([SPECTRUM, trigger("channels.0.bands.whine")], a=bad_band))
    assert found
    assert all(each.endswith("or low_order and high_order") for each in found)
    sink = 'sinks.s = { type = "jsonl", where = { data.fraction = 0 } }'
    assert len(complaints(penstock, config([GRAY, {"type": "moton"}], sink, a=CAMERA))) == 1


@pytest.mark.parametrize(
    ("key", "meant"), [("LOOP", "loop"), ("rotaet", "rotate"), ("stall", "stall_timeout_s")]
)
def test_only_a_near_name_is_offered(penstock, key, meant):
    assert complaints(penstock, config(MOTION, a={**CAMERA, key: 1, "zoom": 1})) == [
        f'1: sources.a.{key}: unknown key; did you mean "{meant}"?',
        "1: sources.a.zoom: unknown key",
    ]


def test_conditions_on_any_object_are_met_by_one(penstock):
    bare = {"helmet": {"label": "none", "score": 1}}
    scene = [
        [thing(100, 100), thing(500, 500, label="dog", attributes=bare)],
        [thing(100, 100, attributes=bare)],
    ]
    where = '"data.objects.*.label" = "person", "data.objects.*.attributes.helmet.label" = "none"'
    sink = f'sinks.out = {{type = "jsonl", where = {{{where}}}}}\n'
    result = replay(penstock, frames(scene), {"track": {}}, sink).ok()
    assert [record["seq"] for record in result.records] == [1]
