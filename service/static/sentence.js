// The generated sentence, and the part of the photo on which each of its phrases rests.

import { button, byId, element, named } from "./dom.js";
import { lightBox, shares } from "./stage.js";
import { picture } from "./tiles.js";

export function showSentence({ sentence, phrases = [], image, wording }, photo) {
  const { places } = wording.contrast ?? wording.explanation;
  byId("generated").hidden = !sentence;
  byId("sentence").replaceChildren(named(sentence ?? ""));
  byId("grounds").hidden = !phrases.length;
  byId("phrases").replaceChildren(...phrases.map((phrase) => element("li", "", item(phrase, places, image, photo))));
}

function item({ text, box }, places, size, photo) {
  const tag = places.find((place) => `${place.box}` === `${box}`)?.label;
  const where = element("small", "", tag ? `rests on the box "${tag}"` : "rests on this part");
  const light = () => lightBox(box, size, `"${text}" rests on the part that is lit.`);
  const tile = element("span", "tile", picture(photo, shares(box, size), "The part on which it rests"));
  const node = button("phrase", light, tile, element("span", "", element("q", "", text), element("br"), where));
  for (const type of ["pointerenter", "focus"]) node.addEventListener(type, light);
  node.addEventListener("blur", () => lightBox(null));
  node.addEventListener("pointerleave", () => node === document.activeElement || lightBox(null));
  return node;
}
