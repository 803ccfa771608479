// The rows of an explanation: a part of the photo, the patch that it resembles, and its effect.

import { button, byId, element, named, place } from "./dom.js";
import { enlarge } from "./enlarged.js";
import { lightMatch, shares, showPlaces } from "./stage.js";
import { patchTile, picture } from "./tiles.js";

const matchesOf = ({ evidence, steps, trees }) => evidence ?? steps ?? trees.flatMap(matchesOf);

/** The service words the rows, so that the page, the PNG and the report agree. */
export function showReasons(reply, photo) {
  const { explanation, contrast, wording } = reply;
  const table = wording.contrast ?? wording.explanation;
  const matches = matchesOf(wording.contrast ? contrast : explanation);
  const rows = table.rows.map((row, index) => matchRow(row, matches[index], reply, photo));
  const sections = Map.groupBy(rows, (_, index) => table.rows[index].section);
  byId("heading").replaceChildren(named(table.heading));
  byId("seen").textContent = table.seen;
  byId("rows").className = explanation.kind;
  byId("rows").replaceChildren(...[...sections].map(([title, own]) => section(title, own)));
  byId("total").replaceChildren(...table.totals.map(sumRow));
  byId("contrast").replaceChildren(...(wording.why_not ? whyNot(contrast.label, wording) : []));
  showPlaces(table, reply.image, (index) => rows[index].querySelector("button").focus());
  connect(rows, matches, reply.image);
}

/** A forest's tree shows its deciding question, and has the others a step away. */
function section(title, rows) {
  const list = element("ol", "", ...rows);
  if (!title) return list;
  const head = element("div", "vote", element("h4", "", named(title)));
  if (rows.some((row) => row.classList.contains("folded"))) {
    const unfold = () => (toggle.ariaExpanded = list.classList.toggle("unfolded"));
    const toggle = button("", unfold, `All ${rows.length} questions`);
    toggle.ariaExpanded = false;
    head.append(toggle);
  }
  return element("div", "tree", head, list);
}

function whyNot(label, { explanation, contrast, why_not }) {
  const scores = contrast ? [explanation, contrast].map(({ totals }) => totals.at(-1)) : [];
  const bars = scores.filter(({ value }) => value).map(sumRow);
  return [element("h3", "", "Why not ", named(label), "?"), element("p", "", named(why_not)), ...bars];
}

function track({ start, end, tick }) {
  const fill = element("span", end < start ? "fill against" : "fill");
  place(fill, { left: Math.min(start, end), width: Math.abs(end - start) });
  const whole = element("span", "bar", fill);
  if (tick !== null) whole.append(place(element("span", "tick"), { left: tick }));
  return whole;
}

function sumRow({ title, value, bar }) {
  if (!value) return element("p", "leaf", element("strong", "", named(title)));
  const parts = [element("span", "title", named(title)), element("span", "value", value)];
  return element("div", "sum", ...parts, bar ? track(bar) : "");
}

function matchRow(row, match, reply, photo) {
  const { number, title, value, detail, remark, note, turn, emphasis, folded, bar } = row;
  const pair = button(
    "pair",
    () => enlarge(row, match, reply, photo),
    element("span", "tile", picture(photo, shares(match.box, reply.image), "The part of your photo")),
    patchTile(match.prototype, reply.model.version, "The training patch"),
  );
  pair.title = `Enlarge row ${number}`;
  const lines = [note && element("b", "note", ` ${note}`), element("span", "remark", named(remark))];
  return element(
    "li",
    ["row", emphasis, turn && "parting", folded && "folded"].filter(Boolean).join(" "),
    element("span", `badge ${turn ? "turn" : emphasis}`, number),
    pair,
    element("span", "title", named(title)),
    element("span", "value", value),
    element("span", "detail", detail, ...lines, turn && element("b", "needed", named(turn))),
    track(bar),
  );
}

/** Pointing at a row, or focusing it, lights it and its place. */
function connect(rows, matches, size) {
  const light = (lit) => {
    rows.forEach((row, index) => row.classList.toggle("lit", index === lit));
    lightMatch(matches[lit], size);
  };
  const rest = () => light(rows.findIndex((row) => row.contains(document.activeElement)));
  rows.forEach((row, index) => {
    const pair = row.querySelector("button");
    row.addEventListener("pointerenter", () => light(index));
    row.addEventListener("pointerleave", rest);
    row.addEventListener("click", ({ target }) => pair.contains(target) || pair.focus());
    pair.addEventListener("focus", () => light(index));
    pair.addEventListener("blur", rest);
    pair.addEventListener("keydown", ({ key }) => key === "Escape" && light(-1));
  });
  light(-1);
}
