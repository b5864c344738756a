"""Reads which device a series is about, and who held it, from every style of labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache
from itertools import combinations
from typing import NamedTuple

from gpuledger.metering.sources.prometheus.client import Vector
from gpuledger.metering.sources.prometheus.replies import Labels, Matrix
from gpuledger.metering.sources.prometheus.window import Window, own

_EXPORTER_POD = re.compile(r"dcgm-exporter|metrics-exporter")
# What an exporter writes for a value that it cannot read, as in a virtual machine.
_PLACEHOLDER = re.compile(r"(?i)n/?a|none|unknown|<*null>*|(gpu-|0x)?([0-]*|[f-]+)")
_PART_NUMBER = re.compile(r"(?i)0x[0-9a-f]+|\d{3}-.*")
_PARTITION_MODES = ("dpx", "tpx", "qpx", "cpx")
# The labels that may name a device's pod, best first, each with that of its namespace.
_HOLDER_LABELS = (("pod", "namespace"), ("pod_name", "pod_namespace"))


class Identity(NamedTuple):
    node: str
    device: str
    instance: str
    profile: str
    model: str
    namespace: str
    pod: str
    job_id: str


class Identifier:
    def __init__(
        self, window: Window, pod_infos: Vector, listed_nodes: Callable[[], Collection[str]]
    ) -> None:
        """`listed_nodes` may wait for a query, so it is called only when labels disagree."""
        places = sorted(
            ("exported_node" in labels, own(labels, "pod"), own(labels, "node"))
            for labels, _ in pod_infos
        )
        self._nodes_of_pods = {pod: node for _, pod, node in places if node}
        self._listed_nodes = cache(listed_nodes)
        self._by_labels: dict[int, tuple[tuple[Identity, Identity], Labels]] = {}
        # The series `up` has only the labels that the scrape added.
        self._targets = {
            (labels.get("instance"), labels[name].lower())
            for labels, _ in window.constants("up", ("instance", "pod", "pod_name"))
            for name in ("pod", "pod_name")
            if name in labels
        }

    def of_devices(self, labels: Labels) -> tuple[Identity, Identity]:
        """The device by its id, and by its place in its node in case that id is repeated."""
        # Metrics share their label sets. Keeping a set keeps its id from being used again.
        if (known := self._by_labels.get(id(labels))) is None:
            known = self._by_labels[id(labels)] = (self._devices(_lower_names(labels)), labels)
        return known[0]

    def _devices(self, labels: Labels) -> tuple[Identity, Identity]:
        get, node = labels.get, self._node(labels)
        instance, profile = get("gpu_i_id", ""), get("gpu_i_profile", "").lower()
        index = get("gpu") or get("gpu_id", "")
        if (mode := get("gpu_compute_partition_type", "").lower()) in _PARTITION_MODES:
            instance, profile = get("gpu_partition_id", "0"), mode
            # AMD numbers a node's partitions in a row. A card goes by its first one's number.
            if index.isdecimal() and instance.isdecimal():
                index = str(int(index) - int(instance))
        is_amd = "gpu_id" in labels or "card_model" in labels
        job_id = get("hpc_job") or (get("job_id", "") if is_amd else "")
        rest = (instance, profile, _model(labels), *self._holder(labels), job_id)
        place = f"{node}/{index}"
        return Identity(node, _card_id(labels) or place, *rest), Identity(node, place, *rest)

    def of_reading(self, labels: Labels) -> Identity:
        """For a series that may come from a GPU exporter, a kubelet or the job itself."""
        if any(name in labels for name in ("UUID", "uuid", "card_model", "gpu_id")):
            return self.of_devices(labels)[0]
        get = labels.get
        name = get("persistentvolumeclaim", "").lower() or own(labels, "pod")
        job_id = get("hpc_job") or get("slurm_job_id", "")
        return Identity(get("node", ""), "", "", "", "", own(labels, "namespace"), name, job_id)

    def _holder(self, labels: Labels) -> tuple[str, str]:
        for prefix in ("exported_", ""):
            for pod_label, namespace_label in _HOLDER_LABELS:
                pod = labels.get(prefix + pod_label, "").lower()
                # The scrape may add either label, to name the exporter's own pod.
                is_exporter = (labels.get("instance"), pod) in self._targets
                if pod and (prefix or not (is_exporter or _EXPORTER_POD.search(pod))):
                    return own(labels, namespace_label) or own(labels, "namespace"), pod
        return "", ""

    def _node(self, labels: Labels) -> str:
        """The first name given that is a listed node's, or else the scrape's."""
        get = labels.get
        given = (get("exported_node"), get("hostname"), get("kubernetes_node"), get("node"))
        # An exporter that is not told its node reports its own pod's name.
        hosts = [
            self._nodes_of_pods.get(host.lower(), host)
            for host in given
            if host and host.lower() != "localhost"
        ]
        if not hosts:
            return get("instance", "").rpartition(":")[0]
        if len(set(hosts)) == 1 and hosts[0].islower():
            return hosts[0]
        # A `node` that the scrape added may be the exporter's, or the monitor's own.
        listed = (host.lower() for host in hosts if host.lower() in self._listed_nodes())
        return next(listed, hosts[-1])


def repeated_ids(matrix: Matrix, devices: list[tuple[Identity, Identity]]) -> set[str]:
    """The ids that two cards report at the same time. `devices` has an entry for each series.

    One card may have two places at different times, as when a restart numbers the cards anew.
    """
    places = {(by_id.device, by_id.instance, by_place.device) for by_id, by_place in devices}
    if len(places) == len({place[:2] for place in places}):
        return set()
    sightings = defaultdict(list)
    for series, first_at, last_at in matrix.sightings():
        by_id, by_place = devices[series]
        sightings[by_id.device, by_id.instance].append((first_at, last_at, by_place.device))
    return {
        device
        for (device, _), of_id in sightings.items()
        if any(a[2] != b[2] and b[0] <= a[1] for a, b in combinations(sorted(of_id), 2))
    }


def _lower_names(labels: Labels) -> Labels:
    return {name.lower(): value for name, value in labels.items()}


def _known(labels: Labels, name: str) -> str:
    value = labels.get(name, "")
    return "" if _PLACEHOLDER.fullmatch(value.strip()) else value


def _card_id(labels: Labels) -> str:
    """In the letter case that exporters write, which Azure Monitor does not keep."""
    return (
        _known(labels, "uuid").lower().replace("gpu-", "GPU-")
        or _known(labels, "serial_number").upper()
        or _known(labels, "gpu_uuid").lower()
    )


def _model(labels: Labels) -> str:
    model = _known(labels, "modelname") or _known(labels, "card_model")
    is_named = model and not _PART_NUMBER.fullmatch(model)
    return model if is_named else _known(labels, "card_series") or model
