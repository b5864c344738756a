"""What a fleet is made of."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

MINUTE, HOUR, DAY, GIB = 60, 3600, 86400, 2**30
FOREVER = 10**9

# A constant, or `lambda t, device: ...` over an array of seconds and the node's device number.
Level = float | Callable[[np.ndarray, int], np.ndarray | float]


@dataclass
class Node:
    name: str = "node-0"
    model: str = "NVIDIA H100 80GB HBM3"
    gpus: int = 8
    mig: tuple[str, ...] = ()  # Profiles on every card; device n is instance n % len(mig).
    mig_strategy: str = "mixed"
    replicas: int = 1
    not_ready: tuple[int, int] | None = None
    labels: dict[str, str] = field(default_factory=dict)  # As exported: {"label_pool": "a"}.
    memory_mib: int = 81000  # Of each device.
    watts: tuple[int, int] = (100, 700)  # An idle card and a busy one.

    @property
    def devices(self) -> range:
        return range(self.gpus * max(len(self.mig), 1))

    def card_uuid(self, card: int) -> str:
        return f"GPU-{stable_uuid(self.name, card)}"


@dataclass
class Pod:
    namespace: str
    start: int | None  # When it was bound to the node; None if it never was.
    end: int = FOREVER
    devices: tuple[int, ...] = (0,)  # Empty for a pod without GPUs.
    name: str = "trainer-0"
    node: str = "node-0"
    deleted: bool = False  # Removed while running, so it has no completion time.
    queued: int = 5
    pull: int = 0
    linger: int = 10 * MINUTE
    util: Level = 0.8
    idle_from: int = FOREVER
    tensor: Level = 0.5
    clock_mhz: int = 1830
    requests: dict[str, float] | None = None
    init_gpus: int = 0
    helper_exits: int | None = None
    labels: dict[str, str] = field(default_factory=dict)  # As exported: {"label_team": "a"}.
    owner: tuple[str, ...] | None = None  # (kind, name), or () for none. By default a Job.
    memory_mib: int = 60000  # GPU memory in use on each device.
    failed: bool = False
    priority_class: str = ""
    cpu: float = 4
    ram_gib: float = 32

    @property
    def uid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.namespace}/{self.name}/{self.start}"))

    def works_at(self, second: float) -> bool:
        return self.start + self.pull <= second < self.idle_from


@dataclass
class Volume:
    namespace: str
    gib: int
    start: int
    end: int = FOREVER
    name: str = "data"
    storage_class: str = "fast"
    used_gib: float = 1
    mounted_on: tuple[str, ...] = ("node-0",)


@dataclass
class Track:
    """One label set, `__name__` included, present from `start` to just before `end`."""

    labels: dict[str, str]
    start: float
    end: float
    value: float | Callable[[np.ndarray], np.ndarray]


def during(start: float, end: float) -> Callable:
    return lambda t: ((t >= start) & (t < end)).astype(float)


def stable_uuid(*parts: object) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_DNS, repr(parts))
