"""A real Prometheus behind a proxy that cuts, stalls or garbles one reply."""

import itertools
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.scenario import IS_FULL, Site, states_on_the_way

TIMEOUT_SECONDS = 0.5


def _cut(reply, body):
    reply.send(body[: len(body) // 2], length=len(body))


def _cut_without_length(reply, body):
    reply.send(body[: len(body) * 3 // 4], length=None)


def _stall(reply, body):
    reply.send(body[:10], length=len(body))
    reply.rfile.read(1)  # Until the collector hangs up.


def _garble(reply, body):
    middle = len(body) // 2
    reply.send(body[:middle] + b'\xff"]{' + body[middle + 4 :], length=len(body))


def _partial(reply, body):
    body = b'{"warnings":["a store is down"],' + body[1:]
    reply.send(body, length=len(body))


def _empty(reply, body):
    reply.send(b"", length=0)


FAULTS = [_cut, _cut_without_length, _stall, _garble, _partial, _empty]


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        with urllib.request.urlopen(self.server.target + self.path, form) as reply:
            body = reply.read()
        if next(self.server.numbers) == self.server.number:
            self.server.fault(self, body)
        else:
            self.send(body, length=len(body))

    do_GET = do_POST

    def send(self, body, length):
        self.send_response(200)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def spoil(self, number, fault):
        self.numbers, self.number, self.fault = itertools.count(1), number, fault


@pytest.fixture
def proxy(site, url):
    with Proxy(("127.0.0.1", 0), _Relay) as proxy:
        proxy.target = url
        proxy.spoil(0, None)
        site.config["sources"][0]["url"] = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_no_spoiled_reply_is_ever_stored(site, proxy, undisturbed):
    source = site.config["sources"][0]
    start = Site(site.folder / "start", source["url"]).become(site.do("import"))
    states = states_on_the_way(site, lambda: site.do("collect"))
    numbers = range(1, next(proxy.numbers))
    cases = list(itertools.product(numbers, FAULTS))
    # A stride that shares no factor with the number of faults reaches each of them.
    cases = cases if IS_FULL else cases[:: len(FAULTS) * 5 + 1]
    for number, fault in cases:
        proxy.spoil(number, fault)
        source["timeout_seconds"] = TIMEOUT_SECONDS if fault is _stall else 120
        refusal = site.become(start).refusal(*site.steps["collect"])
        assert source["url"] in refusal, (number, fault)
        assert site.state() in states[:-1], (number, fault)
    source["timeout_seconds"] = 120
    site.run("verify")
    proxy.spoil(0, None)
    assert site.do("collect", "close").invoices() == undisturbed
    assert {fault for _, fault in cases} == set(FAULTS)
    print(f"{len(cases)} spoiled replies among {len(numbers)} requests")


def test_a_retry_hides_one_spoiled_reply(site, proxy, undisturbed):
    site.config["sources"][0]["retries"] = 1
    proxy.spoil(3, _garble)
    assert site.do("collect", "import", "close").invoices() == undisturbed
