"""What somebody asks of usage or of a report, and how it is read from their words.

The command line, the API, the portal and Python all call `parse_question`, so the same words get
the same answer or the same refusal from each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

from gpuledger.core.errors import Refusal
from gpuledger.core.times import Span, Step

Order = Literal["cost", "hours", "newest"]
STEPS: tuple[Step, ...] = ("hour", "day", "week", "month", "quarter")
_MOST_ROWS = 10**9


@dataclass(frozen=True)
class Question:
    span: Span
    by: Sequence[str] = ()
    """The dimensions to group by."""
    tenant: str | None = None
    """If it is given, the answer holds only this tenant's names and figures, or its family's."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Exact values of other dimensions, like {"cluster": "main"}."""
    limit: int | None = None
    offset: int = 0
    with_descendants: bool = field(default=False, kw_only=True)
    """`tenant` takes in its descendants, each for the time in which it was one."""
    seen_by: tuple[str, ...] | None = field(default=None, kw_only=True)
    """For a tenant's own question, its ids. The answer holds nothing above or beside them."""
    users: Sequence[str] | None = None
    """If it is given, the answer is only of workloads whose user has one of these names."""
    is_ongoing: bool = False
    """For `waste`: in place of the span, what goes on in the newest data."""
    finding_kind: str | None = field(default=None, kw_only=True)
    """For a list of `waste`: only findings of this kind."""
    order: Order = field(default="cost", kw_only=True)
    """For a list of `waste`: the costliest first, the most GPU-hours, or the last to begin."""
    nodes: Sequence[str] | None = field(default=None, kw_only=True)
    """For usage, and `capacity` by node: only the nodes of these names."""
    zone: ZoneInfo | None = field(default=None, kw_only=True)
    """For usage: whose days and months its steps are. By default the general zone's."""
    is_by_cost: bool = field(default=False, kw_only=True)
    """For usage: the highest `known_cost` comes first, and then the most GPU-hours."""
    figures: Sequence[str] | None = field(default=None, kw_only=True)
    """For usage: only these columns, beside those of `by`. Fewer are quicker to measure."""

    @property
    def step(self) -> Step | None:
        """The finest time step that it groups by."""
        return next((step for step in STEPS if step in self.by), None)

    @property
    def page(self) -> slice:
        """The rows that `limit` and `offset` pick."""
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


def parse_question(
    span: Span,
    by: str | Iterable[str] = (),
    tenant: str | None = None,
    where: Mapping[str, str] | Iterable[str] = (),
    limit: int | None = None,
) -> Question:
    """Read a question as a user wrote it. A refusal repeats only what they wrote.

    `by` holds names, separated by commas. `where` is a mapping, or conditions like "cluster=main".
    Case and surrounding spaces do not matter in a name. A value is taken exactly as it is.
    """
    if limit is not None and not 0 <= limit <= _MOST_ROWS:
        raise Refusal(f"A limit must be from 0 to {_MOST_ROWS:,}.")
    listed = by if isinstance(by, str) else ",".join(by)
    names = dict.fromkeys(filter(None, map(_name, listed.split(","))))
    pairs = where.items() if isinstance(where, Mapping) else map(_condition, where)
    named = [] if tenant is None else [("tenant", tenant)]
    filters = one_value_each([*named, *((_name(name), value) for name, value in pairs)])
    # From Python, {"tenant": None} is a filter that no row passes. It must not mean every tenant.
    if filters.get("tenant") is not None:
        tenant = filters.pop("tenant")
    return Question(span, list(names), tenant, filters, limit, with_descendants=True)


def one_value_each(filters: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Refuses a filter that is repeated with another value, as the last would silently win."""
    values: dict[str, str] = {}
    for name, value in filters:
        if values.setdefault(name, value) != value:
            raise Refusal(f"{name[:40]!r} is filtered on twice. Give it one value.")
    return values


def _name(text: str) -> str:
    return text.strip().lower()


def _condition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise Refusal(f"Write the filter {text[:40]!r} as NAME=VALUE, like cluster=main.")
    return name, value
