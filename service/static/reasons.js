// The rows of an explanation: a part of the photo, the patch that it resembles, and its effect.

import { byId, element, place } from "./dom.js";
import { checkMatch } from "./likeness.js";
import { shares, showMatch, showPlaces } from "./stage.js";
import { patchTile, picture } from "./tiles.js";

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
  byId("seen").textContent = table.seen;
  byId("rows").className = explanation.kind;
  byId("rows").replaceChildren(...rows);
  byId("total").replaceChildren(...table.totals.map(sumRow));
  byId("contrast").replaceChildren(...(wording.why_not ? whyNot(contrast.label, wording) : []));
  const parting = wording.parting ?? -1;
  rows[parting]?.classList.add("parting");
  connect(rows, showPlaces(table.places, reply.image), matches, reply.image, parting);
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

function matchRow({ title, value, detail, remark, note, emphasis, bar }, match, number, reply, photo) {
  const { id, name: given } = match.prototype;
  const yours = element("button", "tile", picture(photo, shares(match.box, reply.image), "The part of your photo"));
  yours.title = "Check what this row saw, on its own";
  yours.addEventListener("click", (event) => {
    event.stopPropagation();
    checkMatch(match, number);
  });
  const row = element(
    "li",
    `row ${emphasis}`,
    element("span", `badge ${emphasis}`, number),
    yours,
    patchTile(match.prototype, reply.model.version, "The training patch"),
    element("span", "title", name(title), given ? element("small", "", ` #${id}`) : ""),
    element("span", "value", value),
    element("span", "detail", detail, note ? element("b", "note", ` ${note}`) : "", element("span", "remark", remark)),
    track(bar),
  );
  row.tabIndex = 0;
  return row;
}

/** Pointing at a row, or focusing it, lights it and its place. `resting` is lit otherwise. */
function connect(rows, places, matches, size, resting) {
  const light = (lit) => {
    rows.forEach((row, index) => row.classList.toggle("lit", index === lit));
    for (const { rows: own, box, tag } of places) {
      for (const node of [box, tag]) node.classList.toggle("lit", own.includes(lit));
    }
    byId("caption").textContent = showMatch(matches[lit], size);
  };
  const rest = () => {
    const focused = rows.indexOf(document.activeElement);
    light(focused < 0 ? resting : focused);
  };
  rows.forEach((row, index) => {
    row.addEventListener("pointerenter", () => light(index));
    row.addEventListener("pointerleave", rest);
    row.addEventListener("click", () => row.focus());
    row.addEventListener("focus", () => light(index));
    row.addEventListener("blur", rest);
    row.addEventListener("keydown", ({ key }) => key === "Escape" && row.blur());
  });
  for (const { rows: own, tag } of places) tag.addEventListener("click", () => rows[own[0]]?.focus());
  light(resting);
}
