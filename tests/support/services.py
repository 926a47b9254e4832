"""Throwaway Redis and S3 servers on loopback."""

import contextlib
import json
import subprocess
import uuid
from pathlib import Path

import boto3
import redis
import requests
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.machine import free_port, program
from tests.support.waiting import wait_for

TOOLS = Path(__file__).parents[2] / ".tools"


class Service:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(list(map(str, self.command)), cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_for(lambda: self.is_running() and self.answers(), f"{self.command[0]} to start", 120)
        except BaseException:
            self.stop()
            raise
        return self

    def is_running(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        return True

    def stop(self, *error):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, stop


class Redis(Service):
    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"redis://127.0.0.1:{self.port}"
        server = program("redis-server", "Redis (Debian: redis-server)")
        self.command = [server, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]

    def answers(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()


class S3(Service):
    """SeaweedFS, with its S3 gateway."""

    def __init__(self, folder):
        super().__init__(folder)
        weed = program("weed", "SeaweedFS (conda-forge: seaweedfs)", TOOLS / "seaweedfs/bin")
        self.url, self.key, self.secret = f"http://127.0.0.1:{self.port}", "kandev", uuid.uuid4().hex
        identity = {"name": "kandev", "credentials": [{"accessKey": self.key, "secretKey": self.secret}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        options = ports | {
            "ip": "127.0.0.1",
            "dir": folder,
            "s3": "true",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
        }
        self.command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=self.url, aws_access_key_id=self.key, aws_secret_access_key=self.secret
        )

    def answers(self):
        with contextlib.suppress(requests.ConnectionError, BotoCoreError, ClientError):
            # boto3 would wait long between its own tries.
            requests.get(self.url, timeout=60)
            return self.client.list_buckets()

    def new_bucket(self):
        """The settings that name it."""
        name = uuid.uuid4().hex
        self.client.create_bucket(Bucket=name)
        return {
            "KANDEV_S3_BUCKET": name,
            "KANDEV_S3_ENDPOINT_URL": self.url,
            "KANDEV_S3_REGION": "us-east-1",
            "KANDEV_S3_ACCESS_KEY_ID": self.key,
            "KANDEV_S3_SECRET_ACCESS_KEY": self.secret,
        }

    def keys(self, bucket):
        return [item["Key"] for item in self.client.list_objects_v2(Bucket=bucket).get("Contents", [])]
