import os
import re
import subprocess
from pathlib import Path

import pytest

from memsvc.settings import Settings
from tests.support.processes import API_KEY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_example_recalls_the_allergy_and_the_move(server, user_name):
    def run(script):
        environment = os.environ | {"KEY": API_KEY, "URL": f"{server.url}/v1/users/{user_name}"}
        return subprocess.check_output(["bash", "-ec", script], env=environment, text=True)

    (script,) = re.findall(r"```bash\nURL=\S+\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    storing, _, asking = script.rpartition("\n\n")
    run(storing)
    # A context waits a second for new messages, which a busy machine may overrun.
    server.wait_for_jobs(user_name)
    request = run(asking).partition('"request"')[2].partition('"parts"')[0]
    assert re.findall("peanuts|Osaka|Sapporo", request) == ["peanuts", "Osaka", "Sapporo"]


def test_the_settings_page_lists_exactly_the_settings():
    listed = re.findall(r"`MEMSVC_(\w+)`", (ROOT / "docs/settings.md").read_text())
    assert {name.lower() for name in listed} == Settings.model_fields.keys()


def test_the_operations_page_lists_exactly_the_metrics(admin):
    served = re.findall(r"^# TYPE (memsvc_\w+)", admin.get("/metrics").text, re.MULTILINE)
    listed = re.findall(r"`(memsvc_\w+)`", (ROOT / "docs/operations.md").read_text())
    assert set(listed) == {name for name in served if not name.endswith("_created")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
