"""Show what was paid for and not used, worst first, with evidence and a next step.

SQL finds, prices and ranks the findings (`waste_search`). This module gives each its life
(`waste_lives`), its words (`waste_words`), and what is on record about it.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import NotRequired

from gpuledger.billing.findings import records
from gpuledger.billing.reports import waste_words
from gpuledger.billing.reports.report import Report, ReportRun, Rows, Stepped
from gpuledger.billing.reports.waste_lives import Ending, Lives, subject_of
from gpuledger.billing.reports.waste_search import search
from gpuledger.billing.reports.waste_totals import totals, totals_of
from gpuledger.billing.reports.waste_words import WasteKind
from gpuledger.core.times import Span, iso
from gpuledger.metering.marts import freshness
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.question import STEPS, Order
from gpuledger.metering.query.reach import OF_FAMILY, Reach

_OF_SUMS = ("findings", "spend", "share_of_spend")


class WasteRow(Stepped):
    """A finding. With `by`, a sum of findings that has only those columns and the figures."""

    root: NotRequired[str]
    parent: NotRequired[str | None]
    tenant: NotRequired[str]
    cluster: NotRequired[str | None]
    namespace: NotRequired[str | None]
    workload: NotRequired[str]
    workload_id: NotRequired[str | None]
    job: NotRequired[str | None]
    user: NotRequired[str | None]
    sku: NotRequired[str]
    kind: NotRequired[WasteKind]
    idle_gpu_hours: float
    idle_cost: Decimal | None
    since: NotRequired[str]
    until: NotRequired[str]
    ongoing: NotRequired[bool | None]
    evidence: NotRequired[str]
    next_step: NotRequired[str]
    id: NotRequired[str]
    started: NotRequired[str]
    as_of: NotRequired[str | None]
    ended: NotRequired[str | None]
    ending: NotRequired[Ending | None]
    told: NotRequired[str | None]
    first_told: NotRequired[str | None]
    snoozed_until: NotRequired[str | None]
    snooze_reason: NotRequired[str | None]
    findings: NotRequired[int]
    spend: NotRequired[Decimal | None]
    share_of_spend: NotRequired[float | None]


def waste(run: ReportRun) -> Rows:
    if run.question.is_ongoing:
        return _asked_of_ongoing(run)
    if run.question.by:
        return totals(run)
    found = search(run)
    lives = Lives(run, found.inputs.snapshot)
    return described(run, lives, lives.of(found.findings()))


def with_kinds(run: ReportRun) -> tuple[Rows, Rows]:
    """The question's page of findings, and what `by=kind` would give without its kind and page."""
    found = search(run)
    lives, (rows, kinds) = Lives(run, found.inputs.snapshot), found.findings_and_kinds()
    listed = described(run, lives, lives.of(rows))
    return REPORT.shown(listed), REPORT.shown(kinds, ["kind"])


def _asked_of_ongoing(run: ReportRun) -> Rows:
    question, lives = run.question, Lives(run, freshness.current(run.store, run.settings))
    rows = [row for row in lives.ongoing() if question.finding_kind in (None, row["kind"])]
    if question.by:
        return totals_of(described(run, lives, rows), question.by)[question.page]
    return described(run, lives, _ordered(rows, question.order)[question.page])


def foremost_ongoing(run: ReportRun, fresh_at: int) -> tuple[Rows, int]:
    """The question's page of what goes on, and how many findings go on in all.

    Beside what goes on in data that reaches `fresh_at`, what a stopped cluster last had is history.
    """
    question, lives = run.question, Lives(run, freshness.current(run.store, run.settings))
    rows = lives.ongoing()
    rows = [row for row in rows if (row["life"].as_of_at or 0) >= fresh_at] or rows
    rows = [row for row in rows if question.finding_kind in (None, row["kind"])]
    page = _ordered(rows, question.order)[question.page]
    return REPORT.shown(described(run, lives, page)), len(rows)


def _ordered(by_cost: Rows, order: Order) -> Rows:
    if order == "cost":
        return by_cost
    return sorted(
        by_cost, key=lambda row: -row["idle_gpu_hours" if order == "hours" else "since_at"]
    )


