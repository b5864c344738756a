"""The part of the View for findings of waste."""

from dataclasses import replace
from typing import Any

from gpuledger.api.auth.callers import Role
from gpuledger.api.http.live_settings import Reading
from gpuledger.api.http.problems import Problem, own_input
from gpuledger.api.http.view import View
from gpuledger.billing.alerts import lookup, stalling
from gpuledger.billing.findings import snoozing
from gpuledger.billing.ledger.register import Act
from gpuledger.billing.reports import waste
from gpuledger.billing.reports.report import ReportRun, Rows
from gpuledger.core.times import ALWAYS
from gpuledger.metering.query.question import Question


class FindingView(View):
    @classmethod
    def of(cls, view: View) -> "FindingView":
        return cls(view._store, Reading(view._settings, view._fault), view.caller, view.now_at)

    @property
    def may_snooze(self) -> bool:
        """An operator, or whoever sees the finding as its user or tenant."""
        return self.caller.role is not Role.finance and not self.caller.is_read_only

    def findings_and_kinds(self, question: Question) -> tuple[Rows, Rows]:
        """A page of the `waste` report, and the sums by kind, from one search."""
        confined = self._of_report(waste.REPORT, question)
        with self._asking():
            return waste.with_kinds(ReportRun(self._store, self._settings, confined, self.now_at))

    def foremost_ongoing(self, question: Question) -> tuple[Rows, int]:
        """A page of the findings that go on, and their count."""
        confined = self._of_report(waste.REPORT, replace(question, is_ongoing=True))
        run = ReportRun(self._store, self._settings, confined, self.now_at)
        with self._asking():
            return waste.foremost_ongoing(run, stalling.overdue_at(self._settings, self.now_at))

    def finding(self, finding_id: str, tenant: str | None) -> dict[str, Any]:
        return lookup.shown(self._find(finding_id, tenant)[1])

    def snooze(self, finding_id: str, tenant: str | None, until: str, reason: str) -> None:
        act = self._act(reason)
        run, row = self._find(finding_id, tenant)
        most_days = None if self.caller.sees_fleet else self._settings.alerts.snooze_days
        with own_input():
            lookup.snooze(run, row, until, act, most_days)

    def unsnooze(self, finding_id: str, tenant: str | None) -> None:
        act = self._act(snoozing.ENDED_EARLY)
        snoozing.wake(self._store, self._settings, self._find(finding_id, tenant)[1], act)

    def _act(self, reason: str) -> Act:
        if not self.may_snooze:
            raise Problem(
                403, "Only its owner or an operator can snooze, with a token that writes."
            )
        with own_input():
            return Act.checked(f"{self.caller.name} ({self.caller.key})", reason, self.now_at)

    def _find(self, finding_id: str, tenant: str | None) -> tuple[ReportRun, dict[str, Any]]:
        question = self._of_workloads(Question(ALWAYS, tenant=tenant))
        run = ReportRun(self._store, self._settings, question, self.now_at)
        with self._asking():
            row = lookup.find(run, finding_id)
        if row is None:
            raise Problem(404, "You have no finding with that id that goes on or is on record.")
        return run, row
