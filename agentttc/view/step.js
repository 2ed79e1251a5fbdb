// One step: its curves, its ranking, a candidate beside the draft, and where the time went.

const SIGNAL_TITLES = {
  confidence: "Confidence",
  expected_reward: "Predicted reward",
  expected_length: "Predicted length",
  self_certainty: "Self-certainty",
  step_score: "Step score",
};
const LARGEST_DIFF = 4e6;

// For each of two lists of lines, those that are in their longest common subsequence.
function commonLines(left, right) {
  if (left.length * right.length > LARGEST_DIFF) {
    const within = (lines, others) => new Set(lines.flatMap((line, i) => (others.has(line) ? [i] : [])));
    return [within(left, new Set(right)), within(right, new Set(left))];
  }
  const rest = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      rest[i][j] = left[i] === right[j] ? rest[i + 1][j + 1] + 1 : Math.max(rest[i + 1][j], rest[i][j + 1]);
    }
  }
  const common = [new Set(), new Set()];
  for (let i = 0, j = 0; i < left.length && j < right.length;) {
    if (left[i] === right[j]) {
      common[0].add(i++);
      common[1].add(j++);
    } else if (rest[i + 1][j] >= rest[i][j + 1]) i++;
    else j++;
  }
  return common;
}

const textBox = (text) => html("pre", { tabindex: 0 }, html("span", {}, text));

function side(view, candidate, common) {
  const role = roleOf(view, candidate);
  const line = (text, i) => html("span", { class: !common || common.has(i) ? "" : "differs" }, text);
  return html("div", { class: role },
    html("h3", { class: "key" }, `${nameOf(candidate)}: ${candidate.fate}`),
    candidate.action
      ? html("pre", { tabindex: 0 }, candidate.action.split("\n").map(line))
      : quiet("Its action was not read: the search had no need of it."),
    html("h3", { class: "quiet" }, "Its reasoning"),
    textBox(candidate.thought.trim()));
}

function comparison(view) {
  const draft = view.pool.candidates.find((candidate) => candidate.index === 0);
  const other = view.picked;
  if (other === draft) return card("The edit", side(view, draft));
  const common = other.action && draft.action ? commonLines(draft.action.split("\n"), other.action.split("\n")) : [];
  const title = other.action === draft.action ? "The edit is the same as the draft's" : "The edit, beside the draft's";
  return card(title, html("div", { class: "pair" }, side(view, draft, common[0]), side(view, other, common[1])));
}

function arithmetic({ pool, picked }) {
  if (picked.score === null) return `${nameOf(picked)} has no score`;
  const [opening, closing] = picked.windows;
  const terms = closing ? `closing ${closing.mean} − ${pool.settings.strategy.alpha} × opening ${opening.mean} = ` : "";
  return `Score of ${nameOf(picked)}: ${terms}${short(picked.score)}`;
}

function legend(view) {
  const keys = layered(view).reverse().filter((candidate) => roleOf(view, candidate) !== "other");
  const key = (candidate, role = roleOf(view, candidate)) =>
    html("span", { class: `key ${role}` }, `${role === "draft" ? "╍" : "━"} ${nameOf(candidate)}${role === "winner" ? " (won)" : ""}`);
  return html("p", { class: "legend quiet" }, keys.map((candidate) => key(candidate)), html("span", {}, "─ the others"));
}

function signalCard(view, signal, isFirst) {
  const { pool, picked } = view;
  const width = pool.stride * (2 * smoothing(pool, signal) + 1);
  const part = picked.windows.length > 0 && (picked.scope === "full" ? "whole reply" : "reasoning");
  return card("",
    html("div", { class: "title" }, html("h2", {}, SIGNAL_TITLES[signal] ?? signal), legend(view)),
    signalChart(view, signal, isFirst ? 250 : 170),
    html("div", { class: "title" },
      html("p", {}, isFirst && arithmetic(view)),
      quiet(part && `The ${part} is scored. `, width > 1 && `Each point is a mean of ${width} tokens.`)));
}

