"""Findings of waste: first those that go on now, then all of the period's."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response

from gpuledger.api.http.finding_view import FindingView
from gpuledger.api.portal.page import Asked, Page
from gpuledger.api.portal.side_by_side import meanwhile
from gpuledger.billing.reports import discovery
from gpuledger.billing.reports.report import Rows
from gpuledger.billing.reports.waste_totals import cost_of
from gpuledger.metering.query.question import Order, Question

router = APIRouter()

_FILTERS = ("user", "job", "namespace", "cluster")
_ORDERS: dict[Order, str] = {"cost": "Costliest", "hours": "Most GPU-hours", "newest": "Newest"}
_A_PAGE, _LIVE_LISTED = 20, 8


@router.get("/waste")
def waste(page: Asked) -> Response:
    show = page.query.get("show") if page.query.get("show") in ("now", "snoozed") else "period"
    question = _question(page)
    found = _of_period(page, question) if show == "period" else _of_now(page, question, show)
    return page.render(
        "waste.html",
        show=show,
        filters=_FILTERS,
        orders=_ORDERS,
        question=question,
        conditions=[f"{name}={value}" for name, value in question.where.items()],
        **found,
    )


def _of_period(page: Page, question: Question) -> dict[str, Any]:
    view, latest = FindingView.of(page.view), page.view.month(page.view.latest_month())
    asked = replace(question, limit=_A_PAGE + 1, offset=page.offset)
    live, count = Rows(), 0
    with meanwhile(lambda: view.findings_and_kinds(asked)) as found:
        # What goes on now has no part in a period that ended before the newest data.
        if page.span.to_at >= latest.to_at and "offset" not in page.query:
            live, count = view.foremost_ongoing(replace(question, limit=_LIVE_LISTED))
    rows, kinds = found.result()
    listing = page.listing(lambda limit, offset: rows, _A_PAGE)
    return {"live": live, "live_count": count, "kinds": kinds, "listing": listing}


def _of_now(page: Page, question: Question, show: str | None) -> dict[str, Any]:
    live = going_on(page, question)
    if show == "snoozed":
        live = [row for row in live if row["snoozed_until"]]
    else:
        # Beside what does go on, what was last seen in a stopped cluster is history.
        live = [row for row in live if page.view.is_fresh(row["as_of"])] or live
    listed = [row for row in live if question.finding_kind in (None, row["kind"])]
    return {"live": listed, "kinds": _kinds_of(live), "listing": page.paged(listed, _A_PAGE)}


def going_on(page: Page, question: Question | None = None) -> Rows:
    """Of every kind, as of each cluster's newest data, which may be stale."""
    asked = question or Question(page.span, tenant=page.tenant)
    asked = replace(asked, is_ongoing=True, finding_kind=None)
    return page.view.report(discovery.load("waste"), asked)


def _question(page: Page) -> Question:
    return Question(
        page.span,
        tenant=page.tenant,
        where={name: page.query[name] for name in _FILTERS if page.query.get(name)},
        finding_kind=page.query.get("kind") or None,
        order=next((order for order in _ORDERS if order == page.query.get("sort")), "cost"),
    )


def _kinds_of(rows: Rows) -> list[dict[str, Any]]:
    by_kind = {
        kind: [row for row in rows if row["kind"] == kind]
        for kind in dict.fromkeys(row["kind"] for row in rows)
    }
    return [
        {
            "kind": kind,
            "idle_cost": cost_of(found),
            "idle_gpu_hours": sum(row["idle_gpu_hours"] for row in found),
            "findings": len(found),
        }
        for kind, found in by_kind.items()
    ]
