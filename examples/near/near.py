"""Raises an event when something comes near something else, such as a person near a forklift."""

import math
from typing import Any, Protocol

Table = dict[str, Any]


class Item(Protocol):
    data: Table
    pts: float


def distance(one: Table, other: Table) -> float:
    """From the feet of `one` to the foot of the other's box, in heights of `one`."""
    left, top, right, bottom = one["box"]
    x = (left + right) / 2
    nearest_x = min(max(x, other["box"][0]), other["box"][2])
    return math.hypot(x - nearest_x, bottom - other["box"][3]) / max(bottom - top, 1)


class Stage:
    def __init__(self, params: Table) -> None:
        self.who = params.get("who", "person")
        self.what = params.get("what", "forklift")
        self.within = params.get("within", 1.0)
        self.apart_s = params.get("apart_s", 3.0)
        self.last_near: dict[tuple[int, int], float] = {}

    def process(self, item: Item) -> list[Table]:
        # A pair gives one event, and another only once it has been apart for a while.
        self.last_near = {
            pair: pts for pair, pts in self.last_near.items() if item.pts - pts < self.apart_s
        }
        tracked = [each for each in item.data["objects"] if "track" in each]
        events = []
        for one in (each for each in tracked if each["label"] == self.who):
            for other in (each for each in tracked if each["label"] == self.what):
                if other is one or distance(one, other) > self.within:
                    continue
                pair = (one["track"], other["track"])
                if pair not in self.last_near:
                    own = {key: one[key] for key in ("label", "track", "box")}
                    events.append({"event": "near", **own, "other": other["track"]})
                self.last_near[pair] = item.pts
        return events
