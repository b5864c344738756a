"""A fleet of any size, full of short jobs."""

import random
from collections import defaultdict

from tests.fleet.fleet import Fleet
from tests.fleet.parts import HOUR, Node, Pod, Volume


def busy_fleet(gpus: int, hours: int, seed: int) -> Fleet:
    """Back-to-back jobs of 20 tenants; lengths are log-normal with a median of 25 minutes."""
    rng = random.Random(seed)
    nodes = [Node(f"node-{n}") for n in range(gpus // 8)]
    pods = []
    for node in nodes:
        width = rng.choice((1, 2, 4, 8))
        for first in range(0, 8, width):
            start = rng.randrange(600)
            while start < hours * HOUR - 120:
                end = min(start + 5 + int(rng.lognormvariate(7.3, 1.5)), hours * HOUR - 60)
                util = rng.choice((0.0, 0.3, 0.6, 0.9))
                devices = tuple(range(first, first + width))
                tenant, name = f"team-{rng.randrange(20)}", f"job{len(pods)}-0"
                pods.append(
                    Pod(tenant, start, end, devices, name, node.name, util=util, tensor=util / 2)
                )
                start = end + 1 + int(rng.expovariate(1 / 600))
    volumes = [Volume(f"team-{n}", 500, -HOUR) for n in range(20)]
    return Fleet(pods, nodes, volumes, seconds=hours * HOUR)


def gpu_seconds(fleet: Fleet) -> dict[str, int]:
    """What each namespace of a `busy_fleet` really held."""
    held = defaultdict(int)
    for pod in fleet.pods:
        held[pod.namespace] += len(pod.devices) * (pod.end - pod.start)
    return dict(held)
