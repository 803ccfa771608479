// The rows of an explanation: a part of the photo, the patch that it resembles, and its effect.

import * as api from "./api.js";
import { byId, element, fixed, place, signed } from "./dom.js";
import { emphasis, shares, showBoxes, showHeat } from "./stage.js";

const TILE = 128;
const name = (text) => element("bdi", "", text);
const describe = ({ id, name, label }) => name ?? `Patch ${id} of ${label}`;

export function showReasons(reply, photo) {
  const { explanation, contrast } = reply;
  const view = explanation.kind === "concepts" ? concepts(reply) : path(reply);
  const rows = view.rows.map((row, index) => matchRow(row, index + 1, reply, photo));
  const matches = view.rows.map((row) => row.match);
  byId("heading").replaceChildren(...view.heading);
  byId("rows").className = explanation.kind;
  byId("rows").replaceChildren(...rows);
  byId("total").replaceChildren(...view.total);
  byId("contrast").replaceChildren(...(contrast ? view.contrast() : []));
  const parting = matches.findIndex((match) => contrast?.step && match.node === contrast.step.node);
  rows[parting]?.classList.add("parting");
  connect(rows, showBoxes(matches, reply.image), matches, parting);
}

/** Each bar starts where the last one ended, so together they reach the score. */
function concepts({ explanation, contrast, label }) {
  const shown = contrast ?? explanation;
  const sums = [0];
  for (const each of shown.evidence) sums.push(sums.at(-1) + each.contribution);
  const ends = [...sums, shown.score, explanation.score];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const span = (from, to) => bar(...[from, to].map((value) => (value - low) / (high - low || 1)));
  const score = (whose, value) => sumRow(["Score of ", name(whose)], fixed(value), span(0, value));
  const rest = sumRow(["All other patches"], signed(shown.rest), span(sums.at(-1), shown.score));
  return {
    heading: ["Evidence for ", name(shown.label ?? label)],
    rows: shown.evidence.map((match, index) => ({
      match,
      detail: `similarity ${fixed(match.similarity)} \u00d7 weight ${fixed(match.weight)}`,
      value: signed(match.contribution),
      bar: span(sums[index], sums[index + 1]),
    })),
    total: [...(shown.rest ? [rest] : []), score(shown.label ?? label, shown.score)],
    contrast: () => [
      element("h3", "", "Why not ", name(contrast.label), "?"),
      element("p", "", `Its patches match less well: it scored ${fixed(contrast.margin)} less.`),
      score(label, explanation.score),
      score(contrast.label, contrast.score),
    ],
  };
}

function path({ explanation: { steps }, contrast, label }) {
  const values = steps.flatMap((step) => [step.similarity, step.threshold]);
  const [low, high] = [Math.min(0, ...values), Math.max(1, ...values)];
  const share = (value) => (value - low) / (high - low);
  const cause = ({ step }) => {
    if (!step) return ["No branch of the tree leads to it."];
    const number = steps.findIndex((each) => each.node === step.node) + 1;
    return [
      `It lies on the other side of question ${number}. `,
      name(describe(step.prototype)),
      ` would have had to be ${step.present ? "absent" : "present"}, but its similarity of ` +
        `${fixed(step.similarity)} is ${step.present ? "" : "not "}over ${fixed(step.threshold)}.`,
    ];
  };
  return {
    heading: ["The path through the tree: is there a part like this?"],
    rows: steps.map((match) => ({
      match,
      detail: `similarity ${fixed(match.similarity)}, needs ${fixed(match.threshold)}`,
      value: match.present ? "present" : "absent",
      bar: bar(0, share(match.similarity), share(match.threshold)),
    })),
    total: [element("p", "leaf", "These answers lead to ", element("strong", "", name(label)))],
    contrast: () => [
      element("h3", "", "Why not ", name(contrast.label), "?"),
      element("p", "", ...cause(contrast)),
    ],
  };
}

function bar(from, to, tick) {
  const fill = element("span", to < from ? "fill against" : "fill");
  place(fill, { left: Math.min(from, to), width: Math.abs(to - from) });
  const track = element("span", "bar", fill);
  if (tick !== undefined) track.append(place(element("span", "tick"), { left: tick }));
  return track;
}

function sumRow(title, value, track) {
  const parts = [element("span", "title", ...title), element("span", "value", value), track];
  return element("div", "sum", ...parts);
}

function matchRow({ match, detail, value, bar }, number, reply, photo) {
  const kind = emphasis(match, number - 1);
  const { id, name: given, patch } = match.prototype;
  const theirs = element("span", "tile", `#${id}`);
  const show = (image) => theirs.replaceChildren(tile(image, [0, 0, 1, 1], "The training patch"));
  // Without its picture, a patch still shows its id.
  if (patch) api.patch(patch, reply.model.version).then(show, () => {});
  const row = element(
    "li",
    `row ${kind}`,
    element("span", `badge ${kind}`, number),
    element("span", "tile", tile(photo, shares(match, reply.image), "The part of your photo")),
    theirs,
    element("span", "title", name(describe(match.prototype)), given ? element("small", "", ` #${id}`) : ""),
    element("span", "value", value),
    element("span", "detail", detail),
    bar,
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
