import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsvc.erasure.phrases.matching import Phrase
from memsvc.erasure.phrases.prefilter import Prefilter


def found(phrase, text):
    """What matches. The prefilter must let it through."""
    phrase = Phrase(phrase)
    spans = phrase.spans(text)
    document = json.dumps({"content": text}, ensure_ascii=False).encode()
    assert bool(phrase.find(text)) == bool(spans)
    for stored, is_json in ((document, True), (text.encode(), False)):
        assert not spans or 1 in Prefilter(phrase).candidates(b"\0" + stored, 2, is_json=is_json)
    return [text[start:stop] for start, stop in spans]


@pytest.mark.parametrize(
    ("phrase", "before", "written", "after"),
    [
        ("山田花子", "担当は", "山田　花子", "様です"),
        ("山田 花子", "担当", "山田花子", "様"),
        ("山田花子", "", "山田\n花子", ""),
        ("林誠", "私は", "林 誠", "です"),
        ("ジョンスミス", "", "ｼﾞｮﾝ･ｽﾐｽ", "さん"),
        ("葛城", "", "葛\U000e0100城", "市"),
        ("09012345678", "call ", "090 1234 5678", "."),
        ("09012345678", "番号は", "０９０ー１２３４ー５６７８", "です"),
        ("090-1234-5678", "tel:", "09012345678", ""),
        ("5551234567", "(", "555) 123-4567", ""),
        ("1200", "$", "1,200", " a month"),
        ("김민수", "저는 ", "김 민수", "입니다"),
        ("김민수", "", "\u1100\u1175\u11b7민수", ""),
        ("A-10293", "order ", "ａ１０２９３", ""),
        ("John Smith", "", "john.smith", "@example.com"),
        ("johnsmith", "Dear ", "JOHN  SMITH", ","),
        ("strasse", "Die ", "Straße", " dort"),
        ("jose", "😀 ", "Jose\u0301", "!"),
        ("secret", "", "sec\u200bret", ""),
        ("C:\\new", "in ", "c:\\NEW", "\\folder"),
        ("new york", "c:\\", "new\nyork", ""),
        ('say "no"', "", 'say "no"', ""),
        ("c++", "I like ", "C++", ", not C"),
        (".net", "the internet and ASP.", "NET", ""),
        ("---", "a - b ", "---", ""),
        ("Ann", "Planning with ", "ANN", "'s mother"),
        ("Ann", "担当は", "Ａｎｎ", "さんです"),
        ("Ann", "user_", "ann", "1987"),
        ("Ann", "Mary", "Ann", "Smith"),
        ("Smith", "j", "smith", "@example.com"),
        ("cat", "two ", "cat", "s"),
        ("diabet", "pre", "diabet", "ic"),
        ("Иван", "с ", "Иван", "ом"),
        ("สมชาย", "ผมชื่อ", "สมชาย", "ครับ"),
        ("京都", "東", "京都", "に住む"),
        ("5678", "0901234", "5678", ""),
        ("new", "c:\\", "new", ""),
        ("kg", "5", "㎏", "です"),
        ("かぎ", "家の", "かき\u200b\u3099", "です"),
    ],
)
def test_a_phrase_is_found_as_people_write_it(phrase, before, written, after):
    assert found(phrase, before + written + after) == [written]


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("anna", "Give Ann a book"),
        ("cat", "a magic attic"),
        ("Ann", "Planning the annual trip with Anna and Joann"),
        ("Erica", "AMERICA"),
        ("rene", "Irène"),
        ("ｶ", "ｶﾞ"),
        ("a b", "a cab"),
        ("therapist", "breathe rapistry"),
        ("京都", "東京 都内"),
        ("山田花子", "山田。花子"),
        ("민수", "국민 수준"),
        ("김민수", "튀김 민수"),
        ("ビル", "ビール"),
        ("かき", "かぎ"),
        ("かき", "かき\u200b\u3099"),
        ("1234", "12 34"),
        ("3.14", "3/14"),
        ("act", "It is [redacted]."),
    ],
)
def test_other_words_are_not_found(phrase, text):
    assert found(phrase, text) == []


@settings(max_examples=150)
@given(*[st.text('anｎß1１ー-\\u\n\0\x01 山ｶﾞが김\u1100\u1175\u0301\u200b㈱"', max_size=6)] * 3)
def test_the_prefilter_misses_no_match(before, phrase, after):
    if Phrase(phrase).letters:
        found(phrase, before + phrase + after)
        found(phrase, before + unicodedata.normalize("NFKD", phrase).upper() + after)
