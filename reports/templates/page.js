// The filters, the order and the place on the page all live in the address, so that a reload or a
// shared link shows the same. A bare #id, as a finding's own link has, is a place with no filter.
const form = document.getElementById("filters");
const list = document.getElementById("list");
const rows = [...document.querySelectorAll(".finding")];
const EXACT = ["status", "severity", "backend", "op"];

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

function matches(row, chosen) {
  const has = (name) => (name === "op" ? row.dataset.op.split("|") : [row.dataset[name]]);
  const words = row.firstElementChild.textContent + row.querySelector(".words").textContent;
  return EXACT.every((name) => !chosen.get(name) || has(name).includes(chosen.get(name)))
    && words.toLowerCase().includes((chosen.get("text") ?? "").toLowerCase());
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

function show() {
  if (!form) return;
  const chosen = state();
  for (const name of [...EXACT, "text"]) form.elements[name].value = chosen.get(name) ?? "";
  for (const row of rows) row.hidden = !matches(row, chosen);
  sort(chosen.get("sort") ?? "");
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${rows.length}`;
}

function arrive() {
  const place = document.getElementById(state().get("at"));
  if (!place) return;
  if (rows.includes(place)) place.open = true;
  place.scrollIntoView();
  (rows.includes(place) ? place.firstElementChild : place).focus({ preventScroll: true });
}

function onClick(selector, act) {
  for (const element of document.querySelectorAll(selector)) {
    element.addEventListener("click", (event) => act(element, event));
  }
}

const NO_FILTER = Object.fromEntries([...EXACT, "text", "at"].map((name) => [name, ""]));
form?.addEventListener("input", ({ target }) => change({ [target.name]: target.value, at: "" }));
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
  change({ ...NO_FILTER, backend: dataset.backend, op: dataset.op, at: "findings" }, "pushState");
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
