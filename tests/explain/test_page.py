"""Click through the page in headless Chromium and Firefox, at the sizes of a desktop and of a phone."""

import itertools
import shutil

import numpy as np
import pytest
from printed import autoencoder, named, read

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.graph.interpret import interpret
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import TABLE, floating, integral
from tinygraph.scripts import cli

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

SCREENS = {
    "desktop": (1366, 768),
    "phone": (375, 667),
    "laptop": (1280, 800),
    "projector": (1920, 1080),
}
on_each_screen = pytest.mark.parametrize("screen", ["desktop", "phone"])


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.exhaustive)]
)
def tab(request):
    """One tab for all tests, since a new one takes longer than most of them."""
    if not {"chromium": CHROMIUM, "firefox": FIREFOX}[request.param]:
        pytest.skip(f"needs {request.param}")
    with playwright.sync_playwright() as driver:
        if request.param == "chromium":
            browser = driver.chromium.launch(executable_path=CHROMIUM)
            page = browser.new_page(offline=True, has_touch=True)
        else:
            browser = driver.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
            try:
                page = browser.new_page()
            except playwright.Error as error:
                pytest.skip(f"this Playwright cannot drive this Firefox: {error.message:.100}")
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def is_chromium(page):
    return page.context.browser.browser_type.name == "chromium"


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
        tab.set_viewport_size(dict(zip(["width", "height"], SCREENS[screen])))
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors
    assert {url.partition("#")[0] for url in requests} <= {path.as_uri()}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The pages that the command writes for its models."""
    path, pages = tmp_path_factory.mktemp("models") / "page.html", {}
    for model in "autoencoder", "stack", "rnn":
        assert cli.main(["explain", "--model", model, "--html", str(path), "--overwrite"]) == 0
        pages[model] = path.read_text("utf-8")
    return pages


def highlighted(page):
    """The current step's facts, the derivative in its node, and its line of code."""
    return page.evaluate("""() => [".step.now > small", ".node.now .slope", ".line.now"].map(
        selector => [...document.querySelectorAll(selector)].pop()?.textContent.trim())""")


def step_number(page):
    return int(page.input_value("#slider")) + 1


def node_box(page):
    return page.locator(".node.now rect").first.bounding_box()


@pytest.mark.exhaustive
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
        const buttons = one("#zoom").getBoundingClientRect(), pane = one("#graph").getBoundingClientRect();
        check(buttons.bottom <= pane.top + 1, "buttons cover the graph");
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
@pytest.mark.exhaustive
def test_every_step_can_be_read(opened, models, model, screen):
    page = opened(models[model], screen)
    heading = page.inner_text("h1")
    assert heading.startswith("The derivative of ") and "scan(" not in heading
    assert page.evaluate(FAULTS_OF_LAYOUT) == []
    assert not any("…" in label for label in page.locator(".label").all_text_contents())
    gradients = page.locator(".slope-value").all_text_contents()
    assert any(gradients) and not any("from 0 to 0" in text for text in gradients)


@on_each_screen
@pytest.mark.exhaustive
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
    if not is_chromium(page):
        pytest.skip("only Chromium can be made to feign two fingers")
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
    keys = {"PageDown": 2, "ArrowDown": 3, "ArrowRight": 4, "PageUp": 3, "ArrowUp": 2}
    for key, number in (keys | {"End": last, "ArrowLeft": last - 1, "Home": 1}).items():
        page.keyboard.press(key)
        assert step_number(page) == number
    assert page.evaluate("window.scrolls") is False
    page.keyboard.press("Shift+PageDown")
    assert step_number(page) == 11


