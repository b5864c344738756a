"""The store as one caller may see it.

Tenant scope is decided here. Every role check is here too, or in a `*_view.py` that extends it.
Routes and pages are given a View and never the store, so none of them can forget a check.
"""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from gpuledger.api.auth.callers import Caller, Role
from gpuledger.api.http import data_status, metrics
from gpuledger.api.http.live_settings import Reading
from gpuledger.api.http.problems import Problem, own_input
from gpuledger.api.http.shapes import Coverage, Source, Workload
from gpuledger.billing import ledger
from gpuledger.billing.alerts import stalling
from gpuledger.billing.exports import formats
from gpuledger.billing.exports.document import Document, ExportFormat
from gpuledger.billing.ledger import families
from gpuledger.billing.rating.invoice import Invoice
from gpuledger.billing.reports import explained, showback
from gpuledger.billing.reports.report import Report, Rows
from gpuledger.core.errors import Refusal, StoreFault
from gpuledger.core.times import ALWAYS, DAY, Span, month_of, month_span, parse_instant, parse_span
from gpuledger.metering.collect import completeness, coverage
from gpuledger.metering.collect.coverage import Gap
from gpuledger.metering.marts import freshness
from gpuledger.metering.query import dimensions, timeline
from gpuledger.metering.query.question import Question, parse_question
from gpuledger.metering.query.reach import Reach
from gpuledger.metering.query.scopes import read_shares
from gpuledger.metering.store.store import Store
from gpuledger.sql.session import time_limit_seconds

log = logging.getLogger(__name__)

_FLEET = (Role.finance, Role.operator)
# The reports that keep to `Question.users`. A person limited to their own gets no other.
_PERSONAL_REPORTS = ("waste", "notices", "mfu", "goodput", "energy")
_NOT_PERSONAL = "You may see only your own workloads, and this is about a whole tenant."
_OF_A_WORKLOAD = ("tenant", "cluster", "namespace", "workload", "job", "user", "kind", "sku")


class CloseOptions(NamedTuple):
    tenant: str | None
    accept_gaps: bool
    accept_doubts: bool
    reason: str | None
    reviewed: str | None


