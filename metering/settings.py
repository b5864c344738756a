"""Settings for collecting, storing and attributing usage."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from gpuledger.metering.fields import Dated, LocalPath, Name, Section, ZoneName
from gpuledger.metering.gpus.settings import GpuModelOverride
from gpuledger.metering.sources.kubernetes.settings import KubernetesSource
from gpuledger.metering.sources.prometheus.settings import PrometheusSource
from gpuledger.metering.sources.slurm.settings import SacctSource
from gpuledger.metering.store.settings import StoreSettings
from gpuledger.metering.times import Span

Source = Annotated[PrometheusSource | KubernetesSource | SacctSource, Field(discriminator="type")]


class Match(Dated):
    """Matches when all its conditions hold. Values may use the wildcards * and ?."""

    cluster: Name | None = None
    """The cluster's name."""
    namespace: Name | None = None
    """The namespace; under vCluster, the host namespace."""
    vcluster: Name | None = None
    """The vCluster's name. Needs `namespace` too, since the name alone is not unique."""
    account: Name | None = None
    """A Slurm account, or the `tenant` column of a jobs file."""
    node: Name | None = None
    """The node's name."""
    namespace_labels: dict[Name, Name] = Field(default_factory=dict)
    """Labels of the namespace."""
    node_labels: dict[Name, Name] = Field(default_factory=dict)
    """Labels of the node."""
    pod_labels: dict[Name, Name] = Field(default_factory=dict)
    """Labels of the pod. Needs `trust_pod_labels`."""
    dedicated: bool = False
    """Bill the matching nodes whole, and never the pods on them."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        of_workload = any(
            (self.namespace, self.vcluster, self.account, self.namespace_labels, self.pod_labels)
        )
        if not (of_workload or self.cluster or self.node or self.node_labels):
            raise ValueError("give a condition, like namespace: 'acme-*'; '*' matches all")
        if self.dedicated and of_workload:
            raise ValueError("a dedicated rule matches nodes: use cluster, node or node_labels")
        if self.vcluster and not (self.namespace or self.namespace_labels):
            raise ValueError("a vCluster's name is not unique: add its host namespace")
        return self


class TenantRules(Section):
    id: Name
    """Names the tenant in reports, tokens and invoices."""
    match: Sequence[Match] = ()
    """What belongs to it. The first rule that matches wins, in the order of the file."""
    timezone: ZoneName | None = None
    """Where its months end, and the zone of the dates under it. By default the general one."""


class CapacityClass(Section):
    """Names a class of capacity that prices can refer to. All its conditions must hold."""

    name: Name
    """Like spot or preemptible. What no entry matches is on_demand."""
    priority_class: Name | None = None
    """A Kubernetes priority class; wildcards allowed."""
    qos: Name | None = None
    """A Slurm QOS; wildcards allowed."""
    partition: Name | None = None
    """A Slurm partition; wildcards allowed."""

    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if not (self.priority_class or self.qos or self.partition):
            raise ValueError("give a priority_class, qos or partition")
        return self


class Rules(Section):
    """All that decides whose usage something is and under which SKU. A close freezes these."""

    timezone: ZoneName = "UTC"
    """The zone of times that have no offset, and of days and months in reports."""
    tenants: Sequence[TenantRules] = ()
    """Who is billed for what."""
    trust_pod_labels: bool = False
    """Allow rules to match pod labels. Tenants control those, so they can shift their bill."""
    bill_from: Literal["bound", "container_start"] = "bound"
    """With container_start, image pulls are free."""
    capacity_classes: Sequence[CapacityClass] = ()
    """The first entry that matches gives a workload its class."""
    slurm_workers: Sequence[Match] = ()
    """Pods that only carry Slurm. The Slurm jobs in them are counted instead."""
    gpu_models: Sequence[GpuModelOverride] = ()
    """Additions and corrections to the built-in table of GPU models."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def zone_of(self, tenant: TenantRules | None) -> ZoneInfo:
        return ZoneInfo(tenant.timezone) if tenant and tenant.timezone else self.zone

    def matches(self) -> list[Match]:
        return [*self.slurm_workers, *(rule for tenant in self.tenants for rule in tenant.match)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, count in Counter(tenant.id for tenant in self.tenants).items():
            if count > 1:
                raise ValueError(f"tenant {name!r} is listed {count} times; merge the entries")
        if not self.trust_pod_labels and any(rule.pod_labels for rule in self.matches()):
            raise ValueError(
                "a rule matches pod_labels, which tenants control; "
                "set trust_pod_labels: true to accept that, or match namespace_labels"
            )
        return self


class Dimension(Section):
    """A label that reports can group by. The pod's value wins over the namespace's."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
    """What to pass to --by."""
    pod_label: Name | None = None
    """The label on pods."""
    namespace_label: Name | None = None
    """The label on namespaces."""
    node_label: Name | None = None
    """The label on nodes."""

    @model_validator(mode="after")
    def _has_label(self) -> Self:
        if not (self.pod_label or self.namespace_label or self.node_label):
            raise ValueError("give a pod_label, namespace_label or node_label")
        return self


class Collection(Section):
    every_seconds: int = Field(default=300, ge=1, le=86400)
    """How often `serve` collects."""
    settle_seconds: int = Field(default=60, ge=0, le=3600)
    """How far collection stays behind the present, so that scrapes have landed."""
    reread_seconds: int = Field(default=900, ge=0, le=86400)
    """How much of what was already collected each run reads again, for late samples."""
    first_run_hours: int = Field(default=24, ge=1, le=24 * 400)
    """How far back a source's first run reaches."""

    def settled(self, now_at: int) -> Span:
        return Span(0, now_at - self.settle_seconds)


class MeteringSettings(Rules):
    data_dir: LocalPath = Field(default=Path("data"), validate_default=True)
    """Where the store lives. Relative paths start at the settings file."""
    store: StoreSettings = Field(default_factory=StoreSettings)
    """Limits of the store, and other places to keep it."""
    sources: Sequence[Source] = ()
    """Where usage is collected from."""
    collection: Collection = Field(default_factory=Collection)
    """When it is collected."""
    idle_below_percent: Decimal = Field(default=Decimal(5), ge=0, le=100, decimal_places=1)
    """A five-minute period whose utilization averages under this is idle."""
    dimensions: Sequence[Dimension] = ()
    """Labels that reports can group by."""

    @field_validator("sources")
    @classmethod
    def _named_once(cls, sources: Sequence[Source]) -> Sequence[Source]:
        for name, count in Counter(source.key for source in sources).items():
            if count > 1:
                raise ValueError(f"{count} sources are called {name}; give each its own 'name'")
        return sources
