"""Runs inside a mount namespace, where FOLDER is a small file system of its own.

python -m tests.faults.full_disk FOLDER URL
"""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.faults.scenario import IS_FULL, Site, states_on_the_way

_PAGE_BYTES = 4096


def leave_free(ballast, free_bytes):
    ballast.unlink(missing_ok=True)
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free - free_bytes)


def main(folder, url):
    site, start = Site(folder / "site", url), Site(folder.parent / "start", url)
    ballast, refusals = folder / "ballast", []
    site.run("verify")
    for step, words in site.steps.items():
        start.become(site)
        states = states_on_the_way(site, lambda step=step: site.do(step))
        site.become(start)
        # More room each time, so that the disk fills at ever later writes, until it all fits.
        for pages in range(0, 1000, 1 if IS_FULL else 12):
            leave_free(ballast, pages * _PAGE_BYTES)
            outcome = site.attempt(*words)
            ballast.unlink()
            assert site.state() in states
            site.run("verify")
            if outcome.code == 0:
                break
            refusals.append(outcome.stderr)
        assert site.state() == states[-1]
    print(json.dumps({"refusals": refusals, "invoices": site.invoices()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
