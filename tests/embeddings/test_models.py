import ctypes
import itertools
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import Tokenizer, models

from memsvc.embeddings import model_folder
from memsvc.embeddings.models import Encoder, Reranker
from memsvc.embeddings.runtimes import load_source
from memsvc.errors import Unavailable

TEXTS = [
    "My daughter is allergic to peanuts.",
    "娘はピーナッツのアレルギーがあります。",
    "注文番号 ＡＢ－１２３４ の配送はいつになりますか？",
    "We drove up the coast for three days, and slept in the van. " * 15,
    "",
]


@pytest.fixture
def encoder(memory):
    return memory.embeddings.encoder


def test_the_default_model_runs_in_int8_and_agrees_with_float32(encoder):
    expected = load_source("encoder", encoder.name, "cpu").encode(TEXTS)
    assert encoder.manifest.runtime == "onnx-int8"
    assert (encoder.encode(TEXTS) * expected).sum(axis=1).min() > 0.99


def test_a_vector_depends_on_its_text_alone(encoder):
    together = encoder.encode(TEXTS)
    for text, row in zip(TEXTS, together, strict=True):
        assert np.array_equal(encoder.encode([text])[0], row)
        assert encoder.encode_query(text) @ row > 0.9999


def test_a_query_does_not_queue_behind_documents(encoder, monkeypatch):
    tokenizer, stuck, release = encoder.runtime.tokenizer, threading.Event(), threading.Event()

    def encode(text, pair):
        if text == "bulk":
            stuck.set()
            release.wait(60)
        return tokenizer.encode(text, pair)

    monkeypatch.setattr(encoder.runtime, "tokenizer", SimpleNamespace(encode=encode))
    with ThreadPoolExecutor() as pool:
        bulk = pool.submit(encoder.encode, ["bulk"] * 16)
        stuck.wait()
        encoder.encode_query("urgent")
        assert not bulk.done()
        release.set()


