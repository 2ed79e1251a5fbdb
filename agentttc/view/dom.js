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

const card = (title, ...children) => html("section", {}, title && html("h2", {}, title), children);
const link = (href, text) => html("a", { href }, text);
const quiet = (...children) => html("p", { class: "quiet" }, children);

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

// A heading that starts with "#" marks a column of numbers. A click on a row is one on its control.
function table(headings, rows) {
  const kind = (column) => ({ class: headings[column].startsWith("#") ? "number" : "" });
  const heading = (text, column) => html("th", { scope: "col", ...kind(column) }, text.replace("#", ""));
  const onclick = (event) => {
    if (!event.target.closest("a, button")) event.currentTarget.querySelector("a, button")?.click();
  };
  const row = (cells) => html("tr", { onclick }, cells.map((cell, column) => html("td", kind(column), cell)));
  return html("table", {}, html("thead", {}, html("tr", {}, headings.map(heading))), html("tbody", {}, rows.map(row)));
}

const PAGE_ROWS = 500;

function longTable(headings, items, cellsOf, shown = PAGE_ROWS) {
  const box = html("div", {}, table(headings, items.slice(0, shown).map(cellsOf)));
  const onclick = () => {
    const longer = longTable(headings, items, cellsOf, shown + PAGE_ROWS);
    box.replaceWith(longer);
    longer.querySelectorAll("tbody a")[shown].focus();
  };
  if (items.length > shown) box.append(html("button", { onclick }, `Show more of ${count(items.length)}`));
  return box;
}

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}
