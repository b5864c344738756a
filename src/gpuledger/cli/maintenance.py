"""`gpuledger verify`, `rebuild`, `backup` and `restore`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuledger.cli.context import open_store
from gpuledger.cli.output import note, warn
from gpuledger.core import times
from gpuledger.core.errors import Refusal
from gpuledger.core.times import union

if TYPE_CHECKING:
    from gpuledger.metering.store.lake import File

app = typer.Typer()


@app.command()
def verify(context: typer.Context) -> None:
    """Check every stored file, recompute every issued invoice, and tie out each closed month."""
    settings, store = open_store(context)

    from gpuledger.billing.ledger.verify import verify_invoices, verify_once
    from gpuledger.metering.operations.integrity import catalog_problems, damaged_files

    snapshot = store.snapshot()
    problems = [*catalog_problems(store), *map(str, damaged_files(store, snapshot))]
    if problems:
        problems.append("Invoices are recomputed once that is mended.")
    elif problems := verify_invoices(store):
        problems.append("Issue nothing more until the cause is known; a backup shows what changed.")
    else:
        problems, warnings = verify_once(store, settings, times.now())
        for warning in warnings:
            warn(warning)
    if problems:
        raise Refusal("\n".join(["The store does not verify.", *problems]))
    if not snapshot.all_files and store.lake.listing():
        warn("the lake has files but the catalog lists none. Check data_dir and store.catalog_url.")
    print(f"{_amount(snapshot.all_files)} match the catalog, and every issued invoice recomputes.")


@app.command()
def rebuild(
    context: typer.Context,
    drop_damaged: Annotated[
        bool, typer.Option("--drop-damaged", help="Give up damaged facts, to read them again.")
    ] = False,
) -> None:
    """Build all derived tables again from the stored facts."""
    settings, store = open_store(context)

    from gpuledger.billing.reports import summarized
    from gpuledger.metering.operations import rebuild as marts

    dropped = marts.rebuild(store, settings, drop_damaged)
    summarized.store_finished(store, settings, times.now())
    note(f"Rebuilt {len(store.snapshot().files('holdings'))} cluster-day(s).")
    for cluster in sorted({file.cluster for file in dropped}):
        for span in union(file.span for file in dropped if file.cluster == cluster):
            warn(
                f"cluster {cluster} lost facts from {span}. Before any close, run `gpuledger "
                "collect` for its sources, and import again every file with jobs in that span. "
                "A close notices missing collection, but cannot notice missing imports."
            )


@app.command()
def backup(
    context: typer.Context, folder: Annotated[Path, typer.Argument(help="A new folder.")]
) -> None:
    """Copy the store into a folder. A server may keep running."""
    settings, store = open_store(context, with_ledger=False)

    from gpuledger.metering.operations import backups

    files = backups.back_up(store, folder, times.now())
    if not files:
        warn(f"the store at {settings.data_dir} holds no usage. Check that it is the right one.")
    note(f"Backed up the catalog and {_amount(files)} to {folder}.")


@app.command()
def restore(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="What `gpuledger backup` wrote.")],
    damaged: Annotated[
        bool, typer.Option("--damaged", help="Only put back files that `verify` names.")
    ] = False,
) -> None:
    """Copy a backup into an empty store, of any kind."""
    from gpuledger.metering.operations import backups

    with backups.opened(folder) as saved:
        _, store = open_store(context, with_ledger=False)
        if damaged:
            mended, left = backups.restore_damaged(saved, store)
            note(f"Put back {_amount([damage.file for damage in mended])}.")
            if left:
                raise Refusal("\n".join([f"{folder} has no sound copy of:", *map(str, left)]))
            return
        backups.restore(saved, store)
    note(f"Restored the catalog and {_amount(saved.files)}, as of {saved.taken_at}.")
    warn(
        "invoices issued and tokens revoked after that time are unknown to this store. "
        "It will use those invoice numbers again, and accepts those tokens."
    )


def _amount(files: "Sequence[File]") -> str:
    sizes = {file.path: file.size_bytes for file in files}
    return f"{len(sizes):,} files ({sum(sizes.values()) / 2**20:,.1f} MiB)"
