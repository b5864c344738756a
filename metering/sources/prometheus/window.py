"""A window: the span of one source that is read into one batch, and the queries about it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gpuledger.core.times import DAY, SLOT, Span, union
from gpuledger.metering.sources.prometheus.client import Client, Vector
from gpuledger.metering.sources.prometheus.replies import EMPTY, Integers, Labels, Matrix, joined

# Long enough to hold the next scrape, which tells how a window's last seconds were spent.
MARGIN_SECONDS = 330
# A scrape that does not honour labels moves these to `exported_*` and puts its own in their place.
_MOVABLE = ("namespace", "pod", "container", "node")


@dataclass(frozen=True)
class Window:
    client: Client
    names: Mapping[str, str]
    span: Span
    now_at: int
    piece_seconds: int = DAY
    """How much time one reply holds, of a metric that has a series for each GPU or pod."""

    @property
    def slots(self) -> Span:
        return self.span.widen(SLOT)

    @property
    def ahead(self) -> Span:
        return Span(self.span.from_at, self.span.to_at + MARGIN_SECONDS)

    @property
    def around(self) -> Span:
        return Span(self.span.from_at - MARGIN_SECONDS, self.span.to_at + MARGIN_SECONDS)

    def pieces(self) -> list["Window"]:
        """The window, cut so that no reply about its GPUs or pods is large."""
        is_small = self.span.seconds <= self.piece_seconds
        spans = [self.span] if is_small else self.span.cut(self.piece_seconds)
        return [replace(self, span=span) for span in spans]

    def selector(self, metric: str, *matchers: str) -> str | None:
        """None if the server has no such metric, so that it need not be asked."""
        name = self.names.get(metric.lower())
        return self.client.select(name, *matchers) if name else None

    def has(self, metric: str) -> bool:
        """Whether this cluster has the metric on the window's day. It may cost a query.

        The server's list of names does not tell: another cluster may have put a name there.
        """
        if (selector := self.selector(metric)) is None or not self.client.source.selector:
            return selector is not None
        day = self.span.widen(DAY)
        span = Span(day.from_at - MARGIN_SECONDS, day.to_at + MARGIN_SECONDS)
        return bool(self.client.vector(f"count(count_over_time({selector}[$span]))", span))

    def samples(self, span: Span, metric: str, *matchers: str) -> Matrix:
        selector = self.selector(metric, *matchers)
        return self.client.samples(selector, span) if selector else EMPTY

    def many_samples(self, span: Span, metric: str, *matchers: str) -> Matrix:
        """`samples` of a large metric, over a span that includes the window."""
        cuts = [piece.span.from_at for piece in self.pieces()[1:]]
        pieces = map(Span._make, pairwise([span.from_at, *cuts, span.to_at]))
        return joined(*(self.samples(piece, metric, *matchers) for piece in pieces))

    def per_slot(self, pick: str, metric: str) -> Matrix:
        """The max or avg of each series' samples in each slot."""
        if (selector := self.selector(metric)) is None:
            return EMPTY
        return self.client.per_slot(f"{pick}_over_time({selector}[$period])", self.slots)

    def constants(
        self, metric: str, by: tuple[str, ...] | None, *matchers: str, pick: str = "max"
    ) -> Vector:
        """One value per label set, for a metric that does not vary. Duplicates count once."""
        selector = self.selector(metric, *matchers)
        if selector is None:
            return []
        query = f"{pick}_over_time({selector}[$span])"
        if by is not None:
            kept = [*by, *(f"exported_{label}" for label in by if label in _MOVABLE)]
            query = f"{pick} by ({','.join(kept)}) ({query})"
        return self.client.vector(query, self.ahead)


def own(labels: Labels, name: str) -> str:
    """A Kubernetes name or UID as the exporter gave it.

    Those are always in lower case, but Azure Monitor may return a value in any case.
    """
    return (labels.get(f"exported_{name}") or labels.get(name, "")).lower()


def prefixed(labels: Labels, prefix: str) -> Labels:
    """The Kubernetes labels or annotations among a series' labels."""
    named = ((name.lower(), value) for name, value in labels.items())
    return {name.removeprefix(prefix): value for name, value in named if name.startswith(prefix)}


def sampled_slots(seconds: Integers) -> list[Span]:
    """The five-minute slots in which any of these instants fall."""
    if not len(seconds):
        return []
    first = int(seconds.min()) // SLOT
    slots = (np.flatnonzero(np.bincount(seconds // SLOT - first)) + first).tolist()
    return union(Span(slot * SLOT, (slot + 1) * SLOT) for slot in slots)
