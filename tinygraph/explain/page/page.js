// Fills the page from `data`, and moves its formulas, graph and code together from step to step.
const $ = id => document.getElementById(id);
const view = new View(document.querySelector("svg"), $("drawing"));
const LEAP = 10;  // the steps that Page Up and Page Down move with Shift
let mode;  // the one of data.modes that is shown
let rows, steps, results, nodes, edges, lines, inputs;  // its parts, once they are on the page
let now = 0;

// A browser does not break a formula, so it is cut before each sign, into pieces that can wrap.
function addEquation(parent, [mathml, depth]) {
  const equation = add(parent, "div", { class: depth ? "equation inner" : "equation" });
  equation.innerHTML = mathml;  // in which the converter has escaped every name
  const whole = equation.firstElementChild, parts = [...whole.firstElementChild.children];
  whole.remove();
  let piece;
  parts.forEach((part, place) => {
    const followsOperand = place && (parts[place - 1].localName !== "mo" || ")]".includes(parts[place - 1].textContent));
    const isSign = part.localName === "mo" && /^[=+−·⋅⊙]$/.test(part.textContent) && followsOperand;
    if (isSign) part.setAttribute("form", "infix");
    if (!piece || isSign || parts[place - 1].textContent === ",") {
      piece = equation.appendChild(document.createElementNS(whole.namespaceURI, "math"));
      piece.setAttribute("displaystyle", "true");
      add(equation, "wbr");
    }
    piece.append(part);
  });
  // A bar is drawn as a border, since it stretches over a long name only in a font made for that.
  for (const over of equation.querySelectorAll("mover")) {
    if (!/[―¯‾]/.test(over.lastElementChild.textContent)) continue;
    const barred = document.createElementNS(over.namespaceURI, "mrow");
    barred.classList.add("barred");
    barred.append(over.firstElementChild);
    over.replaceWith(barred);
  }
}

// What is still too wide, such as a long fraction, is set smaller.
function fitEquations() {
  const equations = [...document.querySelectorAll(".equation")];
  for (const equation of equations) equation.style.fontSize = "";
  const ratios = equations.map(equation => equation.clientWidth / equation.scrollWidth);
  equations.forEach((equation, place) => {
    if (ratios[place] < 1) equation.style.fontSize = `${Math.max(0.67, 1.15 * ratios[place] * 0.95)}rem`;
  });
}

function addRow(parent, row, kind) {
  row.element = add(parent, "div", { class: kind });
  for (const line of row.math) addEquation(row.element, line);
  row.facts = add(row.element, "small");
}

// In a backward loop a row has a step for each iteration, whose numbers it then shows.
function writeFacts({ facts, rule, shape, value, notes }, step = {}) {
  value = step.value ?? value;
  const figures = [
    step.t !== undefined && `t = ${step.t}`,
    value && `value ${shape.length > 2 ? value.replace(`${shape} `, "") : value}`,
    typeof step.norm === "number" && `norm ${written(step.norm)}`,
  ].filter(Boolean);
  const before = [rule, shape && `shape ${shape}`].filter(Boolean);
  facts.replaceChildren();
  [...before, ...figures, ...notes].forEach((text, place) => {
    if (place) facts.append(" · ");
    add(facts, figures.includes(text) ? "b" : "span", {}, text);
  });
}

// A bar for each iteration, on a logarithmic scale, so a vanishing gradient is a slope.
function addNorms(row) {
  const measured = row.steps.filter(step => typeof step.norm === "number").reverse();
  if (!measured.length) return;
  const sizes = measured.map(step => step.norm).filter(norm => norm > 0 && norm < Infinity);
  const least = Math.min(...sizes), most = Math.max(...sizes), chart = add(row.element, "div", { class: "norms" });
  for (const step of measured) {
    const share = least < most ? Math.log(step.norm / least) / Math.log(most / least) : 1;
    const title = `t = ${step.t}: norm ${written(step.norm)}`;
    step.bar = add(chart, "button", { title, "aria-label": title, tabindex: -1 });
    step.bar.style.height = step.norm > 0 ? `${10 + 90 * Math.min(1, share)}%` : "2%";
    step.bar.onclick = event => {
      event.stopPropagation();
      go(step.place);
    };
  }
  const [first, last] = [measured[0], measured.at(-1)].map(step => `${written(step.norm)} at t = ${step.t}`);
  add(row.element, "small", {}, `norms on a log scale: ${first}, ${last}`);
}

