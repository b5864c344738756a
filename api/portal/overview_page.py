"""What a tenant will pay, where its account stands, and what its usage achieved.

Other roles see the same for any tenant, or the usage of all. Every figure and chart is for one
span: the period in the tenant's zone, up to the cut-off of `budgets`.
"""

from collections.abc import Mapping
from decimal import Decimal
from itertools import accumulate
from typing import Any

from fastapi import APIRouter, Response

from gpuledger.api.http.money_view import MoneyView
from gpuledger.api.http.slurm_view import SlurmView
from gpuledger.api.http.spend_view import SpendView
from gpuledger.api.portal import charts
from gpuledger.api.portal.charts import Axis, Chart, Series
from gpuledger.api.portal.page import JOB, Asked, Page
from gpuledger.api.portal.side_by_side import meanwhile
from gpuledger.api.portal.usage_charts import activity_chart, hours_chart, money_chart
from gpuledger.billing.reports import discovery
from gpuledger.billing.reports.report import Rows
from gpuledger.core.times import Span, parse_instant
from gpuledger.metering.query.question import Question

router = APIRouter()

_LISTED = 8
Budget = Mapping[str, Any]


@router.get("/overview")
def overview(page: Asked) -> Response:
    budgets = {} if page.tenant is None else _budgets(page)
    budget = budgets.get(page.tenant)
    axis, counted = charts.axis_of(page.span, page.view.zone), _counted(page, budget)
    by = "job" if page.is_of_one else "tenant"
    with meanwhile(lambda: _worst(page, counted)) as worst:
        budgets = _budgets(page) if page.tenant is None else budgets
        total = next(iter(_usage(page, counted)), None)
        over_time = _usage(page, counted, axis.step) if total else []
        largest = _largest(page, counted, *(JOB if by == "job" else [by])) if total else []
    links = page.step_links(axis, "/usage", by=by)
    is_partial = total is not None and total["cost"] is None
    costs = axis.column(over_time, "known_cost")
    has_costs = any(costs) or not is_partial
    cost = [Series("Priced use" if is_partial else "Cost", "main", costs)]
    return page.render(
        "overview.html",
        listed=_LISTED,
        total=total,
        budget=budget,
        budgets=budgets,
        is_running=page.view.now_at < page.span.to_at,
        unpriced=[r for r in _usage(page, counted, "sku") if r["cost"] is None]
        if is_partial
        else [],
        spend=_so_far(page, axis, costs, counted, budget, links) if has_costs else None,
        cost=money_chart(page, axis, cost, links) if has_costs else None,
        hours=hours_chart(axis, over_time, links),
        activity=activity_chart(axis, over_time, links),
        by=by,
        largest=largest,
        waste=worst.result() if total else [],
        **_account(page),
    )


def _budgets(page: Page) -> dict[str | None, Budget]:
    view = SpendView.of(page.view)
    if not page.month or view.is_personal(page.tenant):
        return {}
    if page.tenant is None:
        return {row["tenant"]: row for row in view.fleet_budgets(page.month)}
    return {row["tenant"]: row for row in view.family_budgets(page.tenant, page.month)}


def _counted(page: Page, budget: Budget | None) -> Span:
    if budget is None:
        return page.span
    return page.span.clip(Span(0, parse_instant(budget["as_of"], page.view.zone, "as_of")))


def _usage(page: Page, span: Span, *by: str) -> Rows:
    if not span.seconds:
        return []
    return list(page.view.usage(Question(span, by, page.tenant)).to_pylist())


def _worst(page: Page, span: Span) -> Rows:
    asked = Question(span, tenant=page.tenant, limit=3)
    return page.view.report(discovery.load("waste"), asked) if span.seconds else []


def _largest(page: Page, span: Span, *by: str) -> Rows:
    """One more than is listed, if there are more."""
    asked = Question(span, by, page.tenant, limit=_LISTED + 1, is_by_cost=True)
    return list(page.view.usage(asked).to_pylist())


def _account(page: Page) -> dict[str, Any]:
    """As it stands today, whatever period is on show."""
    view, tenant = SpendView.of(page.view), page.tenant
    if tenant is None or view.is_personal(tenant) or not view.is_own_now(tenant):
        return {"has_account": False, "balances": [], "allowances": [], "invoices": []}
    receivables = MoneyView.of(view).receivables(tenant)
    return {
        "has_account": True,
        "balances": view.prepaid_balances(tenant),
        "allowances": [a for a in SlurmView.of(view).allowances(tenant) if a["status"] != "ended"],
        "invoices": [row for row in receivables if row["status"] != "settled"],
    }


def _so_far(
    page: Page, axis: Axis, costs: list[Any], counted: Span, budget: Budget | None, links: list[str]
) -> Chart | None:
    """The running total, up to where the data ends. Only time that is to come has a forecast."""
    if all(cost is None for cost in costs):
        return None
    last = max(n for n, cost in enumerate(costs) if cost is not None)
    if budget:
        last = max(n for n, piece in enumerate(axis.pieces) if piece.from_at < counted.to_at)
    totals: list[Decimal] = list(accumulate(cost or Decimal(0) for cost in costs))
    spent = [amount if n <= last else None for n, amount in enumerate(totals)]
    series = [Series("Spent", "main", spent, "area")]
    now_at, rest = page.view.now_at, Span(counted.to_at, page.span.to_at)
    if budget and budget["forecast"] is not None and now_at < rest.to_at and rest.seconds:
        more = budget["forecast"] - totals[-1]
        ahead = [
            totals[-1] + more * (piece.to_at - rest.from_at) / rest.seconds
            if piece.to_at > max(now_at, rest.from_at)
            else None
            for piece in axis.pieces
        ]
        series.append(Series("Forecast", "main", ahead, "dashed"))
    if budget and budget["budget"] is not None and budget["basis"] == "on_demand":
        series.append(Series("Budget", "ink", [budget["budget"]] * len(spent), "dashed"))
    return money_chart(page, axis, series, links)
