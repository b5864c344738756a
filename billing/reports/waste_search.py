"""Gathers what the waste models read, for a question."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from gpuledger.billing.reports.commitments import Usage, usage_of
from gpuledger.billing.reports.inputs import Inputs, gather, table
from gpuledger.billing.reports.report import ReportRun, Rows
from gpuledger.billing.reports.waste_schemas import SETTLED_SPELLS
from gpuledger.billing.reports.waste_summaries import offered
from gpuledger.core.times import HOUR, Span
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.picking import Picked
from gpuledger.metering.query.rates import RATE
from gpuledger.sql import models
from gpuledger.sql.session import result_from

_VOLUME_SPELLS = pa.schema({"cost": RATE})
_OTHER_FINDINGS = pa.schema(
    dict.fromkeys(("tenant", "cluster", "workload", "sku", "kind"), pa.string())
    | dict.fromkeys(("idle_gpu_hours", "devices", "seconds"), pa.float64())
    | dict.fromkeys(("since_at", "spell_at", "until_at"), pa.int64())
    | {"idle_cost": pa.decimal128(30, 6), "has_resumed": pa.bool_(), "share_id": pa.int32()}
)


class Search(NamedTuple):
    run: ReportRun
    inputs: Inputs
    given: dict[str, object]
    """The inputs of `int_waste_spells`, and the summaries that other waste models read."""

    def others(self, by_spell: bool = False, stand_ins: Sequence[Share] = ()) -> pa.Table:
        """The findings that Python prices. `stand_ins` are numbered after the shares."""
        numbered = dict(enumerate(stand_ins, len(self.inputs.shares)))
        return table(_OTHER_FINDINGS, _unused_commitments(self.run, by_spell, numbered))

    def findings(
        self, by_spell: bool = False, commitments: bool = True, only_open: bool = False
    ) -> Rows:
        """The question's page. Each row has its share, which a commitment lacks, and the span."""
        given = self._given(by_spell, commitments, only_open)
        return self._placed(
            self.run.page_of("report_waste", **models.picked("report_waste", given))
        )

    def findings_and_kinds(self) -> tuple[Rows, Rows]:
        """The question's page, and the sums by kind of all findings, whatever kind it asks for."""
        model, given = "report_waste_with_kinds", self._given(False, True, False)
        with self.run.store.session() as session:
            rows = session.table(model, **models.picked(model, given))
        kinds = len(rows) - rows["findings"].null_count
        page = rows[kinds:][self.run.question.page]
        return self._placed(page.to_pylist()), rows[:kinds].to_pylist()

    def _given(self, by_spell: bool, commitments: bool, only_open: bool) -> dict[str, object]:
        question = self.run.question
        # A settled workload has finished.
        unread = {"stored_settled_spells": table(SETTLED_SPELLS, ())} if only_open else {}
        return {**self.given, **unread} | {
            "other_findings": self.others(by_spell) if commitments else table(_OTHER_FINDINGS, ()),
            "by_spell": by_spell,
            "only_open": only_open,
            "most_rows": question.page.stop,
            # A spell is followed through every kind that it has had.
            "only_kind": None if by_spell else question.finding_kind,
            "ordered_by": "cost" if by_spell else question.order,
        }

    def _placed(self, rows: Rows) -> Rows:
        for row in rows:
            row["share"] = None if row["share_id"] is None else self.inputs.shares[row["share_id"]]
            row["searched"] = self.run.question.span
        return rows


def search(
    run: ReportRun,
    jobs: Sequence[str] | None = None,
    wanted: Callable[[Share], bool] = lambda share: True,
    pause_minutes: int | None = None,
) -> Search:
    """Of the question's tenant, users and filters; with `jobs`, only of those."""
    settings, where, users = run.settings, run.question.where, run.question.users

    def can_be_wasted(share: Share) -> bool:
        is_metered = share.scope.meter in ("gpu", "storage") and wanted(share)
        return is_metered and bool(
            dimensions.matching([share], settings, where) if where else share.tenant
        )

    if "user" in where:
        users = [where["user"]] if users is None or where["user"] in users else []
    picked = Picked(users, [where["job"]] if "job" in where else jobs)
    inputs = gather(run, can_be_wasted)
    limits = settings.efficiency
    given = offered(inputs, picked) | {
        "idle_seconds": limits.idle_minutes * 60,
        "pause_seconds": (pause_minutes or limits.pause_minutes) * 60,
        "slow_start_seconds": limits.slow_start_minutes * 60,
    }
    given["volume_spells"] = table(_VOLUME_SPELLS, ())
    if any(share.scope.meter == "storage" for share in inputs.shares):
        states = inputs.facts("states")
        given["volume_spells"] = result_from("int_volume_findings", given | {"states": states})
    return Search(run, inputs, given)


def spells(run: ReportRun, span: Span, like: Rows | None = None, only_open: bool = False) -> Rows:
    """Each spell of waste in the span. With `like`, only those of the jobs of these rows.

    Those were findings already, so one counts even if work resumed before it made a long pause.
    `only_open` leaves out the spells of workloads that have resumed or finished.
    """
    run = run._replace(question=replace(run.question, span=span, limit=None, offset=0))
    if like is None:
        found, has_commitments = search(run), True
    else:
        held = [row for row in like if row["workload_id"]]
        places = {(row["cluster"], row["namespace"] or "") for row in held}
        namespace, limits = dimensions.of_share(run.settings)["namespace"], run.settings.efficiency
        jobs = sorted({row["job"] or row["workload"] for row in held})
        pause = min(limits.pause_minutes, limits.idle_minutes)
        found = search(run, jobs, lambda one: (one.scope.cluster, namespace(one)) in places, pause)
        has_commitments = len(held) < len(like)
    return found.findings(True, has_commitments, only_open)


def _unused_commitments(
    run: ReportRun, by_spell: bool, stand_ins: Mapping[int, Share]
) -> Iterator[tuple[object, ...]]:
    """A commitment is the whole tenant's, so a question about a part of it finds none."""
    if run.question.where or run.question.users is not None:
        return
    for share_id, whole in _by_stand_in(usage_of(run), stand_ins):
        runs = groupby(whole.hours, lambda hour: bool(hour.unused_seconds))
        unused = [list(hours) for is_unused, hours in runs if is_unused]
        for some in [[hours] for hours in unused] if by_spell else [unused]:
            use = whole._replace(hours=some[0]) if by_spell else whole
            # The seconds between one job and the next are not worth a finding.
            if use.unused_gpu_hours * 60 < run.settings.efficiency.idle_minutes:
                continue
            commitment, last_at = use.commitment, some[-1][-1].at
            yield (
                *(use.tenant, commitment.cluster, use.name, commitment.sku, "unused_commitment"),
                *(round(float(use.unused_gpu_hours), 6), float(commitment.gpus)),
                *(len(use.hours) * HOUR, some[0][0].at, some[-1][0].at, last_at + HOUR),
                *(use.unused_cost, last_at < whole.hours[-1].at, share_id),
            )


def _by_stand_in(
    uses: Sequence[Usage], stand_ins: Mapping[int, Share]
) -> Iterator[tuple[int | None, Usage]]:
    for use in uses:
        own = {number: share for number, share in stand_ins.items() if share.tenant == use.tenant}
        for number, (from_at, to_at) in ((number, share.span) for number, share in own.items()):
            yield number, use._replace(hours=[h for h in use.hours if from_at <= h.at < to_at])
        if not own:
            yield None, use
