// The label, how far to trust it, and the other labels that one can ask about.

import { button, byId, element, named, percent } from "./dom.js";

/** `contrastWith` is called with another label, or with null to go back. */
export function showVerdict(reply, model, contrastWith) {
  const { summary, caution } = reply.wording;
  const contrast = reply.contrast?.label ?? null;
  byId("label").replaceChildren(named(reply.label));
  byId("probability").textContent = percent(reply.probability);
  byId("summary").replaceChildren(named(summary));
  byId("caution").textContent = caution ?? "";
  byId("caution").hidden = !caution;
  byId("result").classList.toggle("unfamiliar", !reply.familiar);

  const buttons = reply.alternatives.map(({ label, probability }) => {
    const toggle = () => contrastWith(label === contrast ? null : label);
    const node = button("", toggle, named(label), " ", element("small", "", percent(probability)));
    node.ariaPressed = label === contrast;
    return node;
  });
  const focused = [...byId("alternatives").children].indexOf(document.activeElement);
  byId("alternatives").replaceChildren(...buttons);
  buttons[focused]?.focus();

  const listed = [reply.label, ...reply.alternatives.map(({ label }) => label)];
  const others = model.labels.filter((label) => !listed.includes(label));
  const options = others.map((label) => new Option(label, label, false, label === contrast));
  byId("other").replaceChildren(new Option("another label\u2026", ""), ...options);
  byId("other").hidden = !others.length;
  byId("other").onchange = ({ target }) => contrastWith(target.value || null);
}
