"""Asks a page's questions at the same time. DuckDB plans each query on one core."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

Answer = TypeVar("Answer")


@contextmanager
def meanwhile(ask: Callable[[], Answer]) -> Iterator[Future[Answer]]:
    """The question is asked while the body runs, and is over on leaving."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, ask)
