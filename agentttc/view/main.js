// Shows what the address names: #/, #/episode/KEY, #/compare/KEY/KEY or #/step/RECORD/CANDIDATE.
// No address holds a position, so none comes to mean something else as a run grows.

const ROW_CONTROLS = "tbody a, tbody button, .turn a";

let run;
// For each episode, its steps' addresses. They are unpacked when a step is first opened.
let addresses;
// Where the keys u, n and p lead from here.
let exits = {};

const episodeAt = (key) => run.episodes.find((episode) => episode.key === key);

// Each gives nothing if what it names is not in the page.
const ROUTES = new Map(Object.entries({
  "": () => ({ body: runPage }),

  async episode(key) {
    const episode = episodeAt(key);
    if (!episode) return null;
    const story = await storyOf(episode);
    const first = story.steps.find(isFanout);
    return {
      trail: [episodeLink(episode)],
      exits: { u: "#/", n: first && address("step", first.address) },
      body: () => episodePage(episode, story),
    };
  },

  async compare(left, right) {
    const episodes = [left, right].map(episodeAt);
    if (!episodes.every(Boolean)) return null;
    const stories = await Promise.all(episodes.map(storyOf));
    return { trail: [html("span", {}, "Side by side")], exits: { u: "#/" }, body: () => comparisonPage(episodes, stories) };
  },

  async step(id, index) {
    addresses ??= await unpack("addresses");
    const episode = run.episodes[addresses.findIndex((own) => own.includes(id))];
    if (!episode) return null;
    const { steps } = await storyOf(episode);
    const at = steps.findIndex((step) => step.address === id);
    const pool = steps[at].pool && (await unpack(steps[at].pool));
    const picked = pool?.candidates.find((each) => String(each.index) === (index ?? String(pool.winner ?? 0)));
    if (index !== undefined && !picked) return null;
    const to = (step) => step && address("step", step.address);
    const ways = { u: address("episode", episode.key), n: to(steps.slice(at + 1).find(isFanout)), p: to(steps.slice(0, at).findLast(isFanout)) };
    return {
      name: address("step", id),
      trail: [episodeLink(episode), html("span", {}, `Step ${at + 1}`)],
      exits: ways,
      body: () => stepPage(steps[at], at + 1, pool, picked, ways),
    };
  },
}));

function notFoundPage() {
  return [
    html("h1", {}, "Not found"),
    html("p", {}, "This page holds nothing at that address. The step may be in another log, or newer than the page, or its episode may have been run again."),
    html("p", {}, link("#/", "See the episodes that it does hold.")),
  ];
}

function partsOf(hash) {
  try {
    return hash.replace(/^#\/?/, "").split("/").map(decodeURIComponent);
  } catch {
    return [hash];
  }
}

async function show(event) {
  const { hash } = location;
  const [route, ...parts] = partsOf(hash);
  const page = (await ROUTES.get(route)?.(...parts)) ?? { exits: { u: "#/" }, body: notFoundPage };
  if (hash !== location.hash) return;
  enterPlace(page.name ?? address(route, ...parts));
  exits = page.exits ?? {};
  refill(document.getElementById("trail"), run.report && link(run.report, "Report"), link("#/", run.name), page.trail);
  const main = refill(document.querySelector("main"), page.body());
  document.title = `${main.querySelector("h1").textContent} · agentttc`;
  scrollTo(0, place.scroll ?? 0);
  if (!event) return;
  // Coming back up, go on from the row that was open.
  const from = `${new URL(event.oldURL).hash}/`;
  const row = [...main.querySelectorAll(ROW_CONTROLS)].find((anchor) => from.startsWith(`${anchor.hash}/`));
  (row ?? main).focus({ preventScroll: !row || "scroll" in place });
}

function moveRow(by) {
  const rows = [...document.querySelectorAll(ROW_CONTROLS)];
  const current = document.querySelector("tbody [aria-pressed=true]") ?? document.activeElement;
  const next = rows[rows.indexOf(current) + by];
  if (next?.tagName === "BUTTON") next.click();
  else next?.focus();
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
  addEventListener("hashchange", show);
  addEventListener("keydown", onKey);
  show();
});
