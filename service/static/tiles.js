// Small pictures: a part of the photo, and a training patch.

import * as api from "./api.js";
import { element } from "./dom.js";

const TILE = 256;

/** A part of an image, given in shares of it, on a canvas whose longer side is at most `most`. */
export function cut(image, [left, top, width, height], most) {
  const [fullWidth, fullHeight] = [image.naturalWidth, image.naturalHeight];
  const source = [left * fullWidth, top * fullHeight, width * fullWidth, height * fullHeight];
  const scale = Math.min(most / Math.max(source[2], source[3]), 1);
  const canvas = element("canvas");
  [canvas.width, canvas.height] = source.slice(2).map((side) => Math.max(Math.round(side * scale), 1));
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(image, ...source, 0, 0, canvas.width, canvas.height);
  return canvas;
}

export function picture(image, part, description, most = TILE) {
  const canvas = cut(image, part, most);
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", description);
  return canvas;
}

/** Without its picture, a patch still shows its id. */
export function patchTile({ id, patch }, version, description) {
  const tile = element("span", "tile", `#${id}`);
  const show = (image) => tile.replaceChildren(picture(image, [0, 0, 1, 1], description));
  if (patch) api.patch(patch, version).then(show, () => {});
  return tile;
}
