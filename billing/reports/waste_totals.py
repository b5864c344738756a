"""Sums of waste. Over time, each sum is also shown as a share of what was spent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gpuledger.billing.reports import showback
from gpuledger.billing.reports.inputs import table
from gpuledger.billing.reports.report import ReportRun, Rows
from gpuledger.billing.reports.waste_search import search
from gpuledger.core.times import steps
from gpuledger.metering.model.partitions import integers
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.attribution import BLANK_SCOPE, Share
from gpuledger.metering.query.question import STEPS
from gpuledger.metering.query.reach import OF_FAMILY, Reach
from gpuledger.sql.session import Copied, result_from

_OF_A_FINDING = ("tenant", "cluster", "namespace", "workload", "job", "user", "sku", "kind")
_GROUPS = pa.schema({"share_id": pa.int32(), "group_id": pa.int32()})


def totals(run: ReportRun) -> Rows:
    settings, question, found = run.settings, run.question, search(run)
    readers = dimensions.of_share(settings)
    others = [n for n in question.by if n in readers and n not in (*_OF_A_FINDING, *STEPS)]
    stand_ins = _stand_ins(run)
    shares = (*found.inputs.shares, *stand_ins)
    keys = [tuple(readers[name](share) or "" for name in others) for share in shares]
    # A commitment has no share, so it joins the shares that have none of these dimensions.
    groups = sorted({key for key in keys if any(key)})
    numbers = {key: number for number, key in enumerate(groups)}
    calendar, step = (settings.zone, settings.fiscal_year_first_month), question.step
    spans = list(steps(found.inputs.span, step, *calendar)) if step else []
    given = found.given | {"grouped_by": list(question.by)}
    if step:
        edges = {name: [getattr(span, name) for span in spans] for name in ("from_at", "to_at")}
        numbered = integers(step_id=list(range(len(spans))), **edges)
        waste_rows = result_from("report_waste_by_step", given | {"steps": Copied(numbered)})
    else:
        given["other_findings"] = found.others(stand_ins=stand_ins)
        waste_rows = result_from("report_waste_at_once", given)
    rows = run.page_of(
        "report_waste_totals",
        waste_rows=waste_rows,
        share_groups=table(_GROUPS, enumerate(map(numbers.get, keys))),
        grouped_by=list(question.by),
    )
    for row in rows:
        values = [""] * len(others) if row["group_id"] is None else groups[row["group_id"]]
        row |= {name: value or None for name, value in zip(others, values, strict=True)}
        if step:
            row[step] = dimensions.step_name(spans[row["step_id"]].from_at, step, *calendar)
    return _with_spend(run, rows) if step and rows else rows


def totals_of(findings: Rows, by: Sequence[str]) -> Rows:
    """The same sums, of findings that are already listed."""
    groups: dict[tuple[Any, ...], Rows] = defaultdict(list)
    for row in findings:
        groups[tuple((row["dimensions"] | row).get(name) for name in by)].append(row)
    sums = [
        dict(zip(by, key, strict=True))
        | {
            "idle_gpu_hours": round(sum(row["idle_gpu_hours"] for row in rows), 6),
            "idle_cost": cost_of(rows),
            "findings": len(rows),
        }
        for key, rows in groups.items()
    ]
    return sorted(sums, key=lambda row: (-(row["idle_cost"] or 0), -row["idle_gpu_hours"]))


def cost_of(rows: Rows) -> Any:
    """As in usage, a GPU without a price makes the sum unknown, and storage without one is free."""
    costs = [row["idle_cost"] for row in rows if row["idle_gpu_hours"] or row["idle_cost"]]
    return None if None in costs or not costs else sum(costs)


def _stand_ins(run: ReportRun) -> list[Share]:
    """Shares that give a tenant's commitments its `parent` and `root`, and no other dimension."""
    if {*run.question.by}.isdisjoint(OF_FAMILY):
        return []
    reach = Reach(run.settings, run.question)
    return [
        Share(BLANK_SCOPE, span, tenant.id, "", None, "", ancestors=ancestors)
        for tenant in run.settings.tenants
        if tenant.commitments
        for span, ancestors in reach.lineages(tenant.id)
    ]


def _with_spend(run: ReportRun, rows: Rows) -> Rows:
    by = [name for name in run.question.by if name != "kind"]
    question = replace(run.question, by=by, limit=None, offset=0)
    usage = showback.usage(run.store, run.settings, question).select([*by, "cost"]).to_pylist()
    spent = {tuple(row[name] for name in by): row["cost"] for row in usage}
    for row in rows:
        row["spend"] = spend = spent.get(tuple(row[name] for name in by))
        is_known = spend and row["idle_cost"] is not None
        row["share_of_spend"] = float(round(row["idle_cost"] / spend, 6)) if is_known else None
    return rows
