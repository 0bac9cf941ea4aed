"""A blocked, slow or closed standard error holds nothing up, and every lost line is counted."""

import contextlib
import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import threading
import time

import pytest
from building import compile_library, needs_compiler
from cameras import RtspCamera, frames, reaches, sources
from harness import BINARY, PATIENCE_S, Service, ball, motion, seqs, source, wait_for

# The promise is 5 s. A process that waited for its log would stay for ever.
STUCK_LIMIT_S = 15
PIPE_BYTES = 4096
JSON_LOG = '[service]\nlog_format = "json"\n'
FRAME_LINE = "gst_video_test_src_fill <nnn"
# A library that prints in both of the usual ways whenever the service opens a connection.
CHATTY_LIBRARY = """
#include <dlfcn.h>
#include <cstdio>
#include <iostream>
extern "C" int connect(int socket, const void* address, unsigned size) {
  std::fprintf(stderr, "by %s\\n", "stdio");
  std::cerr << "by " << "iostream" << std::endl;
  return reinterpret_cast<decltype(&connect)>(dlsym(RTLD_NEXT, "connect"))(socket, address, size);
}
"""


class Piped(Service):
    """Its standard error is a small pipe, which is read only between `read` and `block`."""

    def __init__(self, penstock, config, *, blocked=False, nonblocking=False):
        self._out = penstock.folder / "stdout.jsonl"
        self._path = penstock.folder / "stderr.pipe"
        os.mkfifo(self._path)
        self._reader = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        fcntl.fcntl(self._reader, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._taken = bytearray()
        self._thread = None
        self._stop_reading = threading.Event()
        writer = os.open(self._path, os.O_WRONLY | (os.O_NONBLOCK if nonblocking else 0))
        if blocked:
            self.block()
        path = penstock.write(config)
        command = [BINARY, "run", path, "--listen", "127.0.0.1:0", "--device", "cpu"]
        with self._out.open("wb") as out:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=writer, env=penstock.env
            )
        os.close(writer)
        penstock.services.append(self)

    @property
    def log(self):
        """Less the empty lines with which `block` fills the pipe."""
        return re.sub(r"(?m)^\n+", "", bytes(self._taken).decode(errors="replace"))

    def read(self, pause_s=0):
        def take():
            while not self._stop_reading.wait(pause_s):
                try:
                    if not (text := os.read(self._reader, PIPE_BYTES)):
                        return
                    self._taken += text
                except BlockingIOError:
                    time.sleep(0.0005)

        self._stop_reading.clear()
        self._thread = threading.Thread(target=take, daemon=True)
        self._thread.start()
        return self

    def block(self):
        if self._thread:
            self._stop_reading.set()
            self._thread.join()
        filler = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(filler, b"\n")
        os.close(filler)

    def hang_up(self):
        self.block()
        os.close(self._reader)

    def wait(self, timeout_s=PATIENCE_S):
        self.process.wait(timeout_s)
        if self._thread:
            self._thread.join()
        return super().wait()


def chatter(penstock, frames_given):
    """A source of which each frame puts a `FRAME_LINE` of about 4 kB in the log."""
    penstock.env["GST_DEBUG"] = "videotestsrc:6"
    return source("a", launch=ball(frames_given).replace(" ", f" name={'n' * 3800} ", 1))


def test_a_camera_that_drops_is_reconnected_while_the_log_is_blocked(penstock, own):
    camera = own(RtspCamera()).start()
    service = Piped(penstock, sources(cam={"uri": camera.uri()})).read()
    frames(service, at_least=1)
    assert service.metrics()("source_up") == 1
    service.block()

    camera.stop()
    service.metrics(until=lambda now: now("source_up") == 0)
    reaches(service, "unreachable")
    before = len(frames(service))
    camera.start()
    frames(service, at_least=before + 5)
    assert service.metrics()("source_up") == 1
    assert "unreachable" not in service.log

    service.read().wait_for_log('source "cam": unreachable')
    assert "the log dropped" not in service.stop().ok().log


def test_what_a_rule_prints_does_not_wait(penstock):
    rule = "class Stage:\n    def process(self, item): return print('x' * 40_000) or {}"
    (penstock.folder / "rule.py").write_text(rule)
    stages = 'pipelines.main.stages = [{ type = "python", file = "rule.py" }]\n'
    service = Piped(penstock, stages + source("s", launch=ball(live=True)), blocked=True)
    wait_for(lambda: service.output.count('"python"') > 10)
    assert service.read().stop().ok().log.count("x" * 40_000) > 10


