import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.programs import require


def test_a_full_disk_is_named_and_loses_nothing(url, undisturbed, tmp_path):
    isolated = [require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this system allows no mount namespace, which a small disk needs")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m small "$1" && exec "$0" -m tests.faults.full_disk "$@"'
    command = [*isolated, "sh", "-c", script, sys.executable, tmp_path / "disk", url]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["invoices"] == undisturbed
    assert all("space" in refusal for refusal in report["refusals"])
    for place in ("in the lake", "The catalog at"):
        assert any(place in refusal for refusal in report["refusals"])
    print(f"{len(report['refusals'])} commands met a full disk")
