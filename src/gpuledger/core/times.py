"""Instants and spans. An instant is whole Unix seconds; a span excludes its end."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from gpuledger.core.errors import Refusal

SLOT, HOUR, DAY = 300, 3600, 86400
FIRST_YEAR, LAST_YEAR = 1990, 2199
Step = Literal["hour", "day", "week", "month", "quarter"]
_AGO = re.compile(r"(?:now-|-)?([0-9]{1,6})([mhdw])")
_UNIT_SECONDS = {"m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
# A step of the calendar, and how many of them ago.
_NAMED: dict[str, tuple[Step, int]] = {
    "today": ("day", 0),
    "yesterday": ("day", 1),
    "this-week": ("week", 0),
    "last-week": ("week", 1),
    "this-month": ("month", 0),
    "last-month": ("month", 1),
    "this-quarter": ("quarter", 0),
    "last-quarter": ("quarter", 1),
}


class Span(NamedTuple):
    from_at: int
    to_at: int

    @property
    def seconds(self) -> int:
        return max(0, self.to_at - self.from_at)

    def clip(self, other: "Span") -> "Span":
        """The overlap of two spans. Its `seconds` are 0 if they do not overlap."""
        return Span(max(self.from_at, other.from_at), min(self.to_at, other.to_at))

    def widen(self, unit: int) -> "Span":
        return Span(self.from_at // unit * unit, -(-self.to_at // unit) * unit)

    def around(self, seconds: int) -> "Span":
        return Span(self.from_at - seconds, self.to_at + seconds)

    def cut(self, unit: int) -> Iterator["Span"]:
        """Cuts the span at every multiple of `unit` seconds."""
        for start in range(self.from_at // unit * unit, self.to_at, unit):
            yield self.clip(Span(start, start + unit))

    def __str__(self) -> str:
        return f"{iso(self.from_at)} to {iso(self.to_at)}"


ALWAYS = Span(0, 2**33)


def now() -> int:
    return int(time.time())


def iso(at: int, zone: ZoneInfo | None = None) -> str:
    return datetime.fromtimestamp(at, zone or UTC).isoformat().replace("+00:00", "Z")


def instant(moment: datetime | date, zone: ZoneInfo) -> int:
    """Converts to Unix seconds. A moment without an offset is taken to be in `zone`."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return int((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp())


def parse_instant(text: str, zone: ZoneInfo, place: str, other_ways: str = "") -> int:
    spelled = text.strip().upper()
    if re.fullmatch(r"\d{4}-\d\d", spelled):
        spelled += "-01"
    try:
        moment = datetime.fromisoformat(spelled)
    except ValueError:
        moment = None
    if moment is None or not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise Refusal(
            f"{place}: {text[:40]!r} is not an ISO 8601 time from {FIRST_YEAR} to {LAST_YEAR}. "
            f"Write it like 2026-10-01 or 2026-10-01T08:00:00Z{other_ways}."
        )
    return instant(moment, zone)


def parse_expiry(text: str, now_at: int, zone: ZoneInfo, place: str) -> int | None:
    """Reads hours or days from now, a time, or "never", which gives None."""
    spelled = text.strip().lower()
    if spelled == "never":
        return None
    if found := re.fullmatch(r"([0-9]{1,5})([hd])", spelled):
        return now_at + int(found[1]) * (HOUR if found[2] == "h" else DAY)
    try:
        return parse_instant(text, zone, place)
    except Refusal:
        raise Refusal(
            f"{place} {text[:40]!r} is not a length or a time. "
            "Write it like 12h, 90d, 2027-01-01 or never."
        ) from None


def parse_span(
    start: str, end: str | None, zone: ZoneInfo, now_at: int | None = None, first_month: int = 1
) -> Span:
    """Each edge is ISO 8601, a time ago (7d), a name (last-month), `now`, or Unix time.

    A name stands for its start. A relative start needs no end: the span then reaches to now, or to
    the end of what it names. `first_month` is the fiscal year's, which decides quarters.
    """
    now_at = now() if now_at is None else now_at
    first = _named(start, zone, now_at, first_month)
    from_at = first.from_at if first else _edge(start, zone, now_at, "from")
    if not (end or is_relative(start)):
        raise Refusal(
            "Give 'to' as well, like 2026-11-01 or now. Only a relative 'from' needs none."
        )
    last = _named(end, zone, now_at, first_month) if end else first
    if first and (last == first):
        return Span(from_at, min(first.to_at, max(now_at, from_at + 1)))
    span = Span(from_at, last.from_at if last else _edge(end or "now", zone, now_at, "to"))
    if not span.seconds:
        raise Refusal(f"'to' ({end or 'now'}) must be after 'from' ({start}); the end is excluded.")
    return span


