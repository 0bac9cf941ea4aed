"""A camera on loopback, as a process of its own, so that a test can kill or freeze it.

Its argument is a JSON object: `port`, `streams` (a description by path), and optionally `login`
(method, user, password), `certificate` (a PEM file with its key) and `shared`. It calls
GStreamer's RTSP server through ctypes, since a bundle has the library but no Python bindings.
"""

import ctypes
import json
import os
import sys
import threading

LIBRARY = ctypes.CDLL("libgstrtspserver-1.0.so.0")
GST_RTSP_AUTH_DIGEST = 2


def call(name, *arguments):
    """Of the library or one that it links. Arguments are text, ints, None or what `make` gave."""
    function = getattr(LIBRARY, name)
    function.restype = ctypes.c_void_p
    return function(*(each.encode() if isinstance(each, str) else each for each in arguments))


def make(name, *arguments):
    """Returns a pointer, to what lasts as long as the process."""
    pointer = call(name, *arguments)
    assert pointer, f"{name} failed"
    return ctypes.c_void_p(pointer)


def make_guard(login, certificate):
    guard = make("gst_rtsp_auth_new")
    viewer = make("gst_rtsp_token_new_empty")
    call("gst_rtsp_token_set_string", viewer, "media.factory.role", "viewer")
    if certificate:
        loaded = make("g_tls_certificate_new_from_file", certificate, None)
        call("gst_rtsp_auth_set_tls_certificate", guard, loaded)
    if not login:
        call("gst_rtsp_auth_set_default_token", guard, viewer)
    elif login[0] == "basic":
        call("gst_rtsp_auth_add_basic", guard, make("gst_rtsp_auth_make_basic", *login[1:]), viewer)
    else:
        call("gst_rtsp_auth_set_supported_methods", guard, GST_RTSP_AUTH_DIGEST)
        call("gst_rtsp_auth_add_digest", guard, *login[1:], viewer)
    return guard


def serve(port, streams, login=None, certificate=None, shared=False):
    call("gst_init", None, None)
    server = make("gst_rtsp_server_new")
    call("gst_rtsp_server_set_address", server, "127.0.0.1")
    call("gst_rtsp_server_set_service", server, str(port))
    call("gst_rtsp_server_set_auth", server, make_guard(login, certificate))
    call("gst_rtsp_server_set_backlog", server, 64)
    mounts = make("gst_rtsp_server_get_mount_points", server)
    rights = "viewer, media.factory.access=true, media.factory.construct=true"
    role = make("gst_structure_new_from_string", rights)
    for path, description in streams.items():
        factory = make("gst_rtsp_media_factory_new")
        call("gst_rtsp_media_factory_set_launch", factory, f"( {description} )")
        call("gst_rtsp_media_factory_set_shared", factory, int(shared))
        call("gst_rtsp_media_factory_add_role_from_structure", factory, role)
        call("gst_rtsp_mount_points_add_factory", mounts, f"/{path}", factory)
    assert LIBRARY.gst_rtsp_server_attach(server, None), f"cannot listen on port {port}"
    loop = make("g_main_loop_new", None, 0)
    threading.Thread(target=call, args=["g_main_loop_run", loop], daemon=True).start()
    print("listening", flush=True)
    # Its input closes when the test ends, however that comes about.
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
