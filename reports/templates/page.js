// The filters, the order and the place on the page all live in the address, so that a reload or a
// shared link shows the same. A bare #id, as a finding's own link has, is a place with no filter.
const form = document.getElementById("filters");
const list = document.getElementById("list");
const rows = [...document.querySelectorAll(".finding")];
const notice = document.getElementById("notice");
const EXACT = ["status", "severity", "backend", "op", "rank", "type"];

function state() {
  const hash = location.hash.slice(1);
  return new URLSearchParams(hash.includes("=") || !hash ? hash : { at: hash });
}

function change(changes, how = "replaceState") {
  const next = state();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  history[how](null, "", `#${next}`);
  show();
}

// So that "ceil mode" finds ceil_mode, and either spelling of quantised finds both.
function folded(text) {
  return text.toLowerCase().replace(/[\s_]+/g, " ").replaceAll("quantis", "quantiz");
}

function matches(row, chosen) {
  const fits = (name, value) => !chosen.get(name) || chosen.get(name) === value;
  const inPlace = (place) => fits("op", place.slice(0, -3)) && fits("rank", place.slice(-2));
  const text = folded(`${row.firstElementChild.textContent} ${row.querySelector(".words").textContent}`);
  const terms = [...(chosen.get("text") ?? "").matchAll(/"([^"]*)"?|\S+/g)];
  // A change in a model has no backend, place or type of its own, so no such filter hides it.
  return ["status", "severity", "backend"].every((name) => fits(name, row.dataset[name]) || name === "backend" && !row.dataset.backend)
    && (!row.dataset.places || row.dataset.places.split("|").some(inPlace))
    && (!chosen.get("type") || !row.dataset.types || row.dataset.types.split("|").includes(chosen.get("type")))
    && (!chosen.get("ordinary") || row.dataset.ordinary)
    && terms.every(([word, phrase]) => text.includes(folded(phrase ?? word)));
}

// A section, or a finding by its anchor or by its id as the terminal prints it.
function placeOf(at) {
  return document.getElementById(at) ?? rows.find((row) => row.dataset.id === at);
}

function tell(chosen) {
  const at = chosen.get("at");
  const absent = EXACT.find((name) => form && chosen.get(name) && form.elements[name].value !== chosen.get(name));
  let text = "";
  if (at && !placeOf(at)) {
    text = `This report has no finding ${at.replace(/^finding-/, "")}. It may be fixed, or the link may be to another run.`;
  } else if (absent) {
    text = `This report has no finding whose ${absent} is ${chosen.get(absent)}.`;
  } else if (rows.length && rows.every((row) => row.hidden)) {
    text = "No finding matches these filters.";
  }
  notice.textContent = text;
  notice.hidden = !text;
}

function sortKey(row, name) {
  if (name === "cases") return -row.dataset.cases;
  if (name === "finding") return row.querySelector(".why").textContent;
  if (name === "op") return row.querySelector(".op").textContent;
  if (!EXACT.includes(name)) return 0;
  // As the filter lists them: the worst first. Its first option is the empty one, which goes last.
  const values = [...form.elements[name].options].map((option) => option.value);
  return values.indexOf(row.dataset[name]) || values.length;
}

function sort(order) {
  const name = order.replace(/^-/, ""), sign = order.startsWith("-") ? -1 : 1;
  const keyed = rows.map((row) => [sortKey(row, name), row]);
  keyed.sort(([a], [b]) => sign * ((a > b) - (a < b)));
  if (keyed.some(([, row], at) => list.children[at] !== row)) list.append(...keyed.map(([, row]) => row));
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.setAttribute("aria-pressed", button.dataset.sort === name);
    button.dataset.arrow = button.dataset.sort !== name ? "" : sign > 0 ? " ▾" : " ▴";
  }
}

// By status, as the banner counts them, such as "3 of 65 new, 0 of 61 unspecified".
function tally() {
  const isFiltered = rows.some((row) => row.hidden);
  const nameOf = (row) => row.dataset.backend ? row.dataset.status : "in the model itself";
  return [...new Set(rows.map(nameOf))].map((name) => {
    const own = rows.filter((row) => nameOf(row) === name);
    const shown = isFiltered ? `${own.filter((row) => !row.hidden).length} of ` : "";
    return `${shown}${own.length} ${name}`;
  }).join(", ");
}

function show() {
  const chosen = state();
  if (form) {
    for (const name of [...EXACT, "text"]) form.elements[name].value = chosen.get(name) ?? "";
    const linked = placeOf(chosen.get("at"));
    for (const row of rows) row.hidden = row !== linked && !matches(row, chosen);
    sort(chosen.get("sort") ?? "");
    form.elements.ordinary.checked = Boolean(chosen.get("ordinary"));
    document.getElementById("shown").textContent = tally();
  }
  tell(chosen);
}

function arrive() {
  const at = state().get("at");
  if (!at) return;
  const place = placeOf(at) ?? document.getElementById("findings");
  if (rows.includes(place)) place.open = true;
  place.scrollIntoView();
  (rows.includes(place) ? place.firstElementChild : place).focus({ preventScroll: true });
}

function onClick(selector, act) {
  for (const element of document.querySelectorAll(selector)) {
    element.addEventListener("click", (event) => act(element, event));
  }
}

const NO_FILTER = Object.fromEntries([...EXACT, "text", "ordinary", "at"].map((name) => [name, ""]));
form?.addEventListener("input", ({ target }) => {
  const isUnchecked = target.type === "checkbox" && !target.checked;
  change({ [target.name]: isUnchecked ? "" : target.value, at: "" });
});
form?.addEventListener("submit", (event) => event.preventDefault());
form?.addEventListener("reset", (event) => {
  event.preventDefault();
  change({ ...NO_FILTER, sort: "" });
});

onClick("[data-sort]", ({ dataset }) => {
  change({ sort: state().get("sort") === dataset.sort ? `-${dataset.sort}` : dataset.sort });
});
onClick("nav a", (link, event) => {
  event.preventDefault();
  change({ at: link.hash.slice(1) }, "pushState");
  arrive();
});
onClick(".matrix button", ({ dataset }) => {
  const { backend, op, rank } = dataset;
  change({ ...NO_FILTER, backend, op, rank, at: "findings" }, "pushState");
  arrive();
});
onClick(".finding > summary", ({ parentElement: row }) => {
  if (!row.open || state().get("at") === row.id) change({ at: row.open ? "" : row.id });
});
onClick(".copy", async (button) => {
  const script = button.nextElementSibling;
  getSelection().selectAllChildren(script);  // Ready for Ctrl-C, if the clipboard is denied.
  try {
    await navigator.clipboard.writeText(script.textContent);
    button.textContent = "copied";
  } catch {
    button.textContent = "press Ctrl-C";
  }
});

addEventListener("hashchange", () => { show(); arrive(); });
show();
arrive();
