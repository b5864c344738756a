"""A simulated GPU cluster, rendered as the series its exporters would give Prometheus.

Times are seconds after `Fleet.epoch`. The package knows nothing of gpuledger: it describes what
happened, so the right answer is known without reading the telemetry.

    with watching(product, Fleet([Pod("acme", 0, HOUR)])):
        product.run("collect", "--from", ..., "--to", ...)
"""

from tests.fleet.busy import busy_fleet, gpu_seconds
from tests.fleet.fleet import Fleet, watching
from tests.fleet.kube_state import state
from tests.fleet.parts import DAY, FOREVER, GIB, HOUR, MINUTE, Node, Pod, Track, Volume, during

__all__ = [
    "DAY",
    "FOREVER",
    "GIB",
    "HOUR",
    "MINUTE",
    "Fleet",
    "Node",
    "Pod",
    "Track",
    "Volume",
    "busy_fleet",
    "during",
    "gpu_seconds",
    "state",
    "watching",
]
