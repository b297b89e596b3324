"""Assembles contexts from the store."""

from memsvc.conversations.service import Conversations
from memsvc.recall.service import Recall
from memsvc.store.database import Database
from memsvc.summaries.service import Summaries


class Contexts:
    def __init__(
        self, database: Database, conversations: Conversations, recall: Recall, summaries: Summaries
    ) -> None:
        self._database = database
        self._conversations = conversations
        self._recall = recall
        self._summaries = summaries
