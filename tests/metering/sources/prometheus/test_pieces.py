"""A large cluster's samples are read a few hours at a time, which must change nothing."""

from gpuledger.core.times import Span
from gpuledger.metering.sources.prometheus import source
from gpuledger.metering.sources.prometheus.transport import HttpTransport
from tests.fleet import HOUR, busy_fleet, watching


def test_pieces_give_the_same_facts_as_one_reply(product, monkeypatch):
    fleet = busy_fleet(16, 5, seed=3)
    fleet.aligned = True  # Samples then fall on the very edges of the pieces.
    from_at = int(fleet.epoch.timestamp())

    def read():
        asked = []

        def transport(path, parameters):
            asked.append(parameters.get("query", ""))
            return HttpTransport(settings)(path, parameters)

        span = Span(from_at, from_at + 5 * HOUR)
        (batch,) = source.collect(product.store(), settings, span, span.to_at + HOUR, transport)
        order = [(name, "ascending") for name in ("device", "pod", "period_at")]
        facts = batch.samples.sort_by(order), batch.allocations.sort_by("allocation_id")
        return sum(query.startswith("DCGM_FI_DEV_POWER_USAGE") for query in asked), facts

    with watching(product, fleet):
        (settings,) = product.settings().sources
        count, whole = read()
        assert count == 1 and all(len(table) > 10 for table in whole)
        monkeypatch.setattr(source, "_SAMPLES_PER_PIECE", 1)
        assert read() == (3, whole)
