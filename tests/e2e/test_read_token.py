"""The token that the service makes when none is set, its link, and the cookie."""

import contextlib
import os
import pty
import re
import select
import subprocess
from urllib.parse import urlsplit

import pytest
from changing import SERVICE, TOKEN, reload, save
from harness import BINARY, PATIENCE_S, Penstock, Service, wait_for
from web import PIPELINES, camera, fetch, send, sources_of

CONFIG = camera("a") + PIPELINES
PICTURE = "/v1/sources/a/snapshot.jpg"


def token_file(penstock):
    return penstock.folder / "penstock.state" / "read_token"


def link(penstock, *options):
    return penstock.call("link", penstock.folder / "penstock.toml", *options)


def cookie_of(service, **keywords):
    return fetch(service, "/v1/status", **keywords).headers["Set-Cookie"].split(";")[0]


def test_it_opens_reads_only_and_reaches_no_log(penstock):
    service = penstock.start('service.log_level = "debug"\n' + CONFIG)
    token = service.read_token
    assert re.fullmatch("[0-9a-f]{48}", token)
    assert token_file(penstock).stat().st_mode & 0o777 == 0o600
    assert os.listdir(token_file(penstock).parent) == ["read_token"]
    wait_for(lambda: sources_of(service)["a"]["processed"])
    for path in ("/", "/v1/status", "/v1/records", PICTURE):
        assert fetch(service, path, "HEAD").status == 200
        for wrong in ("", token[:-1], token + "0"):
            assert fetch(service, path, "HEAD", token=wrong).status == 401
    assert fetch(service, "/v1/pipelines/yard/pause", "POST").status == 403
    refusal, metrics = (fetch(service, path, token="") for path in ("/v1/status", "/metrics"))
    assert "penstock link" in refusal.text and metrics.status == 200
    said = refusal.text + metrics.text + fetch(service, "/v1/status").text
    result = service.stop().ok()
    assert "penstock link" in result.log
    assert token not in said + result.log + result.out


def test_it_lasts_and_shards_that_start_together_share_it(penstock, tmp_path):
    config = f'[service]\nshards = 3\nstate_dir = "{tmp_path}/penstock.state"\n' + CONFIG
    with contextlib.ExitStack() as stack:
        services = []
        for index in "012":
            (tmp_path / index).mkdir()
            shard = stack.enter_context(contextlib.closing(Penstock(tmp_path / index)))
            services.append(shard.start(config, "--shard-index", index))
        token = services[2].read_token
        assert [fetch(each, "/v1/status", token=token).status for each in services] == [200] * 3
    assert fetch(penstock.start(CONFIG), "/v1/status", token=token).status == 200


def test_it_counts_only_while_no_token_is_set(penstock):
    service = penstock.start(SERVICE + CONFIG)
    assert service.read_token is None
    reload(penstock, service, CONFIG)
    token, cookie = service.read_token, cookie_of(service)
    with send(service, "/v1/records?source=none") as stream:
        assert stream.status == 200
        save(penstock, SERVICE + CONFIG)
        assert b"data:" not in stream.read()
    for path in (PICTURE, "/metrics"):
        assert fetch(service, path, token=token, cookie=cookie).status == 401


@pytest.mark.parametrize("listen", ["", "0.0.0.0:0"])
def test_none_is_made_where_it_would_open_nothing(penstock, listen):
    service = penstock.start(CONFIG, listen=listen)
    wait_for(lambda: service.output)
    service.stop().ok()
    assert not token_file(penstock).parent.exists()


