import pytest


@pytest.fixture
def errors():
    """The console's errors. A test that provokes some takes them out."""
    found = []
    yield found
    assert [error for error in found if "status of 422" not in str(error)] == []  # that is a refused form


@pytest.fixture
def open_page(browser, service, errors):
    """Opens a page in a browser profile of its own."""
    contexts = []

    def opened(width=1280):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda asked: asked.accept() if asked.type == "confirm" else errors.append(asked))
        page.on("request", lambda sent: sent.url.startswith((service.url, "data:")) or errors.append(sent.url))
        return page

    yield opened
    for context in contexts:
        context.close()
