"""Settings for the HTTP service."""

from collections.abc import Sequence
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from gpuledger.api.callers import Role
from gpuledger.billing.insight.settings import InsightSettings
from gpuledger.metering.fields import LocalPath, Name, Secret, Section


def is_private(url: str) -> bool:
    """Whether nobody on the network can read or change what is sent to the URL."""
    parts = urlsplit(url)
    is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback)
    )


def _issuer(url: str) -> str:
    if not is_private(url):
        raise ValueError("use an https:// URL; http:// is accepted only on localhost")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(url.rstrip("/"))
    if parts.scheme not in ("http", "https") or not parts.hostname or any(parts[2:]):
        raise ValueError("give a scheme and host with no path, like https://gpuledger.example.com")
    return parts.geturl()


class Grant(Section):
    group: Name
    """A value of the groups claim, matched exactly."""
    role: Role
    """What its members may do: tenant, finance or operator."""
    tenant: Name | None = None
    """Which tenant, for the role tenant."""

    @model_validator(mode="after")
    def _scoped(self) -> Self:
        if (self.role is Role.tenant) != (self.tenant is not None):
            raise ValueError("give 'tenant' with the role tenant, and only with that role")
        return self


class Oidc(Section):
    issuer: Annotated[str, AfterValidator(_issuer)]
    """The provider's issuer URL, exactly as its tokens spell it."""
    client_id: Name
    """The client registered for gpuledger."""
    client_secret: Secret | None = None
    """Leave it out for a public client."""
    audience: Name | None = None
    """The audience that bearer tokens must have. By default `client_id`."""
    scopes: Sequence[Name] = ("openid", "profile", "email")
    """What sign-in asks for. Some providers send groups only for the scope `groups`."""
    groups_claim: Name = "groups"
    """The claim that lists groups. Dots reach into objects, like realm_access.roles."""
    grants: Sequence[Grant] = Field(min_length=1)
    """Who may do what. Someone in none of these groups has no access."""
    ca_file: LocalPath | None = None
    """Certificates to trust for the provider, instead of the usual ones."""


class Limits(Section):
    range_days: int = Field(default=1100, ge=31)
    """The longest span that one question may cover."""
    page_rows: int = Field(default=10_000, ge=1)
    """The most rows in one JSON reply."""
    download_rows: int = Field(default=500_000, ge=1)
    """The most rows in one CSV or Parquet download."""
    request_bytes: int = Field(default=65_536, ge=1024)
    """The largest request body, and the longest query string."""
    query_seconds: float = Field(default=30, gt=0, le=600)
    """How long one request's queries may run. Closing a month has no limit."""
    requests_per_minute: int = Field(default=1200, ge=1)
    """For each token or signed-in person, on each replica."""
    requests_at_once: int = Field(default=4, ge=1)
    """How many of one caller's requests run together. The others wait their turn."""


class Server(Section):
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    """Where browsers reach the portal, if that is through a proxy. OIDC sign-in returns there."""
    session_hours: int = Field(default=12, ge=1, le=24 * 30)
    """How long a portal sign-in lasts."""
    oidc: Oidc | None = None
    """Accept an OpenID Connect provider's tokens, and sign in to the portal through it."""
    limits: Limits = Field(default_factory=Limits)
    """What one caller may ask for."""


class ApiSettings(InsightSettings):
    server: Server = Field(default_factory=Server)
    """The API and the portal."""
