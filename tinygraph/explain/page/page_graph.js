// Lays the graph out, draws it, and lets it be zoomed and panned.
const LETTER = 8.5, LINE = 18, PADDING = 8, GAP = 14, DROP = 30, COLUMNS = 28;
const SMALLEST = 0.86;  // of the usual scale, at which the text can still be read

function add(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.textContent = text;  // never as markup, since it may hold a user's name
  return element;
}

// The text in rows of at most COLUMNS letters, broken after a space or a sign where there is one.
function wrapped(text) {
  const piece = new RegExp(`.{1,${COLUMNS}}$|.{1,${COLUMNS - 1}}[ ,*/(]|.{1,${COLUMNS}}`, "gsu");
  return text.match(piece) ?? [];
}

function writeRows(element, rows) {
  element.replaceChildren();
  rows.forEach((row, number) => add(element, "tspan", { x: 0, dy: number ? LINE : 0 }, row));
}

// A node has room for its formula and value, and below them for the longest of its derivatives.
function measure(node, hasValues) {
  const texts = [node.label, node.value, ...node.steps.flatMap(step => [step.derivative ?? "", step.row.value, step.value ?? ""])];
  const longest = Math.max(hasValues ? 12 : 4, ...texts.flatMap(wrapped).map(row => row.length));
  const rowsFor = (text, value) => wrapped(text).length + Math.max(Number(hasValues), wrapped(value).length);
  const lower = node.steps.filter(step => step.derivative).map(step => rowsFor(step.derivative, step.value ?? step.row.value));
  node.width = longest * LETTER + 2 * PADDING;
  node.upper = rowsFor(node.label, node.value) * LINE + PADDING;
  node.height = node.upper + (lower.length ? Math.max(...lower) * LINE + PADDING : 0);
}

// A node sits one row above the first of its users, and near the middle of them. In each row that
// its arrows cross, they get a narrow lane of their own. Row 0 is the lowest.
function layOut(nodes, edges) {
  for (const node of nodes) node.users = [];
  for (const { from, to } of edges) nodes[from].users.push(nodes[to]);
  const rowOf = node => node.row ??= Math.max(0, ...node.users.map(user => rowOf(user) + 1));
  const rows = [];
  for (const node of nodes) {
    node.cells = [];
    const lowest = Math.min(rowOf(node), ...node.users.map(user => user.row + 1));
    for (let row = node.row; row >= lowest; row--) {
      node.cells[row] = { node, width: row === node.row ? node.width + GAP : GAP };
      (rows[row] ??= []).push(node.cells[row]);
    }
  }
  let bottom = 0;
  rows.forEach((cells, row) => {
    for (const cell of cells) {
      const users = cell.node.users.filter(user => user.row === row - 1);
      const below = [cell.node.cells[row - 1], ...users].filter(Boolean);
      cell.wish = below.reduce((sum, other) => sum + other.x / below.length, 0);
    }
    const top = bottom - Math.max(...cells.map(cell => cell.node.row === row ? cell.node.height : 0));
    let left = -cells.reduce((sum, cell) => sum + cell.width, 0) / 2;
    for (const cell of cells.sort((a, b) => a.wish - b.wish)) {
      Object.assign(cell, { x: left + cell.width / 2, y: top, bottom });
      if (row === cell.node.row) Object.assign(cell.node, { x: cell.x, y: top });
      left += cell.width;
    }
    bottom = top - DROP;
  });
}

function drawGraph(drawing, nodes, edges, hasValues) {
  for (const node of nodes) measure(node, hasValues);
  layOut(nodes, edges);
  for (const edge of edges) {
    const source = nodes[edge.from], user = nodes[edge.to];
    let cell = source.cells[source.row], d = `M${source.x},${source.y + source.height}`;
    for (const next of [...source.cells.slice(user.row + 1, source.row).reverse(), user]) {
      d += ` V${cell.bottom} C${cell.x},${next.y - 12} ${next.x},${cell.bottom + 6} ${next.x},${next.y - 6} v6`;
      cell = next;
    }
    edge.path = add(drawing, "path", { d, "stroke-dasharray": edge.dashed ? 4 : 0 });
  }
  for (const node of nodes) {
    const frame = { x: -node.width / 2, width: node.width, rx: 6 };
    node.group = add(drawing, "g", { class: "node", transform: `translate(${node.x},${node.y})` });
    add(node.group, "rect", { ...frame, class: node.kind, height: node.height });
    node.band = add(node.group, "g", { class: "band" });
    add(node.band, "rect", { ...frame, class: "derivative", y: node.upper, height: node.height - node.upper });
    const label = wrapped(node.label);
    writeRows(add(node.group, "text", { class: "label", y: LINE }), label);
    node.valueText = add(node.group, "text", { class: "value", y: (label.length + 1) * LINE });
    node.slopeText = add(node.band, "text", { class: "slope-value" });
    node.derivativeText = add(node.band, "text", { class: "slope", y: node.upper + LINE });
  }
}

