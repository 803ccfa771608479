// The list of classes, and the search in it.

const [LISTED_AT_FIRST, MOST_HITS] = [12, 12];
// More matches than this stay folded, since each unfolds a screen of pictures.
const MOST_UNFOLDED = 3;
let listed = LISTED_AT_FIRST;

/** Without case, accents or apostrophes, and with other marks as spaces. */
const plain = (text) => text.normalize("NFKD").replace(/[\p{M}'\u2019]/gu, "").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ").trim();

/** The words may come in any order, and "Brewer's" finds "Brewer". */
function matcher(query) {
  const words = plain(query.replace(/['\u2019]s\b/gi, "")).split(" ");
  return (text) => (words[0] ? words.every((word) => plain(text).includes(word)) : text.includes(query));
}

function concepts({ terms }, label) {
  const own = terms.filter(([id]) => cards[id].label === label);
  const others = terms.length - own.length;
  return [
    element("div", "cards", ...own.map(([id, weight]) => card(id, `weight ${weight.toFixed(2)}`))),
    others ? element("p", "quiet", `This score also weighs ${counted(others, "prototype")} of other classes.`) : "",
  ];
}

const folds = classes.map((each, label) => {
  const figures = each.photos ? `${each.right} of ${counted(each.photos, "validation photo")} right` : "no validation photos";
  const flags = [each.never && "never predicted", each.normal && "means nothing was found"].filter(Boolean);
  const summary = [element("strong", "", named(each.name)), ...flags.map((flag) => element("span", "flag", flag)), element("small", "", figures)];
  const rule = trees.length ? "where the answers point to no other class" : "when no other class scores over 0";
  const normal = each.normal ? element("p", "", `This class has no prototypes. It is given ${rule}.`) : "";
  const node = fold("class", summary, () => [normal, ...(trees.length ? waysTo(label) : concepts(each, label))]);
  node.dataset.label = each.name;
  return node;
});

function search() {
  const query = byId("search").value.trim();
  const matches = matcher(query);
  const id = Number(query.match(/^#?\s*(\d+)$/)?.[1] ?? NaN);
  const onlyId = query.startsWith("#") && id >= 0;
  const found = folds.filter((_, label) => !onlyId && matches(classes[label].name));
  const isHit = (each) => each === id || (!onlyId && matches(cards[each].name ?? cards[each].suggested ?? ""));
  const hits = query ? Object.keys(cards).map(Number).filter(isHit) : [];
  const shown = new Set(query ? found : folds.slice(0, listed));
  folds.forEach((node, label) => {
    node.hidden = !shown.has(node);
    node.setOpen(query ? shown.has(node) && found.length <= MOST_UNFOLDED : label === 0);
  });
  byId("hits").replaceChildren(...hits.slice(0, MOST_HITS).map((each) => card(each)));
  const counts = [!onlyId && counted(found.length, "class", "classes"), hits.length && counted(hits.length, "prototype")];
  const cut = hits.length > MOST_HITS ? ` The first ${MOST_HITS} prototypes are shown.` : "";
  const outcome = onlyId && !hits.length ? whyMissing(id) : `Found ${counts.filter(Boolean).join(" and ")}.${cut}`;
  byId("found").textContent = query ? outcome : "";
  byId("every-class").hidden = Boolean(query) || listed >= folds.length;
}

byId("classes").append(...folds);
byId("every-class").textContent = `Show all ${folds.length} classes`;
byId("every-class").addEventListener("click", () => {
  const next = folds[listed];
  listed = folds.length;
  for (const node of folds) node.hidden = false;
  byId("every-class").hidden = true;
  next.firstChild.focus();
});
byId("search").addEventListener("input", search);
for (const [id, open] of [["unfold", true], ["fold", false]]) {
  byId(id).addEventListener("click", () => folds.forEach((node) => node.hidden || node.setOpen(open)));
}
search();
