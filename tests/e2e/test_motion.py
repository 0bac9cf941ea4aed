"""Results on a real clip, and their independence from scheduling and from the device."""

import functools

import pytest
from harness import Penstock, ball, iou, motion, select, source, write_clip

CAR_FRAMES = 377
# Model-labelled, in seconds.
CARS_CROSS_S = [6, 16.5, 26.5]
NO_CAR_S = [(0, 3), (9.5, 13.5), (20, 24), (28, 31)]


def results(records):
    """By source, the stages' records less what differs from run to run."""
    by_source = {}
    for record in records:
        if record["stage"] != "health":
            del record["id"], record["time"]
            by_source.setdefault(record["source"], []).append(record)
    return by_source


@pytest.fixture(scope="module")
def cars(data, tmp_path_factory):
    @functools.cache
    def run(device, keys=""):
        config = source("road", uri=str(data / "video" / "car-detection.mp4"))
        penstock = Penstock(tmp_path_factory.mktemp("cars"))
        result = penstock.run(config + motion(keys=keys, width=640, height=360), device=device)
        return results(result.ok().records)["road"]

    return run


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Each source has a clip of its own, so that a mix-up of their state would show."""
    penstock = Penstock(tmp_path_factory.mktemp("squares"))
    for seed in range(16):
        write_clip(penstock.folder / f"{seed}.y4m", frames=40, seed=seed)

    @functools.cache
    def run(device, lanes, max_batch, sources):
        config = "".join(source(f"s{i}", uri=f"{i}.y4m", ring_slots=16) for i in range(sources))
        config += motion(keys=f"lanes = {lanes}\nmax_batch = {max_batch}")
        config += '[[pipelines.main.stages]]\ntype = "image_stats"\ninputs = ["preprocess"]'
        return results(penstock.run(config, device=device).ok().records)

    return run


def boxes(record):
    return [each["box"] for each in record["data"].get("objects", [])]


def test_boxes_on_cars_and_none_on_the_empty_road(cars, device):
    records = cars(device)
    assert [record["seq"] for record in select(records, stage="motion")] == list(range(CAR_FRAMES))
    assert [record["pts"] for record in records] == pytest.approx(
        [index / 12.5 for index in range(CAR_FRAMES)]
    )
    for crossing_s in CARS_CROSS_S:
        for record in (r for r in records if abs(r["pts"] - crossing_s) <= 0.2):
            width, height = record["data"]["width"], record["data"]["height"]
            assert (width, height) == (768, 432)
            assert any(
                y1 < height / 2 < y2 and 50 < x2 - x1 < width * 0.6
                for x1, y1, x2, y2 in boxes(record)
            ), record
    empty = [r for r in records if any(start <= r["pts"] <= end for start, end in NO_CAR_S)]
    assert [record["pts"] for record in empty if boxes(record)] == []


def test_cars_do_not_depend_on_scheduling(cars, device):
    assert cars(device, "lanes = 8\nmax_batch = 1") == cars(device)


@pytest.mark.parametrize("sources", [1, 16])
@pytest.mark.parametrize("max_batch", [1, 32])
@pytest.mark.parametrize("lanes", [1, 2, 8])
def test_records_do_not_depend_on_scheduling(squares, device, lanes, max_batch, sources):
    expected = squares(device, 1, 1, 16)
    assert all(len(own) == 80 and sum(map(len, map(boxes, own))) > 40 for own in expected.values())
    got = squares(device, lanes, max_batch, sources)
    assert got == {f"s{i}": expected[f"s{i}"] for i in range(sources)}


def test_cpu_and_gpu_find_the_same_boxes(cars, gpu, capsys):
    matched = total = 0
    for ours, theirs in zip(map(boxes, cars("cpu")), map(boxes, cars(gpu)), strict=True):
        for some, others in [(ours, theirs), (theirs, ours)]:
            total += len(some)
            matched += sum(any(iou(box, other) >= 0.9 for other in others) for box in some)
    with capsys.disabled():
        print(f"\n{matched} of {total} boxes ({matched / total:.2%}) match at IoU 0.9")
    assert matched >= 0.95 * total


def test_host_copies_are_counted_honestly(penstock, device):
    write_clip(penstock.folder / "clip.y4m", frames=10)
    config = (
        source("made", launch=ball(10), pipeline="direct")
        + source("read", uri="clip.y4m", pipeline="copied")
        + source("live", launch=ball(live=True), pipeline="direct")
        + motion("direct")
        + motion("copied")
    )
    metrics = penstock.start(config, device=device).metrics(
        until=lambda m: all(m("items_processed_total", source=n) == 10 for n in ("made", "read"))
    )
    assert metrics("copied_bytes_total", pipeline="direct", direction="host") == 0
    # The Y4M reader hands on pieces of the file, which must be copied into the ring.
    assert (
        metrics("copied_bytes_total", pipeline="copied", direction="host") == 10 * 160 * 120 * 1.5
    )