@needs_compiler
def test_what_a_library_prints_does_not_wait_either(penstock, own):
    library = penstock.folder / "chatty.so"
    compile_library(library, CHATTY_LIBRARY)
    penstock.env["LD_PRELOAD"] = str(library)
    camera = own(RtspCamera()).start()
    penstock.call("doctor")  # GStreamer's scanner of plugins is a process with no such queue.
    service = Piped(penstock, sources(cam={"uri": camera.uri()}), blocked=True)
    frames(service, at_least=5)
    lines = service.read().stop().ok().log.splitlines()
    assert {"by stdio", "by iostream"} <= set(lines)


def test_lines_past_the_bound_are_counted_where_they_are_missing(penstock):
    config = JSON_LOG + chatter(penstock, 5000) + source("b", launch=ball(live=True, fps=1))
    service = Piped(penstock, config + motion(), blocked=True)
    reaches(service, "ended", "a")
    service.read().wait_for_log("the log dropped")
    dropped = service.metrics()("log_dropped_total")
    result = service.stop().ok()

    assert seqs(result.records, source="a") == list(range(5000))
    messages = [json.loads(line)["message"] for line in result.log.splitlines()]
    gaps = [re.fullmatch(r"the log dropped (\d+) lines? that .*", each) for each in messages]
    assert sum(int(gap[1]) for gap in gaps if gap) == dropped > 0
    assert 0 < 5000 - result.log.count(FRAME_LINE) <= dropped
    assert len(result.log) < 17 * 2**20
    assert any(message.startswith("done: ") for message in messages)


@pytest.mark.parametrize("nonblocking", [False, True], ids=["blocking", "nonblocking"])
def test_a_slow_reader_gets_every_line_of_a_burst(penstock, nonblocking):
    config = chatter(penstock, 40) + motion()
    # Reading takes longer than any time limit of a shutdown.
    service = Piped(penstock, config, nonblocking=nonblocking).read(pause_s=0.17)
    log = service.wait().ok().log
    assert log.count(FRAME_LINE) == 40
    assert " info done: 1 source" in log


@pytest.mark.parametrize("pause_s", [None, 0.5], ids=["blocked", "slow"])
def test_sigterm_does_not_wait_for_the_log(penstock, pause_s):
    config = chatter(penstock, 200) + source("b", launch=ball(live=True)) + motion()
    service = Piped(penstock, config, blocked=True)
    if pause_s:
        service.read(pause_s)
    reaches(service, "ended", "a")
    service.stop(timeout_s=STUCK_LIMIT_S).ok()
    reaches(service, "ended", "b")


ENDINGS = {
    "clean": (source("a", launch=ball(3)) + motion(), 0, "done: 1 source"),
    "bad file": ("[service]\nnonsense = 1\n", 2, "unknown key"),
    "no start": (
        source("a", launch=ball(3))
        + motion()
        + '[sinks.out]\ntype="jsonl"\npath="penstock.toml/x"',
        1,
        'sink "out": cannot ',
    ),
}


@pytest.mark.parametrize(("config", "status", "_"), ENDINGS.values(), ids=ENDINGS)
def test_a_run_ends_with_its_own_status_while_the_log_is_blocked(penstock, config, status, _):
    assert Piped(penstock, config, blocked=True).wait().status == status


@pytest.mark.parametrize(("config", "status", "last_words"), ENDINGS.values(), ids=ENDINGS)
def test_the_last_words_reach_a_reader_that_is_behind(penstock, config, status, last_words):
    result = Piped(penstock, config, blocked=True).read(pause_s=1).wait()
    assert (result.status, last_words in result.log) == (status, True), result.log


def test_an_exit_past_a_stuck_source_keeps_its_last_words(penstock):
    stuck = source("stuck", launch=ball() + " ! identity sleep-time=600000000")
    service = Piped(penstock, stuck + source("b", launch=ball(live=True)) + motion(), blocked=True)
    reaches(service, "up", "b")
    service.process.send_signal(signal.SIGTERM)
    log = service.read(pause_s=1).wait().ok().log
    assert re.search(r"a source did not stop in time\n(.*\n)*.* done: ", log)


def test_a_crash_keeps_its_signal_and_the_lines_before_it(penstock):
    service = Piped(penstock, source("a", launch=ball(live=True)) + motion(), blocked=True)
    reaches(service, "up", "a")
    resource.prlimit(service.process.pid, resource.RLIMIT_CORE, (0, 0))
    service.process.send_signal(signal.SIGABRT)
    result = service.read(pause_s=0.01).wait()
    assert result.status == -signal.SIGABRT
    assert 'pipeline "main": on cpu' in result.log


def test_lines_for_a_reader_that_has_gone_are_counted(penstock):
    service = Piped(penstock, source("a", launch=ball(live=True)) + motion()).read()
    assert service.metrics()("log_dropped_total") == 0
    service.hang_up()
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: service.metrics()("log_dropped_total"))
    service.stop(timeout_s=STUCK_LIMIT_S).ok()
