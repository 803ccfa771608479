// The photo, its numbered rectangles, and the light on the match that is pointed at.

import { byId, element, place } from "./dom.js";

// About the height of a tag and the width of a character, as shares of the photo on a phone.
const [TAG, CHARACTER] = [0.07, 0.022];

/** A rectangle as shares of the photo: [left, top, width, height]. */
export function shares([x0, y0, x1, y1], { width, height }) {
  return [x0 / width, y0 / height, (x1 - x0) / width, (y1 - y0) / height];
}

export function showPhoto(photo, size) {
  byId("photo").src = photo.src;
  byId("stage").style.setProperty("--ratio", size.width / size.height);
}

/** Returns each place's rows, with its box and its tag. */
export function showPlaces(places, size) {
  const taken = [];
  const drawn = places.map(({ box: corners, rows, label, emphasis, whole }) => {
    const [left, top, width, height] = shares(corners, size);
    const box = place(element("div", `box ${emphasis}`), { left, top, width, height });
    const tag = element("span", `tag ${emphasis}`, label);
    if (whole) place(tag, { right: 0, bottom: 0 });
    else place(tag, clearSpot(left, top, label, taken, size.width / size.height));
    return { rows, box, tag };
  });
  byId("boxes").replaceChildren(...drawn.flatMap(({ box, tag }) => [box, tag]));
  return drawn;
}

/** Above a box's corner, or as far along its edge as it takes to be clear of the other tags. */
function clearSpot(left, top, label, taken, ratio) {
  const [wide, high] = [((label.length + 2) * CHARACTER) / Math.min(ratio, 1), TAG * Math.max(ratio, 1)];
  const start = Math.max(Math.min(left, 1 - wide), 0);
  let [x, y] = [start, Math.max(top - high / 2, 0)];
  while (taken.some(([a, b, end]) => x < end && a < x + wide && Math.abs(y - b) < 0.99 * high)) {
    x += 0.01;
    if (x + wide > 1) [x, y] = [start, y + high];
  }
  taken.push([x, y, x + wide]);
  return { left: x, top: y };
}

/** Lights a match on the photo, or none. Returns what the light means. */
export function showMatch(match, size) {
  byId("stage").classList.toggle("pointing", Boolean(match));
  if (!match) return "Drag a box on the photo to see which patches it looks like.";
  if (`${match.box}` === `${match.seen}`) {
    showSeen(shares(match.seen, size));
    return `What is lit is all that the model saw for this match with patch ${match.prototype.id}.`;
  }
  showHeat(match);
  return `The brighter, the more like patch ${match.prototype.id}.`;
}

/** A region has one similarity. Its heat map would only blur its edges. */
function showSeen(part) {
  const canvas = byId("heat");
  const context = canvas.getContext("2d");
  canvas.width = canvas.height = 512;
  context.fillStyle = "#080e28be";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.clearRect(...part.map((share) => share * canvas.width));
}

/** Dims the photo where the match is weak. An absent one stays dim: it is short of its threshold. */
function showHeat(match) {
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
