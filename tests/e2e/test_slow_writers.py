"""A file that its writer still has open is applied only once it is closed."""

import os
import re
import signal

import pytest
from changing import SERVICE, TOKEN, call, camera, flows, names, reload, runs, save
from harness import BINARY, Service, motion, wait_for

FIRST_HALF = SERVICE + motion() + camera("gate")
SECOND_HALF = camera("yard")


def write(file, text):
    file.write(text)
    file.flush()


@pytest.mark.parametrize("cause", ["a file changed", "SIGHUP", "HTTP"])
def test_half_a_configuration_removes_no_source(penstock, cause):
    service = penstock.start(FIRST_HALF + SECOND_HALF)
    flows(service, "yard")
    with (penstock.folder / "penstock.toml").open("w") as file:
        write(file, FIRST_HALF)
        if cause == "SIGHUP":
            service.process.send_signal(signal.SIGHUP)
        elif cause == "HTTP":
            assert "still being written" in reload(penstock, service, expect=409)
        service.wait_for_log(re.escape(f"reload put off ({cause})"))
        # What is valid as it stands is put off too, so only the closing can start the reload.
        write(file, SECOND_HALF + camera("dock"))
        reload(penstock, service, expect=409)
        flows(service, "yard")
        assert names(service.metrics()) == ["gate", "yard"]
    flows(service, "dock")
    metrics = service.metrics()
    assert (metrics("config_ok"), metrics("reloads_total", result="failed")) == (1, 0)
    assert runs(service.stop().ok().records, "yard") == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("is_made_anew", [False, True])
def test_a_writer_is_seen_in_a_file_that_somebody_else_owns(penstock, is_made_anew):
    path = penstock.write(FIRST_HALF + SECOND_HALF)
    os.chown(path, 12345, 12345)
    command = ["setpriv", "--bounding-set=-lease", BINARY, "run", path, "--listen", "127.0.0.1:0"]
    service = Service([*command, "--device", "cpu"], penstock.folder, penstock.env)
    penstock.services.append(service)
    flows(service, "yard")
    if is_made_anew:
        path.unlink()
    with path.open("w") as file:
        os.chown(path, 12345, 12345)
        write(file, FIRST_HALF)
        assert "still being written" in reload(penstock, service, expect=409)
        write(file, SECOND_HALF + camera("dock"))
    flows(service, "dock")
    assert runs(service.stop().ok().records, "yard") == 1


def test_half_a_token_opens_nothing(penstock):
    token = penstock.folder / "token"
    token.write_text(TOKEN)
    service = penstock.start('service.token_file = "token"\n' + motion() + camera("gate"))
    flows(service, "gate")
    with token.open("w") as file:
        write(file, "half")
        service.wait_for_log("reload put off .*token is still being written")
        assert call(service, "POST", "/v1/reload", token="half")[0] == 401
        assert call(service, "POST", "/v1/reload")[0] == 409
        write(file, "-and-half")
    wait_for(lambda: call(service, "POST", "/v1/reload", token="half-and-half")[0] == 200)


def test_a_password_that_is_named_for_the_first_time_is_waited_for(penstock):
    service = penstock.start(FIRST_HALF)
    flows(service, "gate")
    with (penstock.folder / "password").open("w") as file:
        write(file, "half")
        locked = FIRST_HALF + camera("yard", username="viewer", password_file="password")
        assert "password is still being written" in reload(penstock, service, locked, expect=409)
        assert names(service.metrics()) == ["gate"]
    flows(service, "yard")


def test_an_open_file_that_has_not_changed_holds_nothing_up(penstock):
    with (penstock.folder / "token").open("w") as file:
        write(file, TOKEN)
        config = 'service.token_file = "token"\n' + motion() + camera("gate")
        service = penstock.start(config)
        flows(service, "gate")
        save(penstock, config + SECOND_HALF)
        flows(service, "yard")


def test_the_start_waits_for_the_writer(penstock):
    path = penstock.folder / "penstock.toml"
    with path.open("w") as file:
        write(file, FIRST_HALF[:-5])
        command = [BINARY, "run", path, "--listen", "127.0.0.1:0", "--device", penstock.device]
        service = Service(command, penstock.folder, penstock.env)
        penstock.services.append(service)
        service.wait_for_log("still open for writing")
        write(file, FIRST_HALF[-5:] + SECOND_HALF)
    flows(service, "yard")
    assert "reload" not in service.stop().ok().log
