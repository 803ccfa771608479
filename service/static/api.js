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
// The same file would only fail again.
const LASTING = ["empty_image", "not_an_image", "damaged_image", "too_large"];
// A large photo on a slow line gets longer.
const [PATIENCE_MS, BYTES_A_MS] = [60_000, 50];

export class Failure extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
    this.lasting = LASTING.includes(code);
  }
}

/** `read` takes the response's body, within the same limit of time. */
async function send(path, read, { signal, ...request } = {}) {
  const key = byId("key").value.trim();
  // A header carries bytes, one to a character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = key ? { Authorization: `Bearer ${bytes}` } : {};
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), PATIENCE_MS + (request.body?.size ?? 0) / BYTES_A_MS);
  const either = AbortSignal.any([late.signal, signal].filter(Boolean));
  try {
    const response = await fetch(path, { ...request, headers, signal: either });
    if (response.ok) return await read(response);
    throw await refusal(response, key, path);
  } catch (error) {
    if (error instanceof Failure || signal?.aborted) throw error;
    if (late.signal.aborted) throw new Failure("The server took too long to answer.");
    if (error instanceof TypeError) throw new Failure("The server could not be reached. Check that it is running.");
    throw new Failure("The server's answer could not be read.");
  } finally {
    clearTimeout(timer);
  }
}

async function refusal(response, key, path) {
  if (response.status === 401) {
    const cause = key ? "The API key was not accepted." : "This server needs an API key.";
    return new Failure(`${cause} Enter it in the API key field and press Enter.`, "unauthorized");
  }
  const { error } = await response.json().catch(() => ({}));
  if (!error?.message) return new Failure(`The server is not working just now (status ${response.status}).`);
  // What follows the colon is the decoder's own report, which is for programmers.
  const cause = error.message.replace(/^The image is truncated or damaged:.*/s, "The file is cut off or damaged.");
  return new Failure(`${cause} ${(path !== "feedback" && ADVICE[error.code]) || ""}`.trim(), error.code);
}

const post = (route, read) => (body, query, signal) => {
  const parameters = new URLSearchParams(query).toString();
  return send(parameters ? `${route}?${parameters}` : route, read, { method: "POST", body, signal });
};

const json = (response) => response.json();
const answer = async (response) => ({ reply: await response.json(), id: response.headers.get("X-Request-ID") });

async function picture(response) {
  const image = new Image();
  image.src = URL.createObjectURL(await response.blob());
  await image.decode();
  return image;
}

export const listModels = () => send("models", json);
export const feedback = (id, label) => post("feedback", json)(JSON.stringify({ request_id: id, label }));
export const predict = post("predict", answer);
export const match = post("match", json);
export const render = post("render", (response) => response.blob());
export const preview = post("preview", picture);

const patches = new Map();

/** Fetched by script, because an <img> cannot send the key. */
export function patch(route, version) {
  const key = `${version} ${route}`;
  if (!patches.has(key)) {
    // Relative to the page, so it is found behind a proxy whether or not the server knows the prefix.
    const relative = route.split("/").slice(-4).join("/");
    patches.set(key, send(relative, picture));
    patches.get(key).catch(() => patches.delete(key));
  }
  return patches.get(key);
}
