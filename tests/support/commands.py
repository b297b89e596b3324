"""Commands in the test's own process, which spares a start of the interpreter for each."""

from typer.testing import CliRunner

from memsvc.cli.app import app
from memsvc.logs import configure_logging


def invoke(installation, *arguments):
    """Run a command on the installation's store. An error is raised, and not printed."""
    try:
        return CliRunner().invoke(
            app, list(map(str, arguments)), env=installation.environment(), catch_exceptions=False
        )
    finally:
        # The command has pointed the log at the runner's stream, which is now closed.
        configure_logging("warning")
