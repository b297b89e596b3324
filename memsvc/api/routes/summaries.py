from memsvc.api.dependencies import MemoryDep, SessionId, UserDep
from memsvc.api.routing import new_router
from memsvc.summaries.service import SummaryList

router = new_router("summaries")


@router.get("/v1/users/{user}/sessions/{session}/summaries")
def list_summaries(memory: MemoryDep, user: UserDep, session: SessionId) -> SummaryList:
    return memory.summaries.list(user, session)


@router.post("/v1/users/{user}/sessions/{session}/summaries")
def summarise_session(memory: MemoryDep, user: UserDep, session: SessionId) -> SummaryList:
    """Summarise all but the last few messages now. With a summary model, this waits for it."""
    return memory.summaries.summarise(user, session)
