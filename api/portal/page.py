"""What every page shares: the filters in its address, its links, and the template engine."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from gpuledger.api.auth import sessions
from gpuledger.api.auth.callers import Caller
from gpuledger.api.http.gate import SESSION_COOKIE, Admitted
from gpuledger.api.http.logs import request_id
from gpuledger.api.http.problems import Problem
from gpuledger.api.http.shapes import Coverage
from gpuledger.api.portal import charts, formats
from gpuledger.api.portal.menus import PERIOD, TENANT, entry_at, filters_of, menu_of
from gpuledger.billing.exports import einvoice
from gpuledger.billing.exports.document import ExportFormat
from gpuledger.billing.reports import discovery
from gpuledger.billing.reports.report import Rows
from gpuledger.core.text import is_plain
from gpuledger.core.times import (
    DAY,
    Span,
    Step,
    iso,
    month_of,
    month_span,
    parse_instant,
    step_at,
    steps,
)
from gpuledger.metering.query.dimensions import step_name
from gpuledger.metering.query.question import Question

PAGE_ROWS = 50
JOB = ("tenant", "cluster", "vcluster", "namespace", "account", "job")
"""What tells one job from another."""

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


@jinja2.pass_context
def _moment(context: jinja2.runtime.Context, text: str | None, seconds: bool = False) -> str:
    """Rows give their times in the general zone, and a page shows them in its own."""
    page = context.get("page")
    return formats.moment(page.local(text) if page and text else text, seconds)


_templates.filters.update(formats.FILTERS, moment=_moment)
_templates.globals.update(parts=charts.parts)


class Filter(NamedTuple):
    name: str
    value: str
    without: str
    """The page's address with this filter cleared."""


class Listing(NamedTuple):
    rows: Sequence[Any]
    offset: int
    earlier: str | None
    later: str | None


