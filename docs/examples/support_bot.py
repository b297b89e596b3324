"""お客さまのことを覚えているサポート窓口です。

    python docs/examples/support_bot.py tanaka@example.jp

環境変数 MEMSVC_API_KEY と ANTHROPIC_API_KEY を設定してから実行してください。
起動するたびに新しいセッションになりますが、前回までの話は引き継がれます。Ctrl+D で終了します。
"""

import sys
import uuid
from datetime import datetime, timedelta, timezone

import anthropic

from memsvc.client import Client

SYSTEM = (
    "あなたは通販サイトのサポート担当です。丁寧な日本語で、簡潔に答えてください。"
    "以前うかがった内容は、聞き直さずに使ってください。"
)
JST = timezone(timedelta(hours=9))

memory = Client()
claude = anthropic.Anthropic()


def answer(customer: str, session: str, words: str) -> str:
    # now を日本時間で渡すと、「昨日」や「先週」も日本時間で解釈されます。
    context = memory.context(customer, session, words, system=SYSTEM, now=datetime.now(JST))
    response = claude.messages.create(model="claude-sonnet-5-6", max_tokens=4096, **context.request)
    memory.add_reply(context, response)
    return "".join(block.text for block in response.content if block.type == "text")


def main(customer: str) -> None:
    # 実際のアプリでは、会員データベースの値を渡します。
    memory.pin(customer, "会員ランク", "ゴールド")
    session = uuid.uuid4().hex
    print("ご用件をどうぞ。")
    for line in sys.stdin:
        if line.strip():
            print("担当:", answer(customer, session, line.strip()))


if __name__ == "__main__":
    main(sys.argv[1])
