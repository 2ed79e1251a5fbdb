// One step: its command or its ranking, its curves, and where the time went.

const SIGNAL_TITLES = {
  confidence: "Confidence",
  expected_reward: "Predicted reward",
  expected_length: "Predicted length",
  self_certainty: "Self-certainty",
  step_score: "Step score",
};
const OUTCOMES = {
  routine: "routine",
  unparsable: "no action",
  draft: "an edit, with no fan-out",
  fallback: "the search failed, so the draft stood",
};

// Other steps can have a pool too: siblings that started early, for a draft that was then no edit.
const isFanout = (step) => ["selected", "fallback"].includes(step.outcome);

function outcomeOf(step) {
  if (step.outcome !== "selected") return OUTCOMES[step.outcome] ?? step.outcome ?? "";
  return `${step.winner ? `candidate ${step.winner}` : "the draft"} won among ${step.n}`;
}

const noCommand = (step) => quiet(step.action === null ? "This log is from before commands were kept." : "No command.");

function arithmetic({ pool, picked }) {
  if (picked.score === null) return `${capitalized(nameOf(picked))} has no score from the strategy`;
  const [opening, closing] = picked.windows;
  const terms = closing ? `closing ${closing.mean} − ${pool.settings.strategy.alpha} × opening ${opening.mean} = ` : "";
  return `The strategy's score of ${nameOf(picked)}: ${terms}${short(picked.score)}`;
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
    titleRow(html("h2", {}, SIGNAL_TITLES[signal] ?? signal), legend(view)),
    signalChart(view, signal, isFirst ? 230 : 170),
    titleRow(
      html("p", {}, isFirst && arithmetic(view)),
      quiet(part && `The ${part} is scored. `, width > 1 && `Each point is a mean of ${width} tokens.`)));
}

function ranking(view) {
  const { candidates } = view.pool;
  // Two scales are never mixed in one column.
  const scoreOf = candidates.some((each) => totalOf(each) !== null) ? totalOf : (each) => each.score;
  const row = (candidate, place) => {
    const role = roleOf({ pool: view.pool }, candidate);
    const attributes = { class: role === "other" ? "" : `key ${role}`, onclick: () => view.pick(candidate) };
    return [
      ["won", "outranked"].includes(candidate.fate) && place + 1,
      html("button", attributes, labelOf(candidate)),
      scoreOf(candidate)?.toFixed(3),
      count(candidate.tokens),
      [fateOf(candidate), candidate.reason && quiet(candidate.reason)],
    ];
  };
  return table({ rank: "number", which: "", score: "number", tokens: "number extra", fate: "fill" }, candidates.map(row));
}

function evidenceCard({ evidence }) {
  const row = ({ kind, available, note, seconds }) =>
    [kind, available ? note : html("span", { class: "bad" }, `unavailable: ${note}`), duration(seconds)];
  return evidence.length > 0 && card("Evidence on the whole pool", table({ kind: "", found: "fill", time: "number" }, evidence.map(row)));
}

function costCard({ seconds, tokens }) {
  return seconds && card("Where the time went", timeline(seconds), figures({
    "whole step": duration(seconds.total),
    ...(seconds.controller && { "in the strategy": duration(seconds.controller) }),
    ...(seconds.evidence && { "on evidence": duration(seconds.evidence) }),
    "prompt tokens": count(tokens.prompt),
    "reply tokens": count(tokens.reply),
    "decoded in all": count(tokens.decoded),
    "prefilled again": count(tokens.recomputed),
  }));
}

function outputOf({ output, exit_code: code }) {
  return code !== undefined && code !== null &&
    [html("h3", { class: code ? "bad" : "" }, `Output, with exit code ${code}`), output ? textBox(output) : quiet("It printed nothing.")];
}

const commandCard = (step) => card("Command", step.action ? textBox(step.action) : noCommand(step), outputOf(step));

function poolView(step, pool, first) {
  const view = { pool };
  const own = html("div", {});
  const list = html("section", { class: "ranking" }, html("h2", {}, "Ranking"), ranking(view));
  const buttons = [...list.querySelectorAll("button")];
  const draw = (picked) => {
    view.picked = picked;
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", pool.candidates[i] === picked));
    refill(own,
      standingCard(view),
      editCard(view),
      Object.keys(pool.ranges).map((signal, i) => signalCard(view, signal, i === 0)),
      pool.candidates.some((candidate) => candidate.parent !== null) &&
        card("Forks", forkTree(view), quiet("★ won · × given up or rejected · ● paused")));
  };
  const pressed = () => buttons[pool.candidates.indexOf(view.picked)];
  // Scrolls the ranking alone, and only as far as it must.
  const reveal = () => {
    const [row, frame] = [pressed().closest("tr"), list].map((node) => node.getBoundingClientRect());
    list.scrollTop += Math.min(0, row.top - frame.top) || Math.max(0, row.bottom - frame.bottom);
  };
  view.pick = (candidate) => {
    const scroll = scrollY;
    draw(candidate);
    scrollTo(0, scroll);
    history.replaceState(null, "", address("step", step.address, candidate.index));
    pressed().focus({ preventScroll: true });
    reveal();
  };
  draw(first);
  return html("div", { class: "columns" }, onWidth(list, reveal), html("div", {},
    own,
    evidenceCard(pool),
    costCard(step),
    card("",
      outputOf(step) && panel("What the winner's command printed", outputOf(step)),
      pool.seen && panel("What the agent had just seen", textBox(pool.seen)),
      panel("Settings", textBox(JSON.stringify(pool.settings, null, 2))))));
}

function stepPage(step, number, pool, picked, { p, n }) {
  const fact = (name, text, kind = "") => text && html("p", { class: kind }, html("b", {}, `${name}: `), text);
  return [
    titleRow(
      html("h1", {}, [`Step ${number}`, outcomeOf(step)].filter(Boolean).join(": ")),
      html("p", {}, p && link(p, "← previous fan-out"), n && link(n, "next fan-out →"))),
    fact("Trigger", step.trigger?.reason),
    fact("Choice", pool?.why),
    fact("Error", step.error, "bad"),
    !isFanout(step) || !pool ? commandCard(step) : null,
    pool ? poolView(step, pool, picked) : costCard(step),
    step.model && quiet(`Record ${step.id} · ${step.model} · ${step.engine} engine`),
  ];
}
