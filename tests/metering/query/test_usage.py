import random

import pytest

from gpuledger.metering.marts import summaries
from gpuledger.metering.query import node_totals, usage
from tests.facts import EPOCH, at, batch, node, pod, samples, state, store

HOUR, DAY = 3600, 86400


@pytest.fixture
def morning(product):
    """Two GPUs for two hours; one of them stops working after 90 minutes."""
    readings = {"tensor_mhz": 915, "power_watts": 500}
    store(
        product,
        batch(
            (0, 4 * HOUR),
            allocations=[pod("train", 0, 2 * HOUR, gpus=2, cpu_millicores=4000)],
            states=node(0, 4 * HOUR),
            samples=samples("train", 0, 2 * HOUR, 0.8, device=0, **readings)
            + samples("train", 0, 5400, 0.8, device=1, **readings)
            + samples("train", 5400, 2 * HOUR, 0, device=1, tensor_mhz=0, power_watts=100),
        ),
    )
    return product


def test_a_usage_row_can_be_checked_by_hand(morning):
    row = morning.usage()["acme"]
    assert (row["gpu_hours"], row["idle_gpu_hours"], row["unmeasured_gpu_hours"]) == (4, 0.5, 0)
    assert (row["utilization"], row["energy_kwh"], row["cpu_core_hours"]) == (0.7, 1.8, 8)
    assert row["mfu"] == pytest.approx(0.4375, abs=0.001)
    assert (row["cost"], row["idle_cost"]) == (8, 1)


@pytest.mark.parametrize("seed", range(6))
def test_daily_totals_give_what_the_workloads_do(product, seed, monkeypatch):
    dice = random.Random(seed)

    def instant():
        return dice.choice([dice.randrange(5) * DAY, dice.randrange(4 * DAY // 300) * 300])

    pods, readings = [], []
    for number in range(8):
        start, end = sorted((instant(), instant()))
        name, namespace = f"job{number}", dice.choice(["acme", "lab"])
        more = {"running_at": EPOCH + min(start + 600, end), "cpu_millicores": 500}
        pods.append(pod(name, start, end, 1, namespace, ended=number % 3 > 0, **more))
        used = (dice.choice([0, 0.6]), number, namespace)
        readings += samples(name, start, end, *used, tensor_mhz=700, power_watts=300)
    states = node(0, 4 * DAY)[1:] + [
        state("node", "node-0", "ready", ready, start, end)
        for ready, start, end in [("true", 0, DAY), ("false", DAY, 90000), ("true", 90000, 4 * DAY)]
    ]
    store(product, batch((0, 4 * DAY), allocations=pods, states=states, samples=readings))
    changes_hands_at = at(dice.choice([2 * DAY, 3 * DAY + HOUR]))
    product.config["tenants"] = [
        {"id": "new", "match": [{"namespace": "lab", "from": changes_hands_at}]}
    ]
    product.config["bill_from"] = dice.choice(["bound", "container_start"])
    span = ("--from", at(dice.choice([0, 5400])), "--to", at(4 * DAY))

    def answers():
        asked = (
            ["tenant"],
            ["day,tenant"],
            ["node,user,day"],
            ["tenant", "--where", "node=node-0"],
        )
        return [product.rows("usage", *span, "--by", *words) for words in asked]

    by_node = node_totals.summary(product.settings())
    summaries.store_finished(product.store(), [by_node], EPOCH + 4 * DAY, least_rows=0)
    assert product.store().snapshot().files(by_node.table_name)
    from_totals = answers()
    monkeypatch.setattr(usage, "_totals", lambda *_: [])
    assert from_totals == answers()
    assert all(from_totals)


def test_part_of_an_hour_shows_its_own_activity(morning):
    assert morning.usage(at(HOUR), at(5400))["acme"]["idle_gpu_hours"] == 0
    assert morning.usage(at(5400), at(6300))["acme"]["idle_gpu_hours"] == 0.25


def test_steps_follow_the_configured_zone(morning):
    morning.config["timezone"] = "Atlantic/Cape_Verde"
    by_day = morning.usage(by="day")
    assert {day: row["gpu_hours"] for day, row in by_day.items()} == {
        "2026-10-14": 2,
        "2026-10-15": 2,
    }
    assert list(morning.usage(by="hour")) == [
        "2026-10-14T23:00:00-01:00",
        "2026-10-15T00:00:00-01:00",
    ]


def test_a_changed_idle_threshold_applies_to_the_past(morning):
    morning.config["idle_below_percent"] = 90
    assert morning.usage()["acme"]["idle_gpu_hours"] == 4


def test_cost_is_unknown_when_a_gpu_has_no_price(morning):
    morning.config["prices"] = [{"sku": "A100", "per_hour": "1"}]
    assert morning.usage()["acme"]["cost"] is None


def test_filters_are_values_and_never_sql(morning):
    span = ("usage", "--from", at(0), "--to", at(DAY))
    assert morning.rows(*span, "--where", "workload=train")[0]["gpu_hours"] == 4
    assert morning.rows(*span, "--where", "workload=' or true --") == []
    assert "Cannot group by 'tenant;drop'" in morning.refusal(*span, "--by", "tenant;drop")


def test_an_empty_store_has_no_rows(product):
    assert product.usage() == {}


def test_a_volume_seen_on_both_sides_of_an_outage_was_there_all_along(product):
    def seen(start, end):
        values = {"bound": "true", "class": "fast", "requested_bytes": 10 * 2**30}
        volume = [state("volume", "acme/data", *pair, start, end) for pair in values.items()]
        return batch((start, end), states=node(start, end) + volume)

    store(product, seen(2 * DAY + HOUR, 3 * DAY), seen(0, HOUR))
    assert product.usage(by="sku")["storage/fast"]["storage_gib_hours"] == 720
