"""A camera on loopback, as a process of its own, so that a test can kill or freeze it.

Its argument is a JSON object: `port`, `streams` (a description by path), and optionally `login`
(method, user, password), `certificate` (a PEM file with its key) and `shared`.
"""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402


def make_guard(login, certificate):
    guard = GstRtspServer.RTSPAuth()
    viewer = GstRtspServer.RTSPToken()
    viewer.set_string("media.factory.role", "viewer")
    if certificate:
        guard.set_tls_certificate(Gio.TlsCertificate.new_from_file(certificate))
    if not login:
        guard.set_default_token(viewer)
    elif login[0] == "basic":
        guard.add_basic(GstRtspServer.RTSPAuth.make_basic(*login[1:]), viewer)
    else:
        guard.set_supported_methods(GstRtsp.RTSPAuthMethod.DIGEST)
        guard.add_digest(*login[1:], viewer)
    return guard


def serve(port, streams, login=None, certificate=None, shared=False):
    Gst.init(None)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=str(port))
    server.set_auth(make_guard(login, certificate))
    server.set_backlog(64)
    rights = "viewer, media.factory.access=true, media.factory.construct=true"
    for path, description in streams.items():
        factory = GstRtspServer.RTSPMediaFactory()
        factory.set_launch(f"( {description} )")
        factory.set_shared(shared)
        factory.add_role_from_structure(Gst.Structure.new_from_string(rights))
        server.get_mount_points().add_factory(f"/{path}", factory)
    assert server.attach(None)
    print("listening", flush=True)
    loop = GLib.MainLoop()
    # Its input closes when the test ends, however that comes about.
    GLib.io_add_watch(sys.stdin, GLib.PRIORITY_DEFAULT, GLib.IO_HUP, lambda *_: loop.quit())
    loop.run()


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
