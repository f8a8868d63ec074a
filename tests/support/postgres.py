"""A private PostgreSQL cluster, reached through a socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

lazy import psycopg


def find_postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


@dataclass
class Cluster:
    folder: str
    user: str | None

    def run(self, program, *arguments):
        command = [find_postgres() / program, "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def control(self, action, mode="immediate"):
        options = f"-k {self.folder} -c listen_addresses=''"
        self.run("pg_ctl", action, "-w", "-m", mode, "-l", f"{self.folder}/log", "-o", options)

    def empty_database(self):
        url = f"postgresql://potluck@/postgres?host={self.folder}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return url


@contextmanager
def postgres_cluster():
    with tempfile.TemporaryDirectory(prefix="potluck-pg-") as folder:
        cluster = Cluster(folder, "nobody" if os.getuid() == 0 else None)  # it will not run as root
        if cluster.user:
            shutil.chown(folder, cluster.user)
        cluster.run("initdb", "-U", "potluck", "-A", "trust", "-E", "UTF8", "--no-sync")
        cluster.control("start")
        try:
            yield cluster
        finally:
            cluster.control("stop")