// While a field holds no number, the numbers stay as they were.
function showNumbers() {
  const waiting = inputs.filter(cell => !isNumber(cell.field.value));
  for (const cell of inputs) cell.field.setAttribute("aria-invalid", waiting.includes(cell));
  const names = waiting.map(cell => cell.input).join(", ");
  const kept = waiting.every(cell => cell.number !== "") && waiting.map(cell => `${cell.input} = ${cell.number}`);
  const advice = kept ? `Until then the page uses ${kept.join(", ")}.` : "Then each step gets its value.";
  $("problem").textContent = names && `Type a number for ${names}. ${advice}`;
  if (inputs.length && inputs.every(cell => cell.number !== "")) {
    const values = run(mode.program);
    for (const item of [...rows, ...results, ...nodes]) {
      if (item.cell !== null) item.value = written(values[item.cell], mode.program[item.cell].dtype);
    }
  }
  for (const row of [...rows, ...results]) writeFacts(row);
}

function scrollToMiddle(pane) {
  const row = pane.querySelector(":scope > .now");
  if (row) pane.scrollTop = row.offsetTop - Math.max(0, pane.clientHeight - row.offsetHeight) / 2;
}

function mark(element, isNow, firstPlace) {
  element.classList.toggle("now", isNow);
  element.classList.toggle("later", firstPlace > now);
}

function showInGraph(step) {
  const isBackward = !mode.forward && step.derivative !== null;
  const isOfThisSweep = other => !mode.forward || other.row.section === step.row.section;
  nodes.forEach((node, id) => {
    node.shown = node.steps.findLast(other => other.derivative && other.place <= now && isOfThisSweep(other));
    const texts = wrapped(node.shown?.derivative ?? "");
    mark(node.group, id === step.target, node.steps.find(other => !other.derivative)?.place);
    node.group.classList.toggle("source", step.sources.includes(id));
    node.band.style.display = node.shown ? "" : "none";
    writeRows(node.valueText, wrapped(node.value));
    writeRows(node.derivativeText, texts);
    writeRows(node.slopeText, wrapped(node.shown?.value ?? node.shown?.row.value ?? ""));
    node.slopeText.setAttribute("y", node.upper + (texts.length + 1) * LINE);
  });
  for (const { from, to, path } of edges) {
    const climbs = from === step.target && step.sources.includes(to);
    path.classList.toggle("now", isBackward ? climbs : to === step.target);
    path.classList.toggle("back", isBackward);
  }
  if (nodes.length) view.follow(nodes[step.target] ?? nodes.at(-1), step.sources.map(id => nodes[id]));
}

function show(number) {
  now = Math.max(0, Math.min(steps.length - 1, number));
  const step = steps[now];
  for (const row of rows) {
    mark(row.element, row === step.row, row.steps[0].place);
    if (row.steps[0].t === undefined) continue;
    const latest = row.steps.findLast(other => other.place <= now);
    writeFacts(row, latest);
    for (const other of row.steps) other.bar?.classList.toggle("now", other === latest);
  }
  for (const line of lines) mark(line.element, line.statement === step.statement, line.place);
  $("slider").value = now;
  $("place").textContent = `${step.row.section}: step ${now + 1} of ${steps.length}`;
  $("back").disabled = now === 0;
  $("next").disabled = now === steps.length - 1;
  showMore();
  showInGraph(step);
  scrollToMiddle($("formulas"));
  scrollToMiddle($("code"));
}

