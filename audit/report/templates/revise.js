// Ticking prototypes to ban, naming others, and the command that does it.

const changes = { bans: new Set(), names: new Map() };

/** For a POSIX shell. */
const quoted = (word) => (/^[\w=.,/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function showCommand() {
  const bans = [...changes.bans].sort((one, other) => one - other);
  const marks = [...document.querySelectorAll("[data-mark]:checked")].map((box) => box.dataset.mark);
  const names = [...changes.names]
    .map(([id, name]) => [id, name.replace(/[\s\p{Cc}]+/gu, " ").trim()])
    .filter(([id, name]) => !changes.bans.has(id) && name !== (cards[id].name ?? ""));
  const words = [
    ...(bans.length ? ["--ban", ...bans.map(String)] : []),
    ...marks.map((label) => `--ban-mark=${label}`),
    ...names.flatMap(([id, name]) => ["--name", `${id}=${name}`]),
  ];
  byId("command").textContent = [revise.start, ...words.map(quoted)].join(" ");
  byId("changes").textContent = `${counted(bans.length + marks.length + names.length, "change")}. Run:`;
  byId("copy").textContent = "Copy";
  byId("revision").hidden = !words.length;
}

/** One prototype can be on the page several times. */
function changed(id) {
  for (const node of document.querySelectorAll(`.controls[data-id="${id}"]`)) node.refresh();
  showCommand();
}

function controls(id) {
  const { name, suggested } = cards[id];
  const ban = Object.assign(element("input"), { type: "checkbox", ariaLabel: `Ban #${id}` });
  const field = Object.assign(element("input"), { type: "text", placeholder: "Give it a name", ariaLabel: `Name of #${id}` });
  field.maxLength = revise.longest;
  const offer = element("button", "", `Use "${suggested}" `, element("small", "", "(model-written)"));
  const tick = revise.bans ? element("label", "tick", ban, "Ban") : "";
  const node = element("div", "controls", tick, field, suggested && !name ? offer : "");
  const rename = (text) => {
    changes.names.set(id, text);
    changed(id);
  };
  node.dataset.id = id;
  node.refresh = () => {
    ban.checked = field.disabled = offer.disabled = changes.bans.has(id);
    const text = changes.names.get(id) ?? name ?? "";
    if (field.value !== text) field.value = text;
  };
  ban.addEventListener("change", () => {
    changes.bans[ban.checked ? "add" : "delete"](id);
    changed(id);
  });
  field.addEventListener("input", () => rename(field.value));
  offer.addEventListener("click", () => rename(suggested));
  node.refresh();
  return node;
}

for (const box of document.querySelectorAll("[data-mark]")) box.addEventListener("change", showCommand);
byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    byId("changes").textContent = "The command is selected. Copy it with your keyboard:";
  }
});
// A browser may restore the ticks after a reload.
showCommand();
