"""The examples in docs/, run as they stand."""

import io
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from memsvc.client import Client
from tests.standins import thinking, tool_use
from tests.support.commands import invoke
from tests.support.processes import API_KEY

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def provider(provider, server, monkeypatch):
    monkeypatch.setenv("MEMSVC_URL", server.url)
    monkeypatch.setenv("MEMSVC_API_KEY", API_KEY)
    return provider


@pytest.fixture
def run_example(provider, monkeypatch):
    def run(name, *arguments, input=""):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.setattr(sys, "stdin", io.StringIO(input))
        runpy.run_path(str(DOCS / "examples" / name), run_name="__main__")

    return run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def as_text(request):
    return json.dumps(request, ensure_ascii=False)


def test_the_support_bot_remembers_a_returning_customer(run_example, provider, user_name, capsys):
    provider.script("承知しました。", "恐れ入ります。", "本日発送しました。")
    run_example("support_bot.py", user_name, input="注文番号は A-10293 です。\n\nよろしく\n")
    run_example("support_bot.py", user_name, input="この前の注文はどうなりましたか？\n")

    assert capsys.readouterr().out.endswith("担当: 本日発送しました。\n")
    assert "ゴールド" in as_text(provider.requests[-1]["system"])
    assert "A-10293" in as_text(provider.requests[-1]["messages"])


def test_the_agent_uses_its_tools(run_example, provider, user_name, capsys):
    Client().add(user_name, "old", "I ordered a desk, order A-10293.")
    provider.script(
        [thinking("Which order?"), tool_use("search_memory", query="desk")],
        [thinking("Track it."), tool_use("track_order", order_id="A-10293")],
        "It has shipped.",
    )
    run_example("tool_agent.py", user_name, "Where is my desk?")

    assert capsys.readouterr().out == "It has shipped.\n"
    *_, searching, found, tracking, tracked = provider.requests[-1]["messages"]
    assert [each["content"][0]["type"] for each in (searching, tracking)] == ["thinking"] * 2
    assert "A-10293" in as_text(found)
    assert "Shipped on Friday" in as_text(tracked)


def test_the_client_page_runs(provider, user_name, capsys):
    provider.script(*["Noted."] * 3, "On Friday.", "By noon.", [tool_use("track")], "It is near.")
    provider.script("Hi.", "A scarf.", "A vase.", "A hat.")
    exec("\n".join(blocks("client.md", "python")).replace("aiko", user_name), {})

    def stored(session):
        return as_text([each.body for each in Client().messages(user_name, session)])

    assert ["A-10293" in as_text(each) for each in provider.requests[:3]] == [True] * 3
    printed = capsys.readouterr().out
    assert "On Friday." in printed and "2025-04-01 I moved to Osaka." in printed
    assert re.search("On Friday.*In Kobe.*It is near", stored("chat-1"))
    assert re.findall("Nara|Kobe", stored("trip")) == ["Kobe"]
    assert "By noon." in stored("chat-2")
    assert "scarf" not in as_text(provider.requests[-2])
    assert re.findall("Hi|aunt|uncle|scarf|vase|hat", stored("gifts")) == ["Hi", "uncle", "hat"]


@pytest.mark.parametrize(
    "page, remembered, school",
    [
        ("tutorial.md", ["shellfish", "Osaka", "Sapporo"], "Kobe"),
        ("tutorial.ja.md", ["甲殻類", "大阪", "札幌"], "神戸"),
    ],
)
def test_the_tutorial_runs(provider, server, tmp_path, monkeypatch, page, remembered, school):
    (table,) = blocks(page, "csv")
    for line in blocks(page, "sh")[-1].splitlines():
        arguments = [tmp_path / a if a.endswith(".csv") else a for a in shlex.split(line)[1:]]
        if arguments[0] == "import":
            arguments[1].write_text(table, "cp932")
        done = invoke(server.installation, *arguments)
        assert done.exit_code == 0, done.stderr
    assert school in done.stdout

    # An app of its own, since the tutorial changes the policy.
    for name, options in (("MEMSVC_API_KEY", []), ("MEMSVC_ADMIN_KEY", ["--admin"])):
        made = invoke(server.installation, "keys", "create", "--app", page, "--json", *options)
        monkeypatch.setenv(name, json.loads(made.stdout)["key"])
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert re.findall("|".join(remembered), as_text(provider.requests[0])) == remembered
    assert (names["receipt"].state, names["receipt"].found) == ("scrubbed", True)
    assert names["admin"].retention()["effective"]["message_days"] == 90
