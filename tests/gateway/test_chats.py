"""An app that changed only its URL and key."""

import anthropic
import openai
import pytest

from tests.gateway.apps import APPS, AnthropicApp, ChatApp, ResponsesApp
from tests.standins import MODEL, Failure, text, thinking, tool_use

every_api = pytest.mark.parametrize("App", APPS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])
PICTURE = "https://example.com/a.png"
MARKER = {"cache_control": {"type": "ephemeral"}}


@every_api
@streamed_or_not
def test_a_resent_history_is_stored_once_and_recalled_later(gateway, user_name, App, stream):
    gateway.provider.script("かわいい名前ですね。", "Really?", "Good.")
    app = App(gateway, user_name, stream=stream)
    replies = [app.say(words) for words in ("My ferret is called Biscuit.", "yes", "yes")]
    assert replies == ["かわいい名前ですね。", "Really?", "Good."]
    assert app.stored() == [
        ["My ferret is called Biscuit.", replies[0], "yes", replies[1], "yes", replies[2]]
    ]

    for user, remembers in ((user_name, True), (f"{user_name}-other", False)):
        later = App(gateway, user, stream=stream)
        later.say("What is my ferret called?")
        assert ("Biscuit" in later.sent()) == remembers
    assert len(app.stored()) == 2


@every_api
@streamed_or_not
def test_a_tool_loop_keeps_its_thinking(gateway, user_name, App, stream):
    gateway.provider.dialect = "deepseek"
    calls = [tool_use("weather", city=city) for city in ("京都", "Oslo")]
    gateway.provider.script([thinking("Look it up."), *calls], [thinking("Fine."), text("Sunny.")])
    app = App(gateway, user_name, stream=stream, with_tool=True)
    assert app.say("How is the weather?") == "Sunny."
    assert "Look it up." in app.sent() and "京都" in app.sent()
    app.say("Thanks.")
    [stored] = app.stored()
    assert "\n".join(stored).count("Oslo") == 1
    assert stored[-3:] == ["Sunny.", "Thanks.", "Understood."]


@pytest.mark.parametrize("dialect", ["gemini", "litellm"])
def test_a_streamed_calls_signature_goes_back(gateway, user_name, dialect):
    gateway.provider.dialect = dialect
    gateway.provider.script([tool_use("weather", city="Oslo")])
    assert ChatApp(gateway, user_name, stream=True, with_tool=True).say("Rain?") == "Understood."
    assert "skip_thought" not in str(gateway.provider.requests)


@every_api
def test_regenerate_and_edit_leave_one_branch_in_view(gateway, user_name, App):
    gateway.provider.script("Hello.", "Try Lisbon.", "Try Porto.", "Try Bergen.")
    app = App(gateway, user_name)
    app.say("Hi.")
    app.say("Name a warm city.")
    app.history.pop()
    assert app.call() == "Try Porto." and "Lisbon" not in app.sent()
    del app.history[-2:]
    app.say("Name a cold city.")
    assert "warm" not in app.sent() and "Porto" not in app.sent()
    assert app.stored() == [["Hi.", "Hello.", "Name a cold city.", "Try Bergen."]]


@every_api
def test_an_erased_message_that_is_resent_is_not_stored_or_forwarded(gateway, user_name, App):
    app = App(gateway, user_name)
    app.say("Hello there.")
    app.say("The gate code is quokka.")
    [session] = gateway.sessions(user_name)
    erased = gateway.messages(user_name, session)[2]["id"]
    gateway.http.delete(f"/v1/users/{user_name}/sessions/{session}/messages/{erased}")
    app.say("What is the gate code?")
    assert "quokka" not in app.sent() + str(app.stored())


def test_other_parameters_images_and_a_changing_system_prompt_pass_through(gateway, user_name):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    app = ChatApp(gateway, user_name, temperature=0.3, extra_body={"top_k": 7, "stop": None})
    app.history.append({"role": "developer", "content": "It is Monday."})
    app.say([text("What is this?"), image])
    app.history[0]["content"] = "It is Tuesday."
    app.say("And now?")
    sent = gateway.provider.requests[-1]
    assert (sent["temperature"], sent["top_k"], sent["stop"]) == (0.3, 7, None)
    assert sent["messages"][0] == app.history[0] and image in sent["messages"][1]["content"]
    assert len(app.stored()) == 1 and "It is" not in str(app.stored())


def test_a_clients_cache_markers_and_betas_work_beside_memsvcs(gateway, user_name):
    system = [text("Be brief. " * 400) | MARKER, text("Be kind.") | MARKER]
    betas = {"anthropic-beta": "one,two"}
    app = AnthropicApp(gateway, user_name, system=system, extra_headers=betas, **MARKER)
    for turn in range(4):
        app.say([text(f"Turn {turn}. " * 30) | MARKER])
    *_, earlier, last = gateway.provider.messages.bills
    assert last.read > earlier.read > 1_000
    assert gateway.provider.headers[-1]["anthropic-beta"] == "one,two"