function ranking(view) {
  const row = (candidate, place) => {
    const role = roleOf(view, candidate);
    const attributes = { class: role === "other" ? "" : `key ${role}`, onclick: () => view.pick(candidate) };
    const lost = ["rejected", "failed"].includes(candidate.fate);
    const note = candidate.note || candidate.found || (candidate.scored === 0 && "too short to score");
    return [
      candidate.score === null ? "" : place + 1,
      html("button", { ...attributes, "aria-pressed": candidate === view.picked }, candidate.index ? `#${candidate.index}` : "draft"),
      candidate.score === null ? "" : candidate.score.toFixed(3),
      count(candidate.tokens),
      [html("span", { class: lost ? "bad" : role === "winner" ? "key winner" : "" }, candidate.fate), note && quiet(note)],
    ];
  };
  return table(["#rank", "which", "#score", "#tokens", "fate"], view.pool.candidates.map(row));
}

const signed = (value) => `${value < 0 ? "" : "+"}${value.toFixed(2)}`;

function checkRow({ command, passes, broken, output }) {
  const verdict = passes ? "passes" : broken.length ? "now fails" : "still fails";
  return [verdict, [textBox(command), output && textBox(output)]];
}

function findings({ pool, picked }) {
  const { dry_run: run, effect, votes, checks, results, preference, terms, total, lost_on } = picked.evidence;
  const alike = pool.candidates.filter((other) => other !== picked && effect && other.evidence?.effect?.id === effect.id);
  // The first logs say only whether each check passed.
  const commands = pool.evidence.flatMap((report) => report.checks);
  const ran = Object.keys(results).length ? Object.values(results).flat()
    : (checks ?? []).map((passes, i) => ({ command: commands[i], passes, broken: [] }));
  return [
    total !== null && ["score", total.toFixed(2)],
    ...Object.entries(terms).map(([term, value]) =>
      [term, [signed(value), term === lost_on && quiet("It fell furthest behind the winner here.")]]),
    run && ["dry run", [
      html("span", { class: run.objection ? "bad" : "" }, run.objection || `changes ${run.changed.join(", ")}`),
      run.output && textBox(run.output)]],
    effect?.doubt && ["doubted", effect.doubt],
    votes && ["votes", alike.length ? `${votes}, with ${alike.map(nameOf).join(", ")}` : "1: no other has this effect"],
    ...ran.map(checkRow),
    preference !== null && ["judge", `preferred at ${Math.round(100 * preference)}%`],
  ].filter(Boolean);
}

function evidenceCard(view) {
  const { pool, picked } = view;
  const row = ({ kind, available, note, seconds }) =>
    [kind, available ? note : html("span", { class: "bad" }, `unavailable: ${note}`), duration(seconds)];
  const own = picked.evidence ? findings(view) : [];
  return card("Evidence",
    table(["kind", "found", "#time"], pool.evidence.map(row)),
    own.length ? table([nameOf(picked), ""], own) : quiet(`There is none on ${nameOf(picked)}.`));
}

function costCard({ seconds, tokens }) {
  return card("Where the time went", timeline(seconds), figures({
    "whole step": duration(seconds.total),
    ...(seconds.controller && { "in the strategy": duration(seconds.controller) }),
    ...(seconds.evidence && { "on evidence": duration(seconds.evidence) }),
    "prompt tokens": count(tokens.prompt),
    "reply tokens": count(tokens.reply),
    "decoded in all": count(tokens.decoded),
    "prefilled again": count(tokens.recomputed),
  }));
}

function poolView(step, pool) {
  const main = html("div", {});
  const list = html("section", { class: "ranking" });
  const view = { pool };
  const draw = (picked) => {
    view.picked = picked;
    main.replaceChildren(html("div", {},
      Object.keys(pool.ranges).map((signal, i) => signalCard(view, signal, i === 0)),
      pool.candidates.some((candidate) => candidate.parent !== null) &&
        card("Forks", forkTree(view), quiet("★ won · × given up or rejected · ● paused")),
      pool.evidence.length > 0 && evidenceCard(view),
      comparison(view),
      costCard(step),
      card("",
        pool.seen && html("details", {}, html("summary", {}, "What the agent had just seen"), textBox(pool.seen)),
        html("details", {}, html("summary", {}, "Settings"), textBox(JSON.stringify(pool.settings, null, 2))))));
    list.replaceChildren(html("h2", {}, "Ranking"), ranking(view));
  };
  view.pick = (candidate) => {
    draw(candidate);
    list.querySelector("[aria-pressed=true]").focus();
  };
  draw(pool.candidates.find((candidate) => candidate.index === (pool.winner ?? 0)));
  return html("div", { class: "columns" }, main, list);
}
