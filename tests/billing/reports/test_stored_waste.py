"""Waste reads the same whether the summaries of its days are stored or not."""

import pytest

from gpuledger.billing.reports import waste, waste_summaries
from gpuledger.core.times import ALWAYS, DAY, Span
from gpuledger.metering.marts import summaries
from tests import facts
from tests.billing.reports import erratic
from tests.billing.reports.by_hand import HOUR, ask, pick
from tests.facts import EPOCH, batch, node, pod, samples

pytestmark = pytest.mark.unchecked


def answers(product, seed):
    store, settings = product.store(), product.settings()
    return [waste.REPORT.run(store, settings, q, EPOCH + 3 * DAY) for q in erratic.questions(seed)]


def summarize(product):
    wanted = waste_summaries.all_summaries(product.settings())
    summaries.store_finished(product.store(), wanted, ALWAYS.to_at, least_rows=0)


def stored_days(product):
    """The length in days of each day or block that is stored."""
    wanted = waste_summaries.all_summaries(product.settings())
    found = summaries.stored_files(product.store().snapshot(), wanted, Span(EPOCH, ALWAYS.to_at))
    return sorted(span.seconds // DAY for _, span in found)


@pytest.mark.parametrize("seed", [1, 3])
def test_stored_days_give_the_same_waste_under_any_rules_prices_and_thresholds(
    product, seed, monkeypatch
):
    monkeypatch.setattr(summaries, "block_of", erratic.two_day_block)
    product.config |= erratic.terms(seed)
    facts.store(product, erratic.fleet(seed))
    summed = answers(product, seed)
    assert len({row["kind"] for row in summed[0]}) >= 9
    asked_under = dict(product.config)
    product.config |= {"efficiency": {"idle_minutes": 600}, "prices": []}
    summarize(product)
    product.config = asked_under
    assert stored_days(product) == [1, 1, 2]
    assert answers(product, seed) == summed


def test_a_new_idle_power_is_never_met_by_what_was_stored_under_the_old(product):
    seen = samples("a", 0, HOUR, 1, tensor_mhz=0, dram_permille=0, power_watts=135)
    held = [pod("a", 0, HOUR)]
    facts.store(product, batch((0, DAY), allocations=held, states=node(0, DAY), samples=seen))
    summarize(product)
    assert (stored_days(product), pick(ask(product, "waste", end=DAY), "kind")) == (
        [1],
        [("hung",)],
    )
    product.config["gpu_models"] = [{"sku": "H100-SXM", "idle_watts": 50}]
    assert (stored_days(product), ask(product, "waste", end=DAY)) == ([], [])


def test_the_quick_cost_of_milliseconds_is_the_exact_one(product):
    millionth, limit = 360_000_000_000_000, 3 * 10**23
    edges = (0, millionth // 2, 7 * millionth + millionth // 2, limit, 10**30)
    amounts = [str(edge + step) for edge in edges for step in (-1, 0, 1)]
    both = "select cost_of_ms(n), cost_of(n, 3600000) from unnest(?::hugeint[]) as amounts (n)"
    with product.store().session() as session:
        quick, exact = zip(*session.connection.execute(both, [amounts]).fetchall(), strict=True)
    assert quick == exact
    assert [str(cost) for cost in quick[6:8]] == ["0.000007", "0.000008"]
