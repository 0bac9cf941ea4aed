"""What a valid configuration means, as the records show it."""

import json

import pytest
from harness import ball, motion, parse_records, select, seqs, source, write_clip


def pipelines_and_stages(records):
    return {f"{record['pipeline']}.{record['stage']}" for record in records}


@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["plain", "bom-crlf"],
)
def test_a_file_as_editors_save_it(penstock, save):
    penstock.folder /= "Mes caméras [2026] *"
    write_clip(penstock.folder / "día 1" / "50% off #1.y4m")
    config = f"""# Küche
[sources."Küche 北"]
type = "video"
uri = "día 1/50% off #1.y4m"
labels = {{ site = "Zürich" }}
[sources.glob]
type = "video"
uri = "día ?/*.y4m"
[sources.ball]
type = "video"
launch = '''
{ball(3)}
'''
[sinks.out]
type = "jsonl"
path = "my records.jsonl"
{motion('"大门"')}"""
    assert penstock.run(save(config)).ok().out == ""
    records = parse_records((penstock.folder / "my records.jsonl").read_text(encoding="utf-8"))
    assert seqs(records, source="Küche 北", labels={"site": "Zürich"}) == list(range(10))
    assert seqs(records, source="glob/día 1/50% off #1.y4m") == list(range(10))
    assert seqs(records, source="ball", pipeline="大门") == [0, 1, 2]


def test_live_files_must_all_be_open_at_once(penstock):
    for name in "ab":
        write_clip(penstock.folder / f"{name}.y4m")
    result = penstock.run(source("all", uri="*.y4m", live=True, max_open=1) + motion())
    assert result.status == 1
    assert "with live no file ends, so max_open must be at least 2" in result.log


def test_variables_are_replaced_once_and_after_parsing(penstock):
    penstock.env["SITE"] = 'a "quote"\n${AGAIN}'
    config = source("a", launch=ball(1)) + 'labels.x = "${SITE}, $${SITE}, $5"  # ${UNSET}'
    record = penstock.run(config + motion()).ok().records[0]
    assert record["labels"] == {"x": 'a "quote"\n${AGAIN}, ${SITE}, $5'}


def test_templates_merge_and_the_source_wins(penstock):
    write_clip(penstock.folder / "clip.y4m")
    config = """
[templates.base]
type = "video"
uri = "clip.y4m"
labels = { site = "north", kind = "dome" }
[templates.blind]
template = "base"
stages.motion = { threshold = 254, history_s = 2 }
[sources.a]
template = "blind"
labels = { site = "south" }
[sources.b]
template = "blind"
stages.motion.threshold = 15
[sources.off]
template = "base"
enabled = false
"""
    records = select(penstock.run(config + motion()).ok().records, stage="motion")
    assert {record["source"]: record["labels"] for record in records} == {
        "a": {"site": "south", "kind": "dome"},
        "b": {"site": "north", "kind": "dome"},
    }
    assert {record["source"] for record in records if record["data"]["objects"]} == {"b"}


@pytest.mark.parametrize(
    "written",
    ["2026-03-01T10:30:00.25+01:00", "2026-03-01 09:30:00.250", '"2026-03-01T09:30:00.25Z"'],
)
def test_dates_and_times(penstock, written):
    write_clip(penstock.folder / "clip.y4m", frames=1)
    result = penstock.run(source("a", uri="clip.y4m") + f"start_time = {written}" + motion()).ok()
    assert select(result.records, stage="motion")[0]["time"] == "2026-03-01T09:30:00.250000Z"
    assert select(result.records, stage="health")[-2]["time"] == "2026-03-01T09:30:00.250000Z"


def test_sinks_choose_their_records(penstock):
    write_clip(penstock.folder / "clip.y4m")
    sinks = {
        "default": "",
        "glob": 'inputs = ["a.*"]',
        "across": 'inputs = ["*.motion", "b.health"]',
        "objects": "skip_empty = true",
        "ended": 'where = { "data.state" = "ended", source = "y" }',
        "dotted": 'where = { data.width = 160, labels.site = "north", stage = "motion" }',
    }
    config = (
        source("x", uri="clip.y4m", pipeline="a")
        + 'labels.site = "north"'
        + source("y", uri="clip.y4m", pipeline="b")
        + source("z", uri="clip.y4m", pipeline="bare")
        + "[pipelines.bare]"
        + motion("b")
        + motion("a")
        + '[[pipelines.a.stages]]\ntype = "image_stats"\ninputs = ["preprocess"]\n'
    )
    for name, keys in sinks.items():
        config += f'[sinks.{name}]\ntype = "jsonl"\npath = "{name}.jsonl"\n{keys}\n'
    penstock.run(config).ok()
    got = {name: parse_records((penstock.folder / f"{name}.jsonl").read_text()) for name in sinks}

    everything = got["default"]
    assert pipelines_and_stages(everything) == {
        *("a.motion", "a.image_stats", "b.motion"),
        *("a.health", "b.health", "bare.health"),
    }
    assert pipelines_and_stages(got["glob"]) == {"a.motion", "a.image_stats"}
    assert pipelines_and_stages(got["across"]) == {"a.motion", "b.motion", "b.health"}
    with_objects = {r["id"] for r in everything if r["data"].get("objects") != []}
    assert {r["id"] for r in got["objects"]} == with_objects
    assert len(with_objects) < len(everything)
    assert [(r["source"], r["data"]["state"]) for r in got["ended"]] == [("y", "ended")]
    assert got["dotted"] == select(everything, source="x", stage="motion")


@pytest.mark.parametrize(
    ("uri", "path", "is_refused"),
    [
        ("day.jsonl", "{source}.jsonl", True),
        ("day.jsonl", "out/{source}.jsonl", False),
        ("*.jsonl", "new.jsonl", True),
        ("*.jsonl", "{source}.jsonl", False),
        ("*.jsonl", ".new.jsonl", False),
        ("*.jsonl", "out/new.jsonl", False),
        ("**", "out/of/sight", True),
        ("**/*.jsonl", "../new.jsonl", False),
        ("out/*.jsonl", "./out/new.jsonl", True),
    ],
)
def test_no_sink_writes_where_a_source_reads(penstock, uri, path, is_refused):
    (penstock.folder / "day.jsonl").write_text("{}\n")
    config = f"""
sources.day = {{ type = "records", uri = "{uri}" }}
sinks.out = {{ type = "jsonl", path = "{path}" }}
pipelines.p.stages = [{{ type = "track" }}]
"""
    result = penstock.call("validate", penstock.write(config))
    complaint = ":3: sinks.out.path: is the file that sources.day reads\n"
    assert (result.status, result.log.endswith(complaint)) == (2 * is_refused, is_refused)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_name_cannot_forge_a_log_line(penstock, log_format):
    config = f'[service]\nlog_format = "{log_format}"\nlog_level = "error"'
    result = penstock.run(config + source('a"\nforged {} \x1b[2J', uri="none.mp4") + motion())
    failure, summary = result.log.splitlines()
    if log_format == "json":
        failure = json.loads(failure)
        assert (list(failure), failure["level"]) == (["time", "level", "message"], "error")
        failure = failure["message"]
    assert r'source "a\"\\x0aforged {} \\x1b[2J": failed: ' in failure
    assert "done: 1 source, 1 failed" in summary
