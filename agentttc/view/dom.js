"use strict";
// Everything is built as nodes, never as markup, so a model's text stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

// Calls `then` with the node's width, before it is first painted and whenever that changes.
function onWidth(node, then) {
  let last = 0;
  new ResizeObserver(([{ contentRect: { width } }]) => width && width !== last && then((last = width))).observe(node);
  return node;
}

const card = (title, ...children) => html("section", {}, title && html("h2", {}, title), children);
const link = (href, text) => html("a", { href }, text);
const quiet = (...children) => html("p", { class: "quiet" }, children);
const textBox = (text) => html("pre", { tabindex: 0 }, html("span", {}, text));
const titleRow = (...children) => html("div", { class: "title" }, children);
const address = (...parts) => `#/${parts.map((part) => encodeURIComponent(String(part).toWellFormed())).join("/")}`;

const count = (number) => number.toLocaleString("en-US");
const short = (number) => String(Number(number.toPrecision(4)));

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function figures(values) {
  const pairs = Object.entries(values).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  return html("dl", { class: "figures" }, pairs);
}

// `columns` gives each heading's classes: "number", "fill" to take the spare width, or "extra" if a
// narrow window may leave it out. A click on a row is one on its control.
function table(columns, rows) {
  const kinds = Object.values(columns);
  const headings = Object.entries(columns).map(([text, kind]) => html("th", { scope: "col", class: kind }, text));
  const onclick = (event) => {
    if (!event.target.closest("a, button") && getSelection().isCollapsed) event.currentTarget.querySelector("a, button")?.click();
  };
  const row = (cells) => html("tr", { onclick }, cells.map((cell, column) => html("td", { class: kinds[column] }, cell)));
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows.map(row)));
}

const PAGE_ROWS = 200;

function longTable(columns, items, cellsOf) {
  const shown = (place.rows ??= PAGE_ROWS);
  const box = html("div", {}, table(columns, items.slice(0, shown).map(cellsOf)));
  const onclick = () => {
    place.rows += PAGE_ROWS;
    const longer = longTable(columns, items, cellsOf);
    box.replaceWith(longer);
    longer.querySelectorAll("tbody tr")[shown].querySelector("a").focus();
  };
  if (items.length > shown) box.append(html("button", { onclick }, `Show more of ${count(items.length)}`));
  return box;
}

// It stays open, or closed, for as long as this place is remembered.
function panel(title, ...children) {
  const panels = (place.panels ??= {});
  const onclick = () => (panels[title] = !details.open);
  const details = html("details", panels[title] ? { open: "" } : {}, html("summary", { onclick }, title), children);
  return details;
}

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}
