"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.machine import free_port, program


class Cluster:
    def __init__(self):
        debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        self.programs = Path(program("initdb", "PostgreSQL (Debian: postgresql)", debian)).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="kandev-postgresql-"))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "--username=kandev", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def run(self, name, *arguments):
        command = [self.programs / name, f"--pgdata={self.folder}/data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self, fsync=False):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=200 -c fsync={fsync}"
        self.run("pg_ctl", "start", "--wait", f"--log={self.folder}/log", f"--options={options}")

    def stop(self):
        self.run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://kandev@127.0.0.1:{self.port}/{database}"

    def create_database(self, copy_of=None):
        """The URL of a new database, empty or copied from the one at another URL."""
        name = f"db_{uuid.uuid4().hex}"
        template = copy_of.rpartition("/")[2] if copy_of else "template0"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)