@on_each_screen
@pytest.mark.exhaustive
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
@pytest.mark.exhaustive
def test_the_theme_follows_the_system_and_the_button(opened, models, screen):
    def is_dark():
        paper, ink = page.evaluate("""() => ["backgroundColor", "color"].map(
            name => Number(getComputedStyle(document.body)[name].match(/\\d+/)))""")
        assert abs(paper - ink) > 150
        return paper < ink

    page = opened(models["autoencoder"], screen)
    assert not is_dark()
    page.click("#theme")
    page.reload()
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    if is_chromium(page):  # only it can be made to feign a dark system
        page.emulate_media(color_scheme="dark")
        page.reload()
        assert is_dark()
        page.emulate_media(color_scheme="light")


def numbers_on(page):
    """The value below each step and each result."""
    facts = page.locator(".step small, .result small").all_text_contents()
    return [text.partition("value ")[2].partition(" ")[0] for text in facts]


def numbers_in(worked):
    return [line.numbers for line in worked.worked.lines if not line.is_part]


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
    assert numbers_on(page) == numbers_in(changed)
    assert page.inner_text("#problem") == "Type a number for x. Until then the page uses x = 2."


def test_the_page_computes_each_scalar_op_as_numpy_does(opened):
    a, b, c = T.dscalars("a", "b", "c")
    ops = [op for op in TABLE.values() if op.signature is not integral and op.name != "float16"]
    cost = sum(op(*[a, b, c][: op.arity]) * c for op in ops if op.name != "arccosh")
    worked = explain.derivation(cost + T.arccosh(c), a, {a: 0.3, b: 0.8, c: 1.7})
    page = opened(worked.html())
    assert page.locator("#inputs input").count() == 3
    assert list(filter(None, numbers_on(page))) == list(filter(None, numbers_in(worked)))


FLOATS = [0.0, -0.0, 0.1, 1, -1, 0.5, -2.5, 3, 0.49999999999999994, 1e-20, -7.3, 30, -800, 1e300]
FLOATS += [np.inf, -np.inf, np.nan]
WHOLE_NUMBERS = [0, 1, -1, 7, -6, 100, 127]
RUN_ONE_ROW = """([op, given, dtype, cases]) => cases.map(operands => {
    const program = operands.map(number => ({ number, dtype: given }));
    program.push({ op, dtype, operands: operands.map((_, place) => place) });
    return String(run(program).at(-1));
})"""


def cases_for(op, dtype):
    numbers = FLOATS if dtype == "float64" else WHOLE_NUMBERS
    if scalar.is_cast(op) and "int" in op.name and dtype == "float64":
        numbers = [0.0, 0.9, 2.5, 100]  # C leaves the others undefined
    if op is scalar.power and dtype != "float64":
        numbers = [0, 1, 2, 7]
    if op.name == "uint64":
        numbers = [number for number in numbers if number >= 0]
    return np.array(list(itertools.product(numbers, repeat=op.arity)), dtype)


def test_the_pages_arithmetic_is_that_of_each_row_of_the_table(opened):
    x = T.dscalar("x")
    page = opened(explain.derivation(x * x, x).html())
    for op, dtype in itertools.product(TABLE.values(), ["float64", "int8"]):
        if op.signature is (integral if dtype == "float64" else floating):
            continue
        cases = cases_for(op, dtype)
        result = op(*[T.constant(column, dtype=dtype) for column in cases.T])
        with np.errstate(all="ignore"):
            expected = interpret([result], {})[0].astype("float64")
        texts = [[repr(float(x)).replace("inf", "Infinity") for x in case] for case in cases]
        found = page.evaluate(RUN_ONE_ROW, [op.name, dtype, result.dtype, texts])
        np.testing.assert_allclose(list(map(float, found)), expected, 1e-12, err_msg=op.name)


def test_numbers_are_written_as_the_command_writes_them(opened):
    x, y = T.dscalars("x", "y")
    cost = x % y + x // y * x
    page = opened(explain.derivation(cost, [x, y], {x: 2, y: 3}).html())
    page.get_by_label("x =").fill("1")
    page.get_by_label("y =").fill("0.1")
    assert numbers_on(page) == numbers_in(explain.derivation(cost, [x, y], {x: 1, y: 0.1}))
    numbers = [0.1015625, 0.1171875, 999999.5, 1234565.0, 0.0001, 0.00009999999, 1e100, -2.5e-7]
    written = page.evaluate("numbers => numbers.map(x => written(x))", numbers)
    assert written == [f"{number:.6g}" for number in numbers]


