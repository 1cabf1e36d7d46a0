"use strict";
// The page can be read without this script, which adds sorting, filtering, paging and copying.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const controls = byId("controls"), list = byId("queries"), rows = [...list.children];
const texts = new Map();
let shown = PAGE, plans;

const squeezed = (text) => text.toLowerCase().replace(/\s+/g, " ");

function textOf(row) {
  if (!texts.has(row)) {
    const parts = [...row.querySelectorAll(".name, .why, figure pre")];
    texts.set(row, squeezed(parts.map((part) => part.textContent).join(" ")));
  }
  return texts.get(row);
}

function update() {
  const { text, state, cause, order } = Object.fromEntries(new FormData(controls));
  const words = squeezed(text).split(" ").filter(Boolean);
  const found = rows.filter((row) =>
    (!state || row.dataset.state.split("|").includes(state)) &&
    (!cause || row.dataset.cause === cause) &&
    words.every((word) => textOf(row).includes(word)));
  const key = (row) => row.dataset[order] ?? -Number.MAX_VALUE;
  found.sort((one, other) => key(other) - key(one));
  list.replaceChildren(...found.slice(0, shown));
  byId("more").hidden = found.length <= shown;
  byId("count").textContent =
    `${Math.min(shown, found.length).toLocaleString()} of ${rows.length.toLocaleString()} shown` +
    (found.length < rows.length ? `; ${found.length.toLocaleString()} match` : "");
}

function reveal(id) {
  const row = rows.find((each) => each.id === id);
  if (row && !row.isConnected) list.prepend(row);
  const target = byId(id);
  for (let each = target; each; each = each.parentElement) {
    if (each.tagName === "DETAILS") each.open = true;
  }
  target?.scrollIntoView();
}

async function unpack(row) {
  const place = row.querySelector("[data-packed]");
  if (!place) return;
  if (!plans) {
    const bytes = Uint8Array.from(atob(byId("packed").dataset.plans), (c) => c.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    plans = new Response(stream).json();
  }
  const html = (await plans)[place.dataset.packed];
  if (place.parentNode) place.outerHTML = html;
}

async function copy(button) {
  const code = button.closest("figure").querySelector("pre");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected: press Ctrl+C";
  }
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}

function unfold(button) {
  const nodes = [...button.closest(".plan").querySelectorAll(".node")];
  const open = nodes.some((node) => !node.open);
  for (const node of nodes) node.open = open;
  button.textContent = open ? "Hide details" : "Show all details";
}

function switchTheme() {
  const style = document.documentElement.style;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  else if (target.matches(".unfold")) unfold(target);
  else if (target.matches("a[href^='#']")) reveal(target.hash.slice(1));
  else if (target.id === "theme") switchTheme();
  else if (target.id === "more") { shown *= 2; update(); }
});
list.addEventListener("toggle", ({ target }) => unpack(target), true);
controls.addEventListener("input", () => { shown = PAGE; update(); });
controls.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
controls.hidden = byId("theme").hidden = false;
update();
if (location.hash) reveal(location.hash.slice(1));