def test_a_later_start_needs_neither_torch_nor_the_hub(installation, encoder):
    encoder.encode(["exported"])
    script = """
import sys
from memsvc.memory import Memory
from memsvc.settings import Settings
Memory(Settings()).embeddings.warm()
print(*{"torch", "transformers", "huggingface_hub", "chromadb"} & sys.modules.keys())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=installation.environment(), capture_output=True
    )
    assert (done.returncode, done.stdout.strip()) == (0, b"")


def test_those_who_start_together_export_once(tmp_path, monkeypatch):
    exports = []

    def export(folder, *_):
        exports.append(folder)
        time.sleep(0.1)
        folder.mkdir()

    monkeypatch.setattr(model_folder, "_export", export)

    def read(_):
        return model_folder.read_export(tmp_path, "encoder", "a/b", "cpu", os.listdir)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(read, "123")) == [[], [], []]
    assert len(exports) == 1


@pytest.mark.parametrize(
    "file", ["manifest.json", "model.onnx", "weights.bin", "tokenizer.json", "pieces.npy"]
)
def test_a_truncated_export_is_made_again(tiny_model, tmp_path, monkeypatch, file):
    [sound] = filter(Path.is_dir, tiny_model["model_dir"].iterdir())
    damaged = shutil.copytree(sound, tmp_path / sound.name) / file
    os.truncate(damaged, damaged.stat().st_size // 2)

    def export(folder, *_):
        shutil.copytree(sound, folder, dirs_exist_ok=True)

    monkeypatch.setattr(model_folder, "_export", export)
    encoder = Encoder(tiny_model["embedding_model"], tmp_path, "cpu")
    assert encoder.encode(["cats"]).shape == (1, 32)
    assert len(encoder.piece_vectors[encoder.pieces("cats")]) == 4
    assert damaged.read_bytes() == (sound / file).read_bytes()


def test_a_models_own_prompts_are_used(tiny_model):
    name = tiny_model["embedding_model"]
    encoder = Encoder(name, tiny_model["model_dir"], "cpu")
    source = load_source("encoder", name, "cpu")
    assert encoder.manifest.runtime.startswith("onnx")
    assert not encoder.symmetric
    query = source.encode_query("cats", normalize_embeddings=True)
    document = source.encode_document("cats", normalize_embeddings=True)
    assert encoder.encode_query("cats") @ query > max(0.999, query @ document)
    assert encoder.encode(["cats"])[0] @ document > max(0.999, query @ document)


def test_a_model_that_will_not_export_runs_through_sentence_transformers(
    tiny_bert, tmp_path, in_process
):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = Tokenizer.from_file(str(tiny_bert / "tokenizer.json"))
    source = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)])
    source.save(str(tmp_path / "static"), create_model_card=False)

    encoder = Encoder(str(tmp_path / "static"), tmp_path / "exports", "cpu")
    assert encoder.manifest.runtime == "sentence-transformers"
    expected = source.encode(["cats", "dogs"], normalize_embeddings=True)
    assert np.allclose(encoder.encode(["cats", "dogs"]), expected, atol=1e-5)


def test_another_device_runs_the_same_model_under_the_same_id(tiny_model, tmp_path):
    name = tiny_model["embedding_model"]
    exported = Encoder(name, tiny_model["model_dir"], "cpu")
    identity = exported.id
    from memsvc.embeddings.onnx_export.exporter import export

    # Any device but "cpu" takes a GPU's path, and this one exists everywhere.
    manifest = export("encoder", name, "cpu:0", tmp_path)
    assert (manifest.runtime, manifest.fingerprint) == ("sentence-transformers", identity)


def test_an_exported_reranker_gives_its_models_scores(tiny_bert, tmp_path, in_process):
    reranker = Reranker(str(tiny_bert), tmp_path, "cpu")
    texts = ["a cat", "the zebra was lazy", "x " * 200]
    expected = load_source("reranker", str(tiny_bert), "cpu").predict([("pet", t) for t in texts])
    assert reranker.manifest.runtime == "onnx-int8"
    assert np.abs(reranker.score("pet", texts) - expected).max() < np.ptp(expected) / 4


def test_a_failed_export_leaves_nothing_that_a_later_start_would_trust(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(Unavailable, match="some/model"):
        Encoder("some/model", tmp_path, "cpu").encode(["hello"])
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_missing_reranker_fails_only_its_own_requests_and_is_not_tried_each_time(
    memory, client, say, settle, tmp_path, monkeypatch
):
    tries = []

    def fail(*_):
        tries.append(1)
        raise Unavailable("No network.", 30)

    say("My cat is called Tama.")
    settle()
    monkeypatch.setattr(model_folder, "_export", fail)
    monkeypatch.setattr(memory.embeddings, "reranker", Reranker("a/b", tmp_path, "cpu"))
    assert client.post("/v1/users/aiko/search", json={"query": "cat"}).json()["results"]
    assert not tries
    for _ in range(3):
        with pytest.raises(Unavailable):
            memory.embeddings.reranker.score("cat", ["Tama"])
    assert len(tries) == 1


@pytest.mark.parametrize("seed", range(10))
def test_leaving_out_unreachable_merges_changes_no_tokens(seed):
    from memsvc.embeddings.onnx_export.vocabulary import reachable_merges

    rng = random.Random(seed)
    words = dict.fromkeys("abc")
    while len(words) < 60:
        word = "".join(rng.choices(list(words), k=2))
        words.update(dict.fromkeys([word] if len(word) < 7 else []))
    merges = [
        [word[:at], word[at:]]
        for word in words
        for at in range(1, len(word))
        if word[:at] in words and word[at:] in words
    ]
    kept = reachable_merges(merges)
    assert len(kept) < len(merges)
    vocabulary = {word: number for number, word in enumerate(words)}
    full, pruned = (Tokenizer(models.BPE(vocabulary, [*map(tuple, m)])) for m in (merges, kept))
    for _ in range(200):
        text = "".join(rng.choices("abc", k=rng.randint(1, 30)))
        assert pruned.encode(text).ids == full.encode(text).ids


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def test_the_tokenizer_keeps_no_words(memory):
    heap = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc")
    heap.restype = HeapUse
    encoder = memory.embeddings.encoder
    encoder.pieces("warm up")

    def read_new_words():
        before = heap().used
        for word in itertools.product("あかさたなはまや", repeat=4):
            encoder.pieces("".join(word) * 8)
        return heap().used - before

    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(read_new_words).result() < 1_000_000
