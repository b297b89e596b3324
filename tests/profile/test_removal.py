import json

from memsvc.backup.restore import restore
from memsvc.backup.save import back_up
from memsvc.memory import Memory
from memsvc.profile.models import ProfileQuery
from tests.erasure.helpers import ok, reply
from tests.profile.conftest import Speaker
from tests.support.commands import invoke

ASTHMA, JOB = "I have had asthma since I was a child.", "I work as a welder."


def remove(person, text):
    [statement] = [each for each in person.profile() if each["text"] == text]
    return person.erase(f"profile/{statement['id']}")


def test_a_removed_statement_is_never_recalled_though_its_messages_stay(aiko, memory):
    aiko.says(9, f"{ASTHMA} Which inhaler brands are sold in Spain?", JOB)
    aiko.says(5, ASTHMA)
    receipt = remove(aiko, ASTHMA)
    assert (receipt["kind"], receipt["counts"]["statements"]) == ("statement", 2)
    assert receipt["counts"]["messages"] == 0
    memory.embeddings.outdate_all()
    aiko.settle()
    assert aiko.texts() == [JOB]
    request = aiko.request("What did I ask about asthma inhaler brands?")
    assert (ASTHMA in request, "sold in Spain" in request) == (False, True)
    assert aiko.messages("day-5")[0]["content"] == ASTHMA
    for unknown in ("999999", "9" * 30, "²", "first"):
        assert not aiko.erase(f"profile/{unknown}")["found"]


def test_the_thinking_that_saw_a_statement_leaves_with_it(aiko):
    aiko.says(9, ASTHMA, JOB)
    context = aiko.asks("hi")
    aiko.add("new", reply("r", "Hello!", "They have asthma."), context_id=context["context_id"])
    assert remove(aiko, ASTHMA)["counts"]["thinking_blocks"] == 1
    assert "asthma" not in str(aiko.messages("new")) + aiko.request("Any sport for me?")


def test_statements_leave_with_their_messages(aiko, admin):
    aiko.says(90, "I am vegan.")
    aiko.says(9, ASTHMA)
    aiko.says(5, "Ugh, Mondays. I live in Leeds with my sister Zadie.", JOB)
    aiko.asks("hi")
    assert aiko.erase("sessions/day-9")["counts"]["statements"] == 1
    Speaker(admin, aiko.settle).retain(message_days=30)
    ok(aiko.client.post(f"{aiko.root}/erasures", json={"phrase": "Zadie", "redact": True}))
    assert aiko.texts() == [JOB]
    aiko.settle()
    assert "Leeds" in aiko.texts()[1]
    assert not any(word in aiko.request("Who am I?") for word in ("vegan", "asthma", "Zadie"))


def test_a_removal_outlasts_a_restore(aiko, memory, settings, user, tmp_path):
    aiko.says(9, ASTHMA, JOB)
    back_up(memory.database, tmp_path / "backup")
    remove(aiko, ASTHMA)
    memory.close()
    restore(settings, tmp_path / "backup", replace=True)
    restored = Memory(settings)
    listed = restored.profiles.list(user, ProfileQuery()).statements
    restored.close()
    assert [each.text for each in listed] == [JOB]


def test_an_export_carries_the_profile_and_its_removals(aiko, installation, tmp_path):
    aiko.says(9, ASTHMA, JOB, "I am vegan.")
    remove(aiko, ASTHMA)
    (path := tmp_path / "aiko.jsonl").write_text(aiko.client.get(f"{aiko.root}/export").text)
    lines = map(json.loads, path.read_text().splitlines())
    assert [each["text"] for each in lines if each["type"] == "statement"] == [JOB, "I am vegan."]
    invoke(installation, "import", path, "--user", "ben")
    aiko.settle()

    def listed():
        printed = invoke(installation, "profile", "--user", "ben", "--json").stdout
        return {each["text"]: each["id"] for each in json.loads(printed)["statements"]}

    assert listed().keys() == {JOB, "I am vegan."}
    invoke(installation, "profile", "--user", "ben", "--remove", listed()[JOB])
    assert listed().keys() == {"I am vegan."}
