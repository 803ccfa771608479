// Strings become text nodes here and nowhere else, so no name can turn into markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Places a node within its parent, in shares of the parent's size. */
export function place(node, shares) {
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
  return node;
}

/** Rounding must not claim certainty. */
export function percent(share) {
  if (share > 0.99) return "> 99%";
  return share < 0.01 ? "< 1%" : `${Math.round(100 * share)}%`;
}
