// The data, and small parts. Strings only ever become text nodes, so no name can turn into markup.

const byId = (id) => document.getElementById(id);
const { classes, cards, banned, trees, pictures, revise } = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const link = (hash, className, ...children) => Object.assign(element("a", className, ...children), { href: hash });
const counted = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;

/** A text with names in it. `Black_footed_Albatross` may break after an underscore, and `1.Wren` after its dot. */
function named(text) {
  return element("bdi", "", ...text.split(/(?<=_)|(?<=\.)(?=\p{L})/u).flatMap((part) => [element("wbr"), part]).slice(1));
}

function fillPicture(image, number) {
  const [src, width, height] = pictures[number];
  image.closest(".stage")?.style.setProperty("--ratio", width / height);
  return Object.assign(image, { loading: "lazy", width, height, src });
}

const picture = (number, alt) => fillPicture(Object.assign(element("img"), { alt }), number);
const figure = (className, image, ...caption) => element("figure", className, image, element("figcaption", "", ...caption));

/** A large model has too much to build at once, so `contents` is called when the fold first opens. */
function fold(className, summary, contents) {
  const node = element("details", className, element("summary", "", ...summary));
  node.setOpen = (open) => {
    node.open = open;
    if (open && node.children.length === 1) node.append(...contents());
  };
  node.addEventListener("toggle", () => node.setOpen(node.open));
  return node;
}

for (const image of document.querySelectorAll("[data-picture]")) fillPicture(image, image.dataset.picture);
