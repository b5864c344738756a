"""SIGKILL at a random moment of collect, import and close."""

import random
import signal
import time
from collections import Counter

from tests.faults import processes
from tests.faults.scenario import IS_FULL, Site, states_on_the_way
from tests.faults.tripwire import failing

KILLS = 200 if IS_FULL else 4


def test_a_killed_process_leaves_a_committed_state(site, url, undisturbed, tmp_path):
    empty, steps = Site(tmp_path / "empty", url), list(site.steps)
    empty.run("verify")
    with failing(0) as wire:
        states = states_on_the_way(site.become(empty), lambda: site.do(*steps))
    processes.start(site, ["verify"]).join()  # The first start pays for the imports.
    began = time.monotonic()
    processes.start(site.become(empty), *site.steps.values()).join()
    seconds, dice, reached = time.monotonic() - began, random.Random(8), Counter()

    while reached.total() < KILLS:
        # By the clock most kills would land in computation, so half go by operation instead.
        operation = dice.randint(1, wire.count) if reached.total() % 2 else None
        process = processes.start(
            site.become(empty), *site.steps.values(), die_at_operation=operation
        )
        process.join(None if operation else dice.uniform(0, seconds))
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        if process.exitcode:
            reached[states.index(site.state())] += 1
            site.run("verify")
            assert site.do(*steps).invoices() == undisturbed
            site.run("verify")
    print(f"{KILLS} kills; by commits that had landed: {sorted(reached.items())}")


def test_a_kill_while_the_store_is_being_created_leaves_none_or_a_whole_one(url, tmp_path):
    with failing(0) as wire:
        Site(tmp_path / "whole", url).run("verify")
    for operation in range(1, wire.count, 1 if IS_FULL else wire.count // 3):
        site = Site(tmp_path / str(operation), url)
        process = processes.start(site, ["verify"], die_at_operation=operation)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert site.do("import").usage()["lab"]["gpu_hours"] == 97
