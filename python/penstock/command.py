"""The `penstock` program."""

import collections
import json
import os
import subprocess
import threading
from collections.abc import Generator, Mapping

from penstock.records import Path, PenstockError, Record

LOG_LINES = 30


class RunError(PenstockError):
    """The program failed. Its `status` is 2 if the configuration is wrong."""

    def __init__(self, status: int, log: str) -> None:
        super().__init__(f"penstock exited with status {status}:\n{log}")
        self.status = status
        self.log = log


def start(
    *arguments: Path, program: Path | None, variables: Mapping[str, Path] | None = None
) -> "subprocess.Popen[bytes]":
    program = program or os.environ.get("PENSTOCK_BIN") or "penstock"
    try:
        return subprocess.Popen(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(variables or {})},
        )
    except OSError as error:
        advice = "put it on PATH, or set PENSTOCK_BIN"
        raise PenstockError(f"cannot start {program}: {error.strerror}; {advice}") from error


def read_lines(descriptor: int, lines: collections.deque[bytes]) -> None:
    """A thread. Python may freeze it at the exit, so nothing else may have to close its stream."""
    with open(descriptor, "rb") as stream:
        lines.extend(stream)


def run(
    config: Path,
    *,
    variables: Mapping[str, Path] | None = None,
    device: str | None = None,
    listen: str = "",
    program: Path | None = None,
) -> Generator[Record, None, None]:
    """Runs a configuration, and gives the records that it writes to standard output.

    A file waits while you do not read. Closing the generator stops the run. If the run fails,
    `RunError` follows its last record. `variables` fill in `${NAME}`, and nothing is served over
    HTTP unless `listen` has an address.
    """
    options = ["--listen", listen, *(["--device", device] if device else [])]
    log: collections.deque[bytes] = collections.deque(maxlen=LOG_LINES)
    path = os.path.abspath(config)
    with start("run", path, *options, program=program, variables=variables) as process:
        assert process.stdout and process.stderr
        descriptor = os.dup(process.stderr.fileno())
        reader = threading.Thread(target=read_lines, args=[descriptor, log], daemon=True)
        reader.start()
        try:
            # A process that is killed may leave half a line.
            yield from (json.loads(line) for line in process.stdout if line.endswith(b"\n"))
        except BaseException:
            process.terminate()
            # It drains, so its other sinks lose nothing.
            collections.deque(process.stdout, maxlen=0)
            raise
        finally:
            process.wait()
    if process.returncode != 0:
        reader.join()
        raise RunError(process.returncode, b"".join(log).decode(errors="replace"))


def link(config: Path, program: Path | None) -> str:
    """The address of the status page of a service that runs `config`, with its read token."""
    with start("link", os.path.abspath(config), program=program) as process:
        found, log = process.communicate()
    if process.returncode != 0:
        raise RunError(process.returncode, log.decode(errors="replace"))
    return found.decode().strip()