function showMore() {
  const pane = $("outcome"), bottom = $("results").offsetTop + $("results").offsetHeight;
  $("more").hidden = bottom <= pane.scrollTop + pane.clientHeight + 8;
}

// The address holds the mode, the step and the values that were changed, so Back and a shared link work.
function remember(method) {
  const address = new URLSearchParams({ step: now + 1 });
  if (mode !== data.modes[0]) address.set("mode", "forward");
  for (const cell of inputs) if (cell.number !== cell.first) address.set(`at.${cell.input}`, cell.number);
  try {
    if (location.hash !== `#${address}`) history[method](null, "", `#${address}`);
  } catch {}  // a notebook's frame may have no history, and the page works without it
}

function recall() {
  const address = new URLSearchParams(location.hash.slice(1));
  const wanted = address.get("mode") === "forward" ? data.modes.at(-1) : data.modes[0];
  enter(wanted, name => address.get(`at.${name}`), (parseInt(address.get("step")) || 1) - 1);
}

// Go to a step of a mode. `typed` gives the text for an input's field, by its name.
function enter(wanted, typed, number) {
  if (wanted !== mode) build(wanted);
  for (const cell of inputs) cell.field.value = cell.number = isNumber(typed(cell.input)) ? typed(cell.input) : cell.first;
  showNumbers();
  if (steps.length) show(number);
}

const isNumber = text => Boolean(text?.trim()) && !Number.isNaN(Number(text));

function go(number) {
  const before = now;
  show(number);
  if (now !== before) remember("pushState");
}

// The next of these steps, or else the first: a click on the same thing goes round them.
function goToNext(candidates) {
  go((candidates.find(step => step.place > now) ?? candidates[0])?.place ?? now);
}

function buildFormulas() {
  if (mode.legend) add($("formulas"), "h2", {}, mode.legend);
  rows.forEach((row, place) => {
    if (row.section !== rows[place - 1]?.section) add($("formulas"), "h2", {}, row.section);
    addRow($("formulas"), row, "step");
    addNorms(row);
    row.element.onclick = () => goToNext(row.steps);
  });
  for (const result of results) addRow($("results"), result, "result");
}

function buildCode() {
  const firstPlaces = new Map(steps.toReversed().map(step => [step.statement, step.place]));
  add($("code"), "h2", {}, "NumPy");
  lines = mode.code.map(([text, statement]) => {
    const element = add($("code"), "div", { class: "line" }, text), place = firstPlaces.get(statement);
    if (place !== undefined) element.onclick = () => go(place);
    return { element, statement, place };
  });
}

function buildGraph() {
  edges = [];
  nodes.forEach((node, id) => {
    node.steps = steps.filter(step => step.target === id);
    for (const from of node.reads) edges.push({ from, to: id });
    if (node.stands_for !== null) edges.push({ from: id, to: node.stands_for, dashed: true });
  });
  drawGraph($("drawing"), nodes, edges, inputs.length > 0 || nodes.some(node => node.value));
  for (const node of nodes) {
    node.group.onclick = event => {
      if (view.wasDragged) return;
      if (node.band.contains(event.target)) go(node.shown.place);
      else goToNext(node.steps);
    };
  }
  $("zoom").hidden = mode.count > nodes.length;
  $("too-large").textContent = $("zoom").hidden ? `Too large to draw: ${mode.count} nodes.` : "";
}

function buildInputs() {
  const isLive = mode.program.every(cell => !cell.op || functionOf(cell));
  inputs = isLive ? mode.program.filter(cell => cell.input !== undefined) : [];
  for (const cell of inputs) {
    cell.first ??= cell.number;
    cell.field = add(add($("inputs"), "label", {}, `${cell.input} = `), "input", { type: "number", step: "any" });
    cell.field.oninput = () => {
      if (isNumber(cell.field.value)) cell.number = cell.field.value;
      showNumbers();
      show(now);
      remember("replaceState");
    };
  }
}

