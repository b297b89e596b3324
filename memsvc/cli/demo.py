from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal

import typer

from memsvc import clock
from memsvc.cli.contexts import print_context
from memsvc.cli.stores import throwaway_memory
from memsvc.context.options import ContextRequest
from memsvc.conversations.batches import Batch
from memsvc.facts.models import FactInput
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef

commands = typer.Typer()


@dataclass(frozen=True)
class Story:
    system: str
    fact: str
    sessions: dict[int, list[str]]
    """Turns, the customer's first, by how many days ago they were said."""
    question: str


STORIES = {
    "en": Story(
        system="You are the support assistant of a coffee shop.",
        fact="Gold member, with free shipping",
        sessions={
            90: [
                "My grinder keeps jamming. It's the KG-200 that I bought from you.",
                "Oily dark roasts clog its burrs. Brush them weekly and set the dial to 12.",
                "That fixed it, thank you.",
            ],
            40: [
                "I live in Leeds. Can you deliver on a Saturday?",
                "Yes, between nine and noon.",
                "No free biscuits, thanks! I'm allergic to almonds.",
                "We'll leave them out.",
            ],
            12: ["We moved to Bristol last week. Do you sell gift cards?", "We do, by email."],
            0: ["Hello again!", "Welcome back. How can I help?"],
        },
        question="Which grinder setting did you suggest? And which cake, at your nearest café?",
    ),
    "ja": Story(
        system="あなたはコーヒー店のサポート担当です。",
        fact="ゴールド会員（送料無料）",
        sessions={
            90: [
                "そちらで買ったミル、KG-200がすぐ詰まります。",
                "深煎りの豆は油で刃が詰まりがちです。週に一度掃除し、目盛りを12にしてください。",
                "直りました。ありがとうございます。",
            ],
            40: [
                "仙台に住んでいます。土曜日に配達できますか？",
                "はい、9時から正午の間にお届けできます。",
                "おまけのクッキーはいりません。ナッツアレルギーなんです。",
                "承知しました。",
            ],
            12: ["先週、福岡に引っ越しました。ギフトカードはありますか？", "ございます。"],
            0: ["こんにちは、またお世話になります。", "おかえりなさいませ。ご用件をどうぞ。"],
        },
        question="前に教わったミルの設定は？あと、近くの店舗でおすすめのケーキは？",
    ),
}


@commands.command()
def demo(
    language: Annotated[Literal["en", "ja"], typer.Option(help="The story's.")] = "en",
) -> None:
    """Play a returning customer's story in a throwaway store, and show the model's context."""
    story, customer = STORIES[language], UserRef(DEFAULT_APP, "customer")
    with throwaway_memory() as memory:
        memory.facts.put(customer, "membership", FactInput(value=story.fact))
        for days_ago, turns in story.sessions.items():
            session = f"{days_ago} days ago" if days_ago else "today"
            said_at = (clock.now() - timedelta(days=days_ago)).isoformat()
            print(f"\n{session.capitalize()}")
            messages = []
            for number, text in enumerate(turns):
                role = "assistant" if number % 2 else "user"
                print(f"  {role}: {text}")
                messages.append({"role": role, "content": text, "created_at": said_at})
            memory.conversations.add(customer, session, Batch(messages=messages))
        print(f"  user: {story.question}\n\nWhat the model is given for that question:\n")
        while memory.embeddings.job.step() or memory.profiles.job.step():
            pass
        turn = {"role": "user", "content": story.question}
        request = ContextRequest(messages=[turn], system=story.system, k=2)
        print_context(memory.contexts.assemble(customer, "today", request))
