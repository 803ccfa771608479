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

/** `choose` is called with a row's index when its tag is clicked. */
export function showPlaces({ places, rows, legend }, size, choose) {
  const [taken, tags] = [[], new Map()];
  // The tags that are always shown get the best spots.
  for (const each of places.toSorted((one, other) => one.folded - other.folded)) {
    const [left, top] = shares(each.box, size);
    const spot = each.whole ? { right: 0, bottom: 0 } : clearSpot(left, top, each.label, taken, size.width / size.height);
    tags.set(each, place(element("span", "tag", each.label), spot));
  }
  const drawn = places.flatMap((each) => {
    const [left, top, width, height] = shares(each.box, size);
    const nodes = [place(element("div", "box"), { left, top, width, height }), tags.get(each)];
    const first = each.rows.find((index) => !rows[index].folded);
    if (first !== undefined) tags.get(each).addEventListener("click", () => choose(first));
    for (const node of nodes) {
      node.classList.add(each.emphasis);
      node.classList.toggle("folded", each.folded);
      node.dataset.box = each.box;
    }
    return nodes;
  });
  byId("boxes").replaceChildren(...drawn);
  const key = ([emphasis, meaning]) => element("li", "", element("span", `swatch ${emphasis}`), `This part ${meaning}.`);
  byId("legend").replaceChildren(...Object.entries(legend).map(key));
  byId("more").hidden = !places.some(({ folded }) => folded);
}

/** Above a box's corner, or as far along its edge as it takes to be clear of the other tags. */
function clearSpot(left, top, label, taken, ratio) {
  const [wide, high] = [((label.length + 2) * CHARACTER) / Math.min(ratio, 1), TAG * Math.max(ratio, 1)];
  const start = Math.max(Math.min(left, 1 - wide), 0);
  let [x, y] = [start, Math.max(top - high, 0)];
  while (taken.some(([a, b, end]) => x < end && a < x + wide && Math.abs(y - b) < 0.99 * high)) {
    x += 0.01;
    if (x + wide > 1) [x, y] = [start, y + high];
  }
  taken.push([x, y, x + wide]);
  return y ? { left: x, bottom: 1 - y - high } : { left: x, top: 0 };
}

/** Lights a match on the photo, or none. */
export function lightMatch(match, size) {
  if (!match) return lightBox(null);
  const { box, seen, prototype } = match;
  if (`${box}` === `${seen}`) return lightBox(box, size, `The lit part came closest to patch ${prototype.id}.`);
  lightBox(box, size, `The brighter, the more like patch ${prototype.id}.`);
  showHeat(match);
}

export function lightBox(box, size, meaning = "Drag a box on the photo to see which patches it looks like.") {
  byId("stage").classList.toggle("pointing", Boolean(box));
  for (const node of byId("boxes").children) node.classList.toggle("lit", node.dataset.box === `${box}`);
  byId("caption").textContent = meaning;
  if (box) showSeen(shares(box, size));
}

byId("every-box").addEventListener("change", ({ target }) => byId("boxes").classList.toggle("unfolded", target.checked));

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
