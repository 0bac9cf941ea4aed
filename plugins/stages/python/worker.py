"""Runs one `python` stage for the service, which starts it with this text as standard input.

Descriptor 3 is a socket to the service. A request is two 32-bit lengths, then so many bytes of JSON
and of pixels or samples. Each answer is a line of JSON: a table with an `error`, or a list that has
such a table for each record that failed, and for each result a pair: the index of the item's
record, and the data. The first request holds the user's program, and has one answer. Any other has
one for each of its items, or one in all if it ends a source.
"""

import faulthandler
import json
import os
import select
import signal
import struct
import sys
import threading
import time
import traceback
import types
from datetime import datetime
from typing import Any

SOCKET = 3
# Answers are sent, and the time limit starts again, once this long has passed.
TURN_S = 0.02
# A program may import a large library first.
LEAST_LOAD_S = 120
MOST_TRACEBACKS = 100


class Item:
    """One record, with the frame or the samples that it came from."""

    __slots__ = ("data", "frame", "labels", "pts", "samples", "seq", "source", "time")

    def __init__(self, record: dict[str, Any], frame: object, samples: object) -> None:
        self.data = record["data"]
        self.source = record["source"]
        self.seq = record["seq"]
        self.pts = record["pts"]
        self.time = record["time"]
        self.labels = record["labels"]
        self.frame = frame
        self.samples = samples


def plain(value: object) -> object:
    """For what JSON lacks, such as NumPy's numbers and arrays."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"a record cannot hold a {type(value).__name__}")


ENCODER = json.JSONEncoder(separators=(",", ":"), default=plain)


def encode(value: object) -> str:
    text = ENCODER.encode(value)
    if "NaN" in text or "Infinity" in text:  # They become null, as in any record.
        return ENCODER.encode(json.loads(text, parse_constant=lambda _: None))
    return text


def as_records(returned: object) -> list[object]:
    if returned is None:
        return []
    found = returned if isinstance(returned, list) else [returned]
    for each in found:
        if not isinstance(each, dict):
            kind = type(each).__name__
            raise TypeError(f"process must return a dict, a list of them or None, not a {kind}")
    return found


class Worker:
    def __init__(self, path: str) -> None:
        self.path = path
        self.requests = os.fdopen(SOCKET, "rb")
        self.answers = os.fdopen(os.dup(SOCKET), "wb")
        self.stages: dict[int, Any] = {}
        self.told: set[tuple[object, ...]] = set()
        os.register_at_fork(after_in_child=self.leave)

    def leave(self) -> None:
        """In a process that the stage forks. With the socket open, it would hide this one's end."""
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (self.requests, self.answers):
            os.dup2(nothing, stream.fileno(), inheritable=False)
        os.close(nothing)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A pool ends its workers with it.

    def receive(self) -> tuple[Any, bytearray]:
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.answers.flush()
        head = self.requests.read(8)
        if len(head) < 8:
            self.stages.clear()
            sys.exit()
        text_bytes, media_bytes = struct.unpack("=II", head)
        request = json.loads(self.requests.read(text_bytes))
        media = bytearray(media_bytes)
        self.requests.readinto(media)
        return request, media

    def answer(self, text: str) -> None:
        self.answers.write(text.encode() + b"\n")

    def complaint(self, error: BaseException) -> str:
        """It has the traceback only the first time that this place raises this."""
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != "<stdin>"]
        cause = f"{type(error).__name__}: {error}"
        if lines := [frame.lineno for frame in frames if frame.filename == self.path]:
            cause += f" ({os.path.basename(self.path)}, line {lines[-1]})"
        told = {"error": cause}
        place = (type(error), *((frame.filename, frame.lineno) for frame in frames))
        if frames and place not in self.told and len(self.told) < MOST_TRACEBACKS:
            self.told.add(place)
            told["traceback"] = "".join(traceback.format_list(frames)) + cause
        return encode({key: text.encode(errors="replace").decode() for key, text in told.items()})

    def load(self) -> None:
        request, program = self.receive()
        self.timeout_s = request["timeout_s"]
        signal.setitimer(signal.ITIMER_REAL, max(self.timeout_s, LEAST_LOAD_S))
        module = sys.modules["penstock_stage"] = types.ModuleType("penstock_stage")
        module.__file__ = self.path
        sys.path.insert(0, os.path.dirname(self.path))
        try:
            if request["frames"]:
                self.numpy = __import__("numpy")
            exec(compile(program, self.path, "exec"), module.__dict__)
            self.make: Any = getattr(module, "Stage", None)
            if not callable(getattr(self.make, "process", None)):
                raise TypeError("it needs a class Stage with a method process(self, item)")
            self.answer("[]")
        except BaseException as error:
            self.answer(self.complaint(error))

    def run_item(self, request: dict[str, Any], records: list[Any], media: bytearray) -> str:
        try:
            stage = self.stages.get(request["source"])
            if stage is None:
                given = [] if self.make.__init__ is object.__init__ else [request["params"]]
                stage = self.stages[request["source"]] = self.make(*given)
            frame = samples = None
            if "frame" in request:
                frame = self.numpy.frombuffer(media, "u1").reshape(request["frame"])
            if "samples" in request:
                samples = self.numpy.frombuffer(media, request["type"]).reshape(request["samples"])
                samples = samples.T.astype("c8" if request["type"] == "c16" else "f4", order="C")
        except BaseException as error:
            return self.complaint(error)
        parts = []
        for index, record in enumerate(records):
            try:
                # Each is encoded at once, since the stage may go on to change it.
                found = as_records(stage.process(Item(record, frame, samples)))
                parts += [f"[{index},{encode(data)}]" for data in found]
            except BaseException as error:
                parts.append(self.complaint(error))
        return f"[{','.join(parts)}]"

    def serve(self) -> None:
        while True:
            request, media = self.receive()
            signal.setitimer(signal.ITIMER_REAL, self.timeout_s)
            if "items" not in request:
                self.stages.pop(request["source"], None)
                self.answer("[]")
            turn_ends = time.monotonic() + TURN_S
            for records in request.get("items", ()):
                self.answer(self.run_item(request, records, media))
                if time.monotonic() > turn_ends:
                    self.answers.flush()
                    signal.setitimer(signal.ITIMER_REAL, self.timeout_s)
                    turn_ends = time.monotonic() + TURN_S


def end_with_the_service() -> None:
    """A thread. A stage that is busy does not notice that the socket has closed."""
    watch = select.poll()
    watch.register(SOCKET, select.POLLRDHUP)
    watch.poll()
    time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    # The service decides when this ends, also if a signal goes to all of its processes.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda _number, _frame: None)
    # The time limit is the kernel's, so it holds whatever the stage does. This tells where it was.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
    faulthandler.enable(all_threads=False)
    os.set_inheritable(SOCKET, False)
    threading.Thread(target=end_with_the_service, daemon=True).start()
    worker = Worker(sys.argv[1])
    worker.load()
    worker.serve()


main()
