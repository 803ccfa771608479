// The trees: an outline of each, a view of each question, and the ways to a class.

// A tree with no more questions than this starts unfolded.
const SMALL_TREE = 16;
const isLeaf = (place) => !place.patches;
const nameOf = (place) => `${place.tree.letter}${place.index + 1}`;
const questionLink = (place) => link(`#/question-${nameOf(place)}`, "", `Question ${nameOf(place)}`);
const places = new Map();

for (const tree of trees) {
  tree.places.forEach((place, index) => places.set(nameOf(Object.assign(place, { tree, index })), place));
  for (const place of tree.places.toReversed()) {
    if (isLeaf(place)) place.below = [place.label];
    else {
      const [yes, no] = [tree.places[place.yes], tree.places[place.no]];
      Object.assign(place, { yes, no, below: [...new Set([...yes.below, ...no.below])] });
      yes.parent = no.parent = place;
    }
  }
}

/** The questions that lead to a place, each with whether the answer is yes. */
function wayTo(place) {
  return place.parent ? [...wayTo(place.parent), [place.parent, place.parent.yes === place]] : [];
}

/** Both, with as many decimals as it takes to show that they differ. */
function toldApart(one, other) {
  const decimals = [2, 3, 4].find((each) => one.toFixed(each) !== other.toFixed(each)) ?? 5;
  return [one.toFixed(decimals), other.toFixed(decimals)];
}

function asks(place) {
  const { patches, threshold } = place;
  const [earlier] = wayTo(place).findLast(([other]) => other.patches[0] === patches[0]) ?? [];
  const like = patches.length > 1 ? `any of these ${patches.length} patches` : titleOf(patches[0]) || "this patch";
  const text = `Does a part look like ${like}?`;
  if (!earlier) return `${text} A yes needs a similarity over ${threshold.toFixed(2)}.`;
  const [now, before] = toldApart(threshold, earlier.threshold);
  const how = threshold > earlier.threshold ? "asking for more" : "as a second chance";
  return `This is question ${nameOf(earlier)} again, ${how}: a yes now needs a similarity over ${now}, not ${before}.`;
}

function question(place) {
  const thumbnails = place.patches.map((id) => link(`#/prototype-${id}`, "", picture(cards[id].patch, `Prototype #${id}`)));
  const words = element("p", "", element("b", "", questionLink(place), "."), " ", named(asks(place)));
  return element("div", "question", words, element("div", "thumbnails", ...thumbnails));
}

function arrivals({ photos, right, trained }) {
  if (photos) return `${counted(photos, "validation photo")} ended here: ${right} right, ${photos - right} wrong.`;
  return trained ? `${counted(trained, "training photo")} and no validation photo ended here.` : "No photo ended here.";
}

function outcomes({ below }) {
  const more = below.length > 3 ? ` and ${below.length - 3} more` : "";
  return named(`${below.slice(0, 3).map((label) => classes[label].name).join(", ")}${more}`);
}

const answer = (yes, text = yes ? "If yes" : "If no") => element("span", yes ? "answer yes" : "answer", text);

function leaf(place, yes) {
  const words = element("span", "", element("strong", "", outcomes(place)), " ", element("small", "", arrivals(place)));
  place.node = element("p", "leaf", answer(yes), words);
  place.node.tabIndex = -1;
  return place.node;
}

/** Only a yes is indented. It is the smaller side, so even a large tree stays shallow. */
function chain(first) {
  const lines = [];
  for (let place = first; !isLeaf(place); place = place.no) {
    const { yes, no } = place;
    if (!isLeaf(yes)) yes.fold = fold("branch", [answer(true), element("span", "", "more questions, for ", outcomes(yes))], () => [chain(yes)]);
    yes.fold?.setOpen(first.tree.places.length <= 2 * SMALL_TREE + 1);
    const otherwise = isLeaf(no) ? leaf(no, false) : element("p", "onward", answer(false), `go on to question ${nameOf(no)}`);
    lines.push((place.node = element("li", "node", question(place), yes.fold ?? leaf(yes, true), otherwise)));
  }
  return element("ol", "chain", ...lines);
}

/** Unfolds the way to a leaf, and marks the answers that lead there. */
function revealLeaf(place) {
  const way = wayTo(place);
  for (const each of [...way.map(([step]) => step), place]) each.fold?.setOpen(true);
  for (const node of byId("outline").querySelectorAll(".taken")) node.classList.remove("taken");
  for (const [step, yes] of way) step.node.children[yes ? 1 : 2].classList.add("taken");
  place.node.focus({ preventScroll: true });
  place.node.scrollIntoView({ block: "center" });
}

function questionView(place) {
  const [yes, no] = place.answers;
  const examples = place.examples.map(([title, number, similarity, label]) => {
    const caption = [element("b", "", title), element("br"), toldApart(similarity, place.threshold)[0], element("br")];
    return figure(title.endsWith("yes") ? "passes" : "fails", picture(number, title), ...caption, named(classes[label].name));
  });
  const next = [place.yes, place.no].map((to, index) => {
    const onward = isLeaf(to) ? [element("strong", "", outcomes(to))] : [questionLink(to), ", for ", outcomes(to)];
    return element("p", "onward", answer(!index), element("span", "", ...onward));
  });
  const reached = yes + no
    ? `Of the run's photos, ${yes + no} came to this question: ${yes} got a yes, and ${no} a no. Here is the closest part of some of them, with its similarity.`
    : "None of the run's photos came to this question.";
  return [
    `Question ${nameOf(place)}`,
    [
      element("p", "", named(asks(place))),
      ...next,
      element("h3", "", "What passes, and what fails"),
      element("p", "", reached),
      element("div", "examples", ...examples),
      element("h3", "", place.patches.length > 1 ? "Its patches, of which the closest counts" : "Its patch"),
      element("div", "cards", ...place.patches.map((id) => card(id))),
    ],
  ];
}

/** A class's leaves, the most used first, each with the last question that it needs a yes to. */
function waysTo(label) {
  const leaves = trees.flatMap((tree) => tree.places.filter((place) => isLeaf(place) && place.label === label));
  leaves.sort((one, other) => other.trained + other.photos - one.trained - one.photos);
  if (!leaves.length) return [element("p", "", "No branch leads to this class.")];
  return leaves.map((place, index) => {
    const way = wayTo(place);
    const [deciding] = way.findLast(([, yes]) => yes) ?? [];
    const title = `Way ${index + 1}${place.tree.letter && `, in tree ${place.tree.letter}`}`;
    const follow = link(`#/leaf-${nameOf(place)}`, "", `Follow its ${counted(way.length, "question")}`);
    const head = element("p", "", element("b", "", `${title}. `), `${arrivals(place)} `, follow);
    const noes = way.length - 1 - way.findLastIndex(([, yes]) => yes);
    const how = deciding ? `Its last yes${noes ? `, after which it needs ${counted(noes, "no", "noes")}` : ""}:` : "Every answer is no.";
    return element("div", "way", head, element("p", "quiet", how), deciding ? question(deciding) : "");
  });
}

for (const { letter, places: [root], places: { length } } of trees) {
  const summary = [element("strong", "", `Tree ${letter}`), element("small", "", counted((length - 1) / 2, "question"))];
  if (letter) root.fold = fold("tree", summary, () => [chain(root)]);
  byId("outline").append(root.fold ?? chain(root));
}
