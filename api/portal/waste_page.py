"""Findings of waste: first those that go on now, then all of the period's."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response

from gpuledger.api.http.finding_view import FindingView
from gpuledger.api.portal.page import Asked, Page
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
    question, live = _question(page), []
    latest = page.view.month(page.view.latest_month())
    # What goes on now has no part in a period that ended before the newest data.
    if show != "period" or (page.span.to_at >= latest.to_at and "offset" not in page.query):
        live = going_on(page, question)
        # Beside what does go on, what was last seen in a stopped cluster is history.
        live = [
            row for row in live if show == "snoozed" or page.view.is_fresh(row["as_of"])
        ] or live
    if show == "period":
        asked = replace(question, limit=_A_PAGE + 1, offset=page.offset)
        rows, kinds = FindingView.of(page.view).findings_and_kinds(asked)
        listing = page.listing(lambda limit, offset: rows, _A_PAGE)
    else:
        live = [row for row in live if row["snoozed_until"] or show == "now"]
        kinds, listing = _kinds_of(live), page.paged(_of_kind(live, question), _A_PAGE)
    return page.render(
        "waste.html",
        show=show,
        filters=_FILTERS,
        orders=_ORDERS,
        question=question,
        live=_of_kind(live, question),
        live_listed=_LIVE_LISTED,
        kinds=kinds,
        listing=listing,
        conditions=[f"{name}={value}" for name, value in question.where.items()],
    )


def going_on(page: Page, question: Question | None = None) -> Rows:
    """Of every kind, as of each cluster's newest data, which may be stale."""
    asked = question or Question(page.span, tenant=page.tenant)
    return _rows(page, replace(asked, is_ongoing=True, finding_kind=None))


def _question(page: Page) -> Question:
    return Question(
        page.span,
        tenant=page.tenant,
        where={name: page.query[name] for name in _FILTERS if page.query.get(name)},
        finding_kind=page.query.get("kind") or None,
        order=next((order for order in _ORDERS if order == page.query.get("sort")), "cost"),
    )


def _rows(page: Page, question: Question) -> Rows:
    return page.view.report(discovery.load("waste"), question)


def _of_kind(rows: Rows, question: Question) -> Rows:
    return [row for row in rows if question.finding_kind in (None, row["kind"])]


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