class View:
    def __init__(self, store: Store, reading: Reading, caller: Caller, now_at: int) -> None:
        self._store, self._settings, self._fault = store, reading.settings, reading.fault
        self._deadline: float | None = None
        self.caller, self.now_at = caller, now_at
        self.due_at = coverage.due_at(reading.settings, now_at)
        self.limits = reading.settings.server.limits
        self.zone, self.currency = reading.settings.zone, reading.settings.currency

    def require(self, *roles: Role) -> None:
        if self.caller.role not in roles:
            needed = " or ".join(roles)
            raise Problem(403, f"This needs the role {needed}, and yours is {self.caller.role}.")

    def tenant(self, asked: str | None, during: Span = ALWAYS) -> str | None:
        """The tenant to confine a question to. None means all, and a tenant never gets None.

        A tenant may name one that is its descendant for the whole of `during`.
        """
        own = self.caller.tenants
        if self.caller.sees_fleet or asked in own or self._reach.covers(asked, during):
            return asked
        if self.is_personal(asked):
            raise Problem(403, _NOT_PERSONAL)
        if asked is not None:
            # The same words whether or not it exists, and without repeating the name.
            raise Problem(403, "You may see only your own tenant. Leave 'tenant' out, or name it.")
        if len(own) != 1:
            raise Problem(422, f"Say which tenant you mean with 'tenant': {', '.join(own)}.")
        return own[0]

    def dated_tenant(self, asked: str | None) -> str | None:
        """The same for a question that keeps each descendant to the time in which it was one."""
        return asked if asked and self._reach.spans(asked) else self.tenant(asked)

    def workloads_tenant(self, asked: str | None) -> str | None:
        """The same for a question about workloads, which a person may ask of their own."""
        if not self.is_personal(asked):
            return self.dated_tenant(asked)
        if asked is None and len(own := self.caller.own_in) > 1:
            raise Problem(422, f"Say which tenant you mean with 'tenant': {', '.join(own)}.")
        return asked or self.caller.own_in[0]

    def is_personal(self, asked: str | None) -> bool:
        """Whether the caller sees only their own workloads in that tenant."""
        if not self.caller.own_in or self._reach.spans(asked):
            return False
        if asked is None:
            return not self.caller.tenants
        return bool(
            Reach(self._settings, Question(ALWAYS, seen_by=self.caller.own_in)).spans(asked)
        )

    def tenant_name(self, tenant: str) -> str:
        return self._settings.tenant(self.workloads_tenant(tenant) or tenant).name or tenant

    def has_descendants(self, tenant: str) -> bool:
        asked = self._of_workloads(Question(ALWAYS, tenant=tenant))
        return len(Reach(self._settings, asked).tenants or ()) > 1

    def tenants(self, span: Span) -> dict[str, str]:
        """Names by id of the tenants that the caller may choose from: listed, or with usage."""
        ids = {tenant for tenant in self._reach.tenants or () if self._reach.spans(tenant, span)}
        ids |= {*self.caller.own_in}
        if self.caller.sees_fleet:
            snapshot = freshness.current(self._store, self._settings)
            shares = read_shares(self._store.lake, snapshot, self._settings, span)
            ids = {share.tenant for share in shares if share.tenant}
            ids |= {tenant.id for tenant in self._settings.tenants}
        return {tenant: self.tenant_name(tenant) for tenant in sorted(ids)}

    def own_dimensions(self) -> list[str]:
        """The operator's own dimensions. A tenant gets no list, because one may name a tenant."""
        return [one.name for one in self._settings.dimensions if self.caller.sees_fleet]

    def span(self, start: str, end: str) -> Span:
        # The + of an offset arrives as a space unless the client escaped it, which few think to.
        start, end = (re.sub(r"(:\d\d) (\d\d:?\d\d)$", r"\1+\2", text) for text in (start, end))
        with own_input():
            span = parse_span(
                start, end, self.zone, self.now_at, self._settings.fiscal_year_first_month
            )
        if span.seconds > (days := self.limits.range_days) * DAY:
            raise Problem(422, f"'from' and 'to' may be at most {days} days apart. Ask in parts.")
        return span

    def question(
        self, span: Span, by: Sequence[str], tenant: str | None, where: Sequence[str] = ()
    ) -> Question:
        with own_input():
            return parse_question(span, by, tenant, where)

    def month(self, period: str) -> Span:
        with own_input():
            return month_span(period, self.zone)

    def latest_month(self) -> str:
        """The last month that has usage, or else this one."""
        extent = self._store.snapshot().extent()
        # The extent is in whole UTC days; the middle of the last is in the right month anywhere.
        last_at = extent.to_at - DAY // 2 - 1 if extent else self.now_at
        return month_of(min(last_at, self.now_at), self.zone)

    def coverage(
        self, span: Span, tenant: str | None = None, since_began: bool = False
    ) -> Coverage:
        seen_by = None if self.caller.sees_fleet else (*self.caller.tenants, *self.caller.own_in)
        asked = Question(span, tenant=tenant, with_descendants=True, seen_by=seen_by)
        return data_status.coverage_of(self._store, self._settings, asked, self.now_at, since_began)

    def is_fresh(self, as_of: str) -> bool:
        """Whether data that ends then still says what is true now."""
        at = parse_instant(as_of, self.zone, "as_of")
        return at >= stalling.overdue_at(self._settings, self.now_at)

    def zone_of(self, tenant: str | None) -> ZoneInfo:
        """The zone of the tenant's months."""
        return self._settings.zone_of(None if tenant is None else self._settings.tenant(tenant))

    def usage(self, question: Question) -> pa.Table:
        confined = self._of_workloads(question)
        with own_input():
            dimensions.check(confined, self._settings, names_labels=self.caller.sees_fleet)
        with self._asking():
            return showback.usage(self._store, self._settings, replace(confined, zone=self.zone))

    def workload(
        self, span: Span, tenant: str | None, workload_id: str, cluster: str | None, step: str
    ) -> Workload:
        where = {"workload_id": workload_id} | ({"cluster": cluster} if cluster else {})
        confined = self._of_workloads(Question(span, _OF_A_WORKLOAD, tenant, where))
        with self._asking():
            holdings = timeline.holdings(self._store, self._settings, confined)
        if not holdings:
            raise Problem(404, "You have no workload with that id in this span. Try a wider one.")
        return Workload(
            workload_id=workload_id,
            usage=self.usage(confined).to_pylist(),
            stretches=holdings,
            timeline=self.usage(replace(confined, by=[step])).to_pylist(),
        )

    def report(self, report: Report, question: Question) -> Rows:
        confined = self._of_report(report, question)
        with self._asking():
            return report.run(self._store, self._settings, confined, self.now_at)

    def _of_report(self, report: Report, question: Question) -> Question:
        if report.is_fleet_view:
            self.require(*_FLEET)
        if report.name in _PERSONAL_REPORTS and self.is_personal(question.tenant):
            confined = self._of_workloads(question)
        else:
            if not report.follows_family:
                self.tenant(question.tenant)
            confined = self._confined(question)
        with own_input():
            report.check(confined, self._settings)
        return confined

    def sources(self) -> list[Source]:
        self.require(*_FLEET)
        return data_status.sources_of(self._store, self._settings, self.now_at)

    def gaps(self, span: Span, excused: bool = False) -> list[Gap]:
        self.require(*_FLEET)
        snapshot = self._store.snapshot()
        return completeness.losses(snapshot, self._settings, span, self.now_at, excused)

    def began_at(self, source: str) -> int:
        """When the source's data is due from. Now, if it has never been asked."""
        self.require(*_FLEET)
        starts = completeness.began_at(self._store.snapshot(), self._settings)
        return starts.get(source, self.now_at)

    def settings_fault(self) -> str | None:
        return self._fault if self.caller.sees_fleet else None

    def metrics(self) -> bytes:
        self.require(*_FLEET)
        found = metrics.of_collection(self._store, self._settings, self.now_at, not self._fault)
        for what, read in (("Tenants' spend", metrics.of_tenants), ("Doubt", metrics.of_doubts)):
            try:
                with self._asking():
                    found += read(self._store, self._settings, self.now_at)
            except (Problem, StoreFault) as error:
                # When the lake is slow or damaged, the other series matter all the more.
                log.error("%s is missing from /metrics: %s", what, error)
        return found

    def invoices(self, tenant: str | None = None, period: str | None = None) -> list[Invoice]:
        if period is not None:
            self.month(period)
        if self.is_personal(tenant):
            raise Problem(403, _NOT_PERSONAL)
        with self._refusing(422):
            if self.caller.sees_fleet:
                return ledger.list_invoices(
                    self._store, self._settings, tenant=tenant, period=period
                )
            asked = Question(ALWAYS, tenant=tenant, seen_by=self.caller.tenants)
            reach = Reach(self._settings, asked if tenant is None else self._confined(asked))
            return families.invoices(self._store, self._settings, reach, period)

    def invoice(self, number: str) -> Invoice:
        with self._refusing(422), suppress(ledger.NoSuchInvoice):
            found = ledger.get_invoice(self._store, self._settings, number)
            if families.is_within(self._settings, self._reach, found):
                return found
        raise Problem(404, "You have no invoice with that number. The list of invoices has yours.")

    def explanation(self, number: str, line: int | None, more: Sequence[str] = ()) -> Rows:
        with own_input():
            names = explained.names_in(more, self._settings)
        invoice = self.invoice(number)
        if line is not None and not 1 <= line <= len(invoice.lines):
            raise Problem(422, f"'line' must be from 1 to {len(invoice.lines)} on this invoice.")
        with self._asking():
            tenant = self._holder(invoice)
            rows = ledger.explain(self._store, self._settings, number, tenant=tenant, line=line)
            asked = self._confined(Question(ALWAYS, names, tenant))
            rows = explained.with_dimensions(self._store, self._settings, rows, asked)
        return [dict(row) for row in rows]

    def export(self, invoices: Sequence[Invoice], format: str, layout: str | None) -> Document:
        for invoice in invoices:
            self._holder(invoice)
        # These hold the issuer's own accounts, and the whole fleet's hours.
        if format in (ExportFormat.journal, ExportFormat.tie_out):
            self.require(*_FLEET)
        with self._asking():
            return formats.render(
                self._store, self._settings, invoices, format, layout, self._seen_by
            )

    def preview(self, period: str, tenant: str | None) -> "ledger.Preview":
        self.require(*_FLEET)
        self.month(period)
        with self._asking(409):
            return ledger.preview(
                self._store, self._settings, period, now_at=self.now_at, tenant=tenant
            )

    def remember_shown(self, period: str, preview: "ledger.Preview") -> None:
        """A close by this caller then accepts only the gaps and doubts of this preview."""
        if self.caller.role is Role.finance:
            ledger.remember_shown(self._store, self.caller.key, period, preview)

    def close(self, period: str, asked: CloseOptions) -> "ledger.Closing":
        with self._moving_money() as actor:
            self.month(period)
            shown = ledger.last_shown(self._store, self.caller.key, period)
            return ledger.close(
                self._store,
                self._settings,
                period,
                actor=actor,
                now_at=self.now_at,
                shown=shown if asked.reviewed is None else None,
                **asked._asdict(),
            )

    @property
    def _seen_by(self) -> tuple[str, ...] | None:
        return None if self.caller.sees_fleet else self.caller.tenants

    @cached_property
    def _reach(self) -> Reach:
        """All that the caller may see."""
        return Reach(self._settings, Question(ALWAYS, seen_by=self._seen_by))

    def _confined(self, question: Question) -> Question:
        tenant = self.dated_tenant(question.tenant)
        return replace(question, tenant=tenant, with_descendants=True, seen_by=self._seen_by)

    def _of_workloads(self, question: Question) -> Question:
        """Confines a question whose answer keeps to `users`, so that a person may ask it too."""
        if not (self.caller.person and self.is_personal(question.tenant)):
            return self._confined(question)
        return replace(
            question,
            tenant=self.workloads_tenant(question.tenant),
            with_descendants=True,
            seen_by=self.caller.own_in,
            users=self._settings.users.names_of(self.caller.person),
        )

    def _holder(self, invoice: Invoice) -> str | None:
        """The id under which the caller may see an invoice: its own, or its tenant's new one."""
        is_own = self.caller.sees_fleet or invoice.tenant in self.caller.tenants
        holder = invoice.tenant if is_own else self._settings.heir(invoice.tenant)
        return self.tenant(holder, families.span_of(invoice))

    def _tenants(self, asked: str | None) -> Sequence[str | None]:
        is_all_own = asked is None and not self.caller.sees_fleet
        return self.caller.tenants if is_all_own else [self.tenant(asked)]

    @contextmanager
    def _asking(self, status: int = 422) -> Iterator[None]:
        """Queries inside share the request's time limit."""
        seconds = self.limits.query_seconds
        with self._refusing(status):
            # A rebuild that new settings call for is not timed, or it might never finish.
            freshness.current(self._store, self._settings)
            self._deadline = self._deadline or time.monotonic() + seconds
            unlimited = time_limit_seconds.set(max(0.001, self._deadline - time.monotonic()))
            try:
                yield
            except duckdb.InterruptException:
                raise Problem(
                    422,
                    f"The question ran past the limit of {seconds:g} s. "
                    "Ask for a shorter span or fewer groups.",
                ) from None
            finally:
                time_limit_seconds.reset(unlimited)

    @contextmanager
    def _refusing(self, status: int) -> Iterator[None]:
        """Turn refusals into problems. Their words may name any tenant, so tenants get others."""
        try:
            yield
        except StoreFault:
            raise
        except Refusal as refusal:
            if self.caller.sees_fleet:
                raise Problem(status, str(refusal)) from None
            log.warning("A tenant's request was refused: %s", refusal)
            detail = "This cannot be answered as asked. Ask for less, or give the request id to "
            raise Problem(status, f"{detail}the operator, whose log has the cause.") from None

    @contextmanager
    def _moving_money(self) -> Iterator[str]:
        """Allow only finance, and only with usable settings. Yields the name for the audit log."""
        self.require(Role.finance)
        if self._fault:
            raise Problem(
                409,
                "The settings file has changed and cannot be used, so prices may be out of date "
                f"and nothing was issued. Mend it first: {self._fault}",
            )
        with self._refusing(409):
            yield f"{self.caller.name} ({self.caller.key})"
