"""The series of kube-state-metrics and the kubelet."""

from collections import Counter
from collections.abc import Iterator

from tests.fleet.parts import FOREVER, GIB, Node, Pod, Track, Volume, during, stable_uuid


def state(name: str, labels: dict[str, str], start: float, end: float, value) -> Track:
    """A series scraped from kube-state-metrics."""
    target = {"job": "kube-state-metrics", "instance": "ksm-0:8080"}
    return Track({"__name__": name, **target, **labels}, start, end, value)


def pod_tracks(pod: Pod, node: Node, unix: float) -> Iterator[Track]:
    bound = FOREVER if pod.start is None else pod.start
    created = 0 if pod.start is None else pod.start - pod.queued
    running = min(bound + pod.pull, pod.end)
    gone = pod.end if pod.deleted else pod.end + pod.linger
    identity = {"namespace": pod.namespace, "pod": pod.name, "uid": pod.uid}
    owner = ("Job", pod.name.split("-")[0]) if pod.owner is None else pod.owner
    kind, owner_name = owner or ("", "")

    def track(name, start, end, value, **labels):
        return state(f"kube_pod_{name}", identity | labels, start, end, value)

    yield track("created", created, gone, unix + created)
    yield track("status_scheduled_time", bound, gone, unix + bound)
    yield track("start_time", bound + 1, gone, unix + bound + 1)
    yield track("labels", created, gone, 1, **pod.labels)
    yield track("owner", created, gone, 1, owner_kind=kind, owner_name=owner_name)
    yield track("container_state_started", running, gone, unix + running, container="main")
    if pod.helper_exits is not None:
        yield track("completion_time", pod.helper_exits, pod.end, unix + pod.helper_exits)
    yield track("completion_time", pod.end, gone, unix + pod.end)
    phases = dict.fromkeys(("Succeeded", "Failed", "Unknown"), (0, 0))
    phases |= {"Pending": (created, running), "Running": (running, pod.end)}
    phases["Failed" if pod.failed else "Succeeded"] = (pod.end, gone)
    for phase, span in phases.items():
        yield track("status_phase", created, gone, during(*span), phase=phase)
    yield track("container_status_running", bound, gone, during(running, pod.end), container="main")

    info = {"created_by_kind": kind, "created_by_name": owner_name}
    for name, start, end in (("", created, min(bound, gone)), (node.name, bound, gone)):
        yield track("info", start, end, 1, node=name, priority_class=pod.priority_class, **info)
        for metric, count, labels in _requests(pod, node):
            yield track(metric, start, end, count, node=name, **labels)


def _requests(pod: Pod, node: Node) -> Iterator[tuple[str, float, dict[str, str]]]:
    gpus = {_resource(node, pod.devices[0]): len(pod.devices)} if pod.devices else {}
    requests = (pod.requests or gpus) | {"cpu": pod.cpu, "memory": pod.ram_gib * GIB}
    for resource, count in requests.items():
        unit = {"cpu": "core", "memory": "byte"}.get(resource, "integer")
        labels = {"container": "main", "resource": resource, "unit": unit}
        yield "container_resource_requests", count, labels
        yield "container_resource_limits", count, labels
    if pod.init_gpus:
        labels = {"container": "init", "resource": "nvidia_com_gpu", "unit": "integer"}
        yield "init_container_resource_requests", pod.init_gpus, labels


def _resource(node: Node, device: int) -> str:
    if node.mig and node.mig_strategy == "mixed":
        return "nvidia_com_mig_" + node.mig[device % len(node.mig)].replace(".", "_")
    return "nvidia_com_gpu"


def node_tracks(node: Node) -> Iterator[Track]:
    def track(name, value, **labels):
        return state(f"kube_node_{name}", {"node": node.name, **labels}, -FOREVER, FOREVER, value)

    product, count = node.model.replace(" ", "-"), node.gpus
    if node.mig and node.mig_strategy == "single":
        product, count = f"{product}-MIG-{node.mig[0]}", node.gpus * len(node.mig)
    shared = node.replicas > 1
    discovered = {
        "label_nvidia_com_gpu_product": product + "-SHARED" * shared,
        "label_nvidia_com_gpu_count": str(count),
        "label_nvidia_com_gpu_replicas": str(node.replicas),
        "label_nvidia_com_gpu_sharing_strategy": "time-slicing" if shared else "none",
        "label_nvidia_com_mig_strategy": node.mig_strategy,
    }
    yield track("info", 1)
    yield track("labels", 1, **(discovered if node.gpus else {}) | node.labels)
    for resource, devices in Counter(_resource(node, device) for device in node.devices).items():
        offered = devices * max(node.replicas, 1)
        yield track("status_capacity", offered, resource=resource, unit="integer")
        yield track("status_allocatable", offered, resource=resource, unit="integer")
    down = during(*(node.not_ready or (0, 0)))
    yield track("status_condition", lambda t: 1 - down(t), condition="Ready", status="true")
    yield track("status_condition", 0, condition="Ready", status="false")
    yield track("status_condition", down, condition="Ready", status="unknown")


def volume_tracks(volume: Volume) -> Iterator[Track]:
    claim = {"namespace": volume.namespace, "persistentvolumeclaim": volume.name}
    name = f"pvc-{stable_uuid(volume.namespace, volume.name, volume.start)}"
    span, size, prefix = (volume.start, volume.end), volume.gib * GIB, "kube_persistentvolume"
    info = claim | {"storageclass": volume.storage_class, "volumename": name}
    yield state(f"{prefix}claim_info", info, *span, 1)
    yield state(f"{prefix}claim_resource_requests_storage_bytes", claim, *span, size)
    yield state(f"{prefix}_capacity_bytes", {"persistentvolume": name}, *span, size)
    for phase in ("Bound", "Pending", "Lost"):
        yield state(
            f"{prefix}claim_status_phase", claim | {"phase": phase}, *span, phase == "Bound"
        )
    for node in volume.mounted_on:
        labels = claim | {"job": "kubelet", "instance": f"{node}:10250", "node": node}
        used = labels | {"__name__": "kubelet_volume_stats_used_bytes"}
        yield Track(used, *span, volume.used_gib * GIB)