def test_link_needs_only_the_services_own_keys(penstock):
    penstock.env["SITE"] = "north"
    service = penstock.start(camera("a") + 'labels.site = "${SITE}"' + PIPELINES)
    del penstock.env["SITE"]
    assert link(penstock, "--listen", urlsplit(service.url).netloc).ok().out == service.link + "\n"
    assert link(penstock).ok().out == f"http://127.0.0.1:9464/#token={service.read_token}\n"
    service.stop().ok()
    for key in (SERVICE, 'service.token = "${SITE}"\n', 'service.token_file = "token"\n'):
        penstock.write(key + 'service.listen = "[::1]:80"\n' + CONFIG)
        assert link(penstock).ok().out == "http://[::1]:80/\n"


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ("", 1, "read_token: is not there; the service makes it"),
        ('listen = ""', 1, "listen names no port"),
        ('listen = "127.0.0.1:0"', 1, "listen names no port"),
        ('listen = "0.0.0.0:9464"', 1, "needs a token unless listen is on loopback"),
        ('listen = "9464"', 2, "service.listen: must be HOST:PORT"),
        ('state_dir = "${NOWHERE}"', 2, "NOWHERE is not set"),
        ("[", 2, "penstock.toml:2:"),
    ],
)
def test_link_says_why_there_is_none(penstock, keys, status, cause):
    penstock.write(f"[service]\n{keys}\n{CONFIG}")
    result = link(penstock)
    assert (result.status, result.out) == (status, "")
    assert cause in result.log
    assert not token_file(penstock).parent.exists()


@pytest.mark.parametrize("state_dir", ["state", "penstock.toml/unwritable"])
def test_a_terminal_gets_a_link_that_works(penstock, state_dir):
    path = penstock.write(f'service.state_dir = "{state_dir}"\n' + CONFIG)
    command = [BINARY, "run", path, "--listen", "127.0.0.1:0", "--device", "cpu"]
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs, "wb") as terminal:
        service = Service.__new__(Service)
        service.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal)
        penstock.services.append(service)
        shown = bytearray()

        def link_shown():
            assert select.select([screen], [], [], PATIENCE_S)[0]
            shown.extend(screen.read(1 << 16))
            return re.search(r"page is at (\S+)/#token=(\w+)\s", shown.decode())

        service.url, token = wait_for(link_shown).groups()
        assert (b"cannot be written" in shown) == ("unwritable" in state_dir)
        assert fetch(service, "/v1/status", token=token).status == 200
        assert fetch(service, "/v1/status", token="").status == 401


@pytest.mark.parametrize(
    ("text", "mode", "owner", "cause"),
    [
        ("ab" * 24 + "\n", 0o600, None, None),  # As every release has written it.
        ("ab" * 24 + "\n", 0o640, None, "is open to other users"),
        ("ab" * 24 + "\n", 0o600, 12345, "belongs to another user"),
        ("ab" * 8 + "\n", 0o600, None, "is damaged"),
        ("", 0o600, None, "is damaged"),
    ],
    ids=["sound", "open", "foreign", "short", "empty"],
)
def test_a_file_that_cannot_be_trusted_opens_nothing(penstock, text, mode, owner, cause):
    if owner and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    path = token_file(penstock)
    path.parent.mkdir()
    path.write_text(text)
    path.chmod(mode)
    os.chown(path, owner or -1, -1)
    service = penstock.start(CONFIG)
    assert fetch(service, "/v1/status", token=text.strip()).status == (401 if cause else 200)
    log = service.stop().ok().log
    assert (f"{path}: {cause}; remove it" in log) == bool(cause)
    assert "abab" not in log and path.read_text() == text


def test_the_cookie_is_no_token(penstock):
    service = penstock.start(SERVICE + CONFIG)
    wait_for(lambda: sources_of(service, token=TOKEN)["a"]["processed"])
    header = fetch(service, "/v1/status", token=TOKEN).headers["Set-Cookie"]
    cookie, *attributes = header.split("; ")
    name, value = cookie.split("=")
    assert name == f"penstock-{urlsplit(service.url).port}" and TOKEN not in value
    assert attributes == ["Max-Age=300", "HttpOnly", "SameSite=Strict"]
    assert fetch(service, PICTURE, cookie=f"other=1; {cookie}").status == 200
    for wrong in (cookie[:-1], f"{name}=", f"{name}={TOKEN}"):
        assert fetch(service, PICTURE, cookie=wrong).status == 401
    assert fetch(service, PICTURE, token=value).status == 401
    assert "Set-Cookie" not in fetch(service, "/v1/status", cookie=cookie).headers
