"""Headless Chromium. Each look at the page is one script, since the page changes between calls."""

import re
import shutil

import pytest
from harness import PATIENCE_S, wait_for
from selenium.webdriver import ActionChains, Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.select import Select


class Page:
    def __init__(self, width=1400, height=1100):
        options = ChromeOptions()
        for argument in (
            "--headless=new",
            "--no-sandbox",  # It cannot have one as root, or in a container.
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--window-size={width},{height}",
        ):
            options.add_argument(argument)
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        self.driver = Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.driver.set_script_timeout(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, url):
        self.driver.get(url)

    def leave(self):
        """Returns the console's complaints, less those about refused requests."""
        self.driver.get("about:blank")
        return [each for each in self.driver.get_log("browser") if each["source"] != "network"]

    def _each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.driver.execute_script(script, selector)

    def count(self, selector):
        return len(self._each(selector, "0"))

    def texts(self, selector):
        return self._each(selector, "e.textContent")

    def values(self, selector, name):
        return self._each(selector, f"e.{name}")

    def wait_for_text(self, selector, pattern):
        wait_for(lambda: any(re.search(pattern, text) for text in self.texts(selector)))

    def colour(self, canvas, x, y):
        pixel = f"e.getContext('2d').getImageData({x} * e.width, {y} * e.height, 1, 1).data"
        return self._each(canvas, f"[...{pixel}]")[0][:3]

    def picture(self, canvas):
        return self._each(canvas, "e.toDataURL()")[0]

    def requests(self):
        script = "return performance.getEntriesByType('resource').map((each) => each.name)"
        return self.driver.execute_script(script)

    def _shown(self, selector):
        element = self.driver.find_element("css selector", selector)
        wait_for(element.is_displayed)
        return element

    def click(self, selector):
        self._shown(selector).click()

    def click_at(self, selector, *points):
        """`points` are in fractions of the element."""
        element = self._shown(selector)
        width, height = element.size["width"], element.size["height"]
        actions = ActionChains(self.driver, duration=0)
        for x, y in points:
            actions.move_to_element_with_offset(element, (x - 0.5) * width, (y - 0.5) * height)
            actions.click()
        actions.perform()

    def type(self, selector, text):
        self._shown(selector).send_keys(text)

    def choose(self, selector, text):
        """Waits for the option."""
        wait_for(lambda: text in self.texts(selector + " option"))
        Select(self._shown(selector)).select_by_index(self.texts(selector + " option").index(text))

    def download(self, link, folder):
        """Clicks it, and returns the file that the browser saves in `folder`, which is new."""
        folder.mkdir()
        behavior = {"behavior": "allow", "downloadPath": str(folder)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
        self.click(link)
        return wait_for(lambda: [*folder.glob("[!.]*.???")])[0]

    def log_in(self, token):
        self.type("#token", token + "\n")


@pytest.fixture(scope="module")
def browser():
    with Page() as page:
        yield page


@pytest.fixture
def page(penstock, browser):
    """It takes `penstock` so that it leaves the page before the service is killed."""
    yield browser
    assert browser.leave() == []
