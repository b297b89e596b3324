"""A tokenizer file that loads quickly, and the table of word pieces."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from memsvc.embeddings.model_folder import PIECES_FILE, TOKENIZER_FILE
from memsvc.embeddings.onnx_export.quantising import round_to_int8

_PIECE_DIMENSIONS = 128


def save_vocabulary(model: Any, folder: Path) -> None:
    _save_tokenizer(model.tokenizer, model.max_seq_length, folder / TOKENIZER_FILE)
    table = model.transformers_model.get_input_embeddings().weight.detach().numpy()
    np.save(folder / PIECES_FILE, round_to_int8(table[:, :_PIECE_DIMENSIONS], axis=1)[0])


def _save_tokenizer(source: Any, max_tokens: int, path: Path) -> None:
    """Save a transformers tokenizer for the `tokenizers` library alone."""
    tokenizer = Tokenizer.from_str(source.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens, direction=source.truncation_side)
    document = json.loads(tokenizer.to_str())
    model = document["model"]
    if model["type"] == "BPE" and not (
        model["continuing_subword_prefix"] or model["end_of_word_suffix"] or model["byte_fallback"]
    ):
        model["merges"] = reachable_merges(model["merges"])
    path.write_text(json.dumps(document, ensure_ascii=False, separators=(",", ":")), "utf-8")


def reachable_merges(merges: list[list[str]]) -> list[list[str]]:
    """Leave out the merges that can never apply, often more than half of them.

    Converted vocabularies list every way to split each token. But wherever a token forms, its
    characters merge in the same order as they do alone, so only one of those ways is ever taken.
    """
    ranks = {(left, right): rank for rank, (left, right) in enumerate(merges)}

    def last_merge(token: str) -> list[str]:
        parts = list(token)
        while len(parts) > 2:
            pairs = pairwise(parts)
            rank, at = min((ranks.get(pair, len(merges)), at) for at, pair in enumerate(pairs))
            if rank == len(merges):
                break
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return parts

    taken = {token: last_merge(token) for token in {left + right for left, right in merges}}
    return [merge for merge in merges if taken["".join(merge)] == merge]
