from datetime import datetime

import pytest

from memsvc import clock
from memsvc.llm.tokens import estimate_text
from memsvc.store.messages import find_session


@pytest.fixture
def recall(memory, user, settle):
    def snippets(*turns, k=1, budget_tokens=2_000, session=None, now=None, general=0, **options):
        settle()
        with memory.database.reading(user) as scope:
            view = memory.recall.view(scope, session and find_session(scope, session).id)
        found = memory.recall.find(view, turns, now=now or clock.now(), messages=100, **options)
        if found is None:
            return []
        return memory.recall.snippets(found, k=k, budget_tokens=budget_tokens, general=general)

    return snippets


def texts(snippets):
    return [snippet.text for snippet in snippets]


def test_a_short_answer_comes_with_its_question(say, recall, small_talk):
    say("a", "こんにちは。", "キッチンは何色に塗りましたか？", "ベージュです。")
    assert texts(recall("私のキッチンは何色？"))[-2:] == [
        "キッチンは何色に塗りましたか？",
        "ベージュです。",
    ]


def test_a_neighbour_is_trimmed_to_whole_sentences(say, recall):
    asked = "That took a long time to finish. " * 4 + "Which colour is the kitchen? Tell me later."
    say("a", "Hello.", asked, "Teal, at 4 Oak Lane.")
    assert texts(recall("teal Oak Lane")) == [
        "That took a long time to finish. That took a long time to finish. Which colour is the"
        " kitchen?",
        "Teal, at 4 Oak Lane.",
    ]


def test_a_question_asked_again_brings_its_old_answer_and_not_itself(say, recall, small_talk):
    say("a", "How long do I boil an egg?", "Seven minutes. " + "Then cool it in water. " * 30)
    [answer] = recall("How long do I boil an egg?")
    assert answer.text.startswith("Seven minutes.")


def test_asking_a_second_time_still_brings_the_fact(say, recall):
    say("a", "My order number is A-10293.", "Understood.")
    say("b", "Which order was mine?", "Understood.")
    assert "My order number is A-10293." in texts(recall("Which order was mine?", k=10))


def test_a_correction_reads_as_later_even_if_it_was_stored_first(say, recall, small_talk):
    say("b", "I have moved: my address is now 9 Elm Road.", created_at="2023-06-01T00:00Z")
    say("a", "My address is 4 Oak Lane.", created_at="2023-03-01T00:00Z")
    assert [each.session for each in recall("What is my address?", k=2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["Let's talk about my bicycle.", "Sure.", "How much was it?"], "bicycle"),
        (["Let's talk about my piano.", "Sure.", "How much was it?"], "piano"),
        (["ピアノの話をしましょう。", "いいですよ。", "それはいくらだった？"], "piano"),
        (["Let's talk about my piano.", "Sure.", "How much was my bicycle?"], "bicycle"),
        (["Let's talk about my piano.", "Sure.", "And the bicycle?"], "bicycle"),
    ],
)
def test_a_follow_up_is_read_with_the_turns_before_it(say, recall, small_talk, turns, expected):
    say("a", "I paid 300 euros for my bicycle.")
    say("b", "I paid 900 euros for my piano.")
    assert expected in recall(*turns)[-1].text


def test_thanks_brings_nothing(recall, small_talk):
    assert recall("Will it rain?", "Yes, all week.", "Thanks!", k=None) == []


def test_a_fact_said_twice_is_shown_once_but_yes_to_two_questions_twice(say, recall):
    say("a", "Hi.", "Any allergies?", "I am allergic to peanuts.", "And to cats?", "Yes")
    say("b", "Hi.", "Anything to avoid?", "I am allergic to peanuts.", "To dogs too?", "Yes")
    found = texts(recall("What am I allergic to?", k=None))
    assert (found.count("I am allergic to peanuts."), found.count("Yes")) == (1, 2)


def test_repeats_and_excluded_messages_are_left_out(say, recall, small_talk):
    for number in range(4):
        say(f"s{number}", "I am allergic to peanuts.")
    say("x", "I am allergic to cats as well.")
    found = recall("What am I allergic to?", k=2)
    assert texts(found) == ["I am allergic to peanuts.", "I am allergic to cats as well."]
    rest = recall("What am I allergic to?", k=None, exclude={found[1].message_id})
    assert found[1].text not in texts(rest)


def test_a_snippet_is_the_matching_stretch_of_a_long_message(say, recall, small_talk):
    text = "Rotate the tyres and check the brakes. " * 60 + "The garage's door code is zebra."
    say("car", text)
    [snippet] = recall("garage door code")
    assert snippet.text == text[snippet.start : snippet.stop]
    assert snippet.start > 0
    assert snippet.text.endswith("zebra.")


