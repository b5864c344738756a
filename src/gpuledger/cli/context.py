"""What commands share: the settings, the store and the common options."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gpuledger.metering.store.store import Store
    from gpuledger.settings import Settings

From = Annotated[str, typer.Option("--from", metavar="TIME", help="The start, included.")]
To = Annotated[str, typer.Option("--to", metavar="TIME", help="The end, excluded.")]
TenantFilter = Annotated[str | None, typer.Option("--tenant", help="Only this tenant.")]


def load_settings(context: typer.Context) -> "Settings":
    from gpuledger.settings import load

    return load(context.obj)


def open_store(context: typer.Context) -> "tuple[Settings, Store]":
    settings = load_settings(context)

    from gpuledger.metering.store.store import Store

    store = Store(settings.data_dir, settings.store)
    context.call_on_close(store.close)
    return settings, store
