import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import free_port


class Cluster:
    """A PostgreSQL server that one test has to itself, and so may crash."""

    def __enter__(self):
        self._programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        self._folder = tempfile.mkdtemp()
        # PostgreSQL will not run as root.
        self._owner = "postgres" if os.geteuid() == 0 else None
        if self._owner:
            shutil.chown(self._folder, self._owner)
        self._port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._owner, cwd=self._folder, check=True)
