"use strict";
const MOST_LISTED = 500;
const find = (selector) => document.querySelector(selector);
const { classes, earlier, fileName, storageKey } = JSON.parse(find("#data").textContent);
const tiles = [...document.querySelectorAll(".tile")];
const pictureOf = new Map(tiles.map((tile) => [tile, JSON.parse(tile.dataset.picture)]));
const dialog = find("dialog");
const typed = find("dialog input");

const byName = (list) => new Map(list.map((decision) => [decision.name, decision]));
const before = byName(earlier.decisions);
const decisions = byName(remembered() ?? earlier.decisions);
const undoable = [];
let unsaved = false;

// A browser may refuse storage to a local file. Then only the warning on leaving protects the marks.
function remembered() {
  try {
    return JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return null;
  }
}

function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...decisions.values()]));
  } catch {}
}

function element(tag, text, onclick = null) {
  return Object.assign(document.createElement(tag), { textContent: text, onclick });
}

function wording(decision) {
  return decision.action === "relabel" ? `→ ${decision.label}` : decision.action;
}

function show() {
  for (const [tile, { name }] of pictureOf) {
    const decision = decisions.get(name);
    const verdict = tile.querySelector(".verdict");
    const text = decision ? wording(decision) : "";
    tile.dataset.decided = decision?.action ?? "";
    if (verdict.textContent !== text) verdict.textContent = text;
  }
  const all = [...decisions.values()];
  const count = (action) => all.filter((decision) => decision.action === action).length;
  find("#tally").textContent =
    `${count("keep")} kept, ${count("drop")} dropped, ${count("relabel")} relabelled${unsaved ? " (not saved)" : ""}`;
  find("#listed").textContent =
    all.length > MOST_LISTED ? `The latest ${MOST_LISTED} of ${all.length}. All are saved.` : all.length ? "" : "None yet.";
  find("#decisions tbody").replaceChildren(...all.slice(-MOST_LISTED).reverse().map(row));
}

function row(decision) {
  const line = element("tr", "");
  line.append(element("td", decision.name), element("td", wording(decision)), element("td", ""));
  line.lastChild.className = "number";
  line.lastChild.append(element("button", "Take back", () => change(decision.name, undefined)));
  return line;
}

function put(name, decision) {
  decisions.delete(name);
  if (decision) decisions.set(name, decision);
  unsaved = true;
  remember();
  show();
}

function change(name, decision, tile) {
  undoable.push([name, decisions.get(name), tile]);
  put(name, decision);
}

function undo() {
  if (!undoable.length) return;
  const [name, decision, tile] = undoable.pop();
  put(name, decision);
  tile?.focus();
}

function decide(tile, action, label) {
  const picture = pictureOf.get(tile);
  const old = before.get(picture.name);
  let decision = { name: picture.name, action, label };
  if (action === "keep" || label === picture.label) {
    // The label on show may come from an earlier relabelling, which a plain keep would erase.
    const relabelled = old?.action === "relabel" && old.label === picture.label;
    decision = relabelled ? old : { name: picture.name, action: "keep" };
  }
  change(picture.name, decision, tile);
}

function act(tile, action, done) {
  const { suggested } = pictureOf.get(tile);
  const finish = (...decision) => {
    decide(tile, ...decision);
    done();
  };
  if (action === "relabel") askForClass((label) => finish("relabel", label));
  else if (action !== "accept") finish(action);
  else if (suggested) finish("relabel", suggested);
}

function askForClass(answer) {
  const choice = (text, label) =>
    element("button", text, () => {
      dialog.close();
      answer(label);
    });
  typed.oninput = () => {
    const text = typed.value.trim().normalize();
    const known = new Set([...classes, ...[...decisions.values()].flatMap(({ label }) => label ?? [])]);
    const place = (name) => (name === text ? -1 : name.toLowerCase().indexOf(text.toLowerCase()));
    const matching = [...known].filter((name) => name.toLowerCase().includes(text.toLowerCase()));
    const buttons = matching.sort((one, other) => place(one) - place(other)).map((name) => choice(name, name));
    if (text && !known.has(text)) buttons.push(choice(`New class: ${text}`, text));
    find("#choices").replaceChildren(...buttons);
  };
  typed.value = "";
  typed.oninput();
  dialog.showModal();
}

function save() {
  const lines = [...decisions.values()].map(({ name, action, label }) =>
    JSON.stringify({ name, action, label: label ?? undefined }),
  );
  const content = `{"format": ${earlier.format}, "decisions": [\n${lines.join(",\n")}\n]}\n`;
  const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  unsaved = false;
  show();
}

function step(tile, by) {
  tiles[tile ? tiles.indexOf(tile) + by : 0]?.focus();
}

const ACTION_KEYS = new Map(Object.entries({ k: "keep", d: "drop", a: "accept", r: "relabel" }));

document.addEventListener("keydown", (event) => {
  if (dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const tile = event.target.closest(".tile");
  if (key === "arrowright") step(tile, 1);
  else if (key === "arrowleft") step(tile, -1);
  else if (event.repeat) return;
  else if (key === "u") undo();
  else if (key === "s") save();
  else if (tile && ACTION_KEYS.has(key)) act(tile, ACTION_KEYS.get(key), () => step(tile, 1));
  else return;
  event.preventDefault();
});

typed.addEventListener("keydown", (event) => {
  // While Chinese or Japanese is being typed, Enter belongs to the input method.
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (typed.value.trim()) find("#choices button").click();
});

for (const tile of tiles) {
  for (const button of tile.querySelectorAll("button")) {
    button.onclick = () => act(tile, button.dataset.action, () => tile.focus({ preventScroll: true }));
  }
}
find("#save").onclick = save;
find("#cancel").onclick = () => dialog.close();
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
show();
