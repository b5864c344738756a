"""Two collectors, two closes and a backup at once, while the API is being asked."""

import subprocess
import threading
from contextlib import contextmanager

import pytest
import requests

from tests.faults import processes
from tests.faults.scenario import TOTALS, Site, collecting
from tests.fleet import HOUR, MINUTE
from tests.servers.programs import free_port
from tests.servers.waiting import eventually

QUESTIONS = ("/v1/usage?from=2026-03-01&to=2026-04-01&by=tenant", "/v1/invoices")


@contextmanager
def under_load(site):
    """Yields the replies that a real server gives meanwhile."""
    token, port = site.run("token", "create", "--role", "finance").strip(), free_port()
    command = site.command("serve", "--port", port, "--no-collect")
    with (site.folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, stderr=log)
    replies, done = {question: [] for question in QUESTIONS}, threading.Event()

    def ask(question):
        try:
            url, login = f"http://127.0.0.1:{port}{question}", {"Authorization": f"Bearer {token}"}
            return requests.get(url, headers=login, timeout=120)
        except requests.ConnectionError:
            return None

    def keep_asking(question):
        while not done.wait(0.1):
            replies[question].append(ask(question))
        replies[question].append(ask(question))

    askers = [threading.Thread(target=keep_asking, args=[question]) for question in QUESTIONS]
    try:
        eventually(lambda: ask("/healthz"))
        for asker in askers:
            asker.start()
        try:
            yield replies
        finally:
            done.set()
            for asker in askers:
                asker.join()
    finally:
        server.terminate()
        server.wait()


def together(*runs):
    started = [processes.start(site, words) for site, words in runs]
    for process in started:
        process.join()
    assert [process.exitcode for process in started] == [0] * len(runs)


@pytest.mark.parametrize("kind", ["default", "postgresql+s3"])
def test_racing_writers_give_the_undisturbed_invoices(kind, place, url, undisturbed, tmp_path):
    one = Site(tmp_path / "one", url, store=place(kind))
    # Replicas share only PostgreSQL and S3.
    two = one if kind == "default" else Site(tmp_path / "two", url, store=one.config["store"])
    with under_load(one) as replies:
        together(
            (one, collecting(0, 80 * MINUTE)),
            (two, collecting(40 * MINUTE, 2 * HOUR)),
            (two, two.steps["import"]),
        )
        together(
            (one, one.steps["close"]),
            (two, two.steps["close"]),
            (one, one.steps["collect"]),
            (two, ("backup", tmp_path / "backup")),
        )
    one.run("verify")
    assert two.invoices() == undisturbed

    assert [getattr(r, "text", r) for some in replies.values() for r in some if not r] == []
    usages, invoices = ([reply.json()["data"] for reply in replies[q]] for q in QUESTIONS)
    assert {len(rows) for rows in invoices} == {0, len(TOTALS)}
    hours = [sum(row["gpu_hours"] for row in rows) for rows in usages]
    assert hours == sorted(hours)
    assert hours[-1] == 97 + 3 + 0.5
    restored = Site(tmp_path / "restored", url)
    restored.run("restore", tmp_path / "backup")
    restored.run("verify")
    assert restored.invoices() in ([], undisturbed)
    print(f"{kind}: {len(usages) + len(invoices)} API replies during the races")
