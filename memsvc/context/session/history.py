"""The messages that a context can draw on, and where the conversation stands."""

from dataclasses import dataclass, field
from datetime import datetime

from memsvc.llm.messages import Call, Compaction, Json, Message, Opaque, Result, Text, Thinking
from memsvc.llm.reading import is_paused, read_message

_SILENT = (Thinking, Compaction)


@dataclass(slots=True)
class Entry:
    """A message of the session: some columns of its row, and the same parsed."""

    id: int
    seq: int
    public_id: str
    created_at: datetime
    context_id: str | None
    usage: Json | None
    format: str
    tokens: int
    body: Json
    message: Message = field(init=False)
    role: str = field(init=False)

    def __post_init__(self) -> None:
        self.message = message = read_message(self.format, self.body)
        self.role, message.known_tokens = message.role, self.tokens

    @property
    def has_content(self) -> bool:
        return self.role != "system" and any(
            block.text.strip() if isinstance(block, Text) else not isinstance(block, _SILENT)
            for block in self.message.blocks
        )

    @property
    def starts_turn(self) -> bool:
        blocks = self.message.blocks
        return self.role == "user" and self.has_content and Result not in map(type, blocks)


def read_report(usage: Json | None, body: Json) -> tuple[Json | None, list[Json]]:
    """The usage and the server's edits, which a whole response object carries in itself."""
    if usage is None and isinstance(body.get("usage"), dict):
        usage = body["usage"]
    management = body.get("context_management")
    edits = management.get("applied_edits") if isinstance(management, dict) else None
    listed = edits if isinstance(edits, list) else []
    return usage, [edit for edit in listed if isinstance(edit, dict)]


@dataclass
class History:
    entries: list[Entry]
    """In order: what the last context held, and all that followed."""
    prompts: list[str]
    """The texts of the system messages that open the session."""
    unloaded: tuple[int, int]
    """How many messages and tokens lay too far back to fit, and were not loaded."""
    unloaded_seq: int
    """The last of those."""
    requested_seq: int = 0
    """How far the app has asked for a summary."""
    expired_seq: int | None = None
    """Thinking and compaction after this seq may repeat something that has expired."""
    discarded: list[Entry] = field(default_factory=list)
    """Left out of `entries`: replies that must not be used, and the turns that were refused."""

    def __post_init__(self) -> None:
        if any(entry.message.discarded for entry in self.entries):
            self.discarded = _find_discarded(self.entries)
            seqs = {entry.seq for entry in self.discarded}
            self.entries = [entry for entry in self.entries if entry.seq not in seqs]
        entries = self.entries
        self.last_seq = entries[-1].seq if entries else 0
        self.last = last = next((each for each in reversed(entries) if each.has_content), None)
        # The message that began the newest turn.
        self.task = task = next((each for each in reversed(entries) if each.starts_turn), None)
        # The user's newest words: the task, unless more came with a tool result.
        from_user = (each for each in reversed(entries) if each.role == "user")
        self.newest = next((each for each in from_user if each.has_content), None)
        self.answered = last is not None and _is_answer(last.message)
        # Whether the model is between the user's turn and its final answer.
        self.in_loop = last is not None and last is not task and not self.answered
        # Where the turn under way began.
        self.turn_seq = self.last_seq if self.answered else task.seq if task else 0
        self.block_types = {type(block) for each in entries for block in each.message.blocks}

    @property
    def compactions(self) -> list[Entry]:
        entries = self.entries if Compaction in self.block_types else ()
        return [entry for entry in entries if Compaction in map(type, entry.message.blocks)]

    def find(self, seq: int) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.seq == seq), None)

    def may_repeat_expired(self, entry: Entry) -> bool:
        return self.expired_seq is not None and entry.seq > self.expired_seq

    def mark_program_results(self, format: str) -> None:
        """Results of calls that a program made cost no tokens, and must reach it whole."""
        call_ids: set[str] = set()
        for entry in self.entries if Opaque in self.block_types else ():
            blocks = entry.message.blocks if entry.message.format == format else ()
            call_ids.update(each.id for each in blocks if type(each) is Call and each.program_id)
            for each in blocks:
                if type(each) is Result and each.call_id in call_ids:
                    each.for_program, entry.message.known_tokens = True, None
            entry.tokens = entry.message.tokens


def _is_answer(message: Message) -> bool:
    is_reply = message.role == "assistant" and not is_paused(message)
    return is_reply and Call not in map(type, message.blocks)


def _find_discarded(entries: list[Entry]) -> list[Entry]:
    """Anthropic refuses again for as long as a refused turn is sent, unless that is a retry."""
    found: list[Entry] = []
    turn: list[Entry] = []
    refused = False
    for entry in entries:
        if entry.message.discarded:
            found.append(entry)
            refused = entry.message.discarded == "refusal"
        elif entry.role == "assistant":
            turn, refused = [], False
        elif entry.role != "system":
            if refused:
                found += turn
                turn, refused = [], False
            turn.append(entry)
    return found
