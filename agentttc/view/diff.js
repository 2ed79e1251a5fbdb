// Two whole texts side by side, line against line, opened at their first difference.

// The length of the longest common subsequence of `left` and each beginning of `right`.
function commonLengths(left, right) {
  const lengths = new Uint32Array(right.length + 1);
  for (const item of left) {
    for (let j = 0, diagonal = 0; j < right.length; j++) {
      const above = lengths[j + 1];
      lengths[j + 1] = item === right[j] ? diagonal + 1 : Math.max(above, lengths[j]);
      diagonal = above;
    }
  }
  return lengths;
}

// How many items two lists share at their start, and then at their end.
function sharedEnds(left, right) {
  const most = Math.min(left.length, right.length);
  let [start, end] = [0, 0];
  while (start < most && left[start] === right[start]) start++;
  while (start + end < most && left.at(-1 - end) === right.at(-1 - end)) end++;
  return [start, end];
}

// A longest common subsequence, by Hirschberg's method, which needs no table of all pairs.
function commonItems(left, right) {
  const [start, end] = sharedEnds(left, right);
  const inner = (list) => list.slice(start, list.length - end);
  const within = (list, others) => list.filter((item) => others.has(item));
  const [a, b] = [within(inner(left), new Set(inner(right))), within(inner(right), new Set(inner(left)))];
  let middle = a;
  if (a.length > 1) {
    const [head, tail] = [a.slice(0, a.length >> 1), a.slice(a.length >> 1)];
    const [before, after] = [commonLengths(head, b), commonLengths(tail.toReversed(), b.toReversed())];
    const sums = before.map((length, j) => length + after[b.length - j]);
    const cut = sums.reduce((best, sum, j) => (sum > sums[best] ? j : best), 0);
    middle = commonItems(head, b.slice(0, cut)).concat(commonItems(tail, b.slice(cut)));
  }
  return left.slice(0, start).concat(middle, left.slice(left.length - end));
}

// Pairs of lines, in order. Where one side has more lines, the other's are undefined.
function alignedLines(left, right) {
  const numbers = new Map([...left, ...right].map((line, number) => [line, number]));
  const [a, b] = [left, right].map((lines) => lines.map((line) => numbers.get(line)));
  const rows = [];
  let [i, j] = [0, 0];
  for (const common of [...commonItems(a, b), undefined]) {
    while (a[i] !== common || b[j] !== common) {
      rows.push([a[i] === common ? undefined : left[i++], b[j] === common ? undefined : right[j++]]);
    }
    if (common !== undefined) rows.push([left[i++], right[j++]]);
  }
  return rows;
}

// The line, with a mark on the stretch in which it differs from its neighbour.
function marked(line, neighbour) {
  const [words, others] = [line, neighbour].map((text) => text.match(/\w+|[^]/gu) ?? []);
  const [start, end] = sharedEnds(words, others);
  const part = (from, to) => words.slice(from, to).join("");
  return [part(0, start), html("mark", {}, part(start, words.length - end)), part(words.length - end)];
}

// Each side has a `title`, a `role` for its colour, and its `text`.
function diffView(sides, lineKind = () => "") {
  const row = (lines) => {
    const differs = lines[0] !== lines[1];
    const cell = (line, side) => {
      if (line === undefined) return html("span", { class: "absent" });
      const neighbour = lines[1 - side];
      const kind = `${lineKind(line)} ${differs ? `differs ${sides[side].role}` : ""}`;
      return html("span", { class: kind }, differs && neighbour !== undefined ? marked(line, neighbour) : line);
    };
    return html("div", { class: differs ? "changed" : "same" }, lines.map(cell));
  };
  const rows = alignedLines(...sides.map(({ text }) => (text ? text.split("\n") : []))).map(row);
  const starts = rows.filter((each, i) => each.className === "changed" && rows[i - 1]?.className !== "changed");
  const box = html("pre", { class: "diff", tabindex: 0 }, rows);
  let at = 0;
  const reveal = () => {
    if (!starts[at]) return;
    const target = starts[at].querySelector("mark") ?? starts[at];
    box.scrollTop += target.getBoundingClientRect().top - box.getBoundingClientRect().top - 60;
  };
  const onclick = () => reveal((at = (at + 1) % starts.length));
  return onWidth(html("div", {},
    html("div", { class: "pair heads" }, sides.map(({ title, role }) => html("h3", { class: `key ${role}` }, title))),
    box,
    starts.length > 1 && html("button", { class: "next", onclick }, `Next of ${count(starts.length)} differences`)), reveal);
}