def test_when_room_is_short_many_brief_matches_go_before_a_wordy_one(say, recall, small_talk):
    for number in range(5):
        say(f"a{number}", f"My smoky tea, smoky tea: cup {number}.")
    say("b", "My tea was smoky on day 7. " * 14)
    for number in range(6):
        say(f"c{number}", f"My tea of day {number} was smoky.")
    assert "b" in {each.session for each in recall("smoky tea", k=9)}
    sessions = {each.session for each in recall("smoky tea", k=None, budget_tokens=400)}
    assert sessions >= {f"c{number}" for number in range(6)}


def test_when_room_is_short_a_weak_match_loses_its_greeting_and_none_of_its_news(
    say, recall, small_talk
):
    say("a", *(f"Smoky tea, smoky tea: cup {number}." for number in range(5)))
    news = "I ordered smoky tea from Uji. It fell through."
    say("b", f"Hey Mio! {news} How are you?")
    assert f"Hey Mio! {news} How are you?" in texts(recall("smoky tea", k=None))
    say(
        "c", *(f"Some smoky tea at {number}. " + "Then came the rain. " * 40 for number in range(9))
    )
    assert news in texts(recall("smoky tea", k=None, budget_tokens=600))


@pytest.mark.parametrize(
    ("first", "second", "question"),
    [
        ("Send deliveries to my Osaka office.", "Send deliveries to my Tokyo home.", "deliveries"),
        ("Use branch dev.", "Use branch main.", "Which branch?"),
        ("配送先は大阪の会社にしてください。", "配送先は東京の自宅にしてください。", "配送先は？"),
    ],
)
def test_a_correction_that_was_taken_back_does_not_have_the_last_word(
    say, recall, small_talk, first, second, question
):
    say("a", first, "Understood.", second, "Understood.", first, "Understood.")
    shown = [text for text in texts(recall(question, k=5)) if text in (first, second)]
    assert shown == [second, first]


def test_without_k_the_budget_decides(say, recall, small_talk):
    say("a", *(f"Tea number {number} was a smoky one." for number in range(30)))
    counts = []
    for budget in (5, 100, 300):
        found = recall("smoky tea", k=None, budget_tokens=budget)
        assert sum(estimate_text(f"{each.speaker}: {each.text}") for each in found) <= budget
        counts.append(len(found))
    assert 0 == counts[0] < counts[1] < counts[2]


def test_follow_ups_keep_what_the_topic_recalled(say, recall, small_talk):
    say("a", "The vet put Mochi on thyroid pills.")
    say("b", "And then we went there again, and after that home.")
    turns = ["What did the vet give Mochi?"]
    for follow_up in ("and then?", "Why was that?", "ok", "それで？", "Who else knew about it?"):
        turns += ["I will check.", follow_up]
        assert follow_up == "ok" or "thyroid" in " ".join(texts(recall(*turns)))
    assert "thyroid" not in " ".join(texts(recall(*turns, "Nobody.", "Which film did I plan?")))


def test_trivia_brings_nothing_unless_it_came_up_before(say, recall, small_talk):
    say("a", "Anthony is the plumber who fixed our boiler.", "Good to know.")
    for turn in ("What is 17 times 23?", "光合成とは？", "Write a regex for a postcode"):
        assert recall(turn, k=None, general=0.95) == []
    assert "plumber" in texts(recall("Who is Anthony?", k=None, general=0.99))[0]
    assert recall("Am I busy, or is that unheard of?", k=None, general=0.99)
    assert "raining" in texts(recall("What weather did I complain of?", k=None, general=0.99))[0]


@pytest.mark.parametrize("turn", ["What did we talk about last time?", "前回は何の話をしたっけ？"])
def test_last_time_is_the_session_before_this_one(say, recall, small_talk, turn):
    say("older", "Last time we talked about my talk.", created_at="2023-02-01T00:00Z")
    say("last", "My sourdough came out flat.", "Feed the starter.", created_at="2023-02-02T00:00Z")
    say("this", "Hello again.")
    assert {each.session for each in recall(turn, k=None, session="this")} == {"last"}


@pytest.mark.parametrize("turn", ["What's coming up next week?", "来週の予定は？"])
def test_what_is_coming_up_is_read_from_when_it_was_said(say, recall, small_talk, turn):
    coming = {
        "2026-03-02": "The wedding is on July 15.",
        "2026-07-01": "再来週の火曜に歯医者です。",
        "2026-07-07": "I fly to Oslo in ten days.",
    }
    other = {"2026-06-01": "My exam is next week.", "2026-07-06": "明日は面接です。"}
    for day, text in (coming | other).items():
        say(day, text, created_at=f"{day}T03:00Z")
    now = datetime.fromisoformat("2026-07-08T09:00+09:00")
    assert texts(recall(turn, k=None, now=now)) == [*coming.values()]


def test_small_talk_and_questions_about_other_things_are_no_matches(say, recall):
    say("a", "Hi!", "Hello! How can I help?", "My beagle chews everything.", "OK.")
    say("b", "What is 17 * 23?")
    assert texts(recall("What pets do I have?", k=None)) == ["My beagle chews everything."]
