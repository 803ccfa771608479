// The rows of an explanation: a part of the photo, the patch that it resembles, and its effect.

import * as api from "./api.js";
import { byId, element, place } from "./dom.js";
import { shares, showBoxes, showHeat } from "./stage.js";

const TILE = 128;
const name = (text) => element("bdi", "", text);

/** The service words the rows, so that the page, the PNG and the report agree. */
export function showReasons(reply, photo) {
  const { explanation, contrast, wording } = reply;
  const [table, shown] = wording.contrast
    ? [wording.contrast, contrast]
    : [wording.explanation, explanation];
  const matches = shown.evidence ?? shown.steps;
  const rows = table.rows.map((row, index) => matchRow(row, matches[index], index + 1, reply, photo));
  byId("heading").replaceChildren(table.heading);
  byId("rows").className = explanation.kind;
  byId("rows").replaceChildren(...rows);
  byId("total").replaceChildren(...table.totals.map(sumRow));
  byId("contrast").replaceChildren(...(wording.why_not ? whyNot(contrast.label, wording) : []));
  const parting = wording.parting ?? -1;
  rows[parting]?.classList.add("parting");
  connect(rows, showBoxes(matches, table.rows, reply.image), matches, parting);
}

function whyNot(label, { explanation, contrast, why_not }) {
  const scores = contrast ? [explanation, contrast].map(({ totals }) => sumRow(totals.at(-1))) : [];
  return [element("h3", "", "Why not ", name(label), "?"), element("p", "", why_not), ...scores];
}

function track({ start, end, tick }) {
  const fill = element("span", end < start ? "fill against" : "fill");
  place(fill, { left: Math.min(start, end), width: Math.abs(end - start) });
  const whole = element("span", "bar", fill);
  if (tick !== null) whole.append(place(element("span", "tick"), { left: tick }));
  return whole;
}

function sumRow({ title, value, bar }) {
  if (!value) return element("p", "leaf", element("strong", "", title));
  const parts = [element("span", "title", title), element("span", "value", value)];
  return element("div", "sum", ...parts, bar ? track(bar) : "");
}

function matchRow({ title, value, detail, note, emphasis, bar }, match, number, reply, photo) {
  const { id, name: given, patch } = match.prototype;
  const theirs = element("span", "tile", `#${id}`);
  const show = (image) => theirs.replaceChildren(tile(image, [0, 0, 1, 1], "The training patch"));
  // Without its picture, a patch still shows its id.
  if (patch) api.patch(patch, reply.model.version).then(show, () => {});
  const row = element(
    "li",
    `row ${emphasis}`,
    element("span", `badge ${emphasis}`, number),
    element("span", "tile", tile(photo, shares(match, reply.image), "The part of your photo")),
    theirs,
    element("span", "title", name(title), given ? element("small", "", ` #${id}`) : ""),
    element("span", "value", value),
    element("span", "detail", detail, note ? element("b", "note", ` ${note}`) : ""),
    track(bar),
  );
  row.tabIndex = 0;
  return row;
}

function tile(image, [left, top, width, height], description) {
  const [fullWidth, fullHeight] = [image.naturalWidth, image.naturalHeight];
  const source = [left * fullWidth, top * fullHeight, width * fullWidth, height * fullHeight];
  const scale = TILE / Math.max(source[2], source[3]);
  const canvas = element("canvas");
  [canvas.width, canvas.height] = source.slice(2).map((side) => Math.max(side * scale, 1));
  canvas.getContext("2d").drawImage(image, ...source, 0, 0, canvas.width, canvas.height);
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", description);
  return canvas;
}

/** Pointing at a row or a box, or focusing a row, lights both. `resting` is lit otherwise. */
function connect(rows, marks, matches, resting) {
  const light = (lit) => {
    rows.forEach((row, index) => {
      for (const node of [row, ...marks[index]]) node.classList.toggle("lit", index === lit);
    });
    showHeat(matches[lit]);
    byId("caption").textContent = matches[lit]
      ? `The brighter, the more like patch ${matches[lit].prototype.id}.`
      : "Point at a row, or tap it, to see where its patch matches.";
  };
  const rest = () => {
    const focused = rows.indexOf(document.activeElement);
    light(focused < 0 ? resting : focused);
  };
  rows.forEach((row, index) => {
    for (const node of [row, ...marks[index]]) {
      node.addEventListener("pointerenter", () => light(index));
      node.addEventListener("pointerleave", rest);
      node.addEventListener("click", () => row.focus());
    }
    row.addEventListener("focus", () => light(index));
    row.addEventListener("blur", rest);
    row.addEventListener("keydown", ({ key }) => key === "Escape" && row.blur());
  });
  light(resting);
}
