import re
from pathlib import Path
from typing import get_args

from fastapi.testclient import TestClient

from memsvc import console
from memsvc.context.models import EditType, TokenCounts
from memsvc.erasure.receipts import Counts, ErasureKind
from memsvc.recall.ranking.signals import WEIGHTS
from memsvc.summaries.rows import Trigger

STATIC = Path(console.__file__).parent / "static"


def source(pattern):
    return "".join(path.read_text(encoding="utf-8") for path in STATIC.rglob(pattern))


def test_the_page_needs_no_key_and_may_load_only_its_own_files(client):
    stranger = TestClient(client.app)
    page = stranger.get("/console/")
    assert (page.status_code, page.url.path) == (200, "/console")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert stranger.get("/console/main.js").headers["content-type"].startswith("text/javascript")
    assert stranger.get("/console/%2e%2e/routes.py").status_code == 404


def test_every_text_has_a_translation_with_the_same_blanks():
    used = set(re.findall(r'\bt\(\s*"([^"]+)"', source("*.js")))
    entries = re.findall(r'^  (?:"([^"]+)"|(\w+)):\s+"([^"]+)"', source("japanese.js"), re.M)
    japanese = {quoted or bare: text for quoted, bare, text in entries}
    assert japanese.keys() == used
    for english, text in japanese.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", text))


def test_every_name_that_the_api_gives_has_a_label():
    labelled = set(re.findall(r"^  (\w+): t\(", source("labels.js"), re.M))
    names = {*WEIGHTS, *Counts.model_fields, *TokenCounts.model_fields} - {"total"}
    names.update(*map(get_args, (EditType, ErasureKind, Trigger)))
    assert names - labelled == set()
