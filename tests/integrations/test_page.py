"""The examples of docs/integrations.md, run as they stand."""

import asyncio
import re
from pathlib import Path

import pytest

from tests.standins import Provider
from tests.support.processes import API_KEY

PAGE = Path(__file__).parents[2] / "docs" / "integrations.md"
*FRAMEWORKS, MCP = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(server, user_name, monkeypatch):
    monkeypatch.setenv("MEMSVC_URL", server.url)
    monkeypatch.setenv("MEMSVC_API_KEY", API_KEY)
    return lambda example: exec(example.replace("aiko", user_name), {})


@pytest.mark.parametrize("example", FRAMEWORKS, ids=["langchain", "pydantic-ai", "openai-agents"])
def test_a_framework_remembers_in_another_session(run, example, monkeypatch, capsys):
    with Provider() as provider, asyncio.Runner():
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        provider.script("Noted.", "It is that one.")
        run(example)
    assert (provider.rejections, capsys.readouterr().out) == ([], "It is that one.\n")
    assert "A-10293" in repr(provider.requests[-1])


def test_a_note_is_recalled_over_mcp(run, capsys):
    run(MCP)
    assert "A-10293" in capsys.readouterr().out
