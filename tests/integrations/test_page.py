"""The examples of docs/integrations.md, run as they stand."""

import re
from pathlib import Path

from agents.testing import ScriptedModel, assistant_message
from langchain_core.language_models import GenericFakeChatModel
from pydantic_ai.models.test import TestModel

from tests.support.processes import API_KEY

PAGE = Path(__file__).parents[2] / "docs" / "integrations.md"


def test_each_example_stores_its_turn(server, user_name, stored, monkeypatch):
    monkeypatch.setenv("MEMSVC_URL", server.url)
    monkeypatch.setenv("MEMSVC_API_KEY", API_KEY)
    opening, *examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    models = [
        ScriptedModel([[assistant_message("Shipped.")]]),
        GenericFakeChatModel(messages=iter(["Shipped."])),
        TestModel(),
    ]
    for example, model in zip(examples, models, strict=True):
        exec(opening + example.replace("aiko", user_name), {"model": model})
    assert stored("chat-1") == ["user", "assistant"] * 3
