"""The series of dcgm-exporter."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tests.fleet.parts import FOREVER, HOUR, Level, Node, Pod, Track

SHARED_CARD_WATTS = 400

# dcgm-exporter 4.9 renamed its default metrics: old name -> (new name, unit factor).
RENAMED = {
    "DEV_GPU_UTIL": ("DEV_GPU_UTIL_RATIO", 0.01),
    "DEV_SM_CLOCK": ("DEV_SM_CLOCK_HERTZ", 1e6),
    "DEV_FB_USED": ("DEV_FB_USED_BYTES", 2**20),
    "DEV_FB_FREE": ("DEV_FB_FREE_BYTES", 2**20),
    "DEV_POWER_USAGE": ("DEV_BOARD_POWER_WATTS", 1),
    "DEV_TOTAL_ENERGY_CONSUMPTION": ("DEV_GPU_ENERGY_JOULES_TOTAL", 1e-3),
    "DEV_XID_ERRORS": ("DEV_XID_ERROR", 1),
    "PROF_GR_ENGINE_ACTIVE": ("PROF_GR_ENGINE_UTIL_RATIO", 1),
    "PROF_PIPE_TENSOR_ACTIVE": ("PROF_TENSOR_UTIL_RATIO", 1),
}


@dataclass
class Exporter:
    """The exporter on one node, until `last_second`."""

    node: Node
    pod_labels: str
    renamed: bool
    vgpu: bool
    last_second: int
    wobble: float

    def target(self) -> dict[str, str]:
        target = {"job": "nvidia-dcgm-exporter", "instance": f"{self.node.name}:9400"}
        if self.pod_labels in ("exported", "honored"):
            exporter = f"nvidia-dcgm-exporter-{zlib.crc32(self.node.name.encode()):x}"
            target |= {"namespace": "gpu-operator", "pod": exporter, "container": "exporter"}
        return target

    def labels(self, device: int) -> dict[str, str]:
        node = self.node
        card, instance = divmod(device, max(len(node.mig), 1))
        labels = self.target() | {
            "uuid" if self.pod_labels == "old" else "UUID": node.card_uuid(card),
            "hostname" if self.renamed else "Hostname": node.name,
            "gpu": str(card),
            "device": f"nvidia{card}",
            "modelName": node.model,
        }
        if node.mig:
            labels |= {"GPU_I_ID": str(instance + 7), "GPU_I_PROFILE": node.mig[instance]}
        return labels

    def tracks(self, device: int, pods: list[Pod]) -> Iterator[Track]:
        edges = {-HOUR, FOREVER}
        for pod in pods:
            edges |= {pod.start, pod.start + pod.pull, min(pod.idle_from, pod.end), pod.end}
        labels, joules = self.labels(device), 1e6
        for start, end in pairwise(sorted(edges)):
            held = [pod for pod in pods if pod.start <= start < pod.end]
            util = _busiest([pod.util for pod in held if pod.works_at(start)], device)
            varies = any(callable(pod.util) for pod in held)
            grid = self._grid(start, end) if varies else np.array([start, end], dtype=float)
            used = joules + np.append(0, np.cumsum(self._watts(util)(grid[:-1]) * np.diff(grid)))
            joules = used[-1]
            readings = self._readings(device, held, util)
            readings["DEV_TOTAL_ENERGY_CONSUMPTION"] = _counter(grid, used)
            for holder in self._holders(held):
                for name, value in readings.items():
                    name, factor = RENAMED[name] if self.renamed else (name, 1)
                    named = labels | holder | {"__name__": f"DCGM_FI_{name}"}
                    yield Track(named, start, end, _scaled(value, factor))

    def _grid(self, start: int, end: int) -> np.ndarray:
        """The instants at which a varying power draw is added up."""
        inside = np.arange(max(start, -HOUR), min(end, self.last_second), 30)
        return np.unique(np.concatenate([[start], inside, [end]])).astype(float)

    def _watts(self, util: Callable) -> Callable:
        idle, busy = (SHARED_CARD_WATTS,) * 2 if self.node.mig else self.node.watts
        return lambda t: idle + (busy - idle) * util(t)

    def _readings(self, device: int, held: list[Pod], util: Callable) -> dict:
        def wobbling(mean, digits):
            return lambda t: np.round(
                mean(t) * (1 + self.wobble * np.sin(t * 0.37 + device)), digits
            )

        tensor = _busiest([pod.tensor for pod in held[:1]], device)
        clock, memory = (held[0].clock_mhz, held[0].memory_mib) if held else (0, 0)
        return {
            "DEV_GPU_UTIL": 0 if self.node.mig else wobbling(lambda t: util(t) * 100, 0),
            "PROF_GR_ENGINE_ACTIVE": wobbling(util, 6),
            "PROF_PIPE_TENSOR_ACTIVE": wobbling(lambda t: tensor(t) * (util(t) > 0), 6),
            "DEV_SM_CLOCK": lambda t: np.where(util(t) > 0, clock, 345),
            "DEV_FB_USED": memory,
            "DEV_FB_FREE": max(self.node.memory_mib - memory, 0),
            "DEV_POWER_USAGE": wobbling(self._watts(util), 3),
            "DEV_XID_ERRORS": 0,
        }

    def _holders(self, pods: list[Pod]) -> list[dict[str, str]]:
        keys = {
            "exported": ("exported_namespace", "exported_pod", "exported_container"),
            "old": ("pod_namespace", "pod_name", "container_name"),
        }.get(self.pod_labels, ("namespace", "pod", "container"))
        labels = [dict(zip(keys, (pod.namespace, pod.name, "main"), strict=True)) for pod in pods]
        if self.vgpu:
            return [one | {"vgpu": str(n)} for n, one in enumerate(labels)] or [{}]
        return labels[-1:] or [{}]


def _busiest(levels: list[Level], device: int) -> Callable:
    def at(t):
        highest = np.zeros(len(t))
        for level in levels:
            highest = np.maximum(highest, level(t, device) if callable(level) else level)
        return highest

    return at


def _counter(grid: np.ndarray, joules: np.ndarray) -> Callable:
    return lambda t: np.rint(np.interp(t, grid, joules) * 1000)


def _scaled(value, factor: float):
    return (lambda t: value(t) * factor) if callable(value) else value * factor
