"""A tab of real Chromium that notes every error, and every request to another host."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from harness.server import PATIENCE_SECONDS

CHROMIUM = shutil.which("chromium")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SETTLE = """async (patience) => {
    const find = (selector) => document.querySelector(selector);
    const deadline = Date.now() + patience;
    for (let nQuiet = 0; nQuiet < 3; ) {
        if (Date.now() > deadline) throw new Error("the page never settled");
        await new Promise(requestAnimationFrame);
        nQuiet = find("dialog[open]") || (find("h1") && !find("[aria-busy]")) ? nQuiet + 1 : 0;
    }
}"""
CARRY = """([name, text]) => {
    const files = new DataTransfer();
    files.items.add(new File([text], name));
    return files;
}"""

# Once a page has settled, what it lacks is not coming. Only jobs need the server's patience.
WAIT_SECONDS = 60

expect.set_options(timeout=1000 * WAIT_SECONDS)


@contextmanager
def open_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


class Tab:
    def __init__(self, browser, url, **options):
        self.url, self.faults = url, []
        self.page = page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | options)
        page.set_default_timeout(1000 * WAIT_SECONDS)
        page.on("console", lambda line: line.type in ("error", "warning") and self.faults.append(line.text))
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("dialog", lambda dialog: (self.faults.append(f"ran {dialog.type}()"), dialog.dismiss()))
        page.on("request", self._note_if_outside)

    def _note_if_outside(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.url}/"):
            self.faults.append(f"asked for {request.url}")

    def open(self, path=""):
        address = f"{self.url}/#/{path}"
        self.page.reload() if self.page.url == address else self.page.goto(address)
        self.settle()

    def sign_in(self, key):
        self.open()
        self.field("API key").fill(key)
        self.click("Sign in")

    def open_model(self, reference, view=""):
        self.open(f"models/{reference.replace('@', '/')}/{view}".removesuffix("/"))

    def settle(self):
        """Wait until nothing is loading, and the charts have had a frame to draw in."""
        self.page.evaluate(SETTLE, 1000 * PATIENCE_SECONDS)

    def click(self, name, within=None):
        scope = within or self.page
        roles = [scope.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
        roles[0].or_(roles[1]).first.click()
        self.settle()

    def agree(self, verb):
        self.click(verb, self.page.get_by_role("dialog"))

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def choose(self, label, option):
        self.field(label).select_option(label=option)
        self.settle()

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def upload(self, name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        self.page.locator("input[type=file]").set_input_files(file)
        self.settle()

    def drop(self, name, text):
        files = self.page.evaluate_handle(CARRY, [name, text])
        self.page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})
        self.settle()

    def wait_for_job(self, status="succeeded"):
        ended = self.page.locator(".badge", has_text=re.compile("succeeded|failed|cancelled"))
        assert ended.inner_text(timeout=1000 * PATIENCE_SECONDS) == status

    def download(self, name):
        with self.page.expect_download() as started:
            self.click(name)
        return started.value

    def refusal(self, status):
        """The message on show. Chromium logs each refused request as an error, and this one was meant."""
        message = self.page.get_by_role("alert").inner_text()
        self.faults.remove(next(fault for fault in self.faults if f"status of {status}" in fault))
        return message
