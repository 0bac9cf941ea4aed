"""Detectors with the inputs, outputs and metadata that exporters write, and with known answers.

Each gives its objects only for the picture that the real one needs, made from a frame of `COLOR`.
"""

import json
from dataclasses import dataclass, field

import numpy as np
from onnx_models import Graph, onnx

FRAME = (480, 270)
COLOR = np.array([200, 120, 40])
NAMES = ["van", "deer", "crate", "sign"]
# Corners in the frame, class and score. The last two overlap, though they are two things.
OBJECTS = [
    ([30, 40, 150, 220], 3, 0.9),
    ([240, 30, 440, 130], 0, 0.8),
    ([200, 150, 300, 250], 1, 0.7),
    ([220, 150, 320, 250], 1, 0.6),
]
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


@dataclass
class Diet:
    width: int = 320
    height: int = 256
    fit: str = "letterbox"
    scale: float = 1 / 255
    bgr: bool = False
    mean: list = field(default_factory=lambda: [0, 0, 0])
    std: list = field(default_factory=lambda: [1, 1, 1])

    def place(self, points):
        """From the frame to the picture."""
        size = np.array([self.width, self.height])
        scale = size / FRAME if self.fit == "stretch" else min(size / FRAME)
        offset = (size - scale * np.array(FRAME)) // 2 if self.fit == "letterbox" else 0
        return (np.reshape(points, (-1, 2)) * scale + offset).reshape(np.shape(points))

    def probes(self):
        """The first, the middle and the last row of the picture, by channel."""
        inside = COLOR[::-1] if self.bgr else COLOR
        padded = {"stretch": [], "corner": [2], "letterbox": [0, 2]}[self.fit]
        levels = np.array([[114] * 3 if row in padded else inside for row in range(3)])
        return ((levels * self.scale - self.mean) / self.std).T.astype("f4")

    def corners(self):
        return self.place(np.array([box for box, _, _ in OBJECTS], float))

    def centred(self):
        corners = self.corners()
        return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])

    def fractions(self, boxes):
        return boxes / ([self.width, self.height] * 2)


