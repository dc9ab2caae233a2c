"use strict";
const MOST_LISTED = 500;
const MOST_UNDONE = 1000;
const find = (selector) => document.querySelector(selector);
const { classes, examples, multiLabel, earlier, written, formats, fileName, storageKey } = JSON.parse(find("#data").textContent);
const tiles = [...document.querySelectorAll(".tile")];
const pictureOf = (tile) => JSON.parse(tile.dataset.picture);
const [chooser, viewer, typed] = ["#chooser", "#viewer", "#chooser input"].map(find);
const ABOUT_LABELS = "#suspects, #runners-up, #conflicts";

const byName = (list) => new Map(list.map((each) => [each.name, each]));
const labelsOf = (decision) => decision?.labels ?? (decision?.label ? [decision.label] : null);
const same = (one, other) => JSON.stringify(one?.toSorted() ?? null) === JSON.stringify(other?.toSorted() ?? null);
const agree = (one, other) => one?.action === other?.action && same(labelsOf(one), labelsOf(other));

// What all tabs share: the decisions file as the newest check saw it, and the marks made on top of it.
let state = { earlier, written, marks: [], undoable: [] };
let decisions;

// A browser may refuse storage to a local file. Then only the warning on leaving protects the marks.
function load() {
  try {
    state = JSON.parse(localStorage.getItem(storageKey)) ?? state;
  } catch {}
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(state));
  } catch {}
  show();
}

// A mark is done with once the file has it, or once it was saved and the file has since said otherwise.
function catchUpWithTheFile() {
  const [then, now] = [state.earlier, earlier].map(byName);
  const isOpen = ({ name, decision, saved }) =>
    !agree(decision, now.get(name)) && (!saved || agree(then.get(name), now.get(name)));
  const marks = state.marks.filter(isOpen);
  const open = byName(marks);
  state = { earlier, written, marks, undoable: state.undoable.filter(({ name }) => open.has(name)) };
}

const isUnsaved = () => state.marks.some((mark) => !mark.saved);

function element(tag, text, onclick = null) {
  return Object.assign(document.createElement(tag), { textContent: text, onclick });
}

function wording(decision) {
  return decision.action === "relabel" ? `→ ${labelsOf(decision).join(", ") || "no tag"}` : decision.action;
}

function show() {
  decisions = byName(state.earlier);
  for (const { name, decision } of state.marks) {
    decisions.delete(name);
    if (decision) decisions.set(name, decision);
  }
  for (const tile of tiles) {
    const decision = decisions.get(pictureOf(tile).name);
    const mark = tile.querySelector(".mark");
    const text = decision ? wording(decision) : "";
    tile.dataset.decided = decision?.action ?? "";
    if (mark.textContent !== text) mark.textContent = text;
  }
  const all = [...decisions.values()];
  const count = (action) => all.filter((decision) => decision.action === action).length;
  find("#tally").textContent =
    `${count("keep")} kept, ${count("drop")} dropped, ${count("relabel")} relabelled${isUnsaved() ? " (not saved)" : ""}`;
  find("#undo").disabled = !state.undoable.length;
  find("#listed").textContent =
    all.length > MOST_LISTED ? `The latest ${MOST_LISTED} of ${all.length}. All are saved.` : all.length ? "" : "None yet.";
  find("#decisions tbody").replaceChildren(...all.slice(-MOST_LISTED).reverse().map(row));
}

function row(decision) {
  const line = element("tr", "");
  line.append(element("td", decision.name), element("td", wording(decision)), element("td", ""));
  line.lastChild.className = "number";
  line.lastChild.append(element("button", "Take back", () => change([{ name: decision.name }])));
  return line;
}

function put({ name, decision }) {
  state.marks = [...state.marks.filter((mark) => mark.name !== name), { name, decision, saved: false }];
}

// All the marks of one change are undone together.
function change(marks) {
  load();
  const step = (state.undoable.at(-1)?.step ?? 0) + 1;
  state.undoable.push(...marks.map(({ name }) => ({ name, decision: decisions.get(name), step })));
  state.undoable = state.undoable.slice(-MOST_UNDONE);
  marks.forEach(put);
  store();
}

