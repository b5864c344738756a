"""A generated fleet whose jobs idle, hang, serve and change scope at random, over three days."""

import json
import random

from gpuledger.core.times import ALWAYS, Span
from gpuledger.metering.query.question import Question
from tests.billing.reports.by_hand import DAY, HOUR, readings
from tests.facts import EPOCH, at, batch, node, pod, samples, state

END = 3 * DAY - 5 * HOUR
_WORK = {"utilization": 0.9, "tensor_mhz": 900, "dram_permille": 400, "power_watts": 600}
_IDLE = {"utilization": 0, "tensor_mhz": 0, "dram_permille": 0, "power_watts": 119}
_MOODS = {
    "work": _WORK | {"memory_used_mib": 60_000},
    "light": _WORK | {"utilization": 0.1, "memory_used_mib": 4000},
    "idle": _IDLE | {"memory_used_mib": 0},
    "parked": _IDLE | {"memory_used_mib": 5000},
    "serving": _IDLE | {"memory_used_mib": 5000},
    "hung": _IDLE | {"utilization": 1, "power_watts": 135, "memory_used_mib": 900},
    "silent": None,
}
_TEMPERS = [["work"], ["light"], ["idle"], ["light", "parked"], ["work", "idle"], [*_MOODS]]


def fleet(seed, jobs=60):
    dice = random.Random(seed)
    pods, states, seen, tokens = [], [], [], []
    for job in range(jobs):
        space, start = dice.choice("ab"), dice.randrange(END - HOUR)
        end = min(END, start + dice.choice([HOUR, 5 * HOUR, DAY, 2 * DAY]) + dice.randrange(HOUR))
        for rank in range(dice.choice([1, 1, 2, 3])):
            name, gpus = f"p{job}-{rank}", dice.choice([1, 1, 2])
            held = pod(name, start, end, gpus, space, end < END, node=name, owner=f"Job/j{job}")
            held["running_at"] += dice.choice([0, 20, 1500])
            held["outcome"] = dice.choice(["succeeded", None]) if end < END else None
            notebook = {} if job % 5 else {"notebook_name": name}
            held["labels"] = json.dumps({"owner": dice.choice("uuv")} | notebook)
            pods.append(held)
            states += _node(dice, name, start, end)
            for first, last, mood in _turns(dice, start // 300 * 300, end):
                for device in range(gpus) if _MOODS[mood] else ():
                    own = "idle" if device and dice.random() < 0.3 else mood
                    place = {"device": device, "namespace": space, "node": name}
                    seen += samples(name, first, last, **place, **_MOODS[own])
                if mood == "serving":
                    tokens += readings("tokens_generated", first, last, 9.0, name, space)
    for attribute in (("bound", "true"), ("requested_bytes", 2**40), ("mounted", "false")):
        states.append(state("volume", "a/left", *attribute, dice.randrange(DAY), END))
    return batch((0, END), allocations=pods, states=states, samples=seen, readings=tokens)


def _node(dice, name, start, end):
    """It may be in another pool, or down, for a part of its pod's life."""
    left, back = sorted(dice.randrange(start, end) for _ in range(2))
    pools = dice.choice(["xxx", "xxx", "yyy", "xyx"])
    states = []
    for number, span in enumerate([(0, left), (left, back), (back, END)]):
        ready, *others = node(*span, name, pool=pools[number])
        states += [ready | {"value": str(number != 1 or dice.random() < 0.8).lower()}, *others]
    return states


def _turns(dice, start, end):
    moods = dice.choice(_TEMPERS)
    while start < end:
        last = min(end, start + 300 * dice.choice([1, 3, 8, 20, 40, 200]))
        yield start, last, dice.choice(moods)
        start = last


def terms(seed):
    """Rules and prices that change at any second, and thresholds of waste."""
    dice = random.Random(seed)
    moved, raised, lapsed = (at(dice.randrange(0, END, dice.choice([1, HOUR]))) for _ in range(3))
    in_pool = {"namespace": "a", "node_labels": {"pool": "y"}, "from": moved}
    own_price = {"sku": "gpu", "per_hour": "3.10", "to": lapsed}
    return {
        "timezone": dice.choice(["UTC", "Asia/Kolkata", "America/Denver"]),
        "users": {"from": [{"pod_label": "owner"}]},
        "bill_from": dice.choice(["bound", "container_start"]),
        "tenants": [
            {"id": "pool", "match": [in_pool]},
            {"id": "bee", "match": [{"namespace": "b"}], "prices": [own_price]},
        ],
        "prices": [
            {"sku": "storage", "per_gib_month": "0.10"},
            {"sku": "gpu", "per_hour": "2.49", "from": dice.choice([at(0), raised])},
        ],
        "efficiency": {
            "idle_minutes": dice.choice([5, 30, 200]),
            "pause_minutes": dice.choice([60, 120]),
            "slow_start_minutes": dice.choice([5, 10, 200]),
        },
    }


def two_day_block(instant):
    """In place of `summaries.block_of`, so that a block ends within the fleet's days."""
    from_at = instant - (instant - EPOCH) % (2 * DAY)
    return Span(from_at, from_at + 2 * DAY)


def questions(seed):
    dice = random.Random(seed)
    whole = Span(EPOCH, EPOCH + 3 * DAY)
    cut = Span(EPOCH + dice.randrange(DAY), EPOCH + dice.randrange(2 * DAY, END))
    return [
        Question(whole),
        Question(cut, limit=6, offset=2),
        Question(whole, by=["day", "kind", "job"]),
        Question(whole, by=["tenant", "workload", "kind"], users=["u"]),
        Question(ALWAYS, is_ongoing=True),
    ]
