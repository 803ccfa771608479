// Strings become text nodes here and nowhere else, so no name can turn into markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", onClick);
  return node;
}

/** A text with names in it. `Black_footed_Albatross` may break after an underscore. */
export function named(text) {
  return element("bdi", "", ...text.split(/(?<=_)/).flatMap((part) => [element("wbr"), part]).slice(1));
}

/** Places a node within its parent, in shares of the parent's size. */
export function place(node, shares) {
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
  return node;
}

/** Runs a button's task, and passes over clicks until it ends. A disabled button would lose the focus. */
export async function whileBusy(node, task) {
  if (node.ariaDisabled === "true") return;
  node.ariaDisabled = "true";
  try {
    await task();
  } finally {
    node.ariaDisabled = "false";
  }
}

/** Rounding must not claim certainty. */
export function percent(share) {
  if (share > 0.99) return "> 99%";
  return share < 0.01 ? "< 1%" : `${Math.round(100 * share)}%`;
}
