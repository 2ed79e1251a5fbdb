// An episode's steps and patch, alone or beside those of another arm on the same task.

const SIDE_ROLES = ["draft", "winner"];

const storyOf = (episode) => unpack(`episode-${run.episodes.indexOf(episode)}`);
const episodeLink = (episode, text = episode.name) => link(address("episode", episode.key), text);
const stepLink = (step, i) => link(address("step", step.address), `Step ${i + 1}`);
const armOf = ({ arm, repeat }) => (run.episodes.some((each) => Number(each.repeat)) ? `${arm}, repeat ${repeat}` : arm);

function verdictOf({ verdict, outcome }) {
  const kind = { resolved: "good", unresolved: "bad", error: "bad" }[outcome] ?? "";
  return verdict && html("span", { class: kind }, outcome, verdict !== outcome && html("span", { class: "quiet" }, ` ${verdict}`));
}

// The style sheet shows only its first lines; the step's own page has it whole.
const commandOf = (step) => (step.action ? html("code", {}, step.action.slice(0, 1000)) : noCommand(step));

function outcomeNote(step) {
  const kind = step.error ? "bad" : step.outcome === "selected" ? "key winner" : "quiet";
  return [html("span", { class: kind }, outcomeOf(step)), step.exit_code ? html("span", { class: "quiet" }, ` · exit code ${step.exit_code}`) : null];
}

function absence(episode, { steps }) {
  if (episode.left_out && episode.verdict !== "missing") {
    return quiet("This run is large, so the report keeps only the episodes that it links to. To see all of them, run agentttc view on the run's folder.");
  }
  return steps.length === 0 && quiet("No steps of this episode are stored.");
}

const patchLineKind = (line) => (/^(diff |--- |\+\+\+ |@@ )/.test(line) ? "heading" : { "+": "good", "-": "bad" }[line[0]] ?? "");
// Git's digests of the files would be the first difference between any two patches.
const patchText = (patch) => (patch ?? "").replace(/^index \w+\.\.\w+.*\n/gm, "").replace(/\n$/, "");

function patchBox(patch) {
  const lines = patchText(patch).split("\n").map((line) => html("span", { class: patchLineKind(line) }, line));
  return patch.trim() ? html("pre", { tabindex: 0 }, lines) : quiet("The patch is empty.");
}

function episodePage(episode, story) {
  const cells = (step, i) => [
    stepLink(step, i), [commandOf(step), html("p", {}, outcomeNote(step))], step.error ?? step.trigger?.reason,
    step.tokens && count(step.tokens.decoded), step.seconds && duration(step.seconds.total),
  ];
  const columns = { step: "tight", command: "fill", why: "prose extra", decoded: "number extra", time: "number extra" };
  const others = run.episodes.filter((other) => episode.task && other.task === episode.task && other !== episode);
  const beside = (other) => html("span", {}, link(address("compare", episode.key, other.key), armOf(other)), " ", verdictOf(other));
  return [
    html("h1", {}, episode.name),
    episode.title !== episode.name && html("p", {}, episode.title),
    html("p", { class: "legend" }, [verdictOf(episode), story.ending, episode.model].filter(Boolean).map((each) => html("span", {}, each))),
    others.length > 0 && html("p", { class: "legend" }, html("b", {}, "Compare with:"), others.map(beside)),
    episode.totals && totalsCard(episode.totals),
    card("", absence(episode, story) || longTable(columns, story.steps, cells)),
    story.patch !== null && card("Patch", patchBox(story.patch)),
  ];
}

function partingCard(episodes, stories, at) {
  const steps = stories.map((story) => story.steps[at]);
  const absent = episodes.map((episode, side) => absence(episode, stories[side])).find(Boolean);
  if (absent) return card("The steps cannot be compared", absent);
  if (at < 0) return card("They ran the same commands");
  const unknown = steps.find((step) => step?.action === null);
  if (unknown) return card(`Step ${at + 1} cannot be compared`, noCommand(unknown));
  const side = (step, i) => ({
    title: [`${armOf(episodes[i])}: `, step ? [stepLink(step, at), " · ", outcomeNote(step)] : "it had ended"],
    role: SIDE_ROLES[i],
    text: step?.action,
  });
  return card(`They part at step ${at + 1}`, diffView(steps.map(side)));
}

function patchesCard(episodes, stories) {
  const patches = stories.map(({ patch }) => patch);
  if (patches.every((patch) => patch === null)) return null;
  if (patches[0] === patches[1]) return card("The patches are the same", patchBox(patches[0]));
  const lack = (patch) => (patch === null ? ": no patch is stored" : patch.trim() ? "" : ": an empty patch");
  const side = (patch, i) => ({ title: armOf(episodes[i]) + lack(patch), role: SIDE_ROLES[i], text: patchText(patch) });
  return card("Patches", diffView(patches.map(side), patchLineKind));
}

function comparisonPage(episodes, stories) {
  const length = Math.max(...stories.map(({ steps }) => steps.length));
  const pairs = Array.from({ length }, (_, i) => stories.map(({ steps }) => steps[i]));
  const parting = pairs.findIndex(([left, right]) => left?.action === null || left?.action !== right?.action);
  const head = (episode, side) => html("div", {},
    html("h2", { class: `key ${SIDE_ROLES[side]}` }, episodeLink(episode, armOf(episode))),
    html("p", {}, verdictOf(episode)),
    quiet([stories[side].ending, `${count(stories[side].steps.length)} steps`, episode.totals?.fan_outs && `${count(episode.totals.drafts_replaced)} of ${count(episode.totals.fan_outs)} drafts replaced`].filter(Boolean).join(" · ")));
  const cell = (step, i) => html("div", {}, step && [html("p", {}, stepLink(step, i), " · ", outcomeNote(step)), commandOf(step)]);
  const row = (pair, i) => html("div", { class: `pair turn ${i === parting ? "parting" : ""}` }, pair.map((step) => cell(step, i)));
  return [
    html("h1", {}, episodes[0].task ?? episodes[0].name),
    html("p", {}, episodes[0].title || episodes[1].title),
    card("", html("div", { class: "pair sides" }, episodes.map(head))),
    partingCard(episodes, stories, parting),
    patchesCard(episodes, stories),
    length > 0 && card("All steps",
      html("div", { class: "pair sides" }, episodes.map((each, side) => html("h3", { class: `key ${SIDE_ROLES[side]}` }, armOf(each)))),
      pairs.map(row)),
  ];
}
