"""Chat apps as people write them: each keeps its own history, and sends all of it every time."""

import json

from openai.lib.streaming.chat import ChatCompletionStreamState

from memsvc.llm.reading import read_message
from tests.standins import MODEL

TOOL = {"name": "weather", "parameters": {"type": "object"}}


class App:
    def __init__(self, gateway, user, *, stream=False, with_tool=False, **options):
        self.gateway, self.user, self.stream = gateway, user, stream
        self.options = {"model": MODEL} | options | ({"tools": [self.tool()]} if with_tool else {})
        self.history = []

    def say(self, content):
        """The reply's text, after any tool calls have been answered."""
        self.history.append({"role": "user", "content": content})
        while (text := self.call()) is None:
            pass
        return text

    def stored(self):
        """The text of each message, by session."""
        sessions = (self.gateway.messages(self.user, s) for s in self.gateway.sessions(self.user))
        return [[read_message(m["format"], m).text for m in messages] for messages in sessions]

    def sent(self):
        """What the model last saw."""
        return json.dumps(self.gateway.provider.requests[-1], ensure_ascii=False)


class ChatApp(App):
    def tool(self):
        return {"type": "function", "function": TOOL}

    def create(self, **options):
        request = {"user": self.user, "messages": self.history} | self.options | options
        return self.gateway.openai.chat.completions.create(**request)

    def call(self):
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in self.create(stream=True):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot.choices[0].message
        else:
            reply = self.create().choices[0].message
        # Like most apps, it drops whatever it does not know, such as the model's thinking.
        known = {"id": True, "type": True, "function": {"name", "arguments"}}
        self.history.append({"role": "assistant", "content": reply.content})
        if not reply.tool_calls:
            return reply.content
        self.history[-1]["tool_calls"] = [c.model_dump(include=known) for c in reply.tool_calls]
        for call in reply.tool_calls:
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": "Sunny"})
        return None


class ResponsesApp(App):
    def tool(self):
        return {"type": "function", **TOOL}

    def create(self, **options):
        request = {"user": self.user, "input": self.history} | self.options | options
        return self.gateway.openai.responses.create(**request)

    def call(self):
        response = list(self.create(stream=True))[-1].response if self.stream else self.create()
        self.history += response.output
        calls = [item.call_id for item in response.output if item.type == "function_call"]
        for call in calls:
            self.history.append(
                {"type": "function_call_output", "call_id": call, "output": "Sunny"}
            )
        return None if calls else response.output_text


class AnthropicApp(App):
    def tool(self):
        return {"name": TOOL["name"], "input_schema": TOOL["parameters"]}

    def request(self):
        request = {"max_tokens": 100, "messages": self.history, "metadata": {"user_id": self.user}}
        return request | self.options

    def create(self, **options):
        return self.gateway.anthropic.messages.create(**self.request() | options)

    def call(self):
        if self.stream:
            with self.gateway.anthropic.messages.stream(**self.request()) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.create()
        self.history.append({"role": "assistant", "content": reply.content})
        calls = [block.id for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[-1].text
        results = [{"type": "tool_result", "tool_use_id": c, "content": "Sunny"} for c in calls]
        self.history.append({"role": "user", "content": results})
        return None


APPS = [ChatApp, ResponsesApp, AnthropicApp]
