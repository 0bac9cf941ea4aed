"""Edits of a `python` stage's file, and of the stages around it, while sources run."""

import pytest
from changing import SERVICE, reload
from harness import ball, select, source, toml, wait_for, write_clip
from python_rules import RULE, is_gone, live, so_far, start_live, write_rule


def test_an_edit_is_taken_up_and_a_bad_one_is_not(penstock):
    def edit(version):
        write_rule(
            penstock, f"return {{'version': {version}, 'pid': os.getpid()}}", head="import os"
        )

    edit(1)
    service = start_live(penstock, live())
    first = wait_for(lambda: so_far(service))[0]
    edit("(")
    service.wait_for_log("SyntaxError")
    edit(2)
    wait_for(lambda: so_far(service)[-1]["version"] == 2)
    wait_for(lambda: is_gone(first["pid"]))
    records = service.stop().ok().records
    assert [
        r["data"]["state"] for r in select(records, stage="health") if "state" in r["data"]
    ] == ["up", "ended"]


def test_no_frame_waits_for_imports_at_the_start_or_behind_an_edit(penstock):
    def edit(version):
        head = "import time\ntime.sleep(2)\nprint('imported')"
        write_rule(penstock, f"return {{'version': {version}}}", head=head)

    edit(1)
    service = start_live(penstock, live())
    wait_for(lambda: so_far(service))
    edit(2)
    wait_for(lambda: so_far(service)[-1]["version"] == 2)
    assert service.stop().ok().log.count("imported") == 2


@pytest.mark.parametrize("edits", [["gray", "rgb"], ["gray", "rgb", "gray"]])
def test_a_file_behind_a_slow_stage_takes_an_edit_late_and_repeats_nothing(penstock, edits):
    process = """
        print("holding")
        while not os.path.exists(self.signal): time.sleep(0.01)
        return {"colors": len(item.data["mean"])}"""
    write_rule(penstock, process, "self.signal = params['signal']", "import os, time")
    signal = penstock.folder / "go"
    write_clip(penstock.folder / "film.y4m", frames=400)

    def config(color):
        rule = {"type": "python", **RULE, "params": {"signal": str(signal)}, "timeout_s": 900}
        stages = [{"type": "preprocess", "color": color}, {"type": "image_stats"}, rule]
        return f"{SERVICE}pipelines.main.stages = {toml(stages)}\n" + source("s", uri="film.y4m")

    service = penstock.start(config(edits[0]))
    service.wait_for_log("holding")
    for color in edits[1:]:
        reload(penstock, service, config(color))
    service.wait_for_log("takes the change once")
    signal.touch()
    records = select(service.wait().ok().records, stage="python")
    assert [record["seq"] for record in records] == list(range(400))
    assert records[-1]["data"]["colors"] == (3 if edits[-1] == "rgb" else 1)


def test_an_edit_of_another_stage_keeps_the_instance(penstock):
    write_rule(
        penstock,
        "self.n += 1\nreturn {'n': self.n, 'colors': len(item.data['mean']), 'pid': os.getpid()}",
        "self.n = 0",
        "import os",
    )

    def config(color):
        stages = [
            {"type": "preprocess", "color": color},
            {"type": "image_stats"},
            {"type": "python", **RULE},
        ]
        return f"pipelines.main.stages = {toml(stages)}\n" + source("s", launch=ball(live=True))

    service = penstock.start(config("gray"))
    wait_for(lambda: so_far(service))
    penstock.write(config("rgb"))
    wait_for(lambda: so_far(service)[-1]["colors"] == 3)
    counts = [data["n"] for data in so_far(service)]
    assert counts == list(range(1, len(counts) + 1))
    penstock.write(config("rgb") + source("later", launch=ball(live=True)))
    later = wait_for(lambda: so_far(service, source="later"))
    assert later[0]["pid"] == so_far(service)[0]["pid"]
