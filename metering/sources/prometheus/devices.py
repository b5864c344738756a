"""Reads which device a series is about, and who held it, from every style of labels."""

import re
from typing import NamedTuple

from gpuledger.metering.sources.prometheus.client import Vector
from gpuledger.metering.sources.prometheus.replies import Labels
from gpuledger.metering.sources.prometheus.window import Window, own

_EXPORTER_POD = re.compile(r"dcgm-exporter|metrics-exporter")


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
    def __init__(self, window: Window, pod_infos: Vector) -> None:
        places = sorted((own(labels, "pod"), own(labels, "node")) for labels, _ in pod_infos)
        self._nodes_of_pods = {pod: node for pod, node in places if node}
        targets = window.constants("up", ("instance", "pod"), 'pod!=""')
        self._targets = {(labels.get("instance"), labels.get("pod")) for labels, _ in targets}

    def of_device(self, labels: Labels) -> Identity:
        get = labels.get
        node = self._node(labels)
        card = get("UUID") or get("uuid") or get("serial_number") or get("gpu_uuid")
        instance = get("GPU_I_ID") or get("gpu_i_id", "")
        profile = get("GPU_I_PROFILE") or get("gpu_i_profile", "")
        partitioning = get("gpu_compute_partition_type", "").lower()
        if partitioning in ("dpx", "tpx", "qpx", "cpx"):
            instance, profile = get("gpu_partition_id", "0"), partitioning
        return Identity(
            node,
            card or f"{node}/{get('gpu') or get('gpu_id', '')}",
            instance,
            profile,
            get("modelName") or get("modelname") or get("card_model", ""),
            *self._holder(labels),
            get("hpc_job") or (get("job_id", "") if "card_model" in labels else ""),
        )

    def of_reading(self, labels: Labels) -> Identity:
        """For a series that may come from a GPU exporter, a kubelet or the job itself."""
        if any(name in labels for name in ("UUID", "uuid", "card_model")):
            return self.of_device(labels)
        get = labels.get
        namespace = get("exported_namespace") or get("namespace", "")
        name = get("persistentvolumeclaim") or get("exported_pod") or get("pod", "")
        job_id = get("hpc_job") or get("slurm_job_id", "")
        return Identity(get("node", ""), "", "", "", "", namespace, name, job_id)

    def _holder(self, labels: Labels) -> tuple[str, str]:
        if pod := labels.get("exported_pod"):
            return labels.get("exported_namespace") or labels.get("namespace", ""), pod
        if pod := labels.get("pod_name"):
            return labels.get("pod_namespace", ""), pod
        # On an idle GPU these name the exporter, whose pod is the scrape target.
        pod = labels.get("pod", "")
        if (labels.get("instance"), pod) in self._targets or _EXPORTER_POD.search(pod) or not pod:
            return "", ""
        return labels.get("exported_namespace") or labels.get("namespace", ""), pod

    def _node(self, labels: Labels) -> str:
        get = labels.get
        host = get("node") or get("kubernetes_node") or get("Hostname") or get("hostname")
        if not host or host == "localhost":
            return get("instance", "").rpartition(":")[0]
        # An exporter that is not told its node reports its own pod's name.
        return self._nodes_of_pods.get(host, host)
