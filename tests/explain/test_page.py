"""Click through the page in headless Chromium, at the sizes of a desktop and of a phone."""

import shutil

import pytest
from printed import autoencoder, named, read

import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.ops.elemwise import TABLE, integral
from tinygraph.scripts import cli

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

SCREENS = {"desktop": {"width": 1366, "height": 768}, "phone": {"width": 375, "height": 667}}
on_each_screen = pytest.mark.parametrize("screen", SCREENS)


@pytest.fixture(scope="module")
def tab():
    """One tab for all tests, since a new one takes longer than most of them."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(offline=True, has_touch=True)
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a page. Any error in its script, or request for another file, fails the test."""
    path, errors, requests = tmp_path / "page.html", [], []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(html, screen="desktop"):
        path.write_text(html, encoding="utf-8")
        tab.set_viewport_size(SCREENS[screen])
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors
    assert {url.partition("#")[0] for url in requests} == {path.as_uri()}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The pages that the command writes for its models."""
    path, pages = tmp_path_factory.mktemp("models") / "page.html", {}
    for model in "autoencoder", "stack", "rnn":
        assert cli.main(["explain", "--model", model, "--html", str(path)]) == 0
        pages[model] = path.read_text("utf-8")
    return pages


def highlighted(page):
    """The current step's facts, the derivative in its node, and its line of code."""
    return page.evaluate("""() => [".step.now small", ".node.now .slope", ".line.now"].map(
        selector => [...document.querySelectorAll(selector)].pop()?.textContent.trim())""")


def step_number(page):
    return int(page.input_value("#slider")) + 1


def node_box(page):
    return page.locator(".node.now rect").first.bounding_box()


def test_formula_graph_and_code_move_together(opened):
    worked = explain.derivation(*autoencoder(noisy=True))
    page = opened(worked.html())
    assert page.is_disabled("#back") and page.locator("#results .result").count() == 5
    page.click("text=start")
    for step in worked:
        facts, box, line = highlighted(page)
        assert facts.startswith(f"{step.rule} · shape {step.shape} · value")
        assert box == f"{step.name} = {step.formula}" and line.startswith(f"{step.name} = ")
        page.keyboard.press("ArrowRight")
    assert page.is_disabled("#next")
    page.click("#back")
    assert highlighted(page)[2].startswith("dW_2 = ")
    page.click(".line:has-text('h = sigmoid')")
    assert page.text_content(".node.now .label") == "h = sigmoid(v2)"
    page.click(".node.now")
    assert highlighted(page)[2].startswith("dh = ")


FAULTS_OF_LAYOUT = """() => {
    const faults = [], all = selector => [...document.querySelectorAll(selector)];
    const one = selector => document.querySelector(selector);
    const within = (inner, outer) => {
        const a = inner.getBoundingClientRect(), b = outer.getBoundingClientRect();
        return a.height > 0 && a.left >= b.left - 1 && a.right <= b.right + 1
            && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
    };
    const check = (isRight, fault) => isRight || faults.push(fault);
    check(document.documentElement.scrollWidth <= innerWidth, "the page is too wide");
    check(document.documentElement.scrollHeight <= innerHeight, "the page is too tall");
    check(within(one("h1"), document.body), "no heading");
    check(within(one("#outcome"), document.body), "the result's pane is hidden");
    check(within(one(".result"), one("#outcome")), "the result is hidden");
    for (const equation of all(".equation"))
        check(equation.scrollWidth <= equation.clientWidth + 1, `clipped: ${equation.textContent}`);
    do {
        const place = one("#place").textContent, node = one(".node.now");
        check(within(node, one("#graph")), `the node is out of sight at ${place}`);
        if (innerWidth < 900) check(!within(one("#zoom"), one("#graph")), "buttons cover the graph");
        check(within(one(".step.now .equation"), one("#formulas")), `no formula at ${place}`);
        for (const text of node.querySelectorAll("text")) {
            if (!text.textContent) continue;
            const size = parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
            check(size >= 12, `${size} px at ${place}`);
            check(within(text, node.firstChild), `${text.textContent} leaves its box`);
        }
    } while (!one("#next").disabled && !one("#next").click());
    return faults;
}"""


@on_each_screen
@pytest.mark.parametrize("model", ["autoencoder", "stack", "rnn"])
def test_every_step_can_be_read(opened, models, model, screen):
    page = opened(models[model], screen)
    heading = page.inner_text("h1")
    assert heading.startswith("The derivative of ") and "scan(" not in heading
    assert page.evaluate(FAULTS_OF_LAYOUT) == []
    assert not any("…" in label for label in page.locator(".label").all_text_contents())
    gradients = page.locator(".slope-value").all_text_contents()
    assert any(gradients) and not any("from 0 to 0" in text for text in gradients)


@on_each_screen
def test_the_graph_is_zoomed_and_panned(opened, models, screen):
    page = opened(models["stack"], screen)
    start, pane = node_box(page), page.locator("#graph").bounding_box()
    page.click("#zoom-in")
    assert node_box(page)["width"] == pytest.approx(1.25 * start["width"], rel=0.01)
    page.click("#zoom-out")

    x, y = pane["x"] + 40, pane["y"] + 60
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 50, y + 30)
    page.mouse.up()
    moved = node_box(page)
    assert [moved["x"] - start["x"], moved["y"] - start["y"]] == pytest.approx([50, 30], abs=1)
    assert step_number(page) == 1

    drawing = page.locator("#drawing")
    before = drawing.get_attribute("transform")
    page.mouse.wheel(0, 200)
    expect(drawing).not_to_have_attribute("transform", before, timeout=60_000)
    assert node_box(page)["width"] < start["width"]

    page.click("#fit")
    whole = drawing.bounding_box()
    assert whole["y"] >= pane["y"] and whole["height"] <= pane["height"]


