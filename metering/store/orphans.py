"""Deletes orphans: files in the lake that no commit ever listed, which a crash leaves behind.

To a wrong catalog, all the files of the right one look like orphans. So before a catalog first
writes, it looks at the lake. If most of what is there is not its own, it leaves a mark, and no
catalog sweeps a marked lake.
"""

import logging
from collections.abc import Collection

import pyarrow as pa
import sqlalchemy as sa

from gpuledger.core.times import HOUR, Span
from gpuledger.metering.store import tables
from gpuledger.metering.store.catalog import Catalog
from gpuledger.metering.store.lake import Lake

log = logging.getLogger(__name__)

HAS_MET_LAKE = "has_met_lake"
"""The property of a catalog that has looked."""
_MARK = "shared"
# A file that is not in the catalog is left alone for this long, since its writer may yet commit.
_GRACE_SECONDS = 6 * HOUR


def meet(catalog: Catalog, lake: Lake) -> None:
    """Mark the lake if it seems to be another catalog's. The caller holds the write lock."""
    stored, listed = lake.listing(), _listed(catalog)
    if len(stored.keys() - listed) > len(listed) and not _is_marked(stored):
        said = "Several catalogs have used this lake, so none deletes files that it does not list."
        lake.write(_MARK, "", Span(0, 0), pa.table({"meaning": [said]}))
    with catalog.transaction() as connection:
        connection.execute(tables.properties.insert().values(key=HAS_MET_LAKE, value="true"))


def sweep(catalog: Catalog, lake: Lake, now_at: int) -> None:
    """Delete the orphans, however many they are, unless the lake may be another catalog's."""
    stored = lake.listing()
    old = {path for path, written_at in stored.items() if written_at < now_at - _GRACE_SECONDS}
    # There are seldom any, and writers need not wait while that is found out.
    if not old - _listed(catalog).keys():
        return
    with catalog.lock("write"):
        stored, listed = lake.listing(), _listed(catalog)
        orphans = sorted((old & stored.keys()) - listed.keys())
        if not (doubt := _doubt(stored, listed)):
            lake.each(lake.delete, orphans)
        elif count := sum(not _is_marked([path]) for path in orphans):
            log.warning(
                "%d file(s) in the lake are not in the catalog, and are kept. %s", count, doubt
            )


def _doubt(stored: Collection[str], listed: dict[str, bool]) -> str | None:
    """Why the catalog may be the wrong one, and what to do."""
    check = "Check data_dir, store.catalog_url and store.s3"
    if _is_marked(stored):
        return (
            f"The lake was already in use when a catalog first wrote to it. {check}. "
            f"If no other catalog needs the files, delete the lake's folder '{_MARK}'."
        )
    if not listed:
        return f"The catalog lists no files at all. {check}."
    if any(is_live and path not in stored for path, is_live in listed.items()):
        return (
            f"The catalog lists files that the lake lacks, so it may be an old copy. {check}, "
            "and run `gpuledger verify`."
        )
    return None


def _is_marked(paths: Collection[str]) -> bool:
    return any(path.startswith(f"{_MARK}/") for path in paths)


def _listed(catalog: Catalog) -> dict[str, bool]:
    """Each path that the catalog knows, and whether it is still in use."""
    files = tables.files.c
    paths = sa.select(files.path, sa.func.count() > sa.func.count(files.retired_at))
    with catalog.read() as connection:
        return {path: bool(live) for path, live in connection.execute(paths.group_by(files.path))}