function undo() {
  load();
  const last = state.undoable.at(-1);
  while (last && state.undoable.at(-1)?.step === last.step) put(state.undoable.pop());
  store();
  tiles.find((tile) => pictureOf(tile).name === last?.name)?.focus();
}

function relabelling(name) {
  const decision = decisions.get(name);
  return decision?.action === "relabel" ? decision : decision?.replaced;
}

// A drop remembers the relabelling that it replaces, in case the picture is kept after all.
const dropping = (name) => ({ name, decision: { name, action: "drop", replaced: relabelling(name) } });

function labelling({ name, labels: shown }, labels) {
  if (!same(labels, shown)) return { name, action: "relabel", ...(multiLabel ? { labels } : { label: labels[0] }) };
  // The label on show may come from an earlier relabelling, which a plain keep would erase.
  return earlier.find((each) => each.name === name && labels && same(labelsOf(each), labels)) ?? { name, action: "keep" };
}

function isLastCopy(tile) {
  const group = tile.closest(".group");
  return group && !group.querySelector("p") && [...group.querySelectorAll(".tile")].every((each) => each === tile || each.dataset.decided === "drop");
}

function act(tile, action, done) {
  const picture = pictureOf(tile);
  const { name, labels, suggested } = picture;
  const finish = (decision) => {
    change([{ name, decision }]);
    done();
  };
  const relabel = (chosen) => finish(labelling(picture, chosen));
  if (action === "relabel") askForLabels(labelsOf(relabelling(name)) ?? labels ?? [], relabel);
  else if (action === "accept") suggested && relabel(suggested);
  else if (action === "drop") {
    const twins = tiles.filter((each) => pictureOf(each).name === name);
    if (!twins.some(isLastCopy) || confirm("This is the last picture of its group. Drop it too?")) finish(dropping(name).decision);
  } else if (tile.closest(ABOUT_LABELS)) relabel(labels);
  else if (relabelling(name)) finish(relabelling(name));
  else {
    // Keeping vouches for the label too, so a doubt about that must be seen first.
    const doubt = tiles.find((each) => each.closest("#suspects") && pictureOf(each).name === name);
    if (doubt && doubt.dataset.decided !== "keep") view(doubt, "Its label is probably wrong. Decide on that first.");
    else relabel(labels);
  }
}

function keepTheBest(group) {
  const [best, ...rest] = [...group.querySelectorAll(".tile")].map((tile) => pictureOf(tile).name);
  const restored = decisions.get(best)?.action === "drop" ? [{ name: best, decision: relabelling(best) }] : [];
  change([...restored, ...rest.map(dropping)]);
}

function askForLabels(current, answer) {
  const chosen = new Set(multiLabel ? current : []);
  const apply = () => {
    chooser.close();
    answer([...chosen].sort());
  };
  const choice = (name, text = name) => {
    const button = element("button", text, () => {
      if (!chosen.delete(name)) chosen.add(name);
      if (multiLabel) restart();
      else apply();
    });
    if (multiLabel) button.ariaPressed = chosen.has(name);
    return button;
  };
  const restart = () => {
    typed.value = "";
    typed.oninput();
    typed.focus();
  };
  typed.oninput = () => {
    const text = typed.value.trim().normalize();
    const known = [...new Set([...classes, ...[...decisions.values()].flatMap((each) => labelsOf(each) ?? []), ...chosen])];
    const place = (name) => (name === text ? -1 : name.toLowerCase().indexOf(text.toLowerCase()));
    const matching = known.filter((name) => name.toLowerCase().includes(text.toLowerCase()));
    const buttons = (matching.length ? matching.sort((one, other) => place(one) - place(other)) : known).map((name) => choice(name));
    // Enter takes only a known name, so that a slip of the fingers makes no new one.
    if (text && matching.length) buttons[0].className = "first";
    if (text && !known.includes(text)) {
      buttons.splice(matching.length, 0, choice(text, `New ${multiLabel ? "tag" : "class"}: ${text}`));
    }
    find("#choices").replaceChildren(...buttons);
  };
  find("#apply").onclick = apply;
  chooser.showModal();
  restart();
}

