import os

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from sqlalchemy import select

from memsvc.api.dependencies import MemoryDep
from memsvc.api.routing import new_router

router = new_router("monitoring")
open_router = APIRouter(tags=["monitoring"])


@open_router.get("/healthz", openapi_extra={"security": []})
async def health() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok"}


@open_router.get("/readyz", openapi_extra={"security": []})
def readiness(memory: MemoryDep) -> dict[str, str]:
    """The model is loaded and the database answers. Otherwise 503."""
    with memory.database.backend.snapshot() as connection:
        connection.execute(select(1))
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(memory: MemoryDep) -> Response:
    """Prometheus metrics of the whole service, for any admin key."""
    memory.update_metrics()
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
