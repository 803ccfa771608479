// The photo, its numbered boxes, and the heat map of the match that is pointed at.

import { byId, element, place } from "./dom.js";

// About a number's width, as a share of the photo's on a phone.
const BADGE = 0.075;

/** A match's box as shares of the photo: [left, top, width, height]. */
export function shares({ box: [x0, y0, x1, y1] }, { width, height }) {
  return [x0 / width, y0 / height, (x1 - x0) / width, (y1 - y0) / height];
}

export function showPhoto(photo, size) {
  byId("photo").src = photo.src;
  byId("stage").style.setProperty("--ratio", size.width / size.height);
}

/** Returns, for each match, its box and its number. */
export function showBoxes(matches, rows, size) {
  const taken = [];
  const marks = matches.map((match, index) => {
    const [left, top, width, height] = shares(match, size);
    const kind = rows[index].emphasis;
    const [x, y] = clearSpot(left, top, taken, size.width / size.height);
    return [
      place(element("div", `box ${kind}`), { left, top, width, height }),
      place(element("span", `badge ${kind}`, index + 1), { left: x, top: y }),
    ];
  });
  byId("boxes").replaceChildren(...marks.flat());
  return marks;
}

/** Prototypes often share a box, so a number moves along its edge until it is clear. */
function clearSpot(left, top, taken, ratio) {
  const [wide, high] = [BADGE / Math.min(ratio, 1), BADGE * Math.max(ratio, 1)];
  let [x, y] = [left, top];
  while (taken.some(([a, b]) => Math.abs(x - a) < 0.7 * wide && Math.abs(y - b) < 0.7 * high)) {
    x += wide / 4;
    if (x > 1) [x, y] = [left, y + high];
  }
  taken.push([x, y]);
  return [x, y];
}

/** Dims the photo where the match is weak. An absent one stays dim: it is short of its threshold. */
export function showHeat(match) {
  byId("stage").classList.toggle("pointing", Boolean(match));
  if (!match) return;
  const values = match.heatmap.flat();
  const low = Math.min(...values);
  const span = Math.max(...values, match.threshold ?? low) - low || 1;
  const canvas = byId("heat");
  canvas.width = canvas.height = match.heatmap.length;
  const pixels = values.flatMap((value) => {
    const heat = ((value - low) / span) ** 2;
    const glow = heat ** 2;
    return [8 + 247 * glow, 14 + 176 * glow, 40 * (1 - glow), 190 - 150 * Math.sqrt(heat)];
  });
  const image = new ImageData(Uint8ClampedArray.from(pixels), canvas.width);
  canvas.getContext("2d").putImageData(image, 0, 0);
}
