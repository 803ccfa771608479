// Any part of the photo, cut out and sent alone to /match: which patches does it look like?

import * as api from "./api.js";
import { byId, element, named, place } from "./dom.js";
import { shares } from "./stage.js";
import { cut, patchTile, picture } from "./tiles.js";
import { clearTrouble, showTrouble } from "./trouble.js";

const LISTED = 5;
// In pixels of the screen. A shorter drag is a click.
const LEAST_DRAG = 12;
const state = { reply: null, photo: null, request: null };

export function resetLikeness(reply, photo) {
  Object.assign(state, { reply, photo });
  close();
}

/** The check that anyone can make: a row's `seen`, alone, must have the row's similarity. */
export function checkMatch(match, number) {
  return compare(shares(match.seen, state.reply.image), async (ask) => {
    const { id } = match.prototype;
    const [alone, stated] = [await ask({ prototype: id }), match].map((each) => each.similarity.toFixed(2));
    return `Cut out and sent alone, what row ${number} saw has a similarity of ${alone} to patch ${id}. In the photo it had ${stated}.`;
  });
}

async function compare(part, describe) {
  state.request?.abort();
  const { signal } = (state.request = new AbortController());
  const { reply, photo } = state;
  clearTrouble();
  outline(part);
  try {
    const file = await new Promise((done) => cut(photo, part, Infinity).toBlob(done));
    const ask = (query) => api.match(file, { model: reply.model.name, ...query }, signal);
    const { matches } = await ask({ limit: LISTED });
    const text = await describe(ask);
    signal.throwIfAborted();
    const yours = element("span", "tile", picture(photo, part, "The part that you chose"));
    show(text, [element("li", "", yours, element("b", "", "Yours")), ...matches.map(item)]);
  } catch (error) {
    if (signal.aborted) return;
    close();
    showTrouble("That part could not be compared.", error, () => compare(part, describe));
  }
}

function item({ prototype, similarity }) {
  const { id, name, suggested_name: suggested, label } = prototype;
  const title = name ?? (suggested && `"${suggested}" (model-written)`);
  return element(
    "li",
    "",
    patchTile(prototype, state.reply.model.version, "A patch that is like it"),
    element("b", "", similarity.toFixed(2)),
    element("small", "", named(`${title ? `${title}, patch` : "Patch"} ${id} of ${label}`)),
  );
}

function show(text, items) {
  byId("checked").textContent = text;
  byId("alike").replaceChildren(...items);
  byId("likeness").hidden = false;
  byId("likeness").scrollIntoView({ block: "nearest" });
}

function outline([left, top, width, height]) {
  place(byId("chosen"), { left, top, width, height }).hidden = false;
}

function close() {
  state.request?.abort();
  byId("likeness").hidden = byId("chosen").hidden = true;
}

/** Where the pointer is, in shares of the photo. */
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = byId("stage").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
}

byId("stage").addEventListener("pointerdown", (down) => {
  if (down.button || !down.isPrimary) return;
  const [x, y] = pointOf(down);
  const dragging = new AbortController();
  const on = (type, listener) => document.addEventListener(type, listener, { signal: dragging.signal });
  let part = null;
  on("pointermove", (move) => {
    if (!move.isPrimary) return;
    if (!part && Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) < LEAST_DRAG) return;
    const [a, b] = pointOf(move);
    outline((part = [Math.min(x, a), Math.min(y, b), Math.abs(x - a), Math.abs(y - b)]));
  });
  on("pointerup", () => {
    dragging.abort();
    if (!part) return;
    if (!part[2] || !part[3]) return close();
    compare(part, () => "Your box was cut out and sent alone. These patches are the most like it.");
  });
  on("pointercancel", () => {
    dragging.abort();
    if (part) close();
  });
});
byId("close").addEventListener("click", close);
