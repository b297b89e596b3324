"""Measure how little of casual chats the rules pin.

    python scripts/measure_pinning.py DATA [--show]

Speakers keep the roles that the files give them. The last column takes both for the user,
whose words the rules heed far more.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from memsvc.chat.tokens import estimate_text
from memsvc.facts.rules import Finding, find_facts


def pinned(role: str, text: str) -> list[Finding]:
    return [finding for finding in find_facts(role, text) if not finding.tentative]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds recall/")
    parser.add_argument("--show", action="store_true", help="print what is pinned")
    arguments = parser.parse_args()

    sets = defaultdict(list)
    for path in sorted(arguments.data.glob("recall/*.json")):
        sets[path.stem.split("-")[0]] += json.loads(path.read_bytes())["messages"]
    print("| Chats | Messages | That pin something | Tokens pinned | Were all the user's |")
    print("|---|--:|--:|--:|--:|")
    for name, messages in sets.items():
        found = [pinned(each["role"], each["content"]) for each in messages]
        findings = [finding for each in found for finding in each]
        tokens = sum(estimate_text(each["content"]) for each in messages)
        shares = (
            sum(map(bool, found)) / len(messages),
            sum(estimate_text(finding.value) for finding in findings) / tokens,
            sum(bool(pinned("user", each["content"])) for each in messages) / len(messages),
        )
        print(f"| {name} | {len(messages):,} | {' | '.join(f'{share:.1%}' for share in shares)} |")
        for finding in findings if arguments.show else ():
            print(f"    {finding.kind} {finding.score}: {finding.value!r}")


if __name__ == "__main__":
    main()