def go_to(page, derivative):
    """Step on to the line that starts so."""
    page.evaluate(
        "start => go(steps.find(step => step.derivative?.startsWith(start)).place)", derivative
    )


def test_a_value_has_one_name_in_the_graph_and_in_the_code(opened, models):
    page = opened(models["rnn"])
    pairs = page.evaluate("""() => steps.filter(step => !step.row.math.at(-1)[1]).map(step => {
        show(step.place);
        const inGraph = document.querySelector(`.node.now ${step.derivative ? ".slope" : ".label"}`);
        const inCode = [...document.querySelectorAll(".line.now")].pop();
        return [inGraph, inCode].map(element => element.textContent.trim().split(" = ")[0]);
    })""")
    assert len(pairs) == 15 and all(in_graph == in_code for in_graph, in_code in pairs)
    assert page.locator(".line:has-text('v2 = v1 - y')").count() == 1


def test_the_way_back_through_time_is_stepped_through(opened):
    X, U, h0 = T.dmatrix("X"), T.dmatrix("U"), T.dvector("h0")
    h, _ = tinygraph.scan(lambda row, before: T.tanh(row + T.dot(before, U)), X, h0)
    values = {X: np.zeros((3, 2)), U: np.eye(2) / 2, h0: [0, 0]}
    page = opened(explain.derivation(h[-1, 0], U, values).html())
    go_to(page, "dh[t] = ")
    for t, norm in (2, 1), (1, 0.5), (0, 0.25):
        for name in "dh", "da":
            assert page.text_content(".node.now .slope").startswith(f"{name}[t] = ")
            facts = page.locator(".step.now > small").first.text_content()
            assert f"t = {t} · value [{norm}, 0] · norm {norm}" in facts
            assert page.locator(".line.now:has-text('for t in')").count()
            page.keyboard.press("ArrowRight")
    assert page.text_content(".node.now .slope").startswith("dU = ")
    bars = page.locator(".norms").first.locator("button")
    heights = [bars.nth(t).bounding_box()["height"] for t in range(3)]
    assert heights[1] - heights[0] == pytest.approx(heights[2] - heights[1], abs=1) != 0
    bars.nth(1).click()
    assert "t = 1 " in page.locator(".step.now > small").first.text_content()


@on_each_screen
@pytest.mark.exhaustive
def test_one_page_shows_both_modes(opened, screen):
    x, y = T.dscalars("x", "y")
    cost = x * T.sin(x) * y
    page = opened(explain.compare_modes(cost, [x, y], {x: 2, y: 3}).html(), screen)
    counts = page.inner_text("#counts")
    assert "backward mode takes 1 sweep" in counts and "forward mode takes 2 sweeps" in counts
    page.get_by_label("y =").fill("5")
    for mode in "forward", "backward", "forward":
        page.click(f"#mode-{mode}")
        worked = explain.derivation(cost, [x, y], {x: 2, y: 5}, mode=mode)
        assert f"{mode} step by step" in page.inner_text("h1")
        assert numbers_on(page) == numbers_in(worked)
    page.reload()
    assert numbers_on(page) == numbers_in(worked)


def test_a_sum_lights_an_arrow_for_each_use(opened, models):
    page = opened(models["autoencoder"])
    sums = page.evaluate("""() => steps.filter(step => step.row.rule === "fan-out").map(step => {
        show(step.place);
        return [step.row.notes[0], document.querySelectorAll("path.now").length];
    })""")
    assert len(sums) == 2 and all(f"has {arrows} uses" in note for note, arrows in sums)


