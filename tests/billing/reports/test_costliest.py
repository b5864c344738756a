"""A page of the costliest usage is measured only where it ran, and is that of the whole list."""

from dataclasses import replace

import pytest

from gpuledger.billing.reports import showback
from gpuledger.core.times import DAY, Span
from gpuledger.metering.marts import summaries
from gpuledger.metering.query import activity, foremost, usage
from gpuledger.metering.query.question import Question
from tests import facts
from tests.billing.reports import erratic
from tests.facts import EPOCH

pytestmark = pytest.mark.unchecked


def test_pages_by_cost_are_those_of_all_usage_with_or_without_prices(product, monkeypatch):
    monkeypatch.setattr(foremost, "LEAST_HOLDINGS", 0)
    monkeypatch.setattr(summaries, "block_of", erratic.two_day_block)
    monkeypatch.setattr(activity, "LEAST_ROWS", 0)
    choose, chosen = foremost.choose, []
    monkeypatch.setattr(usage, "choose", lambda *a: chosen.append(choose(*a)) or chosen[-1])
    product.config |= erratic.terms(1)
    facts.store(product, erratic.fleet(1, jobs=20))
    summary = foremost.workload_amounts(product.settings())
    summaries.store_finished(product.store(), [summary], EPOCH + 3 * DAY, least_rows=0)
    assert product.store().snapshot().files(summary.table_name)
    for prices, by, from_at in [
        ([*product.config["prices"], {"sku": "cpu", "per_hour": "0.3"}], ["tenant", "job"], 0),
        ([], ["workload", "workload_id"], 40_000),
    ]:
        product.config["prices"] = prices
        store, settings = product.store(), product.settings()
        asked = Question(Span(EPOCH + from_at, EPOCH + 3 * DAY), by, is_by_cost=True)
        whole = showback.usage(store, settings, asked).to_pylist()
        assert whole[0]["known_cost"] == max(row["known_cost"] for row in whole)
        for offset in (0, len(whole) - 5):
            page = showback.usage(store, settings, replace(asked, limit=3, offset=offset))
            assert page.to_pylist() == whole[offset : offset + 3]
            assert len(chosen.pop().row_keys) < len(whole)
