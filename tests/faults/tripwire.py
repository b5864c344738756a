"""Counts every operation on the lake and the catalog, and fails the Nth."""

import errno
import itertools
import os
import sqlite3
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from gpuledger.metering.store import lake


class Tripwire:
    def __init__(self, number, on_trip):
        self._number, self._on_trip, self._counter = number, on_trip, itertools.count(1)
        self.count = 0
        self.tripped = None
        """What the failed operation was."""

    def trips(self, what):
        self.count = number = next(self._counter)
        if number != self._number:
            return False
        self.tripped = what
        self._on_trip()
        return True

    def before_file(self, what, function):
        def guarded(*arguments, **options):
            if self.trips(what):
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return function(*arguments, **options)

        return guarded

    def before_catalog(self, what):
        if self.trips(what):
            raise sqlite3.OperationalError("disk I/O error")


def _connection_class(wire):
    class Cursor(sqlite3.Cursor):
        def execute(self, statement, *values):
            wire.before_catalog(statement)
            return super().execute(statement, *values)

        def executemany(self, statement, values):
            wire.before_catalog(statement)
            return super().executemany(statement, values)

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

        def commit(self):
            wire.before_catalog("commit")
            super().commit()
            wire.before_catalog("the answer to a commit that landed")

    return Connection


@contextmanager
def failing(number, on_trip=lambda: None):
    wire = Tripwire(number, on_trip)
    write, local = lake._write_parquet, lake.Lake.local

    def torn_write(path, *arguments):
        rows = write(path, *arguments)
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        wire.before_file("write", path.write_bytes)(whole)
        return rows

    def unreadable(self, file):
        return Path("/nonexistent") / file.path if wire.trips("read") else local(self, file)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=_connection_class(wire)))
        patch.setattr(lake, "_write_parquet", torn_write)
        patch.setattr(lake.Lake, "local", unreadable)
        for owner, name in ((os, "fsync"), (lake, "digest")):
            patch.setattr(owner, name, wire.before_file(name, getattr(owner, name)))
        for name in ("delete", "listing"):
            patch.setattr(lake.Lake, name, wire.before_file(name, getattr(lake.Lake, name)))
        yield wire
