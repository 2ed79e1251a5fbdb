// The picked candidate: why it won or lost, what evidence found, and its edit beside another's.

const signed = (value) => `${value < 0 ? "" : "+"}${value.toFixed(2)}`;
const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const candidateAt = (pool, index) => pool.candidates.find((candidate) => candidate.index === index);
const totalOf = (candidate) => candidate?.evidence?.total ?? null;

function fateOf({ fate }) {
  const kind = { won: "key winner", rejected: "bad", failed: "bad" }[fate] ?? "";
  return html("span", { class: kind }, fate);
}

// Whom the picked candidate is held against: the draft, or the winner if it is the draft itself.
const rivalOf = ({ pool, picked }) => candidateAt(pool, picked.index ? 0 : pool.winner || null);

function termsTable(view) {
  const { pool, picked } = view;
  const winner = candidateAt(pool, pool.winner);
  const other = picked === winner ? rivalOf(view) : winner;
  const shown = totalOf(other) === null ? [picked] : [picked, other];
  const row = (name, values) => {
    const kind = values.some((value) => value < values[0]) ? "good" : values.some((value) => value > values[0]) ? "bad" : "";
    return [name, ...values.map((value, i) => html("span", { class: i ? "" : kind }, signed(value)))];
  };
  const terms = Object.keys(picked.evidence.terms).map((term) => [term, shown.map(({ evidence }) => evidence.terms[term] ?? 0)]);
  const columns = Object.fromEntries([["term", ""], ...shown.map((each) => [nameOf(each), "number"])]);
  const counted = terms.filter(([, values]) => values.some(Boolean));
  return table(columns, [...counted, [html("b", {}, "score"), shown.map(totalOf)]].map((each) => row(...each)));
}

function checkRow({ command, passes, broken, output }) {
  const verdict = passes ? "passes" : broken.length ? "now fails" : "still fails";
  return [html("span", { class: passes ? "good" : "bad" }, verdict), [textBox(command), output && textBox(output)]];
}

function findings({ pool, picked }) {
  const { dry_run: run, effect, votes, checks, results, preference } = picked.evidence;
  const alike = pool.candidates.filter((other) => other !== picked && effect && other.evidence?.effect?.id === effect.id);
  // The first logs say only whether each check passed.
  const commands = pool.evidence.flatMap((report) => report.checks);
  const ran = Object.keys(results).length ? Object.values(results).flat()
    : (checks ?? []).map((passes, i) => ({ command: commands[i], passes, broken: [] }));
  return [
    run && ["dry run", [
      html("span", { class: run.objection ? "bad" : "" }, run.objection || `changes ${run.changed.join(", ")}`),
      run.output && textBox(run.output)]],
    effect?.doubt && ["doubted", effect.doubt],
    votes && ["votes", alike.length ? `${votes}, with ${alike.map(labelOf).join(", ")}` : "1: no other has this effect"],
    ...ran.map(checkRow),
    preference !== null && ["judge", `preferred at ${Math.round(100 * preference)}%`],
  ].filter(Boolean);
}

function standingCard(view) {
  const { picked } = view;
  const found = picked.evidence ? findings(view) : [];
  if (!picked.reason && !picked.evidence) return null;
  return html("section", { id: "standing" },
    html("h2", {}, `${capitalized(nameOf(picked))}: `, fateOf(picked)),
    picked.reason && html("p", {}, picked.reason),
    html("div", { class: "findings" },
      totalOf(picked) !== null && termsTable(view),
      found.length > 0 && table({ evidence: "tight", found: "" }, found)));
}

function editCard(view) {
  const { picked } = view;
  const rival = rivalOf(view);
  const both = [picked, rival].filter(Boolean).sort((a, b) => a.index - b.index);
  const side = (each) => ({ title: `${nameOf(each)}: ${each.fate}`, role: roleOf(view, each), text: each.action });
  const thought = (each) => html("div", {},
    html("h3", { class: `key ${roleOf(view, each)}` }, nameOf(each)), textBox(each.thought.trim() || "(none)"));
  const reasoning = panel("Reasoning", html("div", { class: both.length > 1 ? "pair" : "" }, both.map(thought)));
  if (!picked.action) return card("The edit", quiet(`The action of ${nameOf(picked)} was not decoded.`), reasoning);
  if (!rival?.action) return card("The edit", textBox(picked.action), reasoning);
  const whose = rival.index ? "the winner's" : "the draft's";
  if (rival.action === picked.action) return card(`The edit is the same as ${whose}`, textBox(picked.action), reasoning);
  return card(`The edit, beside ${whose}`, diffView(both.map(side)), reasoning);
}
