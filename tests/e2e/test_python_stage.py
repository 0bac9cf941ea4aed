"""The `python` stage: what it is given, what it gives, and what its faults cost."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, parse_records, select, source, toml, wait_for
from history import IDLE, answer, sink
from python_rules import RULE, given, is_gone, live, scene, so_far, start_live, write_rule
from signals import config_for, sensor, tone
from tracks import frames, replay, replay_config, thing

# Frames need NumPy, which the Python of these tests has.
WITH_FRAMES = {"frames": True} | ({"venv": sys.prefix} if sys.prefix != sys.base_prefix else {})


def test_it_gets_each_record_and_gives_none_one_or_many(penstock):
    process = """
        print("looking at", item.seq)
        found = [{"n": n, "of": [item.source, item.seq, item.pts, item.time, item.labels]}
                 for n, _ in enumerate(item.data["objects"])]
        return found if len(found) > 1 else found[0] if found else None"""
    write_rule(penstock, process)
    result = replay(penstock, scene(600), {"python": RULE}, labels={"site": 'Kü"che'}).ok()
    records = select(result.records, stage="python")
    assert [(r["seq"], r["data"]["n"]) for r in records] == [
        (s, n) for s in range(600) for n in range(s % 3)
    ]
    for record in records:
        assert record["data"]["of"] == [
            record[key] for key in ("source", "seq", "pts", "time", "labels")
        ]
    assert "looking at 599" in result.log


def test_each_source_has_its_own_instance_and_params(penstock):
    write_rule(
        penstock,
        "self.n += self.step\nreturn {'n': self.n}",
        "self.n, self.step = 0, params['by'][0]",
    )
    sources = {name: sensor(penstock.folder, name, np.arange(3 * 64), 100) for name in "ab"}
    sources["b"]["stages"] = {"python": {"params": {"by": [0.5]}}}
    stages = [{"type": "signal_stats"}, {"type": "python", **RULE, "params": {"by": [2]}}]
    records = penstock.run(config_for(sources, stages, block=64)).ok().records
    assert [[data["n"] for data in given(records, source=name)] for name in "ab"] == [
        [2, 4, 6],
        [0.5, 1, 1.5],
    ]


def test_its_records_serve_rules_conditions_and_the_history(penstock):
    write_rule(
        penstock,
        "n = len(item.data['objects'])\nreturn {'n': n, **({'event': 'pair'} if n == 2 else {})}",
    )
    stages = {"python": RULE, "trigger": {"rules": [{"name": "busy", "field": "n", "above": 1}]}}
    out = {"type": "jsonl", "inputs": ["main.*"], "where": {"data.event": "pair"}}
    alarms = {"type": "jsonl", "path": "alarms.jsonl", "inputs": ["main.trigger"]}
    sinks = sink() + f"sinks.out = {toml(out)}\nsinks.alarms = {toml(alarms)}\n"
    records = replay(penstock, scene(4), stages, sinks).ok().records
    assert [(r["seq"], r["data"]["event"]) for r in records] == [(2, "pair")]
    raised = parse_records((penstock.folder / "alarms.jsonl").read_text())
    assert [(r["seq"], r["data"]["event"]) for r in raised] == [(2, "start"), (3, "end")]
    stored = answer(penstock.start(sink() + IDLE), "/v1/events", {"stage": "python"})["events"]
    assert stored == records


def test_a_spectrum_keeps_its_time(penstock):
    write_rule(penstock, "return {'pts': item.pts}")
    sources = {"s": sensor(penstock.folder, "s", tone(50, 1000, 1), 1000)}
    stages = [{"type": "spectrum", "fft_size": 200}, {"type": "python", **RULE}]
    records = select(penstock.run(config_for(sources, stages)).ok().records, stage="python")
    assert (
        [r["pts"] for r in records]
        == [r["data"]["pts"] for r in records]
        == [n / 10 for n in range(9)]
    )


@pytest.mark.parametrize(
    "before",
    [[], [{"type": "preprocess", "color": "gray"}, {"type": "motion"}]],
    ids=["alone", "behind"],
)
def test_a_frame_is_upright_rgb(penstock, device, before):
    process = "f = item.frame\nreturn {'shape': f.shape, 'type': str(f.dtype), 'rgb': f[5, 5]}"
    write_rule(penstock, process)
    red = "videotestsrc pattern=red num-buffers=40 ! video/x-raw,format=NV12,width=160,height=120"
    stages = toml([*before, {"type": "python", **RULE, **WITH_FRAMES}])
    config = f"pipelines.main.stages = {stages}\n" + source("s", launch=red, rotate=90)
    found = given(penstock.run(config, device=device).ok().records)
    assert (
        found
        == [{"shape": [160, 120, 3], "type": "uint8", "rgb": pytest.approx([255, 0, 0], abs=2)}]
        * 40
    )


@pytest.mark.parametrize(("turn", "kind"), [(1, "float32"), (1j, "complex64")])
def test_samples_are_in_the_sources_units(penstock, device, turn, kind):
    write_rule(
        penstock,
        "return {'type': str(item.samples.dtype), 'rows': item.samples.real + item.samples.imag}",
    )
    values = np.arange(40).reshape(2, 20)
    sources = {"s": sensor(penstock.folder, "s", turn * values, 100, scale=[1, 0.5])}
    stages = [{"type": "signal_stats"}, {"type": "python", **RULE, **WITH_FRAMES}]
    found = given(penstock.run(config_for(sources, stages, block=16), device=device).ok().records)
    assert {data["type"] for data in found} == {kind}
    assert np.hstack([data["rows"] for data in found]).tolist() == (values * [[1], [0.5]]).tolist()


@pytest.mark.parametrize(
    ("fault", "cause", "tracebacks"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (rule.py, line 6)", 1),
        ("raise SystemExit", "SystemExit", 1),
        ("raise __import__('asyncio').CancelledError", "CancelledError", 1),
        ("return 7", "not a int", 0),
        ("return {'set': {1}}", "a record cannot hold a set", None),
        ("return {'deep': eval('[' * 40 + ']' * 40)}", "what process returned", 0),
    ],
)
def test_an_exception_costs_one_item(penstock, fault, cause, tracebacks):
    write_rule(
        penstock, f"if item.seq % 10 == 3: {fault}\nreturn {{'x': float('nan'), 'text': 'NaN'}}"
    )
    result = replay(penstock, scene(50), {"python": RULE})
    assert result.status == 1
    records = select(result.records, stage="python")
    assert [r["seq"] for r in records] == [seq for seq in range(50) if seq % 10 != 3]
    assert records[0]["data"] == {"x": None, "text": "NaN"}
    assert cause in result.log
    assert tracebacks in (None, result.log.count("Traceback"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("sum(range(10**15))", "longer than timeout_s"),
    ],
)
def test_python_starts_again_after_a_crash_or_a_hang(penstock, fault, cause):
    write_rule(penstock, f"if item.seq == 0: {fault}\nreturn {{}}", head="import os")
    service = start_live(penstock, live(timeout_s=1))
    service.wait_for_log(cause)
    wait_for(lambda: so_far(service))


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), 9)", "time.sleep(600)"])
def test_a_pool_of_processes_hides_no_fault_and_ends_with_it(penstock, fault):
    process = f"""
        print("helped by", self.pool.submit(os.getpid).result())
        if item.seq == 0: {fault}
        return {{}}"""
    head = "import os, time, concurrent.futures as futures, multiprocessing as many"
    init = "self.pool = futures.ProcessPoolExecutor(1, many.get_context('fork'))"
    write_rule(penstock, process, init, head)
    service = start_live(penstock, live(timeout_s=2))
    helper = service.wait_for_log(r"helped by (\d+)\n")[1]
    wait_for(lambda: so_far(service))
    wait_for(lambda: is_gone(helper))


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("class Stage:\n    def process(self item): pass", {}, "SyntaxError"),
        ("\nimport no_such_module", {}, "No module named 'no_such_module' (rule.py, line 2)"),
        ("class Rule: pass", {}, "needs a class Stage"),
        ("", {}, "cannot be read, or is empty"),
        ("x = 1", {"venv": "nowhere"}, "nowhere/bin/python3: No such file or directory"),
    ],
)
def test_validate_refuses_a_file_that_cannot_run(penstock, text, keys, cause):
    (penstock.folder / "rule.py").write_text(text)
    (penstock.folder / "in.jsonl").touch()
    result = penstock.call("validate", penstock.write(replay_config({"python": RULE | keys})))
    assert result.status == 2
    assert cause in result.log + result.out


def test_an_exception_leaves_the_other_records_of_a_block(penstock):
    rule = "class Stage:\n    def process(self, item): return {'x': 1 / (item.pts - 0.3)}"
    (penstock.folder / "rule.py").write_text(rule)
    sources = {"s": sensor(penstock.folder, "s", tone(50, 1000, 1), 1000)}
    result = penstock.run(
        config_for(sources, [{"type": "spectrum", "fft_size": 200}, {"type": "python", **RULE}])
    )
    assert result.status == 1
    assert [r["pts"] for r in select(result.records, stage="python")] == [
        n / 10 for n in range(9) if n != 3
    ]


def test_a_file_as_windows_saves_it(penstock):
    write_rule(penstock, "return {'text': 'Küche'}")
    path = penstock.folder / "rule.py"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert given(replay(penstock, scene(1), {"python": RULE}).ok().records) == [{"text": "Küche"}]


@pytest.mark.parametrize("by_key", [True, False])
def test_it_has_the_packages_of_a_virtual_environment_and_its_own_folder(penstock, by_key):
    venv = penstock.folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "installed.py").write_text("ANSWER = 6")
    (penstock.folder / "beside.py").write_text("ANSWER = 7")
    write_rule(
        penstock, "return {'n': installed.ANSWER * beside.ANSWER}", head="import beside, installed"
    )
    penstock.env["VIRTUAL_ENV"] = "/nowhere" if by_key else str(venv)
    keys = RULE | ({"venv": "venv"} if by_key else {})
    assert given(replay(penstock, scene(1), {"python": keys}).ok().records) == [{"n": 42}]


def test_it_does_not_get_a_bundles_libraries(penstock):
    write_rule(penstock, "return {'path': os.environ['LD_LIBRARY_PATH']}", head="import os")
    host = os.environ.get("LD_LIBRARY_PATH", "/host/lib")
    penstock.env |= {"LD_LIBRARY_PATH": f"/bundle/lib:{host}", "PENSTOCK_HOST_LIBRARY_PATH": host}
    assert given(replay(penstock, scene(1), {"python": RULE}).ok().records) == [{"path": host}]


def test_a_stuck_stage_holds_up_neither_another_pipeline_nor_the_stop(penstock):
    process = """
        if item.source == "stuck":
            print("stuck in", os.getpid())
            time.sleep(600)
        return {}"""
    write_rule(penstock, process, head="import os, time")
    service = start_live(penstock, live("stuck", timeout_s=900), live("free"))
    pid = service.wait_for_log(r"stuck in (\d+)")[1]
    before = len(so_far(service, source="free"))
    wait_for(lambda: len(so_far(service, source="free")) > before + 25)
    assert service.stop().status in (0, 1)
    wait_for(lambda: is_gone(pid))


def test_an_instance_is_deleted_when_its_source_ends(penstock):
    write_rule(penstock, "self.file.write('seen ')", "self.file = open(params['path'], 'w')")
    path = penstock.folder / "notes"
    replay(penstock, scene(3), {"python": RULE | {"params": {"path": str(path)}}}).ok()
    assert path.read_text() == "seen " * 3


def test_a_source_that_is_added_cannot_name_a_file(penstock):
    write_rule(penstock, "return {}")
    service = penstock.start('service.token = "a-long-enough-token"\n' + "".join(live()))
    for key in ("file", "venv"):
        table = {"type": "video", "uri": "rtsp://127.0.0.1:1/x"}
        body = json.dumps({**table, "stages": {"python": {key: "rule.py"}}})
        status, text = service.request("/v1/sources/new", "PUT", "a-long-enough-token", body)
        assert status in (400, 422)
        assert key in text


def test_the_manuals_rule(penstock):
    manual = (ROOT / "docs" / "python.md").read_text("utf-8")
    (penstock.folder / "crowd.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    (penstock.folder / "in.jsonl").write_text(
        "".join(f'{{"data": {{"objects": {[{}] * n}}}}}\n' for n in (2, 3, 4, 0, 5))
    )
    stage = re.search(r"```toml\n(.*?)```", manual, re.S)[1]
    records = (
        penstock.run('sources.s = { type = "records", uri = "in.jsonl" }\n' + stage).ok().records
    )
    assert [data["count"] for data in given(records)] == [3, 5]


def test_the_example_gives_one_event_for_each_approach(penstock):
    forklift = thing(800, 500, 200, 160, label="forklift")
    walk = [*range(300, 700, 10), *range(700, 300, -10)] * 2
    saved = frames([[forklift, thing(x, 540), thing(x, 100)] for x in walk])
    stages = {"track": {}, "python": {"file": str(ROOT / "examples" / "near" / "near.py")}}
    events = given(replay(penstock, saved, stages).ok().records)
    assert [(each["event"], each["box"]) for each in events] == [
        ("near", thing(620, 540)["box"])
    ] * 2