// The smallest box that holds these nodes.
function around(nodes) {
  const x = Math.min(...nodes.map(node => node.x - node.width / 2));
  const y = Math.min(...nodes.map(node => node.y));
  const right = Math.max(...nodes.map(node => node.x + node.width / 2));
  const bottom = Math.max(...nodes.map(node => node.y + node.height));
  return { x, y, width: right - x, height: bottom - y };
}

// Which part of the drawing is seen: (x, y) is the point in the middle of the pane.
class View {
  constructor(svg, drawing) {
    Object.assign(this, { svg, drawing, x: 0, y: 0, scale: 1, chosen: 1, pointers: new Map() });
    svg.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), event);
    }, { passive: false });
    svg.addEventListener("pointerdown", event => {
      this.pointers.set(event.pointerId, event);
      this.travel = 0;
    });
    addEventListener("pointermove", event => this.drag(event));
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, event => this.pointers.delete(event.pointerId));
  }

  // The drawing grows with the page's text, which grows with the screen.
  get usual() { return parseFloat(getComputedStyle(document.documentElement).fontSize) / 15; }

  get wasDragged() { return this.travel > 5; }

  drag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    const other = [...this.pointers.values()].find(pointer => pointer !== before);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.pointers.set(event.pointerId, event);
    this.travel += distance(event, before);
    if (other) return this.zoom(distance(event, other) / distance(before, other) || 1, other);  // a pinch
    this.x -= (event.clientX - before.clientX) / this.scale;
    this.y -= (event.clientY - before.clientY) / this.scale;
    this.apply();
  }

  // The point under `pointer` stays where it is.
  zoom(factor, pointer) {
    const pane = this.svg.getBoundingClientRect(), scale = Math.min(4, Math.max(0.02, this.scale * factor));
    if (pointer) {
      this.x += (pointer.clientX - pane.left - pane.width / 2) * (1 / this.scale - 1 / scale);
      this.y += (pointer.clientY - pane.top - pane.height / 2) * (1 / this.scale - 1 / scale);
    }
    this.scale = scale;
    this.chosen = Math.max(1, scale / this.usual);
    this.apply();
  }

  fit() {
    const pane = this.svg.getBoundingClientRect(), whole = this.drawing.getBBox();
    this.scale = Math.min(this.usual, (pane.width - GAP) / whole.width, (pane.height - GAP) / whole.height);
    Object.assign(this, { x: whole.x + whole.width / 2, y: whole.y + whole.height / 2 });
    this.apply();
  }

  // Show the node at a size that can be read, and with it as many of the others as then fit.
  follow(node, others) {
    const pane = this.svg.getBoundingClientRect(), whole = this.drawing.getBBox();
    const scaleFor = box => Math.min(pane.width / (box.width + GAP), pane.height / (box.height + GAP));
    const shown = [node];
    for (const other of others) {
      if (scaleFor(around([...shown, other])) >= SMALLEST * this.usual) shown.push(other);
    }
    const box = around(shown);
    this.scale = Math.max(SMALLEST * this.usual, Math.min(this.chosen * this.usual, scaleFor(box)));

    // They go in the middle, but no space is left empty that more of the graph could fill.
    const within = (wish, start, length, room) => {
      const slack = Math.max(0, (length + GAP - room / this.scale) / 2), middle = start + length / 2;
      return Math.min(middle + slack, Math.max(middle - slack, wish));
    };
    this.x = within(box.x + box.width / 2, whole.x, whole.width, pane.width);
    this.y = within(box.y + box.height / 2, whole.y, whole.height, pane.height);
    this.apply();
  }

  apply() {
    const { width, height } = this.svg.getBoundingClientRect();
    const transform = `translate(${width / 2},${height / 2}) scale(${this.scale}) translate(${-this.x},${-this.y})`;
    this.drawing.setAttribute("transform", transform);
  }
}
