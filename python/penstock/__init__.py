"""Runs Penstock, and reads its records, events and counts."""

from penstock.command import RunError, run
from penstock.records import PenstockError, Record, read, to_frame
from penstock.service import RecordsLost, Service, ServiceError

__all__ = [
    "PenstockError",
    "Record",
    "RecordsLost",
    "RunError",
    "Service",
    "ServiceError",
    "read",
    "run",
    "to_frame",
]