def test_on_a_phone_two_fingers_zoom_and_a_tab_shows_the_code(opened, models):
    page = opened(models["stack"], "phone")
    start, y = node_box(page), page.locator("#graph").bounding_box()["y"] + 80
    screen = page.context.new_cdp_session(page)
    for kind, places in ("touchStart", [100, 160]), ("touchMove", [70, 190]), ("touchEnd", []):
        fingers = [{"x": x, "y": y, "id": number} for number, x in enumerate(places)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert node_box(page)["width"] == pytest.approx(2 * start["width"], rel=0.05)
    assert page.is_hidden("#code")
    page.click("#show-code")
    assert page.is_visible("#code") and page.is_hidden("#graph")


@on_each_screen
def test_keys_step_and_do_not_scroll(opened, models, screen):
    page = opened(models["stack"], screen)
    last = page.locator(".step").count()
    page.evaluate(
        "addEventListener('keydown', event => window.scrolls ||= !event.defaultPrevented)"
    )
    page.focus("#formulas")
    keys = {"PageDown": 11, "ArrowDown": 12, "ArrowRight": 13, "PageUp": 3, "ArrowUp": 2}
    for key, number in (keys | {"End": last, "ArrowLeft": last - 1, "Home": 1}).items():
        page.keyboard.press(key)
        assert step_number(page) == number
    assert page.evaluate("window.scrolls") is False


@on_each_screen
def test_back_and_a_shared_link_return_to_a_step(opened, models, screen):
    page = opened(models["autoencoder"], screen)
    page.click("#next")
    page.click("#next")
    link = page.url
    assert link.endswith("#step=3")
    page.go_back()
    expect(page.locator("#place")).to_contain_text("step 2 ", timeout=60_000)
    page.goto("about:blank")
    page.goto(link)
    assert step_number(page) == 3


@on_each_screen
def test_the_theme_follows_the_system_and_the_button(opened, models, screen):
    def is_dark():
        paper, ink = page.evaluate("""() => ["backgroundColor", "color"].map(
            name => Number(getComputedStyle(document.body)[name].match(/\\d+/)))""")
        assert abs(paper - ink) > 150
        return paper < ink

    page = opened(models["autoencoder"], screen)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    page.emulate_media(color_scheme="light")


def numbers_on(page):
    """The value below each step and each result."""
    facts = page.locator(".step small, .result small").all_text_contents()
    return [text.partition("value ")[2].partition(" ")[0] for text in facts]


def numbers_in(worked):
    return [line.numbers for line in worked._lines if not line.is_part]


@pytest.mark.parametrize(("screen", "mode"), [("desktop", "backward"), ("phone", "forward")])
def test_a_changed_value_updates_every_number(opened, screen, mode):
    w, x = T.dscalars("w", "x")
    cost = read("log(sigmoid(w*x)) + relu(x - 1)*sqrt(x)", {"w": w, "x": x})
    page = opened(explain.derivation(cost, [w, x], {w: 1, x: 2}, mode=mode).html(), screen)
    page.keyboard.press("End")
    page.get_by_label("w =").fill("-0.75")
    changed = explain.derivation(cost, [w, x], {w: -0.75, x: 2}, mode=mode)
    assert numbers_on(page) == numbers_in(changed)
    assert {"-0.75", "-1.5"} <= set(page.locator(".node .value").all_text_contents())
    page.reload()
    assert numbers_on(page) == numbers_in(changed)
    page.get_by_label("x =").fill("")
    assert not any(numbers_on(page))


def test_the_page_computes_each_scalar_op_as_numpy_does(opened):
    a, b, c = T.dscalars("a", "b", "c")
    ops = [op for op in TABLE.values() if op.signature is not integral and op.name != "float16"]
    cost = sum(op(*[a, b, c][: op.arity]) * c for op in ops if op.name != "arccosh")
    worked = explain.derivation(cost + T.arccosh(c), a, {a: 0.3, b: 0.8, c: 1.7})
    page = opened(worked.html())
    assert page.locator("#inputs input").count() == 3
    truths = {"True": 1, "False": 0}
    expected = [float(truths.get(text, text)) for text in numbers_in(worked) if text]
    assert [float(text) for text in numbers_on(page) if text] == pytest.approx(expected, 1e-5)


def test_names_stay_text(opened):
    name = "</script><b id=bold>&lt;"
    x = T.dscalar(name)
    page = opened(explain.derivation(named(x * x, "<!--<i id=bold>"), x, {x: 3}).html())
    assert page.locator("#bold").count() == 0
    assert page.locator(".label").first.text_content() == name
    for place in "h1", "#inputs", "#results":
        assert name in " ".join(page.text_content(place).split())


def test_a_large_graph_is_stepped_through_without_its_picture(opened):
    y = x = T.dscalar("x")
    for _ in range(310):
        y = T.sin(y)
    page = opened(explain.derivation(y, x).html())
    page.click("#next")
    assert "Too large to draw" in page.inner_text("#graph")
    assert highlighted(page)[2] == "v2 = np.sin(v1)"
