"""memsvc as real processes."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from urllib.parse import quote

import httpx

from memsvc.__main__ import main

API_KEY = "test-app-key"
ADMIN_KEY = "test-admin-key"

_held_ports = []


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def free_port():
    """A port that refuses connections until the caller's own server listens on it."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", 0))
        # Linux gives a bound port to no other test, and still lets a server ask for it by number.
        if sys.platform == "linux":
            _held_ports.append(probe.dup())
        return probe.getsockname()[1]


def eventually(condition, seconds=120):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class Installation:
    """One store, and the commands and servers that run on it. Settings are keyword arguments."""

    def __init__(self, folder, database_url, **settings):
        self.folder = folder
        self.data_dir = folder / "data"
        self.settings = {
            "data_dir": self.data_dir,
            "database_url": database_url,
            "api_key": API_KEY,
            "admin_key": ADMIN_KEY,
            "retention_hour": "off",
        } | settings

    def environment(self, **settings):
        chosen = self.settings | settings
        own = {f"MEMSVC_{name.upper()}": str(v) for name, v in chosen.items() if v is not None}
        return os.environ | own

    def run(self, *arguments, input=None, **settings):
        """Run a command to its end."""
        return subprocess.run(
            [sys.executable, "-m", "memsvc", *map(str, arguments)],
            env=self.environment(**settings),
            input=input,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def serve(self, *arguments, **settings):
        """A context manager: the server is ready inside it."""
        return Server(self, arguments, settings)


class Server:
    def __init__(self, installation, arguments, settings):
        self.installation = installation
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.log_path = installation.folder / f"server-{port}.log"
        self.client = httpx.Client(base_url=self.url, headers=bearer(API_KEY), timeout=120)
        self.admin = httpx.Client(base_url=self.url, headers=bearer(ADMIN_KEY), timeout=120)
        self.arguments = ["serve", "--port", str(port), *arguments]
        self.environment = installation.environment(**settings)

    def start(self):
        # uvicorn's workers cannot start from a forked process, which has no standard input.
        launch = _spawn if "--workers" in self.arguments else Forked
        self.process = launch(self.arguments, self.environment, self.log_path)
        # The first start of all downloads and exports the model.
        eventually(self.is_ready, seconds=900)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def wait_for_jobs(self, user):
        """Returns once all of the user's messages have their vectors and their statements."""

        def pending():
            reply = self.client.post(
                f"/v1/users/{quote(user, safe='')}/search", json={"query": "a"}
            )
            return reply.raise_for_status().json()["pending"]

        eventually(lambda: not pending())

    def log_lines(self, request_id):
        """What was logged for a request. That happens after its reply has gone out."""

        def logged():
            *whole, _ = self.log_path.read_text().split("\n")
            return [json.loads(line) for line in whole if request_id in line]

        return eventually(logged)

    def stop(self):
        self.process.terminate()
        return self.process.wait(timeout=60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.client.close()
        self.admin.close()
        self.stop()


def _spawn(arguments, environment, log_path):
    with log_path.open("ab") as log:
        command = [sys.executable, "-m", "memsvc", *arguments]
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


class Forked:
    """Like `Popen`, but forked from a process that has done the imports, which halves a start."""

    def __init__(self, arguments, environment, log_path):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["memsvc.cli.serving", "memsvc.api.app", __name__])
        log_path.touch()
        self._process = context.Process(target=_run_main, args=(arguments, environment, log_path))
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "the process did not end"
        return self.poll()


def _run_main(arguments, environment, log_path):
    sys.argv = ["memsvc", *arguments]
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    main()
