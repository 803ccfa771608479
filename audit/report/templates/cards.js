// A prototype: its patch, its source photo, and the most similar patches of other photos.

function titleOf(id) {
  const { name, suggested } = cards[id];
  return name ?? (suggested ? `"${suggested}" (model-written)` : "");
}

function source({ photo, region: [left, top, right, bottom] }) {
  const box = element("span", "box");
  box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  const image = Object.assign(element("img"), { alt: "Its source photo" });
  const stage = element("span", "stage", image, box);
  fillPicture(image, photo);
  return element("span", "square", stage);
}

function patches(id) {
  const own = cards[id];
  const whole = document.querySelector(".seen-whole") ? ", all of which was seen" : "";
  const near = own.near.map(([number, similarity, label]) => {
    const foreign = label !== own.label;
    const whose = foreign ? named(classes[label].name) : "same class";
    return figure(foreign ? "foreign" : "", picture(number, "A similar patch"), similarity.toFixed(2), element("br"), whose);
  });
  return element(
    "div",
    "patches",
    figure("own", picture(own.patch, "The prototype"), element("b", "", "The patch")),
    figure("", source(own), `Its photo${whole}`),
    ...near,
  );
}

function card(id, note = "") {
  const title = link(`#/prototype-${id}`, "", element("b", "", `#${id}`), named(` ${titleOf(id)}`.trimEnd()));
  const about = element("small", "", named(`of ${classes[cards[id].label].name}${note && `, ${note}`}`));
  const node = element("article", "card", element("h3", "", title, " ", about), patches(id), controls(id));
  node.querySelector(".patches").addEventListener("click", () => title.click());
  node.dataset.id = id;
  return node;
}

/** Returns the title and the contents of a prototype's own view. */
function prototypeView(id) {
  if (!cards[id]) return [`Prototype #${id}`, [element("p", "", whyMissing(id))]];
  const { label } = cards[id];
  const asking = trees.flatMap((tree) => tree.places.filter((place) => place.patches?.includes(id)));
  const links = asking.flatMap((place) => [", ", questionLink(place)]).slice(1);
  const weight = classes[label].terms.find(([prototype]) => prototype === id)?.[1];
  const role = asking.length ? ["It is asked about in ", ...links, "."] : [`Its weight in that class's score is ${weight ?? 0}.`];
  const about = [named(`A patch of a photo of ${classes[label].name}. `), ...role];
  const guide = element("p", "quiet", "After its photo come the most similar patches of other photos, each with its similarity.");
  return [`Prototype #${id} ${titleOf(id)}`, [element("p", "", ...about), patches(id), guide, controls(id)]];
}

const whyMissing = (id) => (banned.includes(id) ? `#${id} was banned in an earlier revision.` : `This run has no prototype #${id}.`);