class Model(Graph):
    def __init__(self, diet, batch="B", dtype="f4", is_sized=True, traced_for=None):
        size = (diet.height, diet.width) if is_sized else ("H", "W")
        super().__init__((batch, 3, *size), dtype)
        rows = self.Gather(self.cast("x"), [0, diet.height // 2, diet.height - 1], axis=2)
        miss = self.Abs(self.Sub(self.Gather(rows, diet.width - 1, axis=3), diet.probes()))
        slack = 4 * diet.scale / min(diet.std)
        self.is_fed = self.cast(self.Less(self.ReduceMax(miss, axes=[1, 2], keepdims=0), slack))
        if traced_for:
            place = self.CumSum(self.Add(self.Mul(self.is_fed, 0.0), 1.0), 0)
            self.is_fed = self.Mul(self.is_fed, self.cast(self.Less(place, traced_for + 0.5)))

    def giving(self, values, otherwise=0.0):
        values = np.array(values, "f4")
        is_fed = self.Reshape(self.is_fed, [-1] + [1] * values.ndim)
        return self.Add(self.Mul(is_fed, values - np.float32(otherwise)), otherwise)


CLASSES = np.array([[label] for _, label, _ in OBJECTS])
BEST = np.array([[score] for _, _, score in OBJECTS])


def scores(columns=4):
    return np.where(np.arange(columns) == CLASSES, BEST, 1e-4)


def logits(columns=4):
    return np.log(scores(columns) / (1 - scores(columns)))


def padded(rows, count, value=0):
    return np.vstack([rows, np.full((count - len(rows), np.shape(rows)[1]), value)])


def keypoints_of(box, size=3):
    x1, y1, x2, y2 = box
    return [[x1, y1, 0.9][:size], [x2, y1 + 10, 0.6][:size], [x1 + 20, y2, 0.3][:size]]


def mask_of(box):
    """The box without its upper right quarter."""
    x1, y1, x2, y2 = box
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return [[x1, y1], [x, y1], [x, y], [x2, y], [x2, y2], [x1, y2]]


def details(diet, task, keypoint_size=3):
    """The columns behind each object's class, and any further output."""
    if task == "pose":
        points = np.array([keypoints_of(box, keypoint_size) for box, _, _ in OBJECTS], float)
        points[..., :2] = diet.place(points[..., :2])
        return points.reshape(len(OBJECTS), -1), {}
    if task != "segment":
        return np.zeros((len(OBJECTS), 0)), {}
    y, x = np.mgrid[: diet.height // 4, : diet.width // 4] * 4 + 2
    # The planes reach past the boxes, as real ones do.
    planes = [np.where((x < cx) | (y > cy), 1, -1) for cx, cy, _, _ in diet.centred()]
    return np.eye(len(OBJECTS)), {"output1": planes}


def ultralytics_metadata(diet, task="detect", names=NAMES, **more):
    return {
        "description": "Ultralytics YOLO11s model trained on yard.yaml",
        "version": "8.3.90",
        "task": task,
        "batch": 1,
        "imgsz": [diet.height, diet.width],
        "names": dict(enumerate(names)),
        **more,
    }


def ultralytics(path, task="detect", rows=False, keypoint_size=3, batch=None, dtype="f4"):
    diet = Diet()
    model = Model(diet, dtype=dtype, is_sized=False, traced_for=batch)
    more, others = details(diet, task, keypoint_size)
    if rows:
        output = padded(np.hstack([diet.corners(), BEST, CLASSES, more]), 300)
    else:
        output = padded(np.hstack([diet.centred(), scores(), more]), 1680).T
    said = {"kpt_shape": [3, keypoint_size]} if task == "pose" else {}
    if batch:
        said |= {"batch": batch, "args": {"batch": batch, "dynamic": True, "nms": True}}
    outputs = {name: model.giving(each) for name, each in {"output0": output, **others}.items()}
    return model.save(path, metadata=ultralytics_metadata(diet, task, **said), **outputs)


def turned(path, boxes, rows):
    """From centre, size, angle, class and score in the frame."""
    diet, boxes = Diet(), np.array(boxes, float)
    model = Model(diet)
    placed = np.hstack([diet.place(boxes[:, :2]), boxes[:, 2:4] * diet.width / FRAME[0]])
    if rows:
        output = padded(np.hstack([placed, boxes[:, [6, 5, 4]]]), 300)
    else:
        by_class = np.where(np.arange(4) == boxes[:, [5]], boxes[:, [6]], 0)
        output = padded(np.hstack([placed, by_class, boxes[:, [4]]]), 1680).T
    said = ultralytics_metadata(diet, "obb")
    return model.save(path, metadata=said, output0=model.giving(output))


def ultralytics_rt_detr(path, rows, names=NAMES, **said):
    diet = Diet(fit="stretch")
    model = Model(diet, batch=1)
    rest = [BEST, CLASSES % len(names)] if rows else [scores()[:, : len(names)]]
    output = padded(np.hstack([diet.fractions(diet.centred()), *rest]), 300)
    said = {"description": "Ultralytics rtdetr-x model trained on yolo_set.yaml", **said}
    metadata = ultralytics_metadata(diet, names=names, **said)
    model.save(path, metadata=metadata, output0=model.giving(output))
    saved = onnx.load(str(path))
    declared = onnx.helper.make_tensor_value_info("output0", 1, [1, *output.shape])
    saved.graph.output[0].CopyFrom(declared)
    onnx.save(saved, str(path))
    return str(path)


def yolov5(path, task="detect"):
    diet = Diet()
    model = Model(diet, batch=2)
    more, others = details(diet, task)
    output = padded(np.hstack([diet.centred(), 0 * BEST + 0.95, scores() / 0.95, more]), 5040)
    outputs = {name: model.giving(each) for name, each in {"output0": output, **others}.items()}
    return model.save(path, **outputs)


def yolox(path, is_decoded=False):
    diet = Diet(fit="corner", scale=1, bgr=True)
    model = Model(diet)
    cells = [
        (x, y, side)
        for side in (8, 16, 32)
        for y in range(diet.height // side)
        for x in range(diet.width // side)
    ]
    output = np.zeros((len(cells), 9))
    for (x, y, width, height), side, by_class in zip(
        diet.centred(), (32, 16, 8, 8), scores(), strict=True
    ):
        box = [x / side % 1, y / side % 1, np.log(width / side), np.log(height / side)]
        output[cells.index((x // side, y // side, side))] = [*box, 0.95, *by_class / 0.95]
    if not is_decoded:
        return model.save(path, output=model.giving(output))
    cells = np.array(cells)
    boxes = np.hstack([output[:, :2] + cells[:, :2], np.exp(output[:, 2:4])]) * cells[:, 2:]
    output[:, :4] = 0
    whole = model.Add(model.giving(output), np.pad(boxes, ((0, 0), (0, 5))).astype("f4"))
    return model.save(path, output=whole)


def yolo_nas(path, is_whole=True):
    diet = Diet(scale=1 if is_whole else 1 / 255)
    model = Model(diet, batch=1, dtype="u1" if is_whole else "f4")
    boxes = model.giving(padded(diet.corners(), 100, -1))
    if not is_whole:
        return model.save(path, a=boxes, b=model.giving(padded(scores(), 100)))
    return model.save(
        path,
        num_predictions=model.giving([4]),
        pred_boxes=boxes,
        pred_scores=model.giving(padded(BEST, 100, -1)[:, 0]),
        pred_classes=model.giving(padded(CLASSES, 100, -1)[:, 0]),
    )


def with_sizes(path):
    diet = Diet(fit="stretch")
    model = Model(diet)
    model.add_input("orig_target_sizes", ("B", 2), "i8")
    sizes = model.Unsqueeze(model.cast(model.Tile("orig_target_sizes", [1, 2])), [1])
    boxes = model.Mul(model.giving(diet.fractions(diet.corners())), sizes)
    labels, best = model.giving(CLASSES[:, 0]), model.giving(BEST[:, 0])
    return model.save(path, labels=labels, boxes=boxes, scores=best)


def transformers_rt_detr(path):
    diet = Diet(640, 640, "stretch")
    model = Model(diet, is_sized=False)
    boxes = model.giving(diet.fractions(diet.centred()))
    return model.save(path, logits=model.giving(logits(), -9.0), pred_boxes=boxes)


def rf_detr(path, says=False):
    diet = Diet(fit="stretch", **({"mean": [0.5] * 3, "std": [0.25] * 3} if says else IMAGENET))
    model = Model(diet)
    said = {"means": diet.mean, "stds": diet.std, "class_id_to_name": dict(enumerate(NAMES))}
    return model.save(
        path,
        metadata={"rfdetr_inference": json.dumps(said)} if says else {},
        dets=model.giving(diet.fractions(diet.centred())),
        labels=model.giving(np.hstack([logits(), 0 * BEST + 5]), -9.0),
    )


def detr(path, mask=None):
    diet = Diet(1333, 750, "stretch", **IMAGENET)
    model = Model(diet, is_sized=False)
    if mask:
        model.add_input("pixel_mask", ("B", *mask), "i8")
        marked = model.ReduceMin(model.cast("pixel_mask"), axes=[1, 2], keepdims=0)
        model.is_fed = model.Mul(model.is_fed, marked)
    shares = np.log(np.hstack([scores(), 1 - scores().sum(axis=1, keepdims=True)]))
    boxes = model.giving(diet.fractions(diet.centred()))
    return model.save(path, logits=model.giving(shares), pred_boxes=boxes)
