"""For tests of the `python` stage."""

import textwrap
from pathlib import Path

from harness import ball, parse_records, select, source, toml
from tracks import frames, thing

RULE = {"file": "rule.py"}


def write_rule(penstock, process, init="pass", head=""):
    body = textwrap.indent(textwrap.dedent(process).strip(), " " * 8)
    text = f"{head}\nclass Stage:\n    def __init__(self, params):\n        {init}\n"
    (penstock.folder / "rule.py").write_text(f"{text}    def process(self, item):\n{body}\n")


def given(records, **fields):
    return [record["data"] for record in select(records, stage="python", **fields)]


def scene(count):
    return frames([[thing(100, 100)] * (seq % 3) for seq in range(count)])


def live(name="main", **keys):
    stages = toml([{"type": "python", **RULE, **keys}])
    return f"pipelines.{name}.stages = {stages}\n", source(
        name, launch=ball(live=True), pipeline=name
    )


def start_live(penstock, *parts):
    return penstock.start("".join(part[0] for part in parts) + "".join(part[1] for part in parts))


def so_far(service, **fields):
    return given(parse_records(service.output), **fields)


def is_gone(pid):
    try:
        return ") Z" in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True
