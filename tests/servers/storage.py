"""A real PostgreSQL and a real MinIO on loopback, as places to keep a store."""

import os
import shutil
import subprocess
import tempfile
import urllib.request
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from pyarrow import fs

from tests.servers.programs import free_port, require
from tests.servers.waiting import eventually

_KEYS = {"access_key": "gpuledger", "secret_key": "not-a-real-secret"}


@contextmanager
def postgresql():
    """Yields a function that makes an empty database and returns its URL."""
    # PostgreSQL refuses to run as root, and nobody else may enter pytest's folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    folder, port = tempfile.mkdtemp(prefix="gpuledger-postgresql-"), free_port()
    if user:
        shutil.chown(folder, **user)
    create = [require("initdb"), "--auth=trust", "--username=test", "--no-sync", "-EUTF8", folder]
    subprocess.run(create, check=True, capture_output=True, cwd="/", **user)
    options = ["-D", folder, "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"]
    process = subprocess.Popen(
        [require("postgres"), *options], stderr=subprocess.DEVNULL, cwd="/", **user
    )
    base = f"postgresql://test@127.0.0.1:{port}"

    def new_database():
        name = f"store_{uuid.uuid4().hex}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return f"{base}/{name}"

    try:
        eventually(lambda: _succeeds(new_database))
        yield new_database
    finally:
        process.send_signal(2)  # Unlike SIGTERM, this does not wait for clients.
        process.wait()
        shutil.rmtree(folder)


@contextmanager
def minio(folder):
    """Yields a function that returns the `store.s3` settings of an unused prefix."""
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": _KEYS["access_key"],
        "MINIO_ROOT_PASSWORD": _KEYS["secret_key"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [require("minio"), "server", str(folder / "objects"), "--address", address]
    with (folder / "minio.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    place = {"region": "us-east-1", "endpoint": f"http://{address}", **_KEYS}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            ready = f"http://{address}/minio/health/cluster"
            eventually(lambda: _succeeds(lambda: urllib.request.urlopen(ready, timeout=5).close()))
            bucket(place).create_dir("lake")
            yield lambda: {"url": f"s3://lake/{uuid.uuid4().hex}", **place}
    finally:
        process.kill()
        process.wait()


def bucket(s3):
    """The bucket as an administrator sees it, past any cache."""
    return fs.S3FileSystem(
        region=s3["region"], endpoint_override=s3["endpoint"], allow_bucket_creation=True, **_KEYS
    )


def _succeeds(action):
    try:
        action()
    except (OSError, psycopg.OperationalError):
        return False
    return True
