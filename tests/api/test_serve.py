"""`gpuledger serve` as a process of its own."""

import json
import logging
import re
import signal
import subprocess
from datetime import UTC, datetime

import httpx
import pytest

from gpuledger.api import logs, server
from gpuledger.metering.times import iso, now
from tests.fleet import HOUR, Fleet, Pod, watching
from tests.servers.waiting import eventually


def test_it_collects_by_itself_follows_the_settings_logs_json_and_stops_cleanly(product):
    start_at = (now() - 2 * HOUR) // 300 * 300
    fleet = Fleet([Pod("acme", 0, 1800)], epoch=datetime.fromtimestamp(start_at, UTC), seconds=HOUR)
    product.config["collection"] = {"first_run_hours": 3}
    secret = product.run("token", "create", "--role", "operator").strip()
    log = product.folder / "log"
    with log.open("w") as sink:
        process = subprocess.Popen(product.command("serve", "--port", 0), stderr=sink)
    try:
        url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
        client = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {secret}"}, timeout=90
        )
        usage = f"/v1/usage?from={iso(start_at)}&to={iso(start_at + HOUR)}"
        assert client.get(usage).json()["data"] == []
        with watching(product, fleet):
            product.config["collection"]["every_seconds"] = 600
            product.config_file()
            (row,) = eventually(lambda: client.get(usage).json()["data"])
            assert (row["tenant"], row["gpu_hours"]) == ("acme", 0.5)
            client.get(f"/v1/invoices/{secret}?code=hush")
            process.send_signal(signal.SIGTERM)
            assert process.wait(90) == 0
    finally:
        process.kill()
        process.wait()
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    assert [entry for entry in entries if entry["level"] == "error"] == []
    last = [entry for entry in entries if entry["message"] == "request"][-1]
    assert (last["path"], last["status"], last["role"]) == ("/v1/invoices/[token]", 404, "operator")
    assert secret not in log.read_text() and "hush" not in log.read_text()


def test_a_port_in_use_is_refused(product):
    with server.listen("127.0.0.1", 0) as taken:
        refusal = product.refusal("serve", "--port", taken.getsockname()[1])
    assert "Address already in use" in refusal and "--port" in refusal


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ledger:hush-hush@db/ledger failed",
        "https://user:hush@hush@prometheus/api",
        "GET /api?query=up&access_token=hush-hush",
        "header Authorization: Bearer hush-hush",
        "host=db password=hush",
        "eyJhush.eyJhush.hush",
        "POST /services/T000/B000/hush",
    ],
)
def test_a_secret_reaches_the_log_neither_in_a_message_nor_in_a_traceback(text):
    error = ValueError(text)
    record = logging.makeLogRecord(
        {"msg": "%s", "args": (text,), "levelname": "ERROR", "exc_info": (ValueError, error, None)}
    )
    line = logs.JsonLines().format(record)
    assert "hush" not in line
    assert json.loads(line)["exception"].startswith("ValueError")
