// The drawings of a step. `view` holds its pool, the picked candidate, and how to pick another.

const MARGIN = { left: 44, right: 14, top: 20, bottom: 22 };
const ROLE_ORDER = ["other", "draft", "winner", "picked"];

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

// Drawn for the width that it gets, and never scaled, so that its labels keep their size.
function chart(height, label, draw) {
  const picture = svg("svg", { height, role: "img", "aria-label": label });
  return onWidth(html("div", {}, picture), (width) => refill(picture, draw(width)));
}

function ticks(low, high, most) {
  const rough = (high - low || 1) / most;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function tokenAxis(tokens, width, height) {
  const x = scale(0, tokens, MARGIN.left, width - MARGIN.right);
  const labels = ticks(0, tokens, Math.min(width / 110, tokens)).map((tick) =>
    svg("text", { x: x(tick), y: height - 5, "text-anchor": tick ? "middle" : "start" }, tick ? count(tick) : "0 tokens"));
  return [x, labels];
}

function roleOf(view, candidate) {
  if (candidate.index === view.pool.winner) return "winner";
  if (candidate.index === 0) return "draft";
  return candidate === view.picked ? "picked" : "other";
}

const nameOf = (candidate) => (candidate.index ? `candidate ${candidate.index}` : "the draft");
const labelOf = (candidate) => (candidate.index ? `#${candidate.index}` : "draft");

// Back to front, so that the ones that matter lie on top.
function layered(view) {
  const depth = (candidate) => ROLE_ORDER.indexOf(roleOf(view, candidate));
  return [...view.pool.candidates].sort((a, b) => depth(a) - depth(b));
}

function pickable(view, candidate, d, kind = "") {
  const attributes = { d, class: `curve ${roleOf(view, candidate)} ${kind}`, onclick: () => view.pick(candidate) };
  return svg("path", attributes, svg("title", {}, `${nameOf(candidate)}: ${candidate.fate}`));
}

// Most signals jump from token to token, so each is drawn as a moving mean of this many points a side.
function smoothing(pool, signal) {
  const lengths = pool.candidates.map((candidate) => candidate.scored || candidate.tokens).sort((a, b) => a - b);
  return signal.startsWith("expected_") ? 0 : Math.round(lengths[lengths.length >> 1] / pool.stride / 16);
}

function pointsOf(pool, candidate, signal, reach, end) {
  const [low, high] = pool.ranges[signal];
  const levels = (candidate.curves[signal] ?? []).slice(0, Math.ceil(end / pool.stride));
  return levels.flatMap((level, i) => {
    if (level < 0) return [];
    const near = levels.slice(Math.max(0, i - reach), i + reach + 1).filter((other) => other >= 0);
    const mean = near.reduce((sum, other) => sum + other) / near.length;
    return [[Math.min((i + 0.5) * pool.stride, end), low + (mean / pool.levels) * (high - low)]];
  });
}

function signalChart(view, signal, height) {
  const { pool, picked } = view;
  const reach = smoothing(pool, signal);
  const scoredOnly = signal === "confidence" && pool.candidates.some((candidate) => candidate.windows.length);
  const curves = layered(view).map((candidate) => {
    const end = (scoredOnly && candidate.scored) || candidate.tokens;
    return [candidate, pointsOf(pool, candidate, signal, reach, end)];
  });
  const windows = scoredOnly ? picked.windows : [];
  const all = [...curves.flatMap(([, points]) => points), ...windows.map((w) => [w.end, w.mean])];
  const extreme = (pick, axis) => all.reduce((best, point) => pick(best, point[axis]), all[0]?.[axis] ?? 0);
  const [low, high] = [extreme(Math.min, 1), extreme(Math.max, 1)];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const y = scale(low, high, bottom - 4, top + 4);
  const role = roleOf(view, picked);
  return chart(height, `${signal} of each candidate, by token`, (width) => {
    const [x, xLabels] = tokenAxis(extreme(Math.max, 0) || 1, width, height);
    const path = (points) => points.map(([at, value]) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`).join("L");
    // Each name keeps clear of the one before it, and of the right edge.
    const named = (w, i) => Math.min(Math.max(x((w.start + w.end) / 2), MARGIN.left + 64 * i), width - 30);
    return [
      xLabels,
      ticks(low, high, 5).map((tick) => [
        svg("line", { class: "grid", x1: x(0), x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
        svg("text", { x: x(0) - 6, y: y(tick) + 4, "text-anchor": "end" }, short(tick)),
      ]),
      windows.map((w, i) => [
        svg("rect", { class: `window ${role}`, x: x(w.start), width: x(w.end) - x(w.start), y: top, height: bottom - top }),
        svg("line", { class: `level ${role}`, x1: x(w.start), x2: x(w.end), y1: y(w.mean), y2: y(w.mean) }),
        svg("text", { class: `key ${role}`, x: named(w, i), y: top - 6, "text-anchor": "middle" }, w.name),
      ]),
      curves.map(([candidate, points]) => points.length > 0 && pickable(view, candidate, `M${path(points)}h0`)),
    ];
  });
}

const ENDINGS = { won: "★", dropped: "×", rejected: "×", failed: "×" };

// Each child lies just under its parent, the latest fork nearest, so that no lines cross.
function treeOrder(candidates, parent = null) {
  const children = candidates.filter((candidate) => candidate.parent === parent);
  children.sort((a, b) => b.inherited - a.inherited || a.index - b.index);
  return children.flatMap((child) => [child, ...treeOrder(candidates, child.index)]);
}

function forkTree(view) {
  const order = treeOrder(view.pool.candidates);
  const rows = new Map(order.map((candidate, row) => [candidate.index, 10 + 13 * row]));
  const height = 13 * order.length + 10 + MARGIN.bottom;
  return chart(height, "The tree of forks", (width) => {
    const [x, xLabels] = tokenAxis(Math.max(1, ...order.map((candidate) => candidate.tokens)), width - 44, height);
    const branches = layered(view).map((candidate) => {
      const y = rows.get(candidate.index);
      const d = `M${x(candidate.inherited)},${rows.get(candidate.parent) ?? y}V${y}H${x(candidate.tokens)}`;
      const label = { class: `key ${roleOf(view, candidate)}`, x: x(candidate.tokens) + 4, y: y + 4 };
      return [pickable(view, candidate, d, "branch"), svg("text", label, `${candidate.index || "draft"} ${ENDINGS[candidate.fate] ?? ""}`)];
    });
    const pauses = view.pool.pauses.map(([index, at]) => svg("circle", { class: "bar other", cx: x(at), cy: rows.get(index), r: 2.5 }));
    return [xLabels, branches, pauses];
  });
}

function timeline(seconds) {
  const spans = [["draft", "draft", 0, seconds.draft, ""]];
  if (seconds.fanout || seconds.head_start) {
    const added = `, adding ${duration(seconds.fanout)}`;
    spans.push(["siblings", "winner", seconds.draft - seconds.head_start, seconds.draft + seconds.fanout, added]);
  }
  return chart(32 * spans.length, `The draft took ${duration(seconds.draft)} of ${duration(seconds.total)}`, (width) => {
    const x = scale(0, seconds.total, 0, width);
    return spans.map(([name, role, start, end, more], row) => [
      svg("text", { x: 0, y: 32 * row + 12 }, `${name}: ${duration(end - start)}${more}`),
      svg("rect", { class: `bar ${role}`, x: x(start), width: Math.max(1, x(end) - x(start)), y: 32 * row + 17, height: 9, rx: 2 }),
    ]);
  });
}
