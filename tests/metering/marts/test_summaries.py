"""A summary reads the same whether its days are stored or not."""

import pyarrow as pa
import pytest

from gpuledger.core.times import ALWAYS, DAY, HOUR, Span
from gpuledger.metering.marts import summaries
from tests import facts
from tests.facts import EPOCH, batch, pod

THREE_DAYS = Span(EPOCH, EPOCH + 3 * DAY)


def held_seconds(piece):
    held = [r for file in piece.files for r in piece.workspace.lake.read(file).to_pylist()]
    return pa.Table.from_pylist(
        [
            {
                "from_at": span.from_at,
                "seconds": sum(Span(r["from_at"], r["to_at"]).clip(span).seconds for r in held),
            }
            for span in piece.spans
        ]
    )


SCHEMA = pa.schema({"from_at": pa.int64(), "seconds": pa.int64()})
HELD = summaries.Summary("held", 1, SCHEMA, ("holdings",), held_seconds, {})


@pytest.fixture
def store(product):
    facts.store(product, batch(allocations=[pod("train", HOUR, 2 * DAY + HOUR)]))
    summaries.store_finished(product.store(), [HELD], ALWAYS.to_at, least_rows=0)
    return product.store()


def hours(store, span=THREE_DAYS, cuts=(), summary=HELD):
    with store.session() as session:
        session.expose("held", summaries.read(store, store.snapshot(), summary, span, cuts))
        rows = session.connection.sql("select seconds, cluster from held order by from_at")
        return [seconds // HOUR for seconds, cluster in rows.fetchall() if cluster == "main"]


def stored_days(store):
    return [(file.day_at - EPOCH) // DAY for file in store.snapshot().files(HELD.table_name)]


def test_finished_days_are_stored_and_the_rest_is_summed_when_asked(store):
    assert stored_days(store) == [0, 1]
    assert hours(store) == [23, 24, 1]
    assert hours(store, Span(EPOCH + 20 * HOUR, EPOCH + 2 * DAY)) == [4, 24]
    assert hours(store, cuts=[EPOCH + DAY + 10 * HOUR]) == [23, 10, 14, 1]
    assert hours(store, Span(EPOCH, EPOCH + 2 * DAY), summary=HELD._replace(compute=None)) == [
        23,
        24,
    ]


def test_late_facts_and_other_settings_never_meet_a_stale_summary(product, store):
    facts.store(product, batch(allocations=[pod("late", DAY, DAY + 2 * HOUR)]))
    assert hours(store) == [23, 26, 1]
    other = HELD._replace(values={"threshold": 2})
    summaries.store_finished(store, [other], EPOCH + DAY, least_rows=0)
    assert stored_days(store) == [0]


def test_a_block_is_made_from_its_stored_days_once_it_is_over(product, store):
    def of_days(piece):
        days = [piece.workspace.lake.read(file) for file in piece.files]
        seconds = sum(row["seconds"] for day in days for row in day.to_pylist())
        return pa.Table.from_pylist([{"from_at": piece.spans[0].from_at, "seconds": seconds}])

    block = HELD._replace(name="block", reads=(), compute=of_days, is_of_blocks=True, parts=(HELD,))

    def stored_after(*held):
        facts.store(product, batch(allocations=list(held)))
        summaries.store_finished(store, [HELD, block], ALWAYS.to_at, least_rows=0)
        files = store.snapshot().files(block.table_name)
        return [(f.span, store.lake.read(f)["seconds"][0].as_py() // HOUR) for f in files]

    october_11_to_20 = Span(EPOCH - 4 * DAY, EPOCH + 6 * DAY)
    assert stored_after(pod("last", 5 * DAY, 5 * DAY + HOUR)) == []
    assert stored_after(pod("next", 6 * DAY, 6 * DAY + HOUR)) == [(october_11_to_20, 49)]
    assert stored_after(pod("late", DAY, DAY + 2 * HOUR)) == [(october_11_to_20, 51)]
    assert summaries.block_of(EPOCH + 16 * DAY) == Span(EPOCH + 6 * DAY, EPOCH + 17 * DAY)


def test_a_damaged_summary_is_named_and_a_rebuild_mends_it(product, store):
    store.lake.local(store.snapshot().files(HELD.table_name)[0]).unlink()
    assert "gpuledger rebuild" in product.refusal("verify")
    product.run("rebuild")
    assert hours(store) == [23, 24, 1]
    product.run("verify")
