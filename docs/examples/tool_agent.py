"""An agent that uses tools, and can look things up in its own memory.

    python docs/examples/tool_agent.py aiko "Where is the order that I asked about last time?"

It needs MEMSVC_API_KEY and ANTHROPIC_API_KEY. The agent keeps no list of messages: memsvc holds
the loop, and clears old tool results as it grows.
"""

import asyncio
import json
import sys
import uuid
from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import ToolUseBlock

from memsvc.client import AsyncClient

SYSTEM = "You look after a customer's orders. Use the tools, and do not guess."
MOST_STEPS = 20
ORDERS = {"A-10293": "Shipped on Friday from Osaka."}
TOOLS = [
    {
        "name": name,
        "description": description,
        "input_schema": {
            "type": "object",
            "properties": {argument: {"type": "string"}},
            "required": [argument],
        },
    }
    for name, argument, description in [
        ("track_order", "order_id", "Where an order is now."),
        ("search_memory", "query", "Search what this customer said in earlier conversations."),
    ]
]


async def use_tool(memory: AsyncClient, user: str, call: ToolUseBlock) -> dict[str, Any]:
    if call.name == "search_memory":
        found = await memory.search(user, str(call.input["query"]), k=5, role="user")
        content = json.dumps([each.text for each in found.results], ensure_ascii=False)
    else:
        content = ORDERS.get(str(call.input["order_id"]), "There is no such order.")
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


async def run(memory: AsyncClient, claude: AsyncAnthropic, user: str, task: str) -> str:
    session = uuid.uuid4().hex
    message: dict[str, Any] = {"role": "user", "content": task}
    for _ in range(MOST_STEPS):
        context = await memory.context(user, session, message, system=SYSTEM, tools=TOOLS)
        response = await claude.messages.create(
            model="claude-sonnet-5-6", max_tokens=4096, **context.request
        )
        await memory.add_reply(context, response)
        if response.stop_reason != "tool_use":
            return "".join(block.text for block in response.content if block.type == "text")
        calls = [block for block in response.content if block.type == "tool_use"]
        message = {"role": "user", "content": [await use_tool(memory, user, c) for c in calls]}
    raise RuntimeError(f"The agent did not finish in {MOST_STEPS} steps.")


async def main(user: str, task: str) -> None:
    async with AsyncClient() as memory, AsyncAnthropic() as claude:
        print(await run(memory, claude, user, task))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
