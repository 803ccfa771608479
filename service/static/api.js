// Calls to the service. Paths are relative, so the page also works below a proxy's prefix.

import { byId } from "./dom.js";

const ADVICE = {
  empty_image: "Choose another file.",
  not_an_image: "Choose a photo in one of them.",
  damaged_image: "Save the photo again, or choose another.",
  too_large: "Reduce the photo and try again.",
  slow_upload: "Check your connection and try again.",
  not_found: "Reload the page to see the models that are loaded now.",
};

export class Failure extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

async function send(path, request = {}) {
  const key = byId("key").value.trim();
  // A header carries bytes, one to a character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = key ? { Authorization: `Bearer ${bytes}` } : {};
  let response;
  try {
    response = await fetch(path, { ...request, headers });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Failure("The photo could not be sent. Check that the server is running and try again.");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    const cause = key ? "The API key was not accepted." : "This server needs an API key.";
    throw new Failure(`${cause} Enter it in the API key field and press Enter.`, "unauthorized");
  }
  const { error } = await response.json().catch(() => ({}));
  if (!error) throw new Failure(`The server answered ${response.status}. Try again in a moment.`);
  throw new Failure(`${error.message} ${(path !== "feedback" && ADVICE[error.code]) || ""}`.trim(), error.code);
}

function post(route, file, query, signal) {
  const parameters = new URLSearchParams(query).toString();
  return send(parameters ? `${route}?${parameters}` : route, { method: "POST", body: file, signal });
}

async function picture(response) {
  const image = new Image();
  image.src = URL.createObjectURL(await response.blob());
  await image.decode();
  return image;
}

export const listModels = async () => (await send("models")).json();
export const feedback = (id, label) => post("feedback", JSON.stringify({ request_id: id, label }), {});
export const match = async (...call) => (await post("match", ...call)).json();
export const render = async (...call) => (await post("render", ...call)).blob();
export const preview = async (...call) => picture(await post("preview", ...call));

export async function predict(...call) {
  const response = await post("predict", ...call);
  return { reply: await response.json(), id: response.headers.get("X-Request-ID") };
}

const patches = new Map();

/** Fetched by script, because an <img> cannot send the key. */
export function patch(route, version) {
  const key = `${version} ${route}`;
  if (!patches.has(key)) {
    // Relative to the page, so it is found behind a proxy whether or not the server knows the prefix.
    const relative = route.split("/").slice(-4).join("/");
    patches.set(key, send(relative).then(picture));
    patches.get(key).catch(() => patches.delete(key));
  }
  return patches.get(key);
}
