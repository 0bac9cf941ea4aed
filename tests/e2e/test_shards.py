"""Several processes share one file's sources out."""

from collections import Counter

import pytest
from changing import SERVICE, names, reload, sensor
from harness import Penstock, ball, select, source

PIPELINE = "\n[pipelines.main]\n"
MASK = 2**64 - 1


def shard_of(name, count):
    """Written from docs/reloading.md. Running clusters depend on it staying as it is."""
    seed = 0xCBF29CE484222325
    for byte in name.encode():
        seed = (seed ^ byte) * 0x100000001B3 & MASK

    def score(shard):
        bits = seed + (shard + 1) * 0x9E3779B97F4A7C15 & MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
        return bits ^ bits >> 31

    return max(range(count), key=score)


def placement(penstock, config, count):
    """Runs each shard to its end, and tells which had each source."""
    ended = []
    for index in range(count):
        result = penstock.run(f"service.shards = {count}\n{config}", "--shard-index", str(index))
        health = select(result.ok().records, stage="health")
        ended += [(r["source"], index) for r in health if r["data"].get("state") == "ended"]
    assert set(Counter(name for name, _ in ended).values()) == {1}
    return dict(ended)


def test_the_files_of_a_glob_are_spread_and_few_move(penstock):
    for index in range(60):
        (penstock.folder / f"{index}.raw").write_bytes(bytes(10))
    config = sensor("all", "*.raw") + PIPELINE
    three, four = placement(penstock, config, 3), placement(penstock, config, 4)
    assert three == {f"all/{i}.raw": shard_of(f"all/{i}.raw", 3) for i in range(60)}
    assert four.keys() == three.keys()
    moved = [four[name] for name in four if four[name] != three[name]]
    assert set(moved) == {3}
    assert 8 <= len(moved) <= 22


@pytest.fixture
def pods(tmp_path):
    drivers = [Penstock(tmp_path / str(index)) for index in range(4)]
    for driver in drivers:
        driver.folder.mkdir()
    yield drivers
    for driver in drivers:
        driver.close()


def test_running_shards_follow_a_change_of_their_number(pods, tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(100))
    everyone = sorted(f"meter{index}" for index in range(60))
    meters = "".join(sensor(name, "../a.raw", "loop = true\nrealtime = true") for name in everyone)
    services = []

    def scale_to(count):
        config = f"service.shards = {count}\n{SERVICE}pipelines.p.block = 100{meters}"
        for pod, service in zip(pods, services, strict=False):
            reload(pod, service, config)
        for index in range(len(services), count):
            services.append(pods[index].start(config, "--shard-index", str(index)))
        for index, service in enumerate(services):
            own = [name for name in everyone if shard_of(name, count) == index]
            assert names(service.metrics()) == own
            service.metrics(
                lambda m, own=own: all(m("items_processed_total", source=name) for name in own)
            )

    for count in (3, 4, 3):
        scale_to(count)
    assert "shard 3 has none of the file's sources" in services[3].log
    records = [record for service in services for record in service.stop().ok().records]
    starts = Counter(r["source"] for r in records if r["data"].get("state") == "up")
    moved = [name for name in everyone if shard_of(name, 4) == 3]
    assert 8 <= len(moved) <= 22
    assert starts == dict.fromkeys(everyone, 1) | dict.fromkeys(moved, 3)


def test_a_sensor_stays_with_its_cameras(penstock):
    (penstock.folder / "a.raw").write_bytes(bytes(10))
    config = "[pipelines.video]\n[pipelines.sound]\n"
    for name in "abcd":
        config += source(name, launch=ball(1), pipeline="video")
    for name, cameras in {"x": ["d", "b"], "y": ["c", "d"], "z": ["a"]}.items():
        config += sensor(name, "a.raw", f'pipeline = "sound"\ncameras = {cameras}')
    assert len({shard_of(name, 5) for name in "bcdxy"}) > 1
    expected = dict.fromkeys("bcdxy", shard_of("b", 5)) | dict.fromkeys("az", shard_of("a", 5))
    assert placement(penstock, config, 5) == expected


def test_a_shard_with_no_source_ends_only_if_the_configuration_is_finite(penstock):
    idle = ["--shard-index", str(1 - shard_of("gate", 2))]
    config = "service.shards = 2" + PIPELINE
    assert penstock.run(config + source("gate", launch=ball(5)), *idle).ok().records == []
    service = penstock.start(config + source("gate", launch=ball(live=True)), *idle)
    assert service.metrics(lambda m: m("pipeline_seconds_total") > 0.5).labels("source_up") == []
    service.stop().ok()


def test_an_index_past_the_shards_is_refused(penstock):
    config = "service.shards = 2" + PIPELINE + source("gate", launch=ball(1))
    result = penstock.run(config, "--shard-index", "2")
    assert result.status == 2
    assert "--shard-index must be below service.shards, which is 2" in result.log


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ("gaet", 'unknown video source "gaet"; did you mean "gate"?'),
        ("hum", '"hum" gives samples, and a camera must give video'),
    ],
)
def test_cameras_must_be_video_sources(penstock, camera, message):
    config = "[pipelines.video]\n[pipelines.sound]" + source("gate", uri="a.mp4", pipeline="video")
    config += sensor("hum", "a.raw", f'pipeline = "sound"\ncameras = "{camera}"')
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    assert result.log.endswith(f":14: sources.hum.cameras: {message}\n")
