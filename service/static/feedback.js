// Confirming or correcting a label, on a server that keeps photos.

import * as api from "./api.js";
import { byId } from "./dom.js";

let shown = null;

/** `answer` has the reply and its request's id. A reply to the same photo leaves the control as it is. */
export function showFeedback(answer, file, model) {
  const same = shown?.file === file && shown.model === model;
  shown = { ...answer, file, model };
  if (same) return;
  const options = model.labels.map((label) => new Option(label, label, false, label === answer.reply.label));
  byId("truth").replaceChildren(...options);
  byId("recorded").textContent = "";
}

async function record() {
  const { reply, file, model } = shown;
  let { id } = shown;
  const label = byId("truth").value;
  let outcome = `Saved as ${label}.`;
  try {
    // The server has kept only what needed review.
    if (!reply.review) ({ id } = await api.predict(file, { model: model.name, keep: true }));
    await api.feedback(id, label);
  } catch (error) {
    outcome = `Not saved. ${error.message}`;
  }
  if (shown.file === file) byId("recorded").textContent = outcome;
}

byId("record").addEventListener("click", record);
