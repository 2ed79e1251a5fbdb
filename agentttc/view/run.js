// The whole run or log: its totals, and its episodes under a filter.

const VERDICTS = ["resolved", "unresolved", "empty_patch", "patch_failed", "timeout", "error", "ungraded", "missing"];

function totalsCard(totals) {
  const lacking = Object.entries(totals.evidence).filter(([, { unavailable }]) => unavailable);
  const warning = ([kind, { asked, unavailable, why }]) => html("p", { class: "bad" },
    `The evidence ${kind} was unavailable in ${count(unavailable)} of the ${count(asked)} fan-outs that asked for it. First reason: ${why}`);
  return card("", figures({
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

const wordsOf = (filter) => filter.toLowerCase().split(/\s+/).filter(Boolean);
const labelsOf = ({ arm, outcome, verdict }) => [arm?.toLowerCase(), outcome, verdict];

// A word that names an arm or a verdict means only that, so that the counts are the report's.
function matching(filter) {
  const labels = new Set(run.episodes.flatMap(labelsOf));
  const graded = run.episodes.some(({ verdict }) => verdict);
  const test = (word) => labels.has(word) || (graded && VERDICTS.includes(word))
    ? (episode) => labelsOf(episode).includes(word)
    : (episode) => `${episode.name} ${episode.title} ${episode.key}`.toLowerCase().includes(word) || labelsOf(episode).some((label) => label?.startsWith(word));
  const tests = wordsOf(filter).map(test);
  return run.episodes.filter((episode) => tests.every((passes) => passes(episode)));
}

// A button for each choice, which puts its word in the filter in place of the other choices'.
function choices(words, filter, setFilter) {
  const button = (word) => {
    const pressed = wordsOf(filter).includes(word);
    const rest = wordsOf(filter).filter((other) => !words.includes(other));
    const narrowed = [...rest, word].join(" ");
    const onclick = () => setFilter(pressed ? rest.join(" ") : narrowed);
    return html("button", { class: "choice", "aria-pressed": pressed, onclick }, `${word} ${count(matching(narrowed).length)}`);
  };
  return words.length > 1 && html("span", {}, words.map(button));
}

function runPage() {
  const graded = run.episodes.some((episode) => episode.verdict);
  const columns = {
    episode: "fill", ...(graded ? { verdict: "" } : { model: "tight extra" }), started: "tight extra",
    steps: "number", "fan-outs": "number extra", replaced: "number extra", decoded: "number extra", time: "number extra",
  };
  const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const cells = (episode) => {
    const { totals, title, name } = episode;
    return [
      [episodeLink(episode), title && title !== name && quiet(title)], graded ? verdictOf(episode) : episode.model,
      totals && clock.format(episode.started * 1000),
      ...["steps", "fan_outs", "drafts_replaced", "decoded_tokens"].map((field) => totals && count(totals[field])),
      totals && duration(totals.seconds),
    ];
  };
  const groups = ["arm", "outcome"].map((field) => [...new Set(run.episodes.flatMap((each) => each[field]?.toLowerCase() ?? []))]);
  const [buttons, tally, list] = [html("span", { class: "legend" }), html("span", { class: "quiet", role: "status" }), html("div", {})];
  const input = html("input", { type: "search", placeholder: "Filter by task, arm or verdict", "aria-label": "Filter" });
  const setFilter = (filter) => {
    const episodes = matching((input.value = place.filter = filter));
    const focused = [...buttons.querySelectorAll("button")].indexOf(document.activeElement);
    refill(buttons, groups.map((words) => choices(words, filter, setFilter))).querySelectorAll("button")[focused]?.focus();
    refill(tally, `${count(episodes.length)} of ${count(run.episodes.length)} episodes`);
    refill(list, longTable(columns, episodes, cells));
  };
  input.oninput = () => setFilter(input.value);
  setFilter(place.filter ?? "");
  const read = run.episodes.filter((episode) => !episode.left_out).length;
  return [
    html("h1", {}, run.name),
    read < run.episodes.length && quiet(`This page holds the steps of the ${count(read)} episodes that the report links to, and the totals are theirs. To see all, run agentttc view on the run's folder.`),
    totalsCard(run.totals),
    card("", html("div", { class: "filters" }, input, buttons, tally), list),
  ];
}
