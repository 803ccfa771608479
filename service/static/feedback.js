// Confirming or correcting a label, on a server that keeps photos.

import * as api from "./api.js";
import { byId, whileBusy } from "./dom.js";
import { clearTrouble, showTrouble } from "./trouble.js";

let shown = null;

/** `answer` has the reply and its request's id. A reply to the same photo leaves the control as it is. */
export function showFeedback({ reply, id }, file, model) {
  if (shown?.file === file && shown.model === model) return;
  // The server has kept only what needed review.
  shown = { label: reply.label, kept: reply.review ? id : null, file, model };
  const options = model.labels.map((label) => new Option(label, label, false, label === reply.label));
  byId("truth").replaceChildren(...options);
  invite();
}

function invite() {
  byId("record").textContent = byId("truth").value === shown.label ? "Confirm" : "Correct it";
  byId("recorded").textContent = "The server will keep the photo with this label, for later training.";
  byId("recorded").classList.remove("saved");
}

function record() {
  return whileBusy(byId("record"), async () => {
    const [photo, label] = [shown, byId("truth").value];
    clearTrouble();
    try {
      const id = photo.kept ?? (await api.predict(photo.file, { model: photo.model.name, keep: true })).id;
      // If this fails because the server has dropped the photo since, another try sends it again.
      photo.kept = null;
      await api.feedback(id, label);
      photo.kept = id;
      if (photo !== shown) return;
      byId("recorded").textContent = `Saved as ${label}.`;
      byId("recorded").classList.add("saved");
    } catch (error) {
      showTrouble(`The label of ${photo.file.name} was not saved.`, error, photo === shown ? record : null);
    }
  });
}

byId("truth").addEventListener("change", invite);
byId("record").addEventListener("click", record);
