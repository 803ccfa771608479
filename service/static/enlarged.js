// One row's two pictures, large enough to judge their likeness.

import { byId, element, named } from "./dom.js";
import { checkMatch } from "./likeness.js";
import { shares } from "./stage.js";
import { patchTile, picture } from "./tiles.js";

const dialog = byId("enlarged");

export function enlarge({ number, title, value, detail }, match, reply, photo) {
  const yours = picture(photo, shares(match.box, reply.image), "Your part, enlarged", 800);
  byId("enlarged-title").replaceChildren(`Row ${number}: `, named(title));
  byId("enlarged-detail").replaceChildren(element("b", "", value), ` (${detail})`);
  byId("large-yours").replaceChildren(element("span", "tile", yours));
  byId("large-theirs").replaceChildren(patchTile(match.prototype, reply.model.version, "The patch, enlarged"));
  byId("check").onclick = () => {
    dialog.close();
    checkMatch(match, number);
  };
  dialog.showModal();
}

byId("shrink").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