def costly_and_ongoing(run: ReportRun, least_cost: Decimal) -> Rows:
    """Of the question's page, the findings that go on and have cost that much within its span."""
    found = search(run)
    lives = Lives(run, found.inputs.snapshot)
    rows = [
        row
        for row in found.findings()
        if row["idle_cost"] is not None and row["idle_cost"] >= least_cost and lives.is_ongoing(row)
    ]
    return described(run, lives, lives.of(rows))


def ongoing(run: ReportRun) -> Rows:
    """Besides the report's columns, a row has its `life`, `share`, `dimensions` and `notices`."""
    lives = Lives(run, freshness.current(run.store, run.settings))
    return described(run, lives, lives.ongoing())


def described(run: ReportRun, lives: Lives, rows: Rows) -> Rows:
    if not rows:
        return []
    settings = run.settings
    since_at = min(row["life"].started_at for row in rows)
    reach = Reach(settings, run.question)
    on_record = records.read(run.store, since_at, reach.only)
    readers = dimensions.of_share(settings)
    of_family = {*OF_FAMILY} - {own.name for own in settings.dimensions}

    @cache
    def dimensions_of(share: Share | None) -> dict[str, str | None]:
        return {name: (share and read(share)) or None for name, read in readers.items()}

    def shown(at: int | None) -> str | None:
        return None if at is None else iso(at, settings.zone)

    for row in rows:
        life, share, row["subject"] = row["life"], row["share"], subject_of(row)
        finding_id = on_record.id_of(row["subject"], Span(life.started_at, life.last_at))
        notices, snooze = on_record.notices.get(finding_id, []), on_record.snooze_of(row, settings)
        is_snoozed = snooze and snooze.until_at > run.now_at
        told, first_told_at = records.told(notices)
        row |= {
            "since": shown(row["since_at"]),
            "until": shown(row["until_at"]),
            "ongoing": lives.is_ongoing(row),
            "evidence": waste_words.description(row, settings),
            "next_step": waste_words.next_step(row),
            "id": finding_id,
            "started": shown(life.started_at),
            "as_of": shown(life.as_of_at),
            "ended": shown(life.last_at if life.ending else None),
            "ending": life.ending,
            "told": told,
            "first_told": shown(first_told_at),
            "snoozed_until": shown(snooze.until_at if snooze and is_snoozed else None),
            "snooze_reason": snooze.reason if snooze and is_snoozed else None,
            "snooze": snooze,
            "notices": notices,
            "dimensions": dict(dimensions_of(share)),
        }
        # Webhooks and reclaim select by these, whatever the question groups by.
        if not share or share.ancestors is None:
            place = reach.place(row["tenant"], life.last_at - 1)
            row["dimensions"] |= {name: place[name] for name in of_family}
    return rows


def _columns(by: Sequence[str]) -> list[str]:
    if by:
        sums = _OF_SUMS if {*by} & {*STEPS} else _OF_SUMS[:1]
        return [*by, "idle_gpu_hours", "idle_cost", *sums]
    return [
        name for name in WasteRow.__annotations__ if name not in (*STEPS, *OF_FAMILY, *_OF_SUMS)
    ]


def _notes(rows: Rows) -> Iterator[str]:
    steps = {row["next_step"]: row["kind"] for row in rows if "next_step" in row}
    return (f"{kind}: {step}" for step, kind in steps.items())


REPORT = Report(
    waste,
    WasteRow,
    by=(
        "tenant",
        "parent",
        "root",
        "cluster",
        "namespace",
        "workload",
        "job",
        "user",
        "sku",
        "kind",
        "hour",
        "day",
        "week",
        "month",
        "quarter",
    ),
    takes_dimensions=True,
    follows_family=True,
    columns_for=_columns,
    not_in_table="cluster namespace workload_id job user sku until next_step "
    "id started as_of ended ending told first_told snoozed_until snooze_reason",
    table_formats={"share_of_spend": ".1%"},
    notes=_notes,
)
