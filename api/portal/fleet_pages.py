"""Where the fleet's hours went, node by node, and which of them are in doubt."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from gpuledger.api.http.now_view import NowView
from gpuledger.api.portal import charts, formats
from gpuledger.api.portal.charts import Axis, Box, Series
from gpuledger.api.portal.page import Asked, Page
from gpuledger.api.portal.side_by_side import meanwhile
from gpuledger.api.portal.sums import known_sum
from gpuledger.billing.reports import discovery
from gpuledger.metering.query.question import Question

router = APIRouter()

_FATES = {"allocated": "main", "unallocated": "soft", "down": "bad", "unobserved": "unknown"}
_NODE_FILTERS = ("cluster", "sku", "node")
_NODES_A_PAGE, _SHADES = 64, 5


@router.get("/fleet")
def fleet(page: Asked) -> Response:
    axis = charts.axis_of(page.span, page.view.zone)
    pools = page.report("capacity")
    by_step: dict[str, Counter[str]] = defaultdict(Counter)
    for row in page.report("capacity", axis.step):
        by_step[row[axis.step]].update({fate: row[f"{fate}_gpu_hours"] for fate in _FATES})
    series = [
        Series(
            fate.capitalize(),
            tone,
            [by_step[name][fate] if name in by_step else None for name in axis.names],
        )
        for fate, tone in _FATES.items()
    ]
    hours = {
        name: sum(row[f"{name}_gpu_hours"] for row in pools)
        for name in ("capacity", "overallocated", "inferred", *_FATES)
    }
    behind = "/usage" if hours["inferred"] == hours["capacity"] else "/nodes"
    return page.render(
        "fleet.html",
        fates=_FATES,
        pools=pools,
        listing=page.paged(pools),
        hours=hours,
        costs={name: known_sum(pools, f"{name}_cost") for name in ("capacity", *_FATES)},
        over_time=charts.plot(axis, series, formats.number, links=page.step_links(axis, behind)),
        held=page.total(),
        stranded=page.report("stranded", limit=5),
    )


@router.get("/nodes")
def nodes(page: Asked) -> Response:
    axis = charts.axis_of(page.span, page.view.zone, hourly_days=8)
    shows = "utilization" if page.query.get("show") == "utilization" else "allocation"
    wanted = [(name, page.query[name]) for name in _NODE_FILTERS if page.query.get(name)]
    found = {
        (row["cluster"], row["node"])
        for row in page.report("capacity", "node")
        if row["node"] and all(row[name] == value for name, value in wanted)
    }
    listing = page.paged(sorted(found), _NODES_A_PAGE)
    names = [node for _, node in listing.rows]
    asked = Question(page.span, ["node", axis.step], nodes=names)
    cells: dict[tuple[str, str], dict[str, Counter[str]]]
    cells = {node: defaultdict(Counter) for node in listing.rows}
    with meanwhile(lambda: _utilization(page, asked) if shows == "utilization" else None) as used:
        rows = page.view.report(discovery.load("capacity"), asked) if names else []
        for row in (row for row in rows if (row["cluster"], row["node"]) in cells):
            hours = {name: row[f"{name}_gpu_hours"] for name in ("capacity", "inferred", *_FATES)}
            cells[row["cluster"], row["node"]][row[axis.step]].update(hours)
    busy = used.result()
    links = page.step_links(axis, "/usage", by="workload")
    return page.render(
        "nodes.html",
        axis=axis,
        shows=shows,
        listing=listing,
        shades=_SHADES,
        filters=_NODE_FILTERS,
        rows=[(*node, _heat(axis, node, cells[node], busy, links)) for node in listing.rows],
    )


@router.get("/doubts")
def doubts(page: Asked) -> Response:
    is_open = page.query.get("show") == "open"
    rows = NowView.of(page.view).open_doubts() if is_open else page.report("doubts")
    return page.render(
        "doubts.html",
        is_open=is_open,
        listing=page.paged(rows),
        count=len(rows),
        hours=sum(row["gpu_hours"] for row in rows),
        cost=known_sum(rows, "cost"),
    )


def _utilization(page: Page, asked: Question) -> dict[tuple[str, str, str], float | None]:
    """By cluster, node and step."""
    by = ["cluster", *asked.by]
    measured = replace(asked, by=by, figures=["utilization"])
    rows = page.view.usage(measured).to_pylist() if asked.nodes else []
    return {tuple(row[name] for name in by): row["utilization"] for row in rows}


def _heat(
    axis: Axis,
    node: tuple[str, str],
    by_step: Mapping[str, Counter[str]],
    busy: Mapping[tuple[str, str, str], float | None] | None,
    links: Sequence[str],
) -> list[Box]:
    boxes, width = [], 100 / len(axis.names)
    on_node = urlencode({"where": [f"cluster={node[0]}", f"node={node[1]}"]}, doseq=True)
    for position, name in enumerate(axis.names):
        if not (hours := by_step.get(name)) or not hours["capacity"]:
            continue
        shares = {fate: hours[fate] / hours["capacity"] for fate in _FATES}
        level = shares["allocated"] if busy is None else busy.get((*node, name))
        notes = [f"{formats.percent(part)} {fate}" for fate, part in shares.items() if part]
        if busy is not None:
            notes.append(f"utilization {formats.percent(level)}")
        is_inferred = busy is None and hours["inferred"] == hours["capacity"]
        if is_inferred:
            notes = [f"{formats.number(hours['allocated'])} GPU-hours held; its size is unknown"]
        if shares["down"]:
            tone = "bad"
        elif is_inferred or shares["unobserved"] > 0.5 or (level is None and shares["allocated"]):
            tone = "unknown"
        else:
            tone = f"heat-{min(_SHADES, 1 + int(level * _SHADES)) if level else 0}"
        note = "\n".join([f"{node[1]}, {formats.step(name)}", *notes])
        link = f"{links[position]}&{on_node}"
        boxes.append(Box(tone, round(position * width, 3), round(width, 3), note=note, link=link))
    return boxes
