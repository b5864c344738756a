"""The generated month's reports, as commands and from a server, each as a ratio to the scan."""

import html
import re
import statistics
import time
from urllib.parse import urljoin, urlsplit

import requests

from benchmarks import month
from benchmarks.process import measured
from benchmarks.scan import scan_seconds
from benchmarks.serving import serving
from gpuledger.billing.reports import discovery
from gpuledger.core.times import HOUR

_SPAN = ("--from", "2026-09-01", "--to", "2026-10-01")
_COMMANDS = {
    "usage": ("usage", *_SPAN),
    "waste": ("waste", *_SPAN),
    "tenant_waste": ("waste", *_SPAN, "--tenant", "tenant-7"),
    "capacity": ("capacity", *_SPAN),
    "doubts": ("doubts", *_SPAN),
    "tie_out": ("invoice", "tie-out", "2026-09"),
    "margin": ("margin", "2026-09"),
    "balances": ("balances",),
    "mfu": ("mfu", *_SPAN),
    "goodput": ("goodput", *_SPAN),
}
# The routes that are not named for a file in billing/reports/.
_OF_MONTH = ("margin", "rates", "tie-out")
# Views that no menu links to.
_VIEWS = ("/usage?by=job", "/usage?by=workload", "/jobs?show=mfu", "/nodes?show=utilization")
_ROLES = {"operator": (), "finance": (), "tenant": ("--tenant", "tenant-7")}


def reports(folder, gpus):
    """Each command prints its table, an hour after the month has ended.

    Figures are medians of three rounds, each with a scan of its own, as the host's speed drifts.
    """
    product = month.prepared(folder.parent, gpus, month.SEPTEMBER, folder)
    scans, runs = [], {name: [] for name in _COMMANDS}
    for _ in range(3):
        scans.append(scan_seconds(product.store()))
        for name, words in _COMMANDS.items():
            runs[name].append(measured(product, *words, now_at=month.SEPTEMBER.to_at + HOUR))
    report = {"scan_seconds": (scan := statistics.median(scans))}
    for name, own in runs.items():
        run = statistics.median_low(own)
        report[name] = {**run._asdict(), "scans": round(run.seconds / scan, 2)}
    return report


def pages(folder, gpus):
    """Every page in each role's menu, some other views, and 50 rows of each report route, once.

    The server keeps no answers. Its first request also loads libraries, and is given apart.
    """
    product = month.prepared(folder.parent, gpus, month.SEPTEMBER, folder)
    scan = scan_seconds(product.store())
    tokens = {
        role: product.run("token", "create", "--role", role, *more).strip()
        for role, more in _ROLES.items()
    }
    report = {"scan_seconds": scan}
    with serving(product) as server:
        for role, token in tokens.items():
            browser, client = requests.Session(), requests.Session()
            client.headers["Authorization"] = f"Bearer {token}"
            browser.post(f"{server.url}/sign-in", {"token": token}, allow_redirects=False)
            first, menu = _timed(browser, f"{server.url}/invoices?month=2026-09", scan)
            report.setdefault("first_request", first)
            asked = [(browser, url) for url in _menu(menu)]
            asked += [(browser, f"{server.url}{view}&month=2026-09") for view in _VIEWS]
            asked += [(client, server.url + route) for route in _routes()]
            took = {_name(url): _timed(who, url, scan)[0] for who, url in asked}
            # A tenant is refused the fleet's reports.
            report[role] = {path: one for path, one in took.items() if one.get("status") != 403}
        return report | {"peak_mib": server.peak_mib()}


def _routes():
    span = "from=2026-09-01&to=2026-10-01"
    return [
        *(f"/v1/{name}?{span}&limit=50" for name in ("usage", *discovery.listed())),
        *(f"/v1/months/2026-09/{name}?limit=50" for name in _OF_MONTH),
        "/v1/balances?limit=50",
    ]


def _name(url):
    """Its path, and the view that it asks for."""
    path, query = urlsplit(url)[2:4]
    return "?".join([path, *re.findall(r"\b(?:by|show)=\w+", query)])


def _menu(reply):
    """The addresses in the page's first `nav`."""
    menu = re.search(r"<nav\b.*?</nav>", reply.text, re.DOTALL)[0]
    links = re.findall(r'<a\b[^>]*\bhref="([^"#][^"]*)"', menu)
    return [urljoin(reply.url, html.unescape(link)) for link in links]


def _timed(session, url, scan):
    """A reply that is not a success has its status beside its time."""
    start = time.perf_counter()
    reply = session.get(url)
    seconds = time.perf_counter() - start
    figures = {"seconds": round(seconds, 3), "scans": round(seconds / scan, 2)}
    return figures | ({} if reply.status_code == 200 else {"status": reply.status_code}), reply
