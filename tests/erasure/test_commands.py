import json

import pytest
from typer.testing import CliRunner

from memsvc.cli.app import build_app
from memsvc.embeddings.service import Embeddings
from memsvc.errors import InvalidInput, Unavailable
from memsvc.logs import configure_logging
from tests.erasure.helpers import days_ago, on_disk, said

SECRET = "ZQ-48213"


@pytest.fixture
def command(installation, aiko):
    aiko.add("chat", said("order", f"My order is {SECRET}."), said("hello", "Hello"))
    aiko.add("other", said("bye", "Goodbye", created_at=days_ago(40)))
    aiko.pin("language", "Nihongo")

    def run(line, input=None, **settings):
        environment = installation.environment(**settings)
        return CliRunner().invoke(build_app([]), line.split(), input=input, env=environment)

    yield run
    configure_logging("warning")


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("--user aiko", set()),
        ("--all-users --yes", set()),
        ("--user aiko --session chat", {"Goodbye", "Nihongo"}),
        ("--user aiko --session chat --message order", {"Hello", "Goodbye", "Nihongo"}),
        ("--user aiko --fact language", {SECRET, "Hello", "Goodbye"}),
        (f"--user aiko --phrase {SECRET} --yes", {"Hello", "Goodbye", "Nihongo"}),
        ("--user aiko --phrase nihongo --redact --yes", {SECRET, "Hello", "Goodbye"}),
    ],
)
def test_erase_returns_once_scrubbed(command, memory, options, left):
    result = command(f"erase {options} --json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["state"] == "scrubbed"
    assert on_disk(memory, SECRET, "Hello", "Goodbye", "Nihongo") == left
    listed = json.loads(command("receipts --json --limit 1").stdout)["erasures"]
    assert listed == [json.loads(result.stdout)]


def test_erasing_by_phrase_shows_the_messages_and_asks_first(command, aiko):
    declined = command(f"erase --user aiko --phrase {SECRET}", input="n\n")
    previewed = command(f"erase --user aiko --phrase {SECRET} --dry-run --json")
    assert (declined.exit_code, SECRET in declined.stdout) == (1, True)
    assert [match["id"] for match in json.loads(previewed.stdout)["messages"]] == ["order"]
    assert aiko.ids("chat") == ["order", "hello"]


def test_options_that_are_unclear_erase_nothing(command, aiko):
    for options in (
        "",
        "--session chat",
        "--user aiko --all-users",
        "--all-users --yes --phrase Hello",
        "--user aiko --message order",
        "--user aiko --dry-run",
        "--user aiko --redact",
        "--user aiko --fact language --phrase Hello",
        "--user aiko --app typo",
    ):
        assert isinstance(command(f"erase {options}").exception, InvalidInput), options
    for empty in ("--phrase=", "--query=", "--session=", "--fact=", "--session=chat --message="):
        assert command(f"erase --user aiko --yes {empty}").exit_code, empty
    assert aiko.ids("chat") == ["order", "hello"]


def test_retention_can_be_tried_first(command, aiko):
    result = command("retention --dry-run", retention_days=30)
    assert (result.exit_code, "Would erase 1 session, 1 message." in result.stdout) == (0, True)
    assert aiko.ids("other") == ["bye"]


def test_a_scrub_that_fails_has_its_own_exit_code(command, monkeypatch):
    def purge(*_):
        raise Unavailable("Chroma is down.")

    monkeypatch.setattr(Embeddings, "purge", purge)
    result = command("retention --json", retention_days=30)
    assert (result.exit_code, json.loads(result.stdout)["scrubbed"]) == (3, False)
    assert "Chroma is down." in result.stderr
