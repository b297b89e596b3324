"""mem0's library behind the thinnest HTTP layer, without an LLM. Runs in mem0's environment."""

import os
from typing import Any

from fastapi import FastAPI
from mem0 import Memory

memory = Memory.from_config(
    {
        "embedder": {"provider": "huggingface", "config": {"model": os.environ["MODEL"]}},
        "vector_store": {
            "provider": "pgvector",
            "config": {
                "connection_string": os.environ["DATABASE_URL"],
                "embedding_model_dims": int(os.environ["DIMENSIONS"]),
            },
        },
    }
)
app = FastAPI()


@app.get("/health")
def health() -> None:
    pass


@app.post("/add")
def add(body: dict[str, Any]) -> None:
    for message in body["messages"]:
        turn = {"role": message["role"], "content": message["text"]}
        memory.add([turn], user_id=body["user"], metadata={"source": message["id"]}, infer=False)


@app.post("/search")
def search(body: dict[str, Any]) -> list[dict[str, str]]:
    found = memory.search(
        body["query"], filters={"user_id": body["user"]}, top_k=body["k"], threshold=0
    )
    return [{"id": hit["metadata"]["source"], "text": hit["memory"]} for hit in found["results"]]
