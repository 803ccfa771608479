// The address says what is open. A prototype or a question opens over the page, which keeps its place.

const dialog = byId("detail");
// For each address that was left by a link, that link.
const origins = new Map();

function present(title, contents, className = "") {
  byId("detail-title").replaceChildren(named(title));
  byId("detail-body").replaceChildren(...contents);
  dialog.className = className;
  if (!dialog.open) dialog.showModal();
  // The rest of the page is out of reach meanwhile.
  dialog.append(byId("revision"));
  dialog.scrollTop = 0;
  byId("close").focus();
}

function viewAt(hash) {
  const [, kind, name] = hash.match(/^#\/?(prototype|question)-(\w+)$/) ?? [];
  if (kind === "prototype" && /^\d+$/.test(name)) return [...prototypeView(Number(name)), kind];
  const place = places.get(name);
  return kind === "question" && place && !isLeaf(place) ? [...questionView(place), kind] : null;
}

function route() {
  const view = viewAt(location.hash);
  if (view) return present(...view);
  const place = places.get(location.hash.match(/^#\/leaf-(\w+)$/)?.[1]);
  if (dialog.open) dialog.close();
  else if (place && isLeaf(place)) revealLeaf(place);
  else origins.get(location.hash)?.focus({ preventScroll: true });
}

document.addEventListener("click", ({ target }) => {
  const [anchor, zoom] = [target.closest("a"), target.closest(".zoom")];
  if (anchor && !dialog.open) {
    // Not every browser gives a clicked link the focus, to which a dialog returns.
    anchor.focus({ preventScroll: true });
    origins.delete(anchor.hash);
    origins.set(location.hash, anchor);
    if (anchor.hash === location.hash && anchor.hash.startsWith("#/leaf-")) route();
  }
  if (zoom) present(zoom.dataset.title, [element("div", "large", ...zoom.cloneNode(true).children)]);
  if (target === dialog || target === byId("close")) dialog.close();
});
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  dialog.before(byId("revision"));
  // Without a change of address, the same link would do nothing next time.
  if (dialog.className && viewAt(location.hash)) history.pushState(null, "", location.href.split("#")[0]);
});
addEventListener("hashchange", route);
route();
