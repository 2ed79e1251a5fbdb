// The run, an episode or a step, as the address says: #/, #/3 or #/3/12.

const OUTCOMES = {
  routine: "routine",
  unparsable: "no action",
  draft: "an edit, with no fan-out",
  fallback: "the search failed, so the draft stood",
  error: "error",
  cancelled: "cancelled",
};

let run;
// Where the keys u, n and p lead from here.
let exits = {};

// Other steps can have a pool too: siblings that started early, for a draft that was then no edit.
const isFanout = (step) => ["selected", "fallback"].includes(step.outcome);

function outcomeOf(step) {
  if (step.outcome !== "selected") return OUTCOMES[step.outcome] ?? step.outcome;
  return `${step.winner ? `candidate ${step.winner}` : "the draft"} won among ${step.n}`;
}

function totalsCard(totals, more = {}) {
  const lacking = Object.entries(totals.evidence).filter(([, { unavailable }]) => unavailable);
  const warning = ([kind, { asked, unavailable, why }]) => html("p", { class: "bad" },
    `The evidence ${kind} was unavailable in ${count(unavailable)} of the ${count(asked)} fan-outs that asked for it. First reason: ${why}`);
  return card("", figures({
    ...more,
    steps: count(totals.steps),
    "fan-outs": count(totals.fan_outs),
    "drafts replaced": count(totals.drafts_replaced),
    "cut short": count(totals.cut_short),
    "searches failed": count(totals.fallen_back),
    "no action": count(totals.unparsable_drafts),
    "tokens decoded": count(totals.decoded_tokens),
    "model time": duration(totals.seconds),
    "added by fan-outs": duration(totals.fanout_seconds),
  }), lacking.map(warning));
}

function runPage() {
  const graded = run.episodes.some((episode) => episode.verdict);
  const headings = ["episode", graded ? "verdict" : "model", "started", "#steps", "#fan-outs", "#replaced", "#decoded", "#time"];
  const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const cells = ({ number, name, model, verdict, started, totals }) => [
    link(`#/${number}`, name), graded ? verdict : model, clock.format(started * 1000),
    ...[totals.steps, totals.fan_outs, totals.drafts_replaced, totals.decoded_tokens].map(count), duration(totals.seconds),
  ];
  const list = html("div", {}, longTable(headings, run.episodes, cells));
  const oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    const matches = ({ name, verdict }) => name.toLowerCase().includes(wanted) || verdict.startsWith(wanted);
    list.replaceChildren(longTable(headings, run.episodes.filter(matches), cells));
  };
  const filter = html("input", { type: "search", placeholder: "Filter by name or verdict", "aria-label": "Filter", oninput });
  return [html("h1", {}, run.name), totalsCard(run.totals, { episodes: count(run.episodes.length) }), card("", filter, list)];
}

function episodePage(episode, steps) {
  const cells = (step, i) => [
    link(`#/${episode.number}/${i + 1}`, `Step ${i + 1}`),
    html("span", { class: step.error ? "bad" : step.outcome === "selected" ? "key winner" : "" }, outcomeOf(step)),
    step.error ?? step.trigger?.reason,
    count(step.tokens.prompt), count(step.tokens.decoded), duration(step.seconds.total),
  ];
  return [
    html("h1", {}, episode.name),
    quiet([episode.model, episode.verdict].filter(Boolean).join(" · ")),
    totalsCard(episode.totals),
    card("", longTable(["step", "outcome", "why", "#prompt", "#decoded", "#time"], steps, cells)),
  ];
}

function stepPage(step, number, pool, { p, n }) {
  const fact = (name, text, kind = "") => text && html("p", { class: kind }, html("b", {}, `${name}: `), text);
  return [
    html("div", { class: "title" },
      html("h1", {}, `Step ${number}: ${outcomeOf(step)}`),
      html("p", {}, p && link(p, "← previous fan-out"), n && link(n, "next fan-out →"))),
    fact("Trigger", step.trigger?.reason),
    fact("Choice", pool?.why),
    fact("Error", step.error, "bad"),
    pool ? poolView(step, pool) : costCard(step),
    quiet(`Record ${step.id} · ${step.model} · ${step.engine} engine`),
  ];
}

async function pageAt(address) {
  const [, episodeNumber, stepNumber] = address.split("/").map((part) => parseInt(part, 10));
  const episode = run.episodes[episodeNumber - 1];
  const trail = [link("#/", run.name)];
  if (!episode) return { trail, exits: {}, body: runPage() };

  const here = `#/${episode.number}`;
  const steps = await unpack(`episode-${episode.number - 1}`);
  const step = steps[stepNumber - 1];
  const at = step ? stepNumber - 1 : -1;
  const to = (index) => index >= 0 && `${here}/${index + 1}`;
  const ways = {
    u: step ? here : "#/",
    n: to(steps.findIndex((other, i) => isFanout(other) && i > at)),
    p: to(steps.findLastIndex((other, i) => isFanout(other) && i < at)),
  };
  trail.push(link(here, episode.name));
  if (!step) return { trail, exits: ways, body: episodePage(episode, steps) };

  trail.push(html("span", {}, `Step ${stepNumber}`));
  return { trail, exits: ways, body: stepPage(step, stepNumber, step.pool && (await unpack(step.pool)), ways) };
}

async function show(event) {
  const address = location.hash;
  const page = await pageAt(address);
  if (address !== location.hash) return;
  exits = page.exits;
  const main = document.querySelector("main");
  document.getElementById("trail").replaceChildren(...page.trail);
  main.replaceChildren(html("div", {}, page.body));
  document.title = `${main.querySelector("h1").textContent} · agentttc`;
  scrollTo(0, 0);
  // Coming back up, go on from the row that was open.
  const from = event && new URL(event.oldURL).hash;
  const row = [...main.querySelectorAll("tbody a")].find((anchor) => anchor.hash === from);
  if (row) row.focus();
  else if (event) main.focus({ preventScroll: true });
}

function moveRow(by) {
  const rows = [...document.querySelectorAll("tbody a, tbody button")];
  const current = document.querySelector("[aria-pressed=true]") ?? document.activeElement;
  const next = rows[rows.indexOf(current) + by];
  if (next?.tagName === "BUTTON") next.click();
  else next?.focus();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.tagName === "INPUT") {
    if (key !== "Enter") return;
    moveRow(1);
  } else if (key === "j" || key === "k") moveRow(key === "j" ? 1 : -1);
  else if (key === "t") switchTheme();
  else if (key === "/") document.querySelector("input")?.focus();
  else if (exits[key]) location.hash = exits[key];
  else return;
  event.preventDefault();
}

document.getElementById("theme").onclick = switchTheme;
unpack("run").then((data) => {
  run = data;
  run.episodes.forEach((episode, i) => (episode.number = i + 1));
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  show();
});
