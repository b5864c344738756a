"""What a report's file holds. Its command, route, OpenAPI shape and Python name follow from it.

The file's name is the report's name, and the first line of its docstring is its summary. It has a
TypedDict for a row, a function from a `ReportRun` to rows, and `REPORT = Report(function, row)`.

In a row, times are ISO 8601 in the general zone, and ratios run from 0 to 1. Money is a Decimal
in the general currency. None means unknown, or for money that there is no price.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

# pydantic cannot read the standard library's TypedDict before Python 3.12.
from typing_extensions import TypedDict

from gpuledger.billing.reports.settings import ReportSettings
from gpuledger.billing.reports.waste_words import WasteKind
from gpuledger.core.errors import Refusal
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.question import STEPS, Question
from gpuledger.metering.store.store import Store

Rows = list[dict[str, Any]]


class Stepped(TypedDict, total=False):
    """One of these is there if `by` names it."""

    hour: str
    day: str
    week: str
    month: str
    quarter: str


class RolledUp(TypedDict, total=False):
    """`parent` and `root` are there if `by` names them, and then `tenant` only if it does too."""

    root: str
    parent: str | None
    tenant: str


def levels(by: Sequence[str]) -> list[str]:
    """The keys of `RolledUp` that a row has."""
    return [name for name in RolledUp.__annotations__ if name in by] or ["tenant"]


class ReportRun(NamedTuple):
    """What a report's function is given."""

    store: Store
    settings: ReportSettings
    question: Question
    now_at: int

    def page_of(self, model: str, /, **inputs: object) -> Rows:
        """Run a SQL model, and keep the rows that the question's limit and offset pick."""
        with self.store.session() as session:
            rows = session.table(model, self.question.limit, self.question.offset, **inputs)
        return list(rows.to_pylist())


@dataclass(frozen=True)
class Report:
    compute: Callable[[ReportRun], Rows]
    row: type
    """A TypedDict. A key that is NotRequired is a column only when `by` names it."""
    by: tuple[str, ...] = ()
    """What it can be grouped by. Spell the names out: `discovery` reads them from the text."""
    takes_dimensions: bool = False
    """It can also be grouped and filtered by every dimension of a share, and by user and job."""
    columns_for: Callable[[Sequence[str]], list[str]] | None = None
    """The columns for a grouping, if they do not follow from `row`."""
    is_fleet_view: bool = False
    """Tenants may not see it."""
    follows_family: bool = False
    """It keeps each tenant to the time that `Reach` gives it, as `gather` does. A parent may then
    ask for a tenant that was its descendant for only part of the time."""

    # The rest is only for the command line.
    not_in_table: str = ""
    """The columns, separated by spaces, that a table leaves out in order to fit a terminal."""
    table_formats: Mapping[str, str] = field(default_factory=dict)
    """Format specifications by column, where two decimals would not do."""
    notes: Callable[[Rows], Iterable[str]] = lambda rows: ()
    """Lines to print under a table."""
    warnings: Callable[[Rows], Iterable[str]] = lambda rows: ()
    """Lines to print with any format."""

    @property
    def name(self) -> str:
        return self.compute.__module__.rpartition(".")[2]

    def check(self, question: Question, settings: ReportSettings) -> None:
        """Refuse a question that this report cannot answer."""
        more = {*dimensions.of_share(settings), "user", "job"} if self.takes_dimensions else set()
        for name in question.by:
            if name not in self.by and name not in more:
                choices = f"Choose from: {', '.join(self.by)}." if self.by else "Leave 'by' out."
                raise Refusal(f"Cannot group {self.name} by {name[:40]!r}. {choices}")
        if len({*question.by} & {*STEPS}) > 1:
            raise Refusal(f"Group {self.name} by only one of {', '.join(STEPS)}.")
        if question.is_ongoing and question.step:
            raise Refusal(f"What goes on now cannot be grouped by {question.step}. Give a span.")
        kind, kinds = question.finding_kind, get_args(WasteKind)
        if kind is not None and kind not in kinds:
            raise Refusal(
                f"No waste is of the kind {kind[:40]!r}. Choose from: {', '.join(kinds)}."
            )
        if question.by and (kind or question.order != "cost"):
            raise Refusal("Only a list of findings takes a kind or an order. Leave 'by' out.")
        for name in question.where.keys() - (more - {"kind"}) if more else ():
            raise Refusal(
                f"Cannot filter {self.name} on {name[:40]!r}. Choose user, job, cluster, "
                "namespace, sku or another dimension."
            )
        if question.where and not more:
            raise Refusal(f"Cannot filter {self.name} on anything but a tenant.")

    def run(self, store: Store, settings: ReportSettings, question: Question, now_at: int) -> Rows:
        self.check(question, settings)
        return self.shown(self.compute(ReportRun(store, settings, question, now_at)), question.by)

    def shown(self, rows: Rows, by: Sequence[str] = ()) -> Rows:
        """The rows with only the report's columns."""
        columns = self.columns(by)
        return [{name: row[name] for name in columns} for row in rows]

    def columns(self, by: Sequence[str] = ()) -> list[str]:
        """The keys of each row, in order."""
        if self.columns_for:
            return self.columns_for(by)
        optional = getattr(self.row, "__optional_keys__", ())
        return [name for name in self.row.__annotations__ if name in by or name not in optional]
