"""memsvc as real processes."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time

import httpx

from memsvc.__main__ import main

API_KEY = "test-app-key"
ADMIN_KEY = "test-admin-key"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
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
        self.command = [sys.executable, "-m", "memsvc", "serve", "--port", str(port), *arguments]
        self.environment = installation.environment(**settings)

    def start(self, **options):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, **options
            )
        # The first start of all downloads and exports the model.
        eventually(self.is_ready, seconds=900)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False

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


class ForkedServer(Server):
    """For a test with many starts. Each is forked from a process that has done the imports."""

    def start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["memsvc.cli.serving", "memsvc.api.app", __name__])
        arguments = (self.command[2:], dict(self.environment), self.log_path)
        self.log_path.touch()
        self.process = _Forked(context.Process(target=_run_main, args=arguments))
        eventually(self.is_ready, seconds=900)
        return self


class _Forked:
    """Starts the process, and gives it the methods of a `Popen`."""

    def __init__(self, process):
        process.start()
        self.kill, self.terminate = process.kill, process.terminate
        self.poll = lambda: process.exitcode
        self.wait = lambda timeout=None: process.join(timeout) or process.exitcode


def _run_main(command, environment, log_path):
    sys.argv = command
    os.environ.update(environment)
    with log_path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    main()