def test_the_sender_is_in_view_and_a_step_undoes_fit(opened, models):
    page = opened(models["stack"], "laptop")
    page.click("#fit")
    page.click("#next")
    assert page.evaluate(FAULTS_OF_LAYOUT) == []
    hidden = page.evaluate("""() => steps.filter(step => {
        show(step.place);
        const pane = $("graph").getBoundingClientRect();
        const box = document.querySelector(".node.source")?.getBoundingClientRect();
        return step.derivative && box && (box.left < pane.left || box.right > pane.right
            || box.top < pane.top || box.bottom > pane.bottom);
    }).map(step => step.derivative)""")
    assert hidden == []


LOOKS = """selector => {
    const element = document.querySelector(selector), style = getComputedStyle(element);
    const light = colour => {
        const [red, green, blue] = colour.match(/\\d+/g).map(part => ((part / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const ratio = light(style.color) / light(getComputedStyle(document.body).backgroundColor);
    const scale = element.getScreenCTM?.().a ?? 1;
    return { size: parseFloat(style.fontSize) * scale, contrast: Math.max(ratio, 1 / ratio) * style.opacity };
}"""


def test_text_grows_with_the_screen_and_has_contrast(opened, models):
    texts = [".step b", ".step.later", ".step.later small", ".line.later", ".node.now .value"]
    page = opened(models["stack"], "laptop")
    small = [page.evaluate(LOOKS, text) for text in texts]
    page = opened(models["stack"], "projector")
    large = [page.evaluate(LOOKS, text) for text in texts]
    assert all(b["size"] > 1.25 * a["size"] for a, b in zip(small, large))
    assert large[0]["size"] >= 20 and all(looks["contrast"] > 7 for looks in large)


def test_keys_step_after_a_value_is_typed(opened):
    x = T.dscalar("x")
    page = opened(explain.derivation(x * T.sin(x), x, {x: 2}).html())
    page.get_by_label("x =").fill("3")
    for key, number in ("ArrowRight", 1), ("PageDown", 2), ("Enter", 2), ("ArrowRight", 3):
        page.keyboard.press(key)
        assert step_number(page) == number


def test_a_phone_shows_the_key_and_that_the_result_goes_on(opened, models):
    page = opened(models["stack"], "phone")
    assert page.is_visible("#key") and page.is_visible("#more")
    page.evaluate("$('outcome').scrollTop = 10000")
    expect(page.locator("#more")).to_be_hidden(timeout=60_000)


def test_a_click_on_a_gradient_goes_to_its_step(opened):
    x = T.dscalar("x")
    page = opened(explain.derivation(T.exp(T.sin(x)), x, {x: 2}).html())
    page.keyboard.press("End")
    page.click(".band:has-text('dv1 = ')")
    assert highlighted(page)[2].startswith("dv1 = ")


def test_the_heading_of_a_higher_order_names_the_formula(opened):
    x = T.dscalar("x")
    page = opened(explain.derivation(x**4, x, order=3).html())
    assert page.inner_text("h1").startswith("The derivative of order 3 of x**4 for x")


def test_names_stay_text(opened):
    name = "</script><b id=bold>&lt;"
    x = T.dscalar(name)
    page = opened(explain.derivation(named(x * x, "<!--<i id=bold>"), x, {x: 3}).html())
    assert page.locator("#bold").count() == 0
    assert page.locator(".label").first.text_content() == name
    for place in "h1", "#inputs", "#results":
        assert name in " ".join(page.text_content(place).split())


@pytest.mark.exhaustive
def test_a_large_graph_is_stepped_through_without_its_picture(opened):
    y = x = T.dscalar("x")
    for _ in range(310):
        y = T.sin(y)
    page = opened(explain.derivation(y, x).html())
    page.click("#next")
    assert "Too large to draw" in page.inner_text("#graph")
    assert highlighted(page)[2] == "v2 = np.sin(v1)"
