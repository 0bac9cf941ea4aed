"""Makes records of objects whose paths are known, replays them, and scores tracks."""

import json
from dataclasses import dataclass

import numpy as np
from harness import select, toml
from scipy.optimize import linear_sum_assignment


def thing(x, y, width=40, height=80, **fields):
    """An object, by its centre."""
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return {"box": box, "label": "person", "score": 0.9, **fields}


def frames(objects_by_frame, fps=10, first=0, size=(1000, 1000), **data):
    """Records as `detect` gives them, from the frame `first` on."""
    return [
        {
            "source": "gate",
            "stage": "detect",
            "seq": seq,
            "pts": seq / fps,
            "data": {"width": size[0], "height": size[1], "objects": objects, **data},
        }
        for seq, objects in enumerate(objects_by_frame, first)
    ]


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def replay_config(stages, **keys):
    """Replays in.jsonl into `stages`, which are parameters by type."""
    source = toml({"type": "records", "uri": "in.jsonl", **keys})
    tables = toml([{"type": name, **params} for name, params in stages.items()])
    return f"sources.saved = {source}\npipelines.main.stages = {tables}\n"


def replay(penstock, records, stages, more="", **keys):
    (penstock.folder / "in.jsonl").write_text(lines_of(records))
    return penstock.run(replay_config(stages, **keys) + more)


def tracked(penstock, records, **params):
    """For each frame, its boxes by track."""
    given = select(replay(penstock, records, {"track": params}).ok().records, stage="track")
    return [{o["track"]: o["box"] for o in record["data"]["objects"]} for record in given]


def shared(a, b):
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


def overlap(a, b):
    both = shared(a, b)
    return both / (shared(a, a) + shared(b, b) - both)


@dataclass
class Score:
    truths: int = 0
    misses: int = 0
    false_positives: int = 0
    switches: int = 0

    @property
    def mota(self):
        return 100 * (1 - (self.misses + self.false_positives + self.switches) / self.truths)


def clear_mot(truth, found):
    """CLEAR MOT at an overlap of 0.5. Both are, for each frame, boxes by identity."""
    score = Score()
    last = {}
    for real, given in zip(truth, found, strict=True):
        pairs = {}
        for who, box in real.items():
            track = last.get(who)
            if track in given and track not in pairs.values() and overlap(box, given[track]) >= 0.5:
                pairs[who] = track
        rows = [who for who in real if who not in pairs]
        columns = [track for track in given if track not in pairs.values()]
        fit = np.array([overlap(real[who], given[track]) for who in rows for track in columns])
        fit = fit.reshape(len(rows), len(columns))
        # The most pairs, and among those the closest.
        worth = np.where(fit >= 0.5, len(rows) + fit, 0)
        for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
            if worth[row, column] > 0:
                score.switches += last.get(rows[row], columns[column]) != columns[column]
                pairs[rows[row]] = columns[column]
        last |= pairs
        score.truths += len(real)
        score.misses += len(real) - len(pairs)
        score.false_positives += len(given) - len(pairs)
    return score


def detect(box, nearer, random):
    """What a detector makes of a box that the `nearer` ones may hide: an object, or None."""
    cover = max(nearer, key=lambda other: shared(box, other), default=None)
    hidden = shared(box, cover) / shared(box, box) if cover else 0
    if random.random() < 0.05 + hidden**2:
        return None
    x1, y1, x2, y2 = box
    if random.random() < hidden:
        parts = [
            [x1, y1, cover[0], y2],
            [cover[2], y1, x2, y2],
            [x1, y1, x2, cover[1]],
            [x1, y1, x2, (y1 + y2) / 2],
        ]
        x1, y1, x2, y2 = max(parts, key=lambda part: shared(part, box))
    edges = [x1, y1, x2, y2] + random.normal(0, 0.05, 4) * np.tile([x2 - x1, y2 - y1], 2)
    score = np.clip(random.normal(0.85 - 0.6 * hidden, 0.15), 0.25, 1)
    return {"box": edges.tolist(), "label": "person", "score": score}


def crowd(fps, size=50, speed=1.5, in_view=8, seconds=30, seed=0):
    """Walkers who cross a square picture both ways on curved paths, and hide each other.

    `speed` is in sizes a second, and a size is a twentieth of the picture. The detector also
    invents an object in every other frame. Returns the truth and the records.
    """
    random = np.random.default_rng(seed)
    side = 20 * size
    crossing_s = 20 / speed
    count = round(in_view * (seconds + crossing_s) / crossing_s)
    start_s = random.uniform(-crossing_s, seconds, count)
    velocity = random.choice([-1, 1], count) * random.uniform(0.7, 1.3, count) * speed * size
    lane = random.uniform(0.4, 0.6, count) * side
    phase = random.uniform(0, 2 * np.pi, count)
    shape = random.uniform(0.8, 1.2, (count, 1)) * [0.65 * size, 1.55 * size]
    truth, seen = [], []
    for frame in range(round(seconds * fps)):
        age_s = frame / fps - start_s
        xs = np.where(velocity > 0, 0, side) + velocity * age_s
        ys = lane + size * np.sin(0.7 * age_s + phase)
        # They come nearer or go away, by a third over the picture.
        shapes = shape * np.exp((xs / side - 0.5) / 3)[:, None]
        present = np.flatnonzero((xs >= 0) & (xs <= side))
        truth.append(
            {who: thing(xs[who], ys[who], *shapes[who].tolist())["box"] for who in present}
        )
        boxes = sorted(truth[-1].values(), key=lambda box: -box[3])
        objects = [detect(box, boxes[:index], random) for index, box in enumerate(boxes)]
        if random.random() < 0.5:
            place = random.uniform(0, side, 2)
            objects.append(thing(*place, *shape[0], score=random.uniform(0.25, 0.75)))
        seen.append([each for each in objects if each])
    return truth, frames(seen, fps, size=(side, side))


def read_mot(path):
    """A MOTChallenge file: for each frame, its rows as identity, box and score."""
    rows = np.loadtxt(path, delimiter=",")
    by_frame = [[] for _ in range(int(rows[:, 0].max()))]
    for frame, who, left, top, width, height, score in rows[:, :7].tolist():
        by_frame[int(frame) - 1].append((int(who), [left, top, left + width, top + height], score))
    return by_frame
