"""A page of jobs reads only where they ran, and still has all of each job."""

import pytest

from gpuledger.billing.reports import discovery
from gpuledger.core.times import DAY, HOUR, Span
from gpuledger.metering.query import activity, foremost
from gpuledger.metering.query.question import Question
from tests.facts import EPOCH, batch, node, pod, samples, store


@pytest.mark.parametrize("name", ["mfu", "goodput"])
def test_pages_of_one_job_add_up_to_the_whole_list(product, monkeypatch, name):
    again = {"owner": "Job/train", "priority_class": "low"}
    held = [
        pod("train-0", 0, 2 * HOUR, owner="Job/train", outcome="failed"),
        pod("train-1", 2 * DAY, 2 * DAY + 2 * HOUR, **again),
        pod("train-0", DAY, DAY + 3 * HOUR, namespace="other", owner="Job/train"),
        pod("short", 0, HOUR, namespace="other"),
    ]
    seen = samples("train-0", 0, 2 * HOUR, 0.9, tensor_mhz=800)
    seen += samples("train-1", 2 * DAY, 2 * DAY + HOUR, 0.4, tensor_mhz=300)
    seen += samples("train-0", DAY, DAY + HOUR, 0.7, namespace="other", tensor_mhz=500)
    store(product, batch((0, 3 * DAY), allocations=held, samples=seen, states=node(0, 3 * DAY)))
    opened, settings, span = product.store(), product.settings(), Span(EPOCH + 900, EPOCH + 3 * DAY)

    def rows(**page):
        return discovery.load(name).run(opened, settings, Question(span, **page), span.to_at)

    whole = rows()
    assert [(row["tenant"], row["gpu_hours"]) for row in whole] == [
        ("acme", 3.75),
        ("other", 3),
        ("other", 0.75),
    ]
    assert rows(limit=1, offset=1) == whole[1:2]
    monkeypatch.setattr(activity, "LEAST_ROWS", 0)
    monkeypatch.setattr(foremost, "LEAST_HOLDINGS", 0)
    assert [row for offset in range(4) for row in rows(limit=1, offset=offset)] == whole
