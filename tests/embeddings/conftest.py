import shutil
import string
import warnings

import pytest

from memsvc.conversations.batches import Batch
from memsvc.embeddings import model_folder
from memsvc.embeddings.models import Encoder
from memsvc.embeddings.stored import load_vectors


@pytest.fixture
def say(memory, user):
    """Stores user turns."""

    def store(*texts, user=user, session="chat"):
        batch = Batch(messages=[{"role": "user", "content": text} for text in texts])
        return [position.id for position in memory.conversations.add(user, session, batch).messages]

    return store


@pytest.fixture
def stored(memory, user):
    """A user's vectors from the current encoder, by chunk id."""

    def load(memory=memory, user=user):
        with memory.database.reading(user) as scope:
            batch = load_vectors(scope, memory.embeddings.encoder.id, 0, 1_000)
        by_chunk = dict(zip(batch.ids.tolist(), batch.matrix.astype("float32"), strict=True))
        return {chunk: by_chunk[chunk] for chunk in sorted(by_chunk)}

    return load


def export_here(folder, kind, name, device):
    """Without the child, which would import torch once more."""
    from memsvc.embeddings.onnx_export.exporter import export

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with warnings.catch_warnings(action="ignore"):
        export(kind, name, device, folder)


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(model_folder, "_export", export_here)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of an untrained one-layer BERT that reads letters."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    folder = tmp_path_factory.mktemp("bert")
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    vocabulary = {word: number for number, word in enumerate(words)}
    BertTokenizer(vocab=vocabulary, model_max_length=64).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=1,
        initializer_range=0.1,
    )
    BertForSequenceClassification(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_model(tiny_bert, tmp_path_factory):
    """Settings for a second embedding model: 32 dimensions, with prompts of its own."""
    from sentence_transformers import SentenceTransformer

    folder = tmp_path_factory.mktemp("tiny")
    prompts = {"query": "find ", "document": "keep "}
    SentenceTransformer(str(tiny_bert), prompts=prompts).save(
        str(folder / "model"), create_model_card=False
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_folder, "_export", export_here)
        Encoder(str(folder / "model"), folder / "exports", "cpu").encode(["export"])
    return {"embedding_model": str(folder / "model"), "model_dir": folder / "exports"}