function wire(shown, tile) {
  for (const button of shown.querySelectorAll("button")) {
    button.onclick = () => {
      viewer.close();
      act(tile, button.dataset.action, () => tile.focus({ preventScroll: true }));
    };
  }
}

let viewed;

function view(tile, note) {
  viewed = tile;
  const large = tile.cloneNode(true);
  wire(large, tile);
  find("#large").replaceChildren(large);
  const parts = pictureOf(tile).disputed.flatMap((name) => [
    element("h3", `Examples of ${name}`),
    ...examples[name].map((src) => Object.assign(new Image(), { src, alt: name })),
  ]);
  if (note) parts.unshift(Object.assign(element("p", note), { className: "note" }));
  find("#examples").replaceChildren(...parts);
  viewer.showModal();
}

function save() {
  const all = [...decisions.values()];
  const lines = all.map(({ name, action, label, labels }) =>
    JSON.stringify({ name, action, label: label ?? undefined, labels: labels ?? undefined }),
  );
  const format = all.some((each) => each.labels) ? formats.labels : formats.label;
  const content = `{"format": ${format}, "decisions": [\n${lines.join(",\n")}\n]}\n`;
  const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  for (const mark of state.marks) mark.saved = true;
  store();
}

function isInSight(tile) {
  const { top, height } = tile.getBoundingClientRect();
  return top + height / 3 > 0 && top + height / 3 < find("footer").getBoundingClientRect().top;
}

function goTo(tile) {
  tile?.focus({ preventScroll: true });
  tile?.scrollIntoView({ block: "nearest" });
}

function step(tile, by) {
  goTo(tile ? tiles[tiles.indexOf(tile) + by] : (tiles.find(isInSight) ?? tiles[0]));
}

function stepRow(tile, by) {
  const from = tile.getBoundingClientRect();
  const offsets = tiles.map((each) => {
    const { top, left } = each.getBoundingClientRect();
    return { each, down: by * Math.round(top - from.top), aside: Math.abs(left - from.left) };
  });
  goTo(offsets.filter(({ down }) => down > from.height / 2).sort((one, other) => one.down - other.down || one.aside - other.aside)[0]?.each);
}

const ACTION_KEYS = new Map(Object.entries({ k: "keep", d: "drop", a: "accept", r: "relabel" }));

document.addEventListener("keydown", (event) => {
  if (chooser.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const tile = viewer.open ? viewed : event.target.closest(".tile");
  const next = () => step(tile, 1);
  if (viewer.open) {
    if (event.repeat || !ACTION_KEYS.has(key)) return;
    viewer.close();
    act(tile, ACTION_KEYS.get(key), next);
  } else if (key === "arrowright") next();
  else if (key === "arrowleft") step(tile, -1);
  else if (tile && key === "arrowdown") stepRow(tile, 1);
  else if (tile && key === "arrowup") stepRow(tile, -1);
  else if (event.repeat) return;
  else if (key === "u") undo();
  else if (key === "s") save();
  else if (tile && key === " ") view(tile);
  else if (!tile || !ACTION_KEYS.has(key)) return;
  else if (isInSight(tile)) act(tile, ACTION_KEYS.get(key), next);
  else goTo(tile);
  event.preventDefault();
});

typed.addEventListener("keydown", (event) => {
  // While Chinese or Japanese is being typed, Enter belongs to the input method.
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (typed.value.trim()) find("#choices .first")?.click();
  else if (multiLabel && !event.repeat) find("#apply").click();
});

// The second click of a double click would land on whatever the first one opened or uncovered.
document.addEventListener("click", (event) => event.detail > 1 && event.target.id !== "undo" && event.stopPropagation(), true);

for (const tile of tiles) {
  wire(tile, tile);
  tile.querySelector("img")?.addEventListener("click", () => view(tile));
}
for (const button of document.querySelectorAll(".best")) button.onclick = () => keepTheBest(button.parentNode);
for (const dialog of [chooser, viewer]) dialog.querySelector(".close").onclick = () => dialog.close();
find("#save").onclick = save;
find("#undo").onclick = undo;
window.addEventListener("storage", () => {
  load();
  show();
});
window.addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
load();
if (state.written < written) catchUpWithTheFile();
store();
