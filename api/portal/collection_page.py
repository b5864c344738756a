"""How each source is doing, and its gaps."""

from typing import Any

from fastapi import APIRouter, Response

from gpuledger.api.http.shapes import Source
from gpuledger.api.portal import charts, formats
from gpuledger.api.portal.charts import Box
from gpuledger.api.portal.page import Asked, Page
from gpuledger.core.times import Span, iso, month_of

router = APIRouter()

_GAPS_DRAWN = 200


@router.get("/collection")
def collection(page: Asked) -> Response:
    sources, zone = page.view.sources(), page.view.zone
    if not page.chosen:
        # Other pages open where the usage ends. This one must show that it has ended.
        page.show_month(month_of(page.view.now_at, zone))
    gaps = [*page.view.gaps(page.span), *page.view.gaps(page.span, excused=True)]
    listed = [
        {
            "source": gap.source,
            "since": iso(gap.span.from_at, zone),
            "until": iso(gap.span.to_at, zone),
            "seconds": gap.span.seconds,
            "is_open": gap.span.to_at == page.view.due_at,
            "cause": "The source had nothing" if gap.was_asked else "Not collected",
            "was_asked": gap.was_asked,
            "excuse": gap.excuse,
            "link": page.link("/fleet", **page.during(gap.span)),
        }
        for gap in sorted(gaps, key=lambda gap: gap.span, reverse=True)
    ]
    return page.render(
        "collection.html",
        sources=[
            (source, *_strip(page, source, listed))
            for source in sorted(sources, key=lambda source: source["state"] == "ok")
        ],
        measured={
            row["cluster"]: 1 - row["unmeasured_gpu_hours"] / row["gpu_hours"]
            for row in page.usage("cluster")
            if row["gpu_hours"]
        },
        axis=charts.axis_of(page.span, zone),
        listing=page.paged(listed),
    )


def _strip(
    page: Page, source: Source, listed: list[dict[str, Any]]
) -> tuple[list[Box], float | None]:
    """Boxes for the time since the source began and its gaps in it, and the share that has data."""
    gaps = [gap for gap in listed if gap["source"] == source["source"]]
    due = page.span.clip(Span(page.view.began_at(source["source"]), page.view.due_at))
    zone = page.view.zone
    if not due.seconds:
        return [], None
    boxes = [charts.stretch("main", iso(due.from_at, zone), iso(due.to_at, zone), page.span)]
    for gap in sorted(gaps, key=lambda gap: -gap["seconds"])[:_GAPS_DRAWN]:
        note = f"{gap['cause']}\n{formats.moment(gap['since'])} to {formats.moment(gap['until'])}"
        boxes.append(
            charts.stretch("warn", gap["since"], gap["until"], page.span, note, gap["link"])
        )
    return boxes, 1 - sum(gap["seconds"] for gap in gaps) / due.seconds