def test_thinking_from_before_the_gateway_is_left_out(gateway, user_name):
    gateway.provider.script([thinking("Private."), text("Hi.")])
    app = AnthropicApp(gateway, user_name)
    app.history.append({"role": "user", "content": "Hello."})
    reply = gateway.provider.anthropic().messages.create(**app.request())
    app.history.append({"role": "assistant", "content": reply.content})
    app.say("Go on.")
    assert "Private." not in app.sent() and "Hi." in app.sent()


def test_a_reply_that_the_model_continues_is_stored_whole(gateway, user_name):
    gateway.provider.script(" is blue.")
    app = ChatApp(gateway, user_name)
    app.history += [
        {"role": "user", "content": "Sky?"},
        {"role": "assistant", "content": "The sky"},
    ]
    app.create()
    assert gateway.provider.requests[-1]["messages"][-1] == app.history[-1]
    assert app.stored() == [["Sky?", "The sky is blue."]]


def test_previous_response_id_is_resolved_from_the_users_own_memory(gateway, user_name):
    gateway.provider.script("One.", [thinking("Hm."), tool_use("weather")], "Two.", "Other.")
    app = ResponsesApp(gateway, user_name)
    first = app.create(input="Count.")
    asked = app.create(input="Next.", previous_response_id=first.id)
    output = {"type": "function_call_output", "call_id": asked.output[-1].call_id, "output": "2"}
    app.create(input=[output], previous_response_id=asked.id)
    assert "Count." in app.sent() and "previous_response_id" not in app.sent()
    app.create(input="Again.", previous_response_id=first.id)
    assert app.stored() == [["Count.", "One.", "Again.", "Other."]]
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        app.create(input="Mine?", previous_response_id=first.id, user="someone-else")


def long_history(turns):
    words = " ".join(f"word{number}" for number in range(300))
    roles = ["user", "assistant"] * turns
    return [{"role": role, "content": f"Turn {n}: {words}"} for n, role in enumerate(roles)]


def test_by_default_the_model_sees_all_that_the_client_sent(gateway, user_name):
    app = ChatApp(gateway, user_name)
    app.history = long_history(20)
    app.say("Changing the subject: what is new?")
    assert gateway.provider.requests[-1]["messages"][1:-1] == app.history[1:-2]


@pytest.mark.parametrize(
    ("App", "image"),
    [
        (ChatApp, {"type": "image_url", "image_url": {"url": PICTURE}}),
        (ResponsesApp, {"type": "input_image", "image_url": PICTURE}),
        (AnthropicApp, {"type": "image", "source": {"type": "url", "url": PICTURE}}),
    ],
)
def test_images_count_as_images_when_the_budget_is_chosen(gateway, user_name, App, image):
    app = App(gateway, user_name)
    app.say([image] * 8)
    assert app.sent().count(PICTURE) == 8


def test_the_policy_sets_a_budget_for_a_model(gateway, user_name):
    budgets = {"small-*": 50_000, "small-model*": 4_000}
    gateway.http.put("/v1/admin/policy", json={"gateway": {"budget_tokens": budgets}})
    app = ChatApp(gateway, user_name, model="small-model-2")
    app.history = [*long_history(10), {"role": "user", "content": "What is new?"}]
    assert app.create().usage.prompt_tokens < 4_000 and "Turn 19" in app.sent()


def test_a_chat_that_outgrows_the_models_window_goes_on(gateway, user_name):
    too_long = Failure(400, "This model's maximum context length is 8192 tokens.")
    gateway.provider.default = lambda body: too_long if len(str(body)) > 36_000 else "Fine."
    app = ChatApp(gateway, user_name)
    app.history = long_history(10)
    assert app.say("What is new?") == "Fine." and "Turn 19" in app.sent()
    calls = len(gateway.provider.requests)
    assert app.say("And then?") == "Fine." and len(gateway.provider.requests) == calls + 1
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        app.say("A long paste. " * 3_000)


def test_models_are_listed_and_counting_includes_memory_but_stores_nothing(gateway, user_name):
    assert [model.id for model in gateway.openai.models.list()] == [MODEL]
    assert gateway.anthropic.models.retrieve(MODEL).id == MODEL
    app = AnthropicApp(gateway, user_name)
    app.say("My ferret is called Biscuit.")
    ask = {"model": MODEL, "messages": [{"role": "user", "content": "What is my ferret called?"}]}
    count = gateway.anthropic.messages.count_tokens
    with_memory = count(**ask, extra_headers={"X-Memsvc-User": user_name})
    assert with_memory.input_tokens > count(**ask).input_tokens and len(app.stored()) == 1
    with pytest.raises(anthropic.NotFoundError, match="The gateway serves"):
        gateway.anthropic.messages.batches.list()
