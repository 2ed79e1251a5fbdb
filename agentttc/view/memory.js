// What outlasts going back and reloading: the theme, and how each place in the page was left.

// Of what is shown now: its filter, rows, open panels and scroll position.
let place = {};

// A browser may forbid storage, and the page must work all the same.
function stored(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

function leavePlace() {
  if (!place.key) return;
  place.scroll = scrollY;
  stored("sessionStorage", place.key, place);
}

function enterPlace(name) {
  leavePlace();
  const key = `agentttc ${location.pathname} ${name}`;
  place = stored("sessionStorage", key) ?? { key };
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  stored("localStorage", "agentttc theme", theme);
}

function switchTheme() {
  const { theme } = document.documentElement.dataset;
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme(dark ? "light" : "dark");
}

history.scrollRestoration = "manual";
addEventListener("pagehide", leavePlace);
setTheme(stored("localStorage", "agentttc theme"));
