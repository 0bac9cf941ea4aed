"""One process for each `state_dir` and shard index."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from changing import SERVICE, call, camera, flows, save
from harness import BINARY, Service, ball, motion, source

CONFIG = camera("a") + motion()
BRIEF = source("a", launch=ball(3)) + motion()
NAMED = 'service.state_dir = "penstock.state"\n'
TABLE = {"type": "video", "pipeline": "main", "enabled": False, "uri": "rtsp://gate.example/1"}


def start_beside(penstock, *prefix):
    """Another process of the same file, with a log of its own."""
    (folder := penstock.folder / "beside").mkdir()
    command = [*prefix, BINARY, "run", penstock.folder / "penstock.toml", "--device", "cpu"]
    penstock.services.append(Service([*command, "--listen", "127.0.0.1:0"], folder, penstock.env))
    return penstock.services[-1]


@pytest.mark.parametrize("keys", [SERVICE, NAMED, ""], ids=["token", "named", "saved sources"])
def test_a_second_process_is_refused_until_the_first_is_killed(penstock, keys):
    state = penstock.folder / "penstock.state"
    if not keys:
        state.mkdir()
        (state / "sources.json").write_text(json.dumps({"version": 1, "sources": {}}))
    first = penstock.start(keys + CONFIG)
    flows(first, "a")
    result = start_beside(penstock).wait()
    assert (result.status, result.out) == (1, "")
    assert f"the state_dir {state} is in use by process {first.process.pid} " in result.log
    for command in ("validate", "graph", "link"):
        penstock.call(command, penstock.folder / "penstock.toml").ok()
    flows(first, "a")
    first.stop(signal.SIGKILL)
    assert penstock.run(keys + BRIEF).ok().records


def test_each_shard_has_a_lock_of_its_own(penstock):
    keys = SERVICE + "service.shards = 2\n"
    assert penstock.start(keys + CONFIG, "--shard-index", "1").url
    penstock.run(keys + BRIEF, "--shard-index", "0").ok()
    assert "shard-1 is in use" in penstock.run(keys + BRIEF, "--shard-index", "1").log


def test_plain_runs_go_side_by_side_until_both_could_save(penstock):
    services = [penstock.start(CONFIG), start_beside(penstock)]
    for service in services:
        flows(service, "a")
    assert os.listdir(penstock.folder / "penstock.state") == ["read_token"]
    save(penstock, SERVICE + CONFIG)
    for service in services:
        service.wait_for_log("reloaded|reload failed .* is in use by process")
        flows(service, "a")
    assert sorted(call(each, "PUT", "/v1/sources/b", TABLE)[0] for each in services) == [201, 403]


def test_a_folder_that_appears_late_is_locked_before_a_source_is_saved(penstock):
    (obstacle := penstock.folder / "penstock.state").touch()
    first = penstock.start(SERVICE + CONFIG)
    flows(first, "a")
    obstacle.unlink()
    second = start_beside(penstock)
    assert call(second, "PUT", "/v1/sources/b", TABLE)[0] == 201
    status, reply = call(first, "PUT", "/v1/sources/c", TABLE)
    assert (status, "is in use by process" in reply) == (500, True)
    assert list(json.loads((obstacle / "sources.json").read_text())["sources"]) == ["b"]


@pytest.mark.parametrize("closed", ["folder", "lock"])
def test_a_lock_that_cannot_be_made_stops_nothing(penstock, closed):
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and (not shutil.which("setpriv") or subprocess.call([*as_user, "true"])):
        pytest.skip("root can write anywhere")
    (state := penstock.folder / "penstock.state").mkdir(0o555 if closed == "folder" else 0o755)
    if closed == "lock":
        (state / "lock").touch(0o400)
    penstock.write(SERVICE + BRIEF)
    result = start_beside(penstock, *as_user).wait().ok()
    assert result.records
    assert ("cannot lock" in result.log) == (closed == "lock")
