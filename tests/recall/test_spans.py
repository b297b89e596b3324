from hypothesis import given
from hypothesis import strategies as st

from memsvc.recall.chunking import MAX_BYTES, split

PIECES = st.sampled_from(
    ["word ", "x" * 300, ". ", "\n\n", "日本語の文。", "😀" * 90, " " * 700, "```"]
)


@given(st.lists(PIECES, max_size=40).map("".join) | st.text(), st.booleans())
def test_spans_are_short_and_lose_only_white_space(text, code_apart):
    spans = split(text, code_apart=code_apart)
    pieces = [text[start:stop] for start, stop in spans]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece.encode()) <= MAX_BYTES for piece in pieces)
    assert spans == sorted(spans)


def test_cuts_fall_between_sentences_in_english_and_japanese():
    for sentence in ("The parcel left the depot on time. ", "荷物は予定どおりに発送されました。"):
        text = sentence * 100
        assert all(text[stop - 1] in ".。" for _, stop in split(text))


def test_a_cut_does_not_go_through_an_identifier():
    for padding in range(MAX_BYTES // 3 - 5, MAX_BYTES // 3 + 1):
        text = "あ" * padding + "ZX-90417" + "い" * 50
        assert any("ZX-90417" in text[start:stop] for start, stop in split(text))


def test_long_code_is_cut_apart_from_the_words_around_it():
    code = "```python\n" + "total += price * count\n" * 38 + "```"
    parts = ["The deadline is March 15. Run ```make```:", code, "Why is it slow?"]
    text = "\n".join(parts)
    assert [text[start:stop] for start, stop in split(text, code_apart=True)] == parts
