"""One chat through a real model server. It runs in CI, or with CI=true."""

import os
from contextlib import closing
from datetime import UTC, datetime

import openai
import pytest

from memsvc import clock
from memsvc.api.app import create_app
from memsvc.cli.chat import serving
from memsvc.memory import Memory
from memsvc.settings import Settings
from scripts.benchmarks.serving import model_server
from tests.support.processes import API_KEY

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.mark.skipif(
    not os.getenv("CI") or bool(os.getenv("MEMSVC_TEST_DATABASE_URL")),
    reason="downloads and runs a language model, so CI does it once",
)
def test_a_real_model_answers_from_an_earlier_session(installation, tmp_path, monkeypatch):
    # The prompt gives the date, and a small model's answer can turn on any word of its prompt.
    shift = datetime(2027, 1, 2, 12, tzinfo=UTC) - clock.now()
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + shift)
    with model_server(MODEL, tmp_path) as model:
        settings = Settings(**installation.settings, openai_url=f"{model.url}/v1")
        with closing(Memory(settings)) as memory, serving(create_app(memory)) as url:
            client = openai.OpenAI(base_url=f"{url}/openai/v1", api_key=API_KEY)

            def ask(user, words):
                messages = [{"role": "user", "content": words}]
                chunks = client.chat.completions.create(
                    model=MODEL,
                    user=user,
                    messages=messages,
                    max_tokens=24,
                    temperature=0,
                    stream=True,
                )
                return "".join(c.choices[0].delta.content or "" for c in chunks if c.choices)

            first = ask("aiko", "My ferret is called Pemberton.")
            assert "Pemberton" in ask("aiko", "What is my ferret called?")
            assert "Pemberton" not in ask("ben", "What is my ferret called?")
            # This server's stream ends without `[DONE]`, and the reply is stored all the same.
            found = client.post(
                f"{url}/v1/users/aiko/search", body={"query": first}, cast_to=object
            )
            assert first.strip() in [each["text"].strip() for each in found["results"]]
