"""Whom a source trusts, and that nobody else hears from it."""

import ssl
import subprocess

import pytest
from cameras import MjpegCamera, RtspCamera, frames, reaches, sources


@pytest.fixture
def pair(penstock):
    """The path of a self-signed certificate with its key. `ca.pem` has the certificate alone."""
    folder = penstock.folder
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        " -subj /CN=camera -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    path = folder / "pair.pem"
    path.write_text((folder / "ca.pem").read_text() + (folder / "key.pem").read_text())
    return str(path)


def https_camera(pair, version="TLSv1_3"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.maximum_version = ssl.TLSVersion[version]
    tls.load_cert_chain(pair)
    return MjpegCamera(tls=tls)


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
def test_tls_trusts_only_what_it_is_told_to(penstock, own, pair, scheme):
    (penstock.folder / "text.pem").write_text("no certificate")
    camera = RtspCamera(certificate=pair) if scheme == "rtsps" else https_camera(pair)
    uri = own(camera).start().uri(scheme=scheme)
    service = penstock.start(
        sources(
            trusted={"uri": uri, "ca_file": "ca.pem"},
            unchecked={"uri": uri, "verify_tls": False},
            unknown={"uri": uri},
            misnamed={"uri": uri.replace("127.0.0.1", "localhost"), "ca_file": "ca.pem"},
            unreadable={"uri": uri, "ca_file": "text.pem"},
        )
    )
    for name in ["trusted", "unchecked"]:
        assert frames(service, name, 5)[-1]["data"]["width"] == 160, name
    assert "unknown authority; set ca_file" in reaches(service, "unauthorized", "unknown")
    assert "is for another host" in reaches(service, "unauthorized", "misnamed")
    assert reaches(service, "failed", "unreadable").startswith("ca_file: ")


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
@pytest.mark.parametrize("neighbour", [None, {"verify_tls": False}, {"ca_file": "ca.pem"}])
def test_no_earlier_session_lets_a_server_in(penstock, own, pair, version, neighbour):
    """A resumed session skips the check. The one before it may be another source's, or that of
    the look at the server that explains a failure."""
    camera = own(https_camera(pair, version)).start()
    uri = camera.uri(scheme="https")
    others = {"other": {"uri": uri, **neighbour}} if neighbour else {}
    service = penstock.start(sources(cam={"uri": uri}, **others))
    for name in others:
        frames(service, name)

    def tries(metrics):
        return metrics("source_reconnects_total", source="cam")

    def received(metrics):
        return metrics("items_received_total", source="cam")

    before = tries(service.metrics())
    last = service.metrics(until=lambda metrics: tries(metrics) >= before + 3 or received(metrics))
    assert received(last) == 0
    assert camera.requests == len(others)
    assert "unknown authority" in reaches(service, "unauthorized")
