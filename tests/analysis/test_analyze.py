import json

import pytest

from memsvc.analysis.corpus import Chat, survey
from tests.facts import chats

RULE = "Never call me at work."


def test_a_sample_stands_for_the_whole_and_favours_the_long():
    sizes = [100] * 500 + [1_000_000]
    found = survey((Chat(None, str(n), size, list) for n, size in enumerate(sizes)), 5)
    assert sum(tokens for _, tokens in found.samples) == pytest.approx(sum(sizes))
    assert found.samples[-1][1] == pytest.approx(1_000_000, rel=0.1)


def test_stored_sessions_are_costed_and_left_as_they_were(installation, client):
    long = chats.Chat(client)
    long.say(RULE)
    long.ramble(20)
    chats.Chat(client, user="ben").say("Hello there.")
    result = installation.run("analyze", "--budget", 2000, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["conversations"], report["share_over_half_budget"]) == (2, 0.5)
    costs = {each["strategy"]: each for each in report["strategies"]}
    assert costs["window"]["billed_tokens"] < costs["full"]["billed_tokens"]
    assert report["replays"][0]["losses"] == [
        {"kind": "constraint", "text": RULE, "message": 1, "lost_by": ["full", "window"]}
    ]
    assert report["recommended"] == "summary"
    assert long.summaries() == []


def test_a_log_of_short_chats_needs_no_strategy(installation, tmp_path):
    turns = [{"role": "user", "content": RULE}, {"role": "assistant", "content": "Noted."}]
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps({"messages": turns}) + "\n")
    result = installation.run("analyze", log)
    assert "0% pass half" in result.stdout and "Recommended: full" in result.stdout
    assert not installation.data_dir.exists()


def test_an_empty_store_is_an_error(installation):
    result = installation.run("analyze")
    assert result.returncode != 0 and "no conversation" in result.stderr