def address(path: str, query: dict[str, Any]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def link(request: Request, path: str, /, **changes: Any) -> str:
    """The address of another page, with those of the chosen filters that both pages take."""
    shared = [name for name in filters_of(path) if name in filters_of(request.scope["path"])]
    if changes.keys() & PERIOD:
        shared = [name for name in shared if name not in PERIOD]
    return address(path, {name: request.query_params.get(name) for name in shared} | changes)


def is_offered(download: str) -> bool:
    """Whether what the download's format needs is installed."""
    asked = parse_qs(urlsplit(download).query).get("format")
    return asked != [ExportFormat.einvoice] or einvoice.is_installed()


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    caller: Caller | None = getattr(request.state, "caller", None)
    shared = {
        "who": caller,
        "menu": menu_of(caller) if caller else [],
        "entry": caller and entry_at(caller, request.scope["path"]),
        "address": address,
        "is_offered": is_offered,
        "path": request.scope["path"],
        "link": partial(link, request),
        "menu_link": partial(link, request),
        "form_key": sessions.form_key(request.cookies.get(SESSION_COOKIE, "")),
        "request_id": request_id.get(),
    }
    html = _templates.get_template(template).render(shared | values)
    return HTMLResponse(html.encode(errors="replace"), status)


class Page:
    def __init__(self, request: Request, view: Admitted) -> None:
        self.request, self.view = request, view
        self.query = query = request.query_params
        values = [value for _, value in query.multi_items()]
        if not all(map(is_plain, (request.scope["path"], *values))):
            raise Problem(422, "The address has control characters in it. Check how it was copied.")
        self.takes = filters_of(request.scope["path"])
        self.chosen = {name: query[name] for name in self.takes if query.get(name)}
        own = (*view.caller.tenants, *view.caller.own_in)
        self.tenant = view.workloads_tenant(self.chosen.get("tenant") or (own[0] if own else None))
        view.zone = view.zone_of(self.tenant)
        self.month: str | None = None
        self._steps: dict[Step, dict[str, Span]] = {}
        try:
            self._read_period()
        except Problem:
            self.show_month(view.latest_month())  # For the controls of the page that refuses.
            raise
        finally:
            request.state.page = self

    def _read_period(self) -> None:
        if self.chosen.keys() & {"from", "to"}:
            self.span = self.view.span(self.chosen.get("from", ""), self.chosen.get("to", ""))
        else:
            self.show_month(self.chosen.get("month") or self.view.latest_month())

    def show_month(self, period: str) -> None:
        self.span, self.month = self.view.month(period), period

    @property
    def span_name(self) -> str:
        if self.month:
            return formats.month(self.month)
        start, end = (iso(at, self.view.zone) for at in self.span)
        if start[11:19] == end[11:19] == "00:00:00":
            last = iso(self.span.to_at - 1, self.view.zone)
            return " to ".join(dict.fromkeys((formats.day(start), formats.day(last))))
        return f"{formats.moment(start)} to {formats.moment(end)}"

    @property
    def dates(self) -> list[str]:
        """The first day that the span touches, and the day after the last."""
        after_at = step_at(self.span.to_at - 1, "day", self.view.zone).to_at
        return [iso(at, self.view.zone)[:10] for at in (self.span.from_at, after_at)]

    @property
    def last_month(self) -> str:
        return month_of(self.span.to_at - 1, self.view.zone)

    def month_beside(self, direction: int) -> str:
        year, month = map(int, self.last_month.split("-"))
        year, index = divmod(year * 12 + month - 1 + direction, 12)
        return f"{year}-{index + 1:02}"

    @cached_property
    def tenants(self) -> dict[str, str]:
        return self.view.tenants(self.span)

    @cached_property
    def is_of_one(self) -> bool:
        """Whether all its rows are one tenant's, so that none needs to say whose it is."""
        return self.tenant is not None and not self.view.has_descendants(self.tenant)

    @property
    def whose(self) -> str:
        name = self.view.tenant_name(self.tenant) if self.tenant else "All tenants"
        return f"Your workloads in {name}" if self.view.is_personal(self.tenant) else name

    @property
    def coverage(self) -> Coverage:
        return self.view.coverage(self.span, self.tenant, since_began=True)

    @property
    def coverage_now(self) -> Coverage:
        """For a page that is about the present, whatever period its address has."""
        now_at = self.view.now_at
        return self.view.coverage(Span(now_at - DAY, now_at), self.tenant, since_began=True)

    def is_after_start(self, instant: str | None) -> bool:
        """Whether the period begins before that time."""
        return bool(instant and parse_instant(instant, self.view.zone, "time") > self.span.from_at)

    def local(self, instant: str) -> str:
        return iso(parse_instant(instant, self.view.zone, "time"), self.view.zone)

    def here(self, **changes: Any) -> str:
        """This page with some filters changed, from its first row."""
        return address(quote(self.request.scope["path"]), self._kept | changes)

    @cached_property
    def _kept(self) -> dict[str, list[str]]:
        # A page that takes no filters at all, like a form, may have these as fields of its own.
        dropped = {"offset", *({*PERIOD, *TENANT} - {*self.takes} if self.takes else ())}
        return {name: self.query.getlist(name) for name in self.query if name not in dropped}

    def in_month(self, period: str) -> str:
        return self.here(**{"month": period, "from": None, "to": None})

    def download(self, route: str, **more: Any) -> str:
        start, end = (iso(at, self.view.zone) for at in self.span)
        asked = {"from": start, "to": end, "tenant": self.tenant, "format": "csv"}
        return address(f"/v1/{route}", asked | more)

    def link(self, path: str, /, **changes: Any) -> str:
        """Like `link`, and it names the month on show even if nobody chose it."""
        has_period = "month" in self.takes and "month" in filters_of(path)
        if self.month and has_period and not changes.keys() & PERIOD:
            changes = {"month": self.month} | changes
        return link(self.request, path, **changes)

    def during(self, span: Span) -> dict[str, str | None]:
        """The filters that choose a span, to give to `link` or `here`."""
        zone = self.view.zone
        if month_span(period := month_of(span.from_at, zone), zone) == span:
            return {"month": period, "from": None, "to": None}
        start, end = (iso(at, zone) for at in span)
        if start[11:19] == end[11:19] == "00:00:00":
            start, end = start[:10], end[:10]
        return {"month": None, "from": start, "to": end}

    def steps(self, step: Step) -> dict[str, Span]:
        """The steps of the span, by the names that rows have for them."""
        if step not in self._steps:
            pieces = steps(self.span, step, self.view.zone)
            names = {step_name(one.from_at, step, self.view.zone): one for one in pieces}
            self._steps[step] = {name: self.span.clip(one) for name, one in names.items()}
        return self._steps[step]

    def step_links(self, axis: charts.Axis, path: str, /, **changes: Any) -> list[str]:
        """For a chart's columns or a heat map's cells: another page, at each step of the axis."""
        spans = (self.span.clip(piece) for piece in axis.pieces)
        return [self.link(path, **self.during(span), **changes) for span in spans]

    def filters(self, *names: str) -> list[Filter]:
        """The chosen tenant, and those of the page's own parameters that are set."""
        found = []
        if "tenant" in self.chosen and self.tenant and self.tenant_is_a_choice:
            name = self.view.tenant_name(self.tenant)
            found.append(Filter("tenant", name, self.here(tenant=None)))
        for name in names:
            values = [value for value in self.query.getlist(name) if value]
            for value in values:
                without = self.here(**{name: [other for other in values if other != value]})
                shown = value.partition("=")[::2] if name == "where" else (name, value)
                found.append(Filter(*shown, without))
        return found

    @property
    def tenant_is_a_choice(self) -> bool:
        """Whether clearing the tenant would show anything else."""
        own = (*self.view.caller.tenants, *self.view.caller.own_in)
        return not own or self.tenant != own[0]

    def workload(self, row: Mapping[str, Any], **changes: Any) -> str:
        path = f"/workloads/{quote(row['workload_id'], safe='')}"
        whose = {"tenant": None} if self.view.caller.sees_fleet else {}
        return self.link(path, **{"cluster": row.get("cluster")} | whose | changes)

    def job(self, row: Mapping[str, Any], **changes: Any) -> str:
        """Its workloads. Give a row with all of `JOB`, since jobs may share a name."""
        where = [f"{name}={row[name]}" for name in JOB if name != "tenant" and row.get(name)]
        asked = {"by": "workload", "where": where, "tenant": row.get("tenant") or self.tenant}
        return self.link("/usage", **asked | changes)

    def place(self, row: Mapping[str, Any], *more: str) -> str:
        """Where a job or a workload ran, and whose it is unless the page says that already."""
        names = JOB[1:-1] if self.is_of_one else JOB[:-1]
        return formats.place(row, *names, *more)

    def usage(self, *by: str, where: Mapping[str, str] | None = None) -> Rows:
        return list(self.view.usage(Question(self.span, by, self.tenant, where or {})).to_pylist())

    def total(self, where: Mapping[str, str] | None = None) -> dict[str, Any] | None:
        return next(iter(self.usage(where=where)), None)

    def has_usage_in(self, period: str) -> bool:
        return bool(self.view.usage(Question(self.view.month(period), (), self.tenant)))

    def report(self, name: str, *by: str, limit: int | None = None, offset: int = 0) -> Rows:
        question = Question(self.span, by, self.tenant, limit=limit, offset=offset)
        return self.view.report(discovery.load(name), question)

    @property
    def offset(self) -> int:
        text = self.query.get("offset", "0")
        if not (text.isascii() and text.isdecimal() and len(text) < 9):
            raise Problem(422, "'offset' must be a number of rows, like 50.")
        return int(text)

    def listing(self, fetch: Callable[[int, int], Sequence[Any]], size: int = PAGE_ROWS) -> Listing:
        """`fetch` takes a limit and an offset."""
        rows = fetch(size + 1, offset := self.offset)
        return Listing(
            rows[:size],
            offset,
            self.here(offset=max(0, offset - size) or None) if offset else None,
            self.here(offset=offset + size) if len(rows) > size else None,
        )

    def paged(self, rows: Sequence[Any], size: int = PAGE_ROWS) -> Listing:
        return self.listing(lambda limit, offset: rows[offset : offset + limit], size)

    def paged_report(self, name: str, size: int = PAGE_ROWS) -> Listing:
        return self.listing(lambda limit, skip: self.report(name, limit=limit, offset=skip), size)

    def render(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        shared = {"page": self, "currency": self.view.currency, "link": self.link}
        return render(self.request, template, status, **shared, **values)


Asked = Annotated[Page, Depends()]
