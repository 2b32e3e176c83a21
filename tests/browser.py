"""Real Chromium, on the web app of a real server."""

import contextlib
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from agency_swarm.ui.web import start
from serving import served

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]

expect.set_options(timeout=15_000)


@contextlib.asynccontextmanager
async def chromium():
    if not (program := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        give_up("Chromium is not on the PATH.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        try:
            yield browser
        finally:
            await browser.close()


@contextlib.asynccontextmanager
async def visiting(browser, url, **options):
    """Give a page, which must throw nothing, keep to its policy and ask no other site."""
    page, faults = await browser.new_page(**options), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    own = (url.partition("#")[0], "data:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    try:
        await page.goto(url)
        yield page
    finally:
        await page.context.close()
        assert faults == [], faults


@contextlib.asynccontextmanager
async def showing(browser, app, at="", **options):
    async with (
        served(app) as client,
        visiting(browser, f"{client.base_url}/{at}", **options) as page,
    ):
        yield page


def web_app(agency, **options):
    return start(agency, return_app=True, **options)


async def say(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