def is_relative(text: str | None) -> bool:
    """Whether an edge of a span depends on when it is read."""
    word = _word(text or "now")
    return word == "now" or word in _NAMED or bool(_AGO.fullmatch(word))


def _word(text: str) -> str:
    return re.sub(r"^(this|last)[ _]?(?=[a-z])", r"\1-", text.strip().lower())


def _named(text: str, zone: ZoneInfo, now_at: int, first_month: int) -> Span | None:
    if _word(text) not in _NAMED:
        return None
    step, is_last = _NAMED[_word(text)]
    span = step_at(now_at, step, zone, first_month)
    return step_at(span.from_at - 1, step, zone, first_month) if is_last else span


def _edge(text: str, zone: ZoneInfo, now_at: int, place: str) -> int:
    word = _word(text)
    if word == "now":
        return now_at
    # To some readers 3M is three months, so it must not pass as minutes.
    if (ago := _AGO.fullmatch(word)) and not text.strip().endswith("M"):
        at = now_at - int(ago[1]) * _UNIT_SECONDS[ago[2]]
        if at >= instant(date(FIRST_YEAR, 1, 1), zone):
            return at
    # Unix seconds, or Grafana's milliseconds. 2026100108 could be an hour, so it is neither.
    if re.fullmatch(r"1[0-9]{9}|[1-6][0-9]{12}", word):
        return int(word[:10])
    other_ways = ", or as 7d (m, h, d or w ago), today, last-month or Unix milliseconds"
    return parse_instant(text, zone, place, other_ways)


@lru_cache(maxsize=1024)
def month_span(period: str, zone: ZoneInfo) -> Span:
    found = re.fullmatch(r"([0-9]{4})-(0[1-9]|1[0-2])", period)
    if not found or not FIRST_YEAR <= int(found[1]) <= LAST_YEAR:
        raise Refusal(f"{period[:40]!r} is not a month. Write it like 2026-10.")
    year, month = int(found[1]), int(found[2])
    following = date(year + month // 12, month % 12 + 1, 1)
    return Span(instant(date(year, month, 1), zone), instant(following, zone))


def month_of(at: int, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(at, zone).strftime("%Y-%m")


def step_at(at: int, step: Step, zone: ZoneInfo, first_month: int = 1) -> Span:
    """The step that an instant is in. Weeks start on Monday, and quarters from `first_month`."""
    local = datetime.fromtimestamp(at, zone)
    if step == "hour":
        start = at - local.minute * 60 - local.second
        return Span(start, start + HOUR)
    if step in ("day", "week"):
        day = local.date() - timedelta(local.weekday() if step == "week" else 0)
        return Span(instant(day, zone), instant(day + timedelta(7 if step == "week" else 1), zone))
    count = 3 if step == "quarter" else 1
    first = local.year * 12 + local.month - 1 - (local.month - first_month) % count
    return Span(*(instant(date(n // 12, n % 12 + 1, 1), zone) for n in (first, first + count)))


def steps(span: Span, step: Step, zone: ZoneInfo, first_month: int = 1) -> Iterator[Span]:
    """The whole steps of the calendar in `zone` that the span touches."""
    at = span.from_at
    while at < span.to_at:
        yield (whole := step_at(at, step, zone, first_month))
        at = max(whole.to_at, at + 1)


def hull(spans: Collection[Span]) -> Span:
    """The shortest span that holds them all."""
    return Span(min(span.from_at for span in spans), max(span.to_at for span in spans))


def union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(span for span in spans if span.seconds):
        if merged and span.from_at <= merged[-1].to_at:
            merged[-1] = Span(merged[-1].from_at, max(merged[-1].to_at, span.to_at))
        else:
            merged.append(span)
    return merged


def without(spans: Iterable[Span], removed: Iterable[Span]) -> list[Span]:
    """The time in `spans` that is not in `removed`. Both may be long."""
    cuts = union(removed)
    starts, ends = [cut.from_at for cut in cuts], [cut.to_at for cut in cuts]
    left = []
    for span in union(spans):
        inside = cuts[bisect_right(ends, span.from_at) : bisect_left(starts, span.to_at)]
        left += subtract(span, inside) if inside else [span]
    return left


def subtract(whole: Span, spans: Iterable[Span]) -> list[Span]:
    left, at = [], whole.from_at
    for span in union(span.clip(whole) for span in spans):
        left.append(Span(at, span.from_at))
        at = span.to_at
    return [span for span in (*left, Span(at, whole.to_at)) if span.seconds]
