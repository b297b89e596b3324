"""The services, wired together. The API, the gateway, MCP and the CLI all work through this."""

from memsvc.access.keys import Keys
from memsvc.access.policies import Policies
from memsvc.context.service import Contexts
from memsvc.context.window.counting import counting_jobs
from memsvc.conversations.listing import Listing
from memsvc.conversations.service import Conversations
from memsvc.conversations.users import Users
from memsvc.embeddings.service import Embeddings
from memsvc.erasure.service import Erasures
from memsvc.facts.service import Facts
from memsvc.profile.service import Profiles
from memsvc.recall.service import Recall
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.summaries.service import Summaries


class Memory:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = database = Database(settings)
        self.keys = Keys(database, settings)
        self.policies = Policies(database)
        self.embeddings = Embeddings(database, settings)
        self.recall = Recall(database, self.embeddings, settings)
        self.summaries = Summaries(database, settings)
        self.erasures = Erasures(database, self.recall, self.embeddings)
        self.profiles = Profiles(database, self.embeddings.encoder, self.erasures)
        self.facts = Facts(database)
        self.conversations = Conversations(database)
        self.users = Users(database)
        self.listing = Listing(database)
        self.contexts = Contexts(
            database, self.conversations, self.recall, self.profiles, self.summaries
        )
        self.jobs = [
            *self.embeddings.jobs,
            *self.profiles.jobs,
            *self.summaries.jobs,
            *self.erasures.jobs,
            *counting_jobs(database, settings),
        ]

    def warm(self) -> None:
        """Load the encoder and the classifiers now, so that no request has to."""
        self.embeddings.warm()
        self.profiles.classifiers()

    def update_metrics(self) -> None:
        for service in (self.embeddings, self.summaries, self.erasures):
            service.update_metrics()

    def close(self) -> None:
        self.erasures.scrubber.close()
        self.embeddings.close()
        self.database.close()
