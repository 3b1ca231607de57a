// Fills the page from `data`, and moves its formulas, graph and code together from step to step.
const { steps, results, code, nodes, program } = data;
const $ = id => document.getElementById(id);
const isLive = program.length > 0 && program.every(cell => !cell.op || functionOf(cell));
const inputs = isLive ? program.filter(cell => cell.input !== undefined) : [];
const PAGE = 10;  // the steps that Page Up and Page Down move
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
  for (const over of equation.querySelectorAll("mover")) {
    if (/[―¯‾]/.test(over.lastElementChild.textContent)) over.classList.add("barred");
  }
}

// What is still too wide, such as a long fraction, is set smaller.
function fitEquations() {
  const equations = [...document.querySelectorAll(".equation")];
  for (const equation of equations) equation.style.fontSize = "";
  const ratios = equations.map(equation => equation.clientWidth / equation.scrollWidth);
  equations.forEach((equation, place) => {
    if (ratios[place] < 1) equation.style.fontSize = `${Math.max(10, Math.floor(17 * ratios[place] * 0.97))}px`;
  });
}

function addEntry(parent, entry, kind) {
  entry.row = add(parent, "div", { class: kind });
  for (const line of entry.math) addEquation(entry.row, line);
  entry.facts = add(entry.row, "small");
}

function showNumbers() {
  if (isLive) {
    const values = inputs.every(cell => cell.number !== "") ? run(program) : null;
    for (const item of [...steps, ...results, ...nodes]) {
      item.value = values && item.cell !== null ? written(values[item.cell]) : "";
    }
  }
  for (const { facts, rule, shape, value, notes } of [...steps, ...results]) {
    const numbers = value && `value ${shape.length > 2 ? value.replace(`${shape} `, "") : value}`;
    facts.textContent = [rule, shape && `shape ${shape}`, numbers, ...notes].filter(Boolean).join(" · ");
  }
}

function scrollToMiddle(pane) {
  const row = pane.querySelector(".now");
  if (row) pane.scrollTop = row.offsetTop - Math.max(0, pane.clientHeight - row.offsetHeight) / 2;
}

function show(number) {
  now = Math.max(0, Math.min(steps.length - 1, number));
  const step = steps[now], isBackward = !data.forward && step.derivative !== null;
  const mark = (element, place) => {
    element.classList.toggle("now", place === now);
    element.classList.toggle("later", place > now);
  };
  steps.forEach(other => mark(other.row, other.place));
  lines.forEach((line, place) => mark(line, code[place][1]));
  nodes.forEach((node, id) => {
    const sameSweep = other => !data.forward || other.section === step.section;
    const latest = node.steps.findLast(other => other.derivative && other.place <= now && sameSweep(other));
    const rows = wrapped(latest?.derivative ?? "");
    mark(node.group, id === step.target ? now : node.steps.find(other => !other.derivative)?.place);
    node.band.style.display = latest ? "" : "none";
    writeRows(node.valueText, wrapped(node.value));
    writeRows(node.derivativeText, rows);
    writeRows(node.slopeText, wrapped(latest?.value ?? ""));
    node.slopeText.setAttribute("y", node.upper + (rows.length + 1) * LINE);
  });
  for (const { from, to, path } of edges) {
    const climbs = from === step.target && (step.rule === "fan-out" || step.sources.includes(to));
    path.classList.toggle("now", isBackward ? climbs : to === step.target);
    path.classList.toggle("back", isBackward);
  }
  $("slider").value = now;
  $("place").textContent = `${step.section}: step ${now + 1} of ${steps.length}`;
  $("back").disabled = now === 0;
  $("next").disabled = now === steps.length - 1;
  scrollToMiddle($("formulas"));
  scrollToMiddle($("code"));
  if (nodes.length) view.follow(nodes[step.target] ?? nodes.at(-1));
}

// The address holds the step and the values that were changed, so Back and a shared link work.
function remember(method) {
  const address = new URLSearchParams({ step: now + 1 });
  for (const cell of inputs) if (cell.number !== cell.first) address.set(`at.${cell.input}`, cell.number);
  try {
    if (location.hash !== `#${address}`) history[method](null, "", `#${address}`);
  } catch {}  // a notebook's frame may have no history, and the page works without it
}

