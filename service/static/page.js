// Taking a photo in, asking the service, and showing its answer.

import * as api from "./api.js";
import { byId, element, percent } from "./dom.js";
import { showFeedback } from "./feedback.js";
import { resetLikeness } from "./likeness.js";
import { showReasons } from "./reasons.js";
import { showPhoto } from "./stage.js";

const state = { models: [], file: null, photo: null, contrast: null, request: null };
const currentModel = () => state.models[byId("model").selectedIndex];

/** A newer task ends the one before it, so a slow answer cannot replace a later one. */
async function attempt(task) {
  state.request?.abort();
  const { signal } = (state.request = new AbortController());
  byId("error").hidden = true;
  document.body.classList.add("busy");
  try {
    await task(signal);
  } catch (error) {
    if (!signal.aborted) fail(error);
  } finally {
    if (!signal.aborted) document.body.classList.remove("busy");
  }
}

function fail(error) {
  const known = error instanceof api.Failure;
  byId("error").textContent = known ? error.message : "Something went wrong. Reload the page and try again.";
  byId("error").hidden = false;
  byId("status").textContent = "";
  showResult(false);
  if (error.code === "unauthorized") byId("key").focus();
  if (!known) console.error(error);
}

function showResult(shown) {
  byId("result").hidden = byId("save").hidden = !shown;
  document.body.classList.toggle("answered", shown);
}

async function loadModels() {
  const { models, feedback } = await api.listModels();
  state.models = models;
  byId("feedback").hidden = !feedback;
  byId("model").replaceChildren(...state.models.map(({ name }) => new Option(name)));
  byId("model").disabled = false;
}

function showAbout({ name, kind, labels }) {
  const more = labels.length > 5 ? ` and ${labels.length - 5} more` : "";
  const family = kind === "tesnet" ? "TesNet" : "ProtoTree";
  byId("about").textContent = `${name}, a ${family}, knows ${labels.slice(0, 5).join(", ")}${more}.`;
}

function query() {
  const { name, sentences } = currentModel();
  const contrast = state.contrast === null ? {} : { contrast: state.contrast };
  return { model: name, heatmaps: true, wording: true, ...contrast, ...(sentences && { sentence: true }) };
}

function refresh() {
  return attempt(async (signal) => {
    if (!state.models.length) await loadModels();
    showAbout(currentModel());
    const { file } = state;
    if (!file) return;
    byId("status").textContent = "Looking\u2026";
    const answer = await api.predict(file, query(), signal);
    const { reply } = answer;
    const photo = state.photo ?? (await api.preview(file, { model: currentModel().name }, signal));
    signal.throwIfAborted();
    state.photo = photo;
    showVerdict(reply);
    showFeedback(answer, file, currentModel());
    showPhoto(photo, reply.image);
    showReasons(reply, photo);
    resetLikeness(reply, photo);
    showResult(true);
    if (reply.contrast) byId("contrast").scrollIntoView({ block: "nearest" });
    byId("status").replaceChildren(file.name, element("span", "spoken", `: ${reply.summary}`));
  });
}

function showVerdict(reply) {
  byId("label").textContent = reply.label;
  byId("probability").textContent = percent(reply.probability);
  byId("summary").textContent = reply.summary;
  byId("unfamiliar").hidden = reply.familiar;
  byId("review").hidden = !reply.review || !reply.familiar;
  byId("result").classList.toggle("unfamiliar", !reply.familiar);
  byId("generated").hidden = !reply.sentence;
  byId("sentence").textContent = reply.sentence ?? "";

  const focused = [...byId("alternatives").children].indexOf(document.activeElement);
  byId("alternatives").replaceChildren(...reply.alternatives.map(alternativeButton));
  byId("alternatives").children[focused]?.focus();
  const listed = [reply.label, ...reply.alternatives.map(({ label }) => label)];
  const others = currentModel().labels.filter((label) => !listed.includes(label));
  const options = others.map((label) => new Option(label, label, false, label === state.contrast));
  byId("other").replaceChildren(new Option("another label\u2026", ""), ...options);
  byId("other").hidden = !others.length;
}

function alternativeButton({ label, probability }) {
  const chosen = label === state.contrast;
  const parts = [element("bdi", "", label), " ", element("small", "", percent(probability))];
  const button = element("button", "", ...parts);
  button.setAttribute("aria-pressed", chosen);
  button.addEventListener("click", () => contrastWith(chosen ? null : label));
  return button;
}

function contrastWith(label) {
  state.contrast = label;
  refresh();
}

function take(file) {
  if (!file) return;
  if (state.photo) URL.revokeObjectURL(state.photo.src);
  Object.assign(state, { file, photo: null });
  contrastWith(null);
}

async function save() {
  try {
    const link = element("a");
    link.download = `${state.file.name.replace(/\.\w+$/, "")}-explained.png`;
    link.href = URL.createObjectURL(await api.render(state.file, query()));
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  } catch (error) {
    fail(error);
  }
}

byId("choose").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  take(target.files[0]);
  target.value = "";
});
byId("model").addEventListener("change", () => contrastWith(null));
byId("other").addEventListener("change", ({ target }) => contrastWith(target.value || null));
byId("key").addEventListener("change", refresh);
byId("settings").addEventListener("submit", (event) => event.preventDefault());
byId("save").addEventListener("click", save);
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
  else fail(new api.Failure("That was not a file. Save the photo first, or copy and paste it."));
});
refresh();
