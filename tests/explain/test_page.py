"""Click through the page in headless Chromium."""

import shutil

import pytest
from printed import autoencoder, named

import tinygraph.tensor as T
from tinygraph import explain

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a derivation's page. Any error in its script, or request for another file, fails the test."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_page(worked):
        path.write_text(worked.html(), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


def highlighted(page):
    return page.evaluate("""() => [".step.now small", "g.now text:last-child", ".line.now"].map(
        selector => [...document.querySelectorAll(selector)].map(element => element.textContent.trim()).pop())""")


def test_formula_graph_and_code_move_together(opened):
    cost, wrt, values = autoencoder(noisy=True)
    page = opened(worked := explain.derivation(cost, wrt, values))
    assert page.is_disabled("#back") and page.locator("#results math").count() == 5
    page.click("text=start")
    for step in worked:
        facts, box, line = highlighted(page)
        assert facts.startswith(f"{step.rule} · shape {step.shape} · value")
        assert box.startswith(f"{step.name} = ") and line.startswith(f"{step.name} = ")
        page.keyboard.press("ArrowRight")
    assert page.is_disabled("#next")
    page.click("#back")
    assert highlighted(page)[2].startswith("dW_2 = ")
    page.click(".line:has-text('h = sigmoid')")
    assert page.locator("g.now text").first.text_content() == "h = sigmoid(v2)"
    page.click("g.now")
    assert highlighted(page)[2].startswith("dh = ")


def test_names_stay_text(opened):
    name = "</script><b id=bold>&lt;"
    x = T.dscalar(name)
    page = opened(explain.derivation(named(x * x, "<!--<i id=bold>"), x, {x: 3}))
    assert (
        page.locator("#bold").count() == 0 and page.locator("g text").first.text_content() == name
    )
    assert name in " ".join(page.locator("#results").text_content().split())


def test_a_large_graph_is_stepped_through_without_its_picture(opened):
    y = x = T.dscalar("x")
    for _ in range(310):
        y = T.sin(y)
    page = opened(explain.derivation(y, x))
    page.click("#next")
    assert (
        "Too large to draw" in page.inner_text("#graph")
        and highlighted(page)[2] == "v2 = np.sin(v1)"
    )
