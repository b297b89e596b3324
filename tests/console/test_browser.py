"""The console in a real browser, on a user whose every text and id is HTML."""

import json
import os
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.browsers import CHROMIUM, chromium
from tests.support.processes import ADMIN_KEY, API_KEY

pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on PATH"
)
expect.set_options(timeout=60_000)

HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
SESSION = "<b>旅行 #1?&%"
BUDGET = f"My budget is $500. {HTML}"


@pytest.fixture(scope="module")
def tab(server):
    """One for all tests, since each new one starts a process. Gives the page and its faults."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(locale="en-US")
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        yield page, faults


@pytest.fixture
def page(tab, server):
    """Fails the test on a script's error, a breach of the policy or a request to elsewhere."""
    page, faults = tab
    faults.clear()
    page.goto(f"{server.url}/console")
    yield page
    page.evaluate("localStorage.clear(); sessionStorage.clear()")
    assert (faults, page.title()) == ([], "memsvc")


class Customer:
    def __init__(self, server, name):
        self.name = name
        self.api = server.admin
        self.url = f"/v1/users/{quote(name, safe='')}"
        self.session_url = f"{self.url}/sessions/{quote(SESSION, safe='')}"

    def post(self, url, **body):
        return self.api.post(url, json=body).raise_for_status().json()

    def export(self):
        return self.api.get(f"{self.url}/export").text


@pytest.fixture
def customer(server, user_name, page):
    """Has one session. The page is signed in and shows this user."""
    customer = Customer(server, f"<i>{user_name}|#1")
    call = {"type": "tool_use", "id": "t", "name": "look", "input": {"for": HTML}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": f"found {HTML}"}
    contents = [BUDGET, [call], [result], "Done.", *(f"Day {n} went well." for n in range(56))]
    turns = [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]
    customer.post(f"{customer.session_url}/messages", messages=turns)
    sign_in(page, ADMIN_KEY)
    page.get_by_role("searchbox").fill(user_name)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=customer.name).click()
    return customer


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def follow(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def shows_as_text(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
    assert page.locator("main :is(img, script), dialog :is(img, script)").count() == 0


def test_only_an_admin_key_opens_it_in_either_language(page):
    sign_in(page, API_KEY)
    expect(page.get_by_role("alert")).to_have_text("This is not an admin key.")
    sign_in(page, ADMIN_KEY)
    expect(page.get_by_role("heading", name="Users")).to_be_visible()
    press(page, "日本語")
    expect(page.get_by_role("heading", name="ユーザー")).to_be_visible()
    press(page, "サインアウト")
    expect(page.get_by_label("管理キー")).to_be_visible()
    assert ADMIN_KEY not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_sessions_are_read_and_searched_with_html_as_text(page, customer):
    follow(page, SESSION)
    shows_as_text(page, BUDGET)
    page.get_by_text("Tool result").click()
    shows_as_text(page, f"found {HTML}")
    follow(page, "Later")
    expect(page.locator(".message")).to_have_count(10)

    follow(page, customer.name, "Search")
    page.get_by_label("Query").fill("budget")
    press(page, "Search")
    hit = page.locator(".hit").first
    expect(hit).to_contain_text("Keywords in it or nearby")
    shows_as_text(page, BUDGET)
    score, *parts = (float(n.replace("−", "-")) for n in hit.locator(".amount").all_inner_texts())
    assert sum(parts) == pytest.approx(score, abs=0.1)
    hit.get_by_role("link").click()
    expect(page.locator(".marked")).to_contain_text(BUDGET)


def test_previews_change_nothing_and_past_contexts_are_shown(page, customer):
    before = customer.export()
    follow(page, SESSION, "Context preview")
    page.get_by_label("Next user message").fill("What was my budget?")
    page.get_by_label("Budget").fill("700")
    press(page, "Preview")
    expect(page.get_by_role("heading", name=re.compile(r"\d+ of 700 tokens"))).to_be_visible()
    expect(page.locator(".budget .part-summary")).to_be_visible()
    shows_as_text(page, "My budget is $500.")
    follow(page, "Tokens per turn")
    expect(page.get_by_text("has not asked for a context")).to_be_visible()
    assert customer.export() == before

    for budget in (16_000, 700):
        turn = [{"role": "user", "content": "And then?"}]
        customer.post(f"{customer.session_url}/context", messages=turn, budget_tokens=budget)
    page.reload()
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator(".turn").last).to_have_class("turn rewritten")
    follow(page, "Summaries")
    expect(page.locator(".summary").first).to_contain_text("$500")
    shows_as_text(page, BUDGET)


def test_facts_are_pinned_edited_and_erased(page, customer):
    follow(page, "Facts")
    press(page, "Pin a fact")
    page.get_by_label("Key").fill("<u>seat?")
    page.get_by_role("textbox", name="Value").fill(HTML)
    press(page, "Save")
    row = page.get_by_role("row").filter(has_text="<u>seat?")
    press(row, "Edit")
    page.get_by_role("textbox", name="Value").fill("窓側")
    press(page, "Save")
    press(row, "History")
    expect(page.locator("dialog .prose")).to_have_text(["窓側", HTML])
    press(page, "Close")
    press(row, "Erase")
    press(page.get_by_role("dialog"), "Erase")
    expect(page.get_by_role("dialog", name="Receipt")).to_contain_text("Facts2")
    assert "窓側" not in customer.export()


def test_retention_is_previewed_and_erasing_asks_first_and_gives_a_receipt(page, customer):
    old = {"role": "user", "content": "long ago", "created_at": "2001-01-01T00:00:00Z"}
    customer.post(f"{customer.url}/sessions/old/messages", messages=[old])
    retention = customer.url.replace("/v1/", "/v1/admin/") + "/retention"
    customer.api.put(retention, json={"message_days": 30}).raise_for_status()
    follow(page, "Retention")
    press(page, "Preview the next run")
    expect(page.locator(".figures").last).to_contain_text("Messages1")
    customer.api.put(retention, json={"message_days": None}).raise_for_status()
    assert "long ago" in customer.export()

    page.go_back()
    follow(page, "Forget")
    page.get_by_label("Messages that hold this phrase").fill("onerror")
    press(page, "Find")
    page.get_by_role("checkbox", name="My budget").uncheck()
    press(page, "Erase the ticked messages")
    press(page, "Erase")
    press(page, "Close")
    assert ("found <img" in customer.export(), "My budget" in customer.export()) == (False, True)

    press(page, "Erase user")
    page.get_by_label("to confirm").fill("someone else")
    press(page, "Erase")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was erased")
    assert customer.export()
    page.get_by_label("to confirm").fill(customer.name)
    press(page, "Erase")
    with page.expect_download() as download:
        press(page, "Download")
    receipt = json.loads(download.value.path().read_bytes())
    assert (receipt["kind"], receipt["counts"]["users"], customer.export()) == ("user", 1, "")
    press(page, "Close")
    follow(page, "Receipts")
    expect(page.get_by_role("button", name=receipt["id"])).to_be_visible()
