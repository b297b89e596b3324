"""The console in a real browser, on a user whose every text and id is HTML."""

import os

import pytest
from playwright.sync_api import expect

from tests.console.helpers import BUDGET, HTML, Customer, sign_in
from tests.standins.server import Provider
from tests.support.browsers import CHROMIUM, chromium
from tests.support.databases import fresh_database
from tests.support.processes import ADMIN_KEY, Installation

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def server(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("console")
    upstreams = {"openai_url": f"{provider.url}/v1", "anthropic_url": provider.url}
    keys = {"openai_key": "stand-in", "anthropic_key": "stand-in"}
    with fresh_database() as url, Installation(folder, url, **upstreams, **keys).serve() as server:
        yield server


@pytest.fixture(scope="module")
def tab(server):
    """One for many tests, since each new one starts a process. Gives the page and its faults."""
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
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
    page.unroute_all()
    title = page.title()
    # A console that lost its key would reload at its next request, and disturb the next test.
    page.goto(f"{server.url}/healthz")
    page.evaluate("localStorage.clear(); sessionStorage.clear()")
    assert (faults, title) == ([], "memsvc")


@pytest.fixture
def customer(server, user_name, page):
    """Has one session. The page is signed in and shows this user."""
    customer = Customer(server, f"<i>{user_name}|#1")
    call = {"type": "tool_use", "id": "t", "name": "look", "input": {"for": HTML}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": f"found {HTML}"}
    contents = [BUDGET, [call], [result], "Done.", *(f"Day {n} went well." for n in range(56))]
    turns = [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]
    customer.post(f"{customer.session_url}/messages", messages=turns)
    # The profile finds a statement in it, which would change the user in the middle of a test.
    server.wait_for_jobs(customer.name)
    sign_in(page, ADMIN_KEY)
    with page.expect_response(lambda reply: user_name.upper() in reply.url):
        page.get_by_role("searchbox").fill(user_name.upper())
    # The list may have had one row before, and a click is lost if its link is replaced meanwhile.
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=customer.name).click()
    expect(page.get_by_role("heading", name=customer.name)).to_be_visible()
    return customer
