"""Cameras of several kinds start at once, each on its own thread."""

import pytest
from building import compile_library, needs_compiler
from cameras import Port, SrtCamera, sources

# Notes each type that gains an interface, its library, and whether a class is being set up.
WATCHED_TYPES = r"""
#include <dlfcn.h>
#include <execinfo.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

extern "C" void g_type_add_interface_static(size_t type, size_t interface, const void* info) {
  void* glib = dlopen("libgobject-2.0.so.0", RTLD_LAZY);
  void* frames[100];
  const int count = backtrace(frames, 100);
  bool in_class = false;
  Dl_info place{};
  for (int k = count - 1; k > 0; --k) {
    if (!dladdr(frames[k], &place) || !place.dli_sname) continue;
    in_class |= std::string_view(place.dli_sname).starts_with("g_type_class_");
  }
  std::ofstream(std::getenv("TYPES"), std::ios::app)
      << ((const char* (*)(size_t))dlsym(glib, "g_type_name"))(type) << '\t' << in_class << '\t'
      << place.dli_fname << '\n';
  ((decltype(&g_type_add_interface_static))dlsym(glib, __func__))(type, interface, info);
}
"""


@needs_compiler
@pytest.mark.parametrize("kind", ["rtsp", "http", "srt", "udp"])
def test_no_class_waits_for_a_type_that_another_camera_may_be_registering(penstock, own, kind):
    """That deadlocks GLib, but too seldom for a test to wait for it."""
    if kind == "udp":
        camera = {"launch": "udpsrc address=127.0.0.1 port=0 ! decodebin"}
    else:
        camera = {"uri": SrtCamera().uri() if kind == "srt" else own(Port()).uri(scheme=kind)}
    library, log = penstock.folder / "types.so", penstock.folder / "types"
    compile_library(library, WATCHED_TYPES)
    penstock.call("doctor")  # So that no scanner of plugins writes to the log.
    penstock.env |= {"LD_PRELOAD": str(library), "TYPES": str(log)}
    service = penstock.start(sources(cam=camera | {"stall_timeout_s": 1}))
    service.metrics(until=lambda now: now("source_reconnects_total"))
    service.stop().ok()

    lines = [line.split("\t") for line in log.read_text().splitlines()]
    of_gio = [(name, in_class) for name, in_class, path in lines if "libgio-2.0" in path]
    assert "GSocketAddress" in dict(of_gio)
    assert [name for name, in_class in of_gio if in_class == "1"] == []