function build(wanted) {
  mode = wanted;
  ({ rows, results, nodes } = mode);
  for (const row of rows) row.steps = [];
  steps = mode.steps.map((step, place) => ({ ...step, place, row: rows[step.row] }));
  for (const step of steps) step.row.steps.push(step);

  document.title = document.querySelector("h1").textContent = mode.heading;
  $("key").textContent = mode.forward ? "A dot over v, or v_dot, is the tangent of v." :
    "A bar over v, or dv, is the gradient for v.";
  $("mode-backward").setAttribute("aria-pressed", !mode.forward);
  $("mode-forward").setAttribute("aria-pressed", mode.forward);
  $("slider").max = steps.length - 1;
  for (const pane of ["formulas", "results", "code", "drawing", "inputs"]) $(pane).replaceChildren();
  buildInputs();
  buildFormulas();
  buildCode();
  buildGraph();
  fitEquations();
}

// The controls
$("counts").textContent = data.counts;
$("modes").hidden = data.modes.length < 2;
data.modes.forEach((wanted, place) => {
  $("modes").children[place].onclick = () => {
    const typed = new Map(inputs.map(cell => [cell.input, cell.number]));
    enter(wanted, name => typed.get(name), 0);
    remember("pushState");
  };
});
$("zoom-in").onclick = () => view.zoom(1.25);
$("zoom-out").onclick = () => view.zoom(0.8);
$("fit").onclick = () => view.fit();
$("slider").oninput = event => show(Number(event.target.value));
$("slider").onchange = () => remember("pushState");
$("back").onclick = () => go(now - 1);
$("next").onclick = () => go(now + 1);
$("outcome").onscroll = showMore;
$("more").onclick = () => $("outcome").scrollBy(0, $("outcome").clientHeight * 0.6);
for (const pane of ["graph", "code"]) {
  $(`show-${pane}`).onclick = () => {
    document.querySelector("main").classList.toggle("with-code", pane === "code");
    for (const tab of $("tabs").children) tab.setAttribute("aria-pressed", tab.id === `show-${pane}`);
  };
}

// A presenter's clicker sends the page keys, so they move one step, even from within a field.
onkeydown = event => {
  const isInField = event.target.type === "number", stride = event.shiftKey ? LEAP : 1;
  if (isInField && event.key === "Enter") return event.target.blur();
  const target = {
    ArrowLeft: now - 1, ArrowUp: now - 1, ArrowRight: now + 1, ArrowDown: now + 1,
    PageUp: now - stride, PageDown: now + stride, Home: 0, End: steps.length - 1,
  }[event.key];
  const isBrowsers = event.altKey || event.ctrlKey || event.metaKey;  // Alt with an arrow is Back
  const edits = isInField && !event.key.startsWith("Page");
  const scrolls = event.target.id === "outcome" && /Up|Down/.test(event.key);
  if (target === undefined || isBrowsers || edits || scrolls) return;
  event.preventDefault();  // or the key would scroll the pane as well
  go(target);
};

// The theme is the system's, unless the reader has chosen the other one.
const system = matchMedia("(prefers-color-scheme: dark)"), THEME = "tinygraph theme";
let chosenTheme = null;
try {
  chosenTheme = localStorage.getItem(THEME);
} catch {}  // a notebook's frame may have no storage

function showTheme() {
  document.documentElement.classList.toggle("dark", chosenTheme ? chosenTheme === "dark" : system.matches);
}

$("theme").onclick = () => {
  const wantsDark = !document.documentElement.classList.contains("dark");
  chosenTheme = wantsDark === system.matches ? null : wantsDark ? "dark" : "light";
  showTheme();
  try {
    if (chosenTheme) localStorage.setItem(THEME, chosenTheme);
    else localStorage.removeItem(THEME);
  } catch {}
};
system.onchange = showTheme;
showTheme();

onhashchange = recall;
onresize = () => {
  fitEquations();
  if (steps.length) show(now);
};
recall();
