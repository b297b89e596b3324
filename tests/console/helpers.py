from urllib.parse import quote

from playwright.sync_api import expect

HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
SESSION = "<b>旅行 #1?&%"
BUDGET = f"My budget is $500. {HTML}"


class Customer:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.api = server.admin
        self.url = f"/v1/users/{quote(name, safe='')}"
        self.admin_url = self.url.replace("/v1/", "/v1/admin/")
        self.session_url = f"{self.url}/sessions/{quote(SESSION, safe='')}"

    def post(self, url, **body):
        return self.api.post(url, json=body).raise_for_status().json()

    def store(self, session, *messages, **batch):
        self.post(f"{self.url}/sessions/{session}/messages", messages=messages, **batch)

    def tell(self, session, text, **fields):
        """Returns once the text is in the profile."""
        self.store(session, {"role": "user", "content": text, **fields})
        self.server.wait_for_jobs(self.name)
        assert text in self.api.get(f"{self.url}/profile").text

    def export(self):
        return self.api.get(f"{self.url}/export").text


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def follow(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def agree(page, verb):
    press(page.get_by_role("dialog"), verb)


def shows_as_text(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
    assert page.locator("main :is(img, script), dialog :is(img, script)").count() == 0
