"""Records a second through a trivial `python` stage, and through `trigger` in its place.

Usage: python_stage.py [RECORDS]. One source replays them from a file. Each rate is the best of
three runs, with start-up included.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("PENSTOCK_BIN", Path(__file__).parents[2] / "build" / "penstock")
RULE = """
class Stage:
    def __init__(self, params): pass
    def process(self, item): return {"n": len(item.data["objects"])}
"""
STAGES = {
    "python": '{ type = "python", file = "rule.py" }',
    "trigger": '{ type = "trigger", rules = [{ name = "r", field = "width", above = 0 }] }',
}
CONFIG = """
sources.saved = {{ type = "records", uri = "in.jsonl" }}
pipelines.main.stages = [{}]
sinks.out.type = "jsonl"
"""


def rate(folder, name, count):
    (folder / "run.toml").write_text(CONFIG.format(STAGES[name]))
    command = [BINARY, "run", folder / "run.toml", "--listen", "", "--device", "cpu"]
    began = time.monotonic()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    seconds = time.monotonic() - began
    assert name != "python" or output.count(b'"stage":"python"') == count
    return count / seconds


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
    thing = {"box": [10, 20, 50, 100], "label": "person", "score": 0.9}
    data = {"width": 1920, "height": 1080, "objects": [thing]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rule.py").write_text(RULE)
        lines = (json.dumps({"seq": n, "pts": n / 25, "data": data}) + "\n" for n in range(count))
        (folder / "in.jsonl").write_text("".join(lines))
        for stage in STAGES:
            print(f"{stage}: {max(rate(folder, stage, count) for _ in range(3)):,.0f} records/s")


if __name__ == "__main__":
    main()
