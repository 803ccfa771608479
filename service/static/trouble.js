// What went wrong, and a way to try again. It floats, so nothing moves under the pointer.

import { Failure } from "./api.js";
import { byId } from "./dom.js";

let again = null;

/** `what` says what failed, and `after` what the page shows meanwhile. */
export function showTrouble(what, error, retry = null, after = "") {
  const known = error instanceof Failure;
  const cause = known ? error.message : "Something went wrong in the page. Reload it if this goes on.";
  again = error.lasting ? null : retry;
  byId("cause").textContent = `${what} ${cause} ${after}`.trim();
  byId("retry").hidden = !again;
  byId("error").hidden = false;
  if (error.code === "unauthorized") byId("key").focus();
  if (!known) console.error(error);
}

export function clearTrouble() {
  again = null;
  byId("error").hidden = true;
}

byId("retry").addEventListener("click", () => again?.());
byId("key").addEventListener("change", () => again?.());
byId("dismiss").addEventListener("click", () => (byId("error").hidden = true));
