"""The plain stack: sentence-transformers, and one Chroma collection filtered by user."""

import os
from typing import Any

import chromadb
from fastapi import FastAPI
from sentence_transformers import SentenceTransformer

model = SentenceTransformer(os.environ["MODEL"])
client = chromadb.PersistentClient("plain", chromadb.Settings(anonymized_telemetry=False))
collection = client.get_or_create_collection(
    "messages", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
)
app = FastAPI()


@app.get("/health")
def health() -> None:
    pass


@app.post("/add")
def add(body: dict[str, Any]) -> None:
    texts = [message["text"] for message in body["messages"]]
    collection.add(
        ids=[f"{body['user']}/{message['id']}" for message in body["messages"]],
        embeddings=model.encode(texts),
        documents=texts,
        metadatas=[{"user": body["user"]}] * len(texts),
    )


@app.post("/search")
def search(body: dict[str, Any]) -> list[dict[str, str]]:
    found: Any = collection.query(
        model.encode([body["query"]]), n_results=body["k"], where={"user": body["user"]}
    )
    hits = zip(found["ids"][0], found["documents"][0], strict=True)
    return [{"id": key.partition("/")[2], "text": text} for key, text in hits]
