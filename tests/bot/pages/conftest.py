import pytest

from tests.bot.pages.browsing import chromium_path, launched


# One for each module, since Playwright keeps an event loop running in this thread while it lives.
@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip("Chromium is not installed")
    with launched() as chromium:
        yield chromium
