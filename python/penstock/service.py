"""A running service, over HTTP."""

import json
import urllib.error
import urllib.request
from collections.abc import Generator, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import parse_qs, quote, urldefrag, urlencode

from penstock.command import link
from penstock.records import Path, PenstockError, Record

Query = Mapping[str, object]


class ServiceError(PenstockError):
    """A request failed. `status` is HTTP's, or None if there was no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RecordsLost(PenstockError):
    """The reader fell behind, so the service has passed over `count` records."""

    def __init__(self, count: int) -> None:
        super().__init__(f"{count} records were lost, since they were not read in time")
        self.count = count


def as_text(value: object) -> str:
    if isinstance(value, datetime):  # One with no zone is local time, as elsewhere in Python.
        return value.astimezone(timezone.utc).isoformat()
    return json.dumps(value) if isinstance(value, bool) else str(value)


def pairs_of(query: Query, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in query.items():
        if isinstance(value, Mapping):
            yield from pairs_of(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple | set):
            if not value:
                raise ValueError(f"{prefix}{key} is an empty list, which nothing can match")
            yield from ((prefix + key, as_text(each)) for each in value)
        elif value is not None:
            yield prefix + key, as_text(value)


class Service:
    """Filters are the routes' parameters, such as `source="gate", data={"event": "enter"}`.

    A list allows several values. `url` may be the link that `penstock link` prints.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:9464", token: str | None = None, timeout_s: float = 60
    ) -> None:
        address, fragment = urldefrag(url)
        self.url = address.rstrip("/")
        self._token = token or parse_qs(fragment).get("token", [""])[0]
        self._timeout_s = timeout_s

    @classmethod
    def of(cls, config: Path, token: str | None = None, program: Path | None = None) -> "Service":
        """The service on this machine that runs `config`."""
        return cls(link(config, program), token)

    def status(self) -> dict[str, Any]:
        """Pipelines, sources and sinks, with their counts."""
        return self._ask("GET", "/v1/status")

    def records(
        self, *, allow_loss: bool = False, **filters: object
    ) -> Generator[Record, None, None]:
        """The records from now until the service stops.

        A source never waits for this reader. One that falls behind gets `RecordsLost`, unless it
        allows loss.
        """
        return self._follow(self._open("GET", "/v1/records", filters), allow_loss)

    def events(self, **filters: object) -> Iterator[Record]:
        """A history's events, oldest first, through all of their pages."""
        query: dict[str, object] = {"limit": 1000, **filters}
        while True:
            page = self._ask("GET", "/v1/events", query)
            yield from page["events"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def counts(
        self, every_s: int = 3600, by: str | Sequence[str] | None = None, **filters: object
    ) -> list[dict[str, Any]]:
        """A history's counts of events for each interval. `by` has the fields to tell apart."""
        fields = by if by is None or isinstance(by, str) else ",".join(by)
        query = {"every_s": every_s, "by": fields, **filters}
        return list(self._ask("GET", "/v1/counts", query)["counts"])

    def add_source(self, name: str, **table: object) -> None:
        """Adds or replaces a source. `table` has the keys that it would have in the file."""
        self._ask("PUT", f"/v1/sources/{quote(name, safe='')}", body=table)

    def remove_source(self, name: str) -> None:
        self._ask("DELETE", f"/v1/sources/{quote(name, safe='')}")

    def _follow(self, stream: HTTPResponse, allow_loss: bool) -> Generator[Record, None, None]:
        with stream:
            is_loss = False
            try:
                for line in stream:
                    if line.startswith(b"data:") and line.endswith(b"\n"):
                        if not is_loss:
                            yield json.loads(line[5:])
                        elif not allow_loss:
                            raise RecordsLost(json.loads(line[5:])["records"])
                    is_loss = line == b"event: lost\n"
            except (OSError, HTTPException) as error:
                raise ServiceError(f"the records of {self.url} broke off: {error}") from error

    def _ask(
        self, method: str, path: str, query: Query | None = None, body: Query | None = None
    ) -> dict[str, Any]:
        with self._open(method, path, query, body) as reply:
            answer: dict[str, Any] = json.loads(reply.read() or "{}")
        return answer

    def _open(
        self, method: str, path: str, query: Query | None = None, body: Query | None = None
    ) -> HTTPResponse:
        url = f"{self.url}{path}?{urlencode(list(pairs_of(query or {})))}".removesuffix("?")
        request = urllib.request.Request(url, method=method)
        if body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        if self._token:  # A redirect does not take it elsewhere.
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            reply: HTTPResponse = urllib.request.urlopen(request, timeout=self._timeout_s)
        except urllib.error.HTTPError as error:
            with error:
                cause = error.read().decode(errors="replace").strip()
            raise ServiceError(f"{method} {path}: {error.code}: {cause}", error.code) from None
        except (OSError, HTTPException) as error:
            raise ServiceError(f"{self.url} does not answer: {error}") from error
        return reply
