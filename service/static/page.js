// Taking a photo in, asking the service, and showing its answer.

import * as api from "./api.js";
import { byId, element, whileBusy } from "./dom.js";
import { showFeedback } from "./feedback.js";
import { resetLikeness } from "./likeness.js";
import { showReasons } from "./reasons.js";
import { showSentence } from "./sentence.js";
import { showPhoto } from "./stage.js";
import { clearTrouble, showTrouble } from "./trouble.js";
import { showVerdict } from "./verdict.js";

// `shown` changes only when an answer has come, so no failure can cost the one on the screen.
const state = { models: [], shown: null, file: null, request: null };
const chosenModel = () => state.models[byId("model").selectedIndex];

async function loadModels() {
  const { models, feedback } = await api.listModels();
  if (state.models.length) return;
  state.models = models;
  byId("feedback").hidden = !feedback;
  byId("model").replaceChildren(...models.map(({ name }) => new Option(name)));
  byId("model").disabled = false;
}

function showAbout({ name, kind, labels }) {
  const more = labels.length > 5 ? ` and ${labels.length - 5} more` : "";
  const family = kind === "tesnet" ? "TesNet" : "ProtoTree";
  byId("about").textContent = `${name}, a ${family}, knows ${labels.slice(0, 5).join(", ")}${more}.`;
}

function query({ model: { name, sentences }, contrast }) {
  return { model: name, ...(contrast !== null && { contrast }), ...(sentences && { sentence: true }) };
}

/** A newer request ends the one before it, so a slow answer cannot replace a later one. */
async function ask(file, contrast = null, model = chosenModel()) {
  state.request?.abort();
  const { signal } = (state.request = new AbortController());
  state.file = file;
  clearTrouble();
  document.body.classList.add("busy");
  try {
    if (!state.models.length) await loadModels();
    showAbout((model ??= chosenModel()));
    if (file) await explain({ file, model, contrast }, signal);
  } catch (error) {
    if (!signal.aborted) failed(error, file, contrast, model);
  } finally {
    if (!signal.aborted) document.body.classList.remove("busy");
  }
}

async function explain(wanted, signal) {
  const { file, model } = wanted;
  byId("status").textContent = "Looking\u2026";
  const answer = await api.predict(file, { ...query(wanted), heatmaps: true, wording: true }, signal);
  const earlier = state.shown;
  const photo = earlier?.file === file ? earlier.photo : await api.preview(file, { model: model.name }, signal);
  signal.throwIfAborted();
  if (earlier && earlier.photo !== photo) URL.revokeObjectURL(earlier.photo.src);
  const { reply } = answer;
  state.shown = { ...wanted, photo };
  byId("model").selectedIndex = state.models.indexOf(model);
  showVerdict(reply, model, (label) => ask(file, label, model));
  showFeedback(answer, file, model);
  showPhoto(photo, reply.image);
  showReasons(reply, photo);
  showSentence(reply, photo);
  resetLikeness(reply, photo);
  byId("result").hidden = byId("save").hidden = false;
  document.body.classList.add("answered");
  if (reply.contrast) byId("contrast").scrollIntoView({ block: "nearest" });
  byId("status").replaceChildren(file.name, element("span", "spoken", `: ${reply.wording.summary}`));
}

/** The controls go back to the answer that is still on the screen. */
function failed(error, file, contrast, model) {
  const { shown } = state;
  byId("status").textContent = shown?.file.name ?? "";
  if (shown) {
    state.file = shown.file;
    byId("model").selectedIndex = state.models.indexOf(shown.model);
    byId("other").value = shown.contrast ?? "";
    byId("other").selectedIndex = Math.max(byId("other").selectedIndex, 0);
  }
  let what = "The list of models could not be loaded.";
  if (model) what = contrast === null ? `There is no answer for ${file.name}.` : `"Why not ${contrast}" has no answer.`;
  const after = shown && shown.file !== file ? `The page still shows ${shown.file.name}.` : "";
  showTrouble(what, error, () => ask(file, contrast, model), after);
}

const take = (file) => file && ask(file);

function save() {
  return whileBusy(byId("save"), async () => {
    const { shown } = state;
    clearTrouble();
    byId("save").textContent = "Saving\u2026";
    try {
      const link = element("a");
      link.download = `${shown.file.name.replace(/\.\w+$/, "")}-explained.png`;
      link.href = URL.createObjectURL(await api.render(shown.file, query(shown)));
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    } catch (error) {
      showTrouble("The picture was not saved.", error, save);
    }
    byId("save").textContent = "Save as PNG";
  });
}

byId("choose").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  take(target.files[0]);
  target.value = "";
});
byId("model").addEventListener("change", () => ask(state.file));
byId("settings").addEventListener("submit", (event) => event.preventDefault());
// The second half of a double click may come after a quick save has ended.
byId("save").addEventListener("click", ({ detail }) => detail < 2 && save());
document.addEventListener("paste", ({ clipboardData }) => take(clipboardData.files[0]));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  if (file) take(file);
  else showTrouble("That was not a file.", new api.Failure("Save the photo first, or copy and paste it."));
});
ask(null);