function recall() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const cell of inputs) {
    const text = address.get(`at.${cell.input}`);
    cell.field.value = cell.number = isNumber(text) ? text : cell.first;
    cell.field.setAttribute("aria-invalid", false);
  }
  showNumbers();
  show((parseInt(address.get("step")) || 1) - 1);
}

const isNumber = text => Boolean(text?.trim()) && !Number.isNaN(Number(text));

function go(number) {
  const before = now;
  show(number);
  if (now !== before) remember("pushState");
}

// The page itself
document.title = document.querySelector("h1").textContent = data.heading;
$("help").textContent = (data.forward ? "A dot over v, or v_dot, is the tangent of v." :
  "A bar over v, or dv, is the gradient for v.") + " The arrows, Home, End and the page keys step, too.";
if (data.legend) add($("formulas"), "h2", {}, data.legend);
steps.forEach((step, place) => {
  if (step.section !== steps[place - 1]?.section) add($("formulas"), "h2", {}, step.section);
  addEntry($("formulas"), step, "step");
  step.place = place;
  step.row.onclick = () => go(place);
});
for (const result of results) addEntry($("results"), result, "result");
const lines = code.map(([text, place]) => {
  const line = add($("code"), "div", { class: "line" }, text);
  if (place !== null) line.onclick = () => go(place);
  return line;
});

const edges = [], view = new View(document.querySelector("svg"), $("drawing"));
nodes.forEach((node, id) => {
  node.steps = steps.filter(step => step.target === id);
  for (const from of node.reads) edges.push({ from, to: id });
  if (node.stands_for !== null) edges.push({ from: id, to: node.stands_for, dashed: true });
});
drawGraph($("drawing"), nodes, edges, isLive || nodes.some(node => node.value));
for (const node of nodes) {
  const next = () => node.steps.find(step => step.place > now) ?? node.steps[0];
  node.group.onclick = () => view.wasDragged || go(next()?.place ?? now);
}
if (data.count > nodes.length) {
  $("graph").replaceChildren();
  $("zoom").hidden = true;
  add($("graph"), "p", { class: "result" }, `Too large to draw: ${data.count} nodes.`);
} else {
  $("zoom-in").onclick = () => view.zoom(1.25);
  $("zoom-out").onclick = () => view.zoom(0.8);
  $("fit").onclick = () => view.fit();
}

for (const cell of inputs) {
  cell.first = cell.number;
  cell.field = add(add($("inputs"), "label", {}, `${cell.input} = `), "input", { type: "number", step: "any" });
  cell.field.oninput = () => {
    cell.field.setAttribute("aria-invalid", !isNumber(cell.field.value));
    cell.number = isNumber(cell.field.value) ? cell.field.value : "";
    showNumbers();
    show(now);
    remember("replaceState");
  };
}

$("slider").max = steps.length - 1;
$("slider").oninput = event => show(Number(event.target.value));
$("slider").onchange = () => remember("pushState");
$("back").onclick = () => go(now - 1);
$("next").onclick = () => go(now + 1);
for (const pane of ["graph", "code"]) {
  $(`show-${pane}`).onclick = () => {
    document.querySelector("main").classList.toggle("with-code", pane === "code");
    for (const tab of $("tabs").children) tab.setAttribute("aria-pressed", tab.id === `show-${pane}`);
  };
}
onkeydown = event => {
  const target = {
    ArrowLeft: now - 1, ArrowUp: now - 1, ArrowRight: now + 1, ArrowDown: now + 1,
    PageUp: now - PAGE, PageDown: now + PAGE, Home: 0, End: steps.length - 1,
  }[event.key];
  const isBrowsers = event.altKey || event.ctrlKey || event.metaKey;  // Alt with an arrow is Back
  const isLocal = event.target.type === "number" || event.target.id === "outcome" && /Up|Down/.test(event.key);
  if (target === undefined || isBrowsers || isLocal) return;
  event.preventDefault();  // or the key would scroll the pane as well
  go(target);
};

const theme = document.documentElement.classList, system = matchMedia("(prefers-color-scheme: dark)");
system.onchange = () => theme.toggle("dark", system.matches);
system.onchange();
$("theme").onclick = () => theme.toggle("dark");

fitEquations();
if (steps.length) {
  onhashchange = recall;
  onresize = () => {
    fitEquations();
    show(now);
  };
  recall();
}
