"use strict";
const model = document.getElementById("model");
const search = document.getElementById("search");
const folds = [...model.querySelectorAll("details")];
const openAtFirst = new Set(folds.filter((fold) => fold.open));
const classes = [...model.querySelectorAll("[data-label]")];
// More matches than this stay folded, since each unfolds a screen of pictures.
const MOST_UNFOLDED = 8;

/** Without case or accents, and with _ and - as spaces. */
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

function* foldsAround(node) {
  for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) yield fold;
}

/** Thousands of pictures would take seconds to parse, so a fold's own wait until it opens. */
function setOpen(fold, open) {
  fold.open = open;
  const waiting = open && fold.querySelector(":scope > noscript, :scope > .branches > noscript");
  if (waiting) waiting.outerHTML = waiting.textContent;
}

/** Leaves only the classes that match and, in a tree, the paths to them. */
function filter() {
  const wanted = plain(search.value);
  const found = classes.filter((each) => plain(each.dataset.label).includes(wanted));
  const shown = new Set(found.flatMap((each) => [each, ...foldsAround(each)]));
  for (const each of [...classes, ...folds]) each.hidden = !shown.has(each);
  const count = new Set(found.map((each) => each.dataset.label)).size;
  for (const fold of folds) {
    setOpen(fold, wanted && count <= MOST_UNFOLDED ? shown.has(fold) : openAtFirst.has(fold));
  }
  const message = count === 1 ? "1 class matches" : `${count} classes match`;
  document.getElementById("found").textContent = wanted ? message : "";
}

function reveal(hash) {
  const id = hash.slice(1);
  const waiting = [...model.querySelectorAll("noscript")];
  const place = document.getElementById(id) ?? waiting.find((each) => each.textContent.includes(`id="${id}"`));
  if (!place || !model.contains(place)) return;
  const around = [...foldsAround(place)];
  search.value = "";
  filter();
  for (const fold of around) setOpen(fold, true);
  document.getElementById(id).scrollIntoView();
}

for (const fold of folds) {
  setOpen(fold, fold.open);
  fold.addEventListener("toggle", () => setOpen(fold, fold.open));
}
search.addEventListener("input", filter);
for (const [id, open] of [["unfold", true], ["fold", false]]) {
  document.getElementById(id).addEventListener("click", () => folds.forEach((fold) => setOpen(fold, open)));
}
document.addEventListener("click", ({ target }) => {
  const hash = target.closest("a")?.hash;
  if (hash) reveal(hash);
});
reveal(location.hash);
