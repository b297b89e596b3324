from typing import Annotated

from fastapi import Body

from memsvc.api.dependencies import MemoryDep, UserDep
from memsvc.api.routing import new_router
from memsvc.recall.models import SearchReply, SearchRequest

router = new_router("recall")

_EXAMPLE = {"query": "What is my order number?", "k": 5}


@router.post("/v1/users/{user}/search")
def search(
    memory: MemoryDep, user: UserDep, request: Annotated[SearchRequest, Body(examples=[_EXAMPLE])]
) -> SearchReply:
    """The user's messages that best match the query, from all sessions, best first."""
    return memory.recall.search(user, request)
