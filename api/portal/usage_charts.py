"""The charts and rankings of usage that several pages show."""

from collections.abc import Mapping, Sequence
from functools import partial

from gpuledger.api.portal import charts, formats
from gpuledger.api.portal.charts import Axis, Chart, Series
from gpuledger.api.portal.page import Page
from gpuledger.billing.reports.report import Rows
from gpuledger.metering.query.question import STEPS, Question


def costliest(
    page: Page, by: Sequence[str], where: Mapping[str, str], limit: int, offset: int
) -> Rows:
    asked = Question(
        page.span, by, page.tenant, where, limit, offset, is_by_cost=by[0] not in STEPS
    )
    return list(page.view.usage(asked).to_pylist())


def money_chart(
    page: Page, axis: Axis, series: list[Series], links: Sequence[str] = ()
) -> Chart | None:
    currency = page.view.currency
    return charts.plot(
        axis,
        series,
        partial(formats.money, currency=currency),
        lambda value: formats.symbol(currency) + formats.compact(value),
        links=links,
    )


def hours_chart(axis: Axis, rows: Rows, links: Sequence[str] = ()) -> Chart | None:
    split = [
        row
        | {"active": max(0, row["gpu_hours"] - row["idle_gpu_hours"] - row["unmeasured_gpu_hours"])}
        for row in rows
    ]
    series = [
        Series("Active", "main", axis.column(split, "active")),
        Series("Idle", "warn", axis.column(rows, "idle_gpu_hours")),
        Series("Unmeasured", "unknown", axis.column(rows, "unmeasured_gpu_hours")),
    ]
    return charts.plot(axis, series, formats.number, links=links)


def activity_chart(axis: Axis, rows: Rows, links: Sequence[str] = ()) -> Chart | None:
    series = [
        Series("Utilization", "main", axis.column(rows, "utilization"), "line"),
        Series("MFU (estimate)", "second", axis.column(rows, "mfu"), "line"),
    ]
    return charts.plot(axis, series, formats.percent, formats.percent, top=1, links=links)
