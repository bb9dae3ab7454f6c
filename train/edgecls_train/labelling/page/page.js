const GROUP = 24;
let state = null;  // as the server last gave it
let group = null;  // on show. It stays while more images are read.
let view = null;  // "review", "group", or { label, start } to browse. A null label is the skipped.
let busy = false;
let cursor = 0;
let drawn = null;

// Talking to the server

async function ask(path, body) {
  try {
    const response = await fetch(path, { headers: authorization(), ...body && { method: "POST", body: JSON.stringify(body) } });
    if (response.status === 401) return { error: "Open the link that edgecls label printed, with its token." };
    return await response.json();
  } catch {
    return { error: "edgecls label has stopped. Your work is saved: start it again to go on.", silent: true };
  }
}

async function load(image, number, query = "") {
  const wanted = image.wanted = `pictures/${number}${query}`;
  const response = await fetch(wanted, { headers: authorization() }).catch(() => null);
  const content = response?.ok && await response.blob();
  if (image.wanted !== wanted) return;
  image.addEventListener("load", () => URL.revokeObjectURL(image.src), { once: true });
  image.src = content ? URL.createObjectURL(content) : "data:,";
}

// With `staying`, the rest of the group stays on show.
async function act(action, details = {}, staying = false) {
  if (busy || !state) return false;
  document.body.classList.toggle("busy", busy = true);
  const answer = await ask("actions", { action, version: state.version, ...details });
  $("problem").textContent = answer.error ?? "";
  if (!answer.error) await show(answer, !staying);
  document.body.classList.toggle("busy", busy = false);
  if (answer.error) await refresh();
  return !answer.error;
}

let wasSilent = false;
async function refresh() {
  const asked = state, answer = await ask("state");
  if (busy || state !== asked) return;
  if (answer.error || wasSilent) $("problem").textContent = answer.error ?? "";
  wasSilent = !!answer.error;
  if (!answer.error) await show(answer, answer.version !== state?.version || !group);
}

async function keepUp() {
  await refresh();
  setTimeout(keepUp, group ? 2000 : 250);
}

// Showing it

const named = text => element("bdi", {}, text);
const images = count => `${count.toLocaleString()} image${count === 1 ? "" : "s"}`;
const tiles = () => [...$("grid").children];
const isChosen = tile => tile.ariaChecked === "true";
const numbers = some => some.map(tile => tile.picture.number);

function button(onclick, ...children) {
  return element("button", { type: "button", onclick }, ...children);
}

async function show(newState, withGroup) {
  const isNews = JSON.stringify(state) !== JSON.stringify(newState);
  state = newState;
  if (view?.label && !state.classes.some(each => each.name === view.label)) view = null;
  if (withGroup) await showGroup();
  if (isNews || withGroup) showState();
  arrange();
}

function go(newView) {
  view = newView;
  $("problem").textContent = "";
  show(state, true);
}

function currentView() {
  if (view && typeof view === "object") return view;
  return state.review && (view !== "group" || !state.group) ? "review" : "group";
}

function showState() {
  const { total, waiting, skipped, classes } = state, labelled = classes.reduce((sum, each) => sum + each.count, 0);
  const at = group?.kind === "browse" ? view : group && group.kind !== "unlabelled" ? "review" : "group";
  const marked = (made, isCurrent) => Object.assign(made, { ariaCurrent: String(isCurrent) });
  document.title = `${$("folder").textContent = state.folder}: edgecls label`;
  $("views").replaceChildren(...[
    marked(button(() => go("group"), `To label (${waiting.toLocaleString()})`), at === "group"),
    state.review && marked(button(() => go("review"), `To review (${state.to_review})`), at === "review"),
    skipped && marked(button(() => go({ label: null, start: 0 }), `Skipped (${skipped})`), at?.label === null),
  ].filter(Boolean));
  $("undo").disabled = !state.undo;
  $("undo").title = state.undo ?? "";
  $("message").textContent = state.message;
  if (state.failure) $("problem").textContent = state.failure;

  $("progress").value = (labelled + skipped + state.unreadable) / total;
  $("counts").textContent = [
    `${labelled.toLocaleString()} of ${images(total)} labelled.`,
    state.model_labelled && `${state.model_labelled.toLocaleString()} of them are model-labelled.`,
    state.unreadable && `${images(state.unreadable)} cannot be read.`,
    !state.finished && `Still reading: ${Math.floor(100 * state.read / total)}%.`,
  ].filter(Boolean).join(" ");
  const percent = Math.min(99, Math.floor(100 * state.estimate));
  $("estimate").textContent = !waiting ? ""
    : state.estimate === null ? "Label a few groups to see how good the suggestions are."
    : `About ${percent}% of the remaining suggestions are right.`
      + (state.may_stop ? " You can stop and accept them." : " Each group that you label improves them.");
  $("accept").hidden = !(waiting && state.finished && classes.filter(each => each.count).length > 1);
  $("accept").className = state.may_stop ? "primary" : "";
  $("accept").textContent = `Accept the suggestions for ${images(waiting)}`;

  $("names").replaceChildren(...classes.map(each => element("option", { value: each.name })));
  $("shortcuts").replaceChildren(...classes.slice(0, 9).map((each, at) =>
    button(() => name(each.name), element("kbd", {}, `${at + 1}`), " ", named(each.name))));
  $("classes").replaceChildren(...classes.map(each => marked(
    button(() => go({ label: each.name, start: 0 }), named(each.name), element("span", {}, each.count.toLocaleString())),
    at?.label === each.name)));
}

async function showGroup() {
  const at = currentView();
  if (typeof at === "string") group = state[at];
  else {
    const query = new URLSearchParams({ start: at.start, ...at.label !== null && { label: at.label } });
    const answer = await ask(`browse?${query}`);
    group = answer.error ? null : answer;
    at.start = answer.start ?? 0;
  }
  const [question, advice] = wording();
  $("question").replaceChildren(...question);
  $("advice").textContent = advice;
  $("tools").hidden = group?.kind !== "browse";
  $("edit").hidden = !view?.label;
  $("previous").disabled = !group?.start;
  $("next").disabled = !(group?.start + GROUP < group?.count);
  $("suggested").hidden = !(group?.suggestion && group.pictures.length);
  $("suggested").replaceChildren(named(group?.suggestion ?? ""), " ", element("kbd", {}, "Enter"));
  $("skip").textContent = group?.pictures.some(each => each.label) ? "Unlabel and skip" : "Skip";
  $("crop").disabled = $("skip").disabled = !group?.pictures.length;
  $("grid").replaceChildren(...(group?.pictures ?? []).map(tile));
  cursor = 0;
  scrollTo(0, 0);
}

function wording() {
  const CLICK = "Click the images that do not belong, and then give the rest their class.";
  const [label, rival] = [named(group?.label ?? ""), named(group?.rival ?? "")];
  switch (group?.kind) {
    case "unlabelled": return [group.suggestion ? ["Are these ", named(group.suggestion), "?"] : ["What are these?"], CLICK];
    case "conflict": return [["The same image has two labels"], "Give the copies their one class."];
    case "wrong label": return [["These are labelled ", label, ", but look like ", rival], "Click any whose label is right, and then give the rest their class."];
    case "mistake": return [["These are labelled ", label, ", but the model says ", rival], CLICK];
    case "rejected": return [["These are labelled ", label, ", but are unfamiliar to the model"], CLICK];
    case "browse": {
      const range = group.count ? `${group.start + 1} to ${group.start + group.pictures.length} of ${images(group.count)}. ` : "It has no images. ";
      return [[view.label === null ? "Skipped" : named(view.label)], range + (group.count ? "Click those to change or confirm, and then give them their class." : "")];
    }
  }
  if (!state.finished) return [["Reading the images…"], ""];
  const usable = state.classes.filter(each => each.count).length > 1;
  return [["Nothing is left to label"], (usable ? "Press Ctrl-C in the terminal, and then run edgecls train." : "Training needs two classes or more.")
    + (state.undo ? "" : " If these folders are not classes, click one in the list, and remove every class.")];
}

function tile(picture, at) {
  const image = element("img", { alt: picture.name, draggable: false });
  const note = picture.model_labelled ? "model-labelled" : group.kind === "conflict" && picture.label;
  const lens = button(event => (event.stopPropagation(), zoom(made)), "⤢");
  Object.assign(lens, { tabIndex: -1, ariaLabel: "Zoom in" });
  const made = element("div", { className: "tile", role: "checkbox", title: picture.name, tabIndex: at ? -1 : 0, picture },
    image, lens, note && element("small", {}, named(note)));
  made.ariaChecked = String(group.kind !== "browse");
  made.onclick = () => (cursor = tiles().indexOf(made), toggle(made));
  load(image, picture.number);
  return made;
}

// The tiles are as large as fit without scrolling, unless the screen is narrow.
function arrange() {
  const count = tiles().length || 1, grid = $("grid"), gap = 7, width = grid.clientWidth;
  const isNarrow = matchMedia("(width < 52rem)").matches;
  const height = isNarrow ? Infinity : document.querySelector("footer").offsetTop - grid.offsetTop - 16;
  const side = across => Math.min(360, width / across - gap, height / Math.ceil(count / across) - gap);
  let columns = isNarrow ? Math.min(count, count > 4 ? 3 : 2) : 1;
  for (let across = 2; !isNarrow && across <= 12; across++) if (side(across) >= side(columns) - 0.5) columns = across;
  grid.classList.toggle("browsing", group?.kind === "browse");
  grid.style.setProperty("--columns", grid.columns = columns);
  grid.style.setProperty("--side", `${Math.max(90, side(columns))}px`);
}

// Acting

function toggle(tile) {
  tile.ariaChecked = String(!isChosen(tile));
}

// With nothing on show, a new name only adds the class.
async function name(label) {
  const chosen = tiles().filter(isChosen), others = group?.kind === "browse" ? [] : tiles().filter(t => !isChosen(t));
  const isNew = !state?.classes.some(each => each.name === label);
  if (!chosen.length && !others.length && !isNew) return complain("Click the images to label first.");
  return act("name", { label, pictures: numbers(chosen), others: numbers(others) });
}

function complain(text) {
  $("problem").textContent = text;
  return false;
}

async function skip(some) {
  if (!some.length) return complain("Click the images to skip first.");
  const staying = some.length < tiles().length && group.kind !== "browse";
  if (!await act("skip", { pictures: numbers(some) }, staying) || !staying) return;
  some.forEach(each => each.remove());
  move(0);
}

function move(by) {
  const all = tiles(), isShown = document.activeElement.matches(".tile") || $("zoom").open;
  cursor = Math.max(0, Math.min(all.length - 1, cursor + (isShown ? by : 0)));
  if ($("zoom").open) zoom(all[cursor]);
  else all[cursor]?.focus({ focusVisible: true });
}

function zoom(tile) {
  if (!tile) return;
  cursor = tiles().indexOf(tile);
  load($("large"), tile.picture.number, "?large");
  $("large").alt = $("large-name").textContent = tile.picture.name;
  $("large").style.opacity = isChosen(tile) || group.kind === "browse" ? 1 : 0.3;
  if (!$("zoom").open) $("zoom").showModal();
}

function showCrop(crop) {
  $("drawn").hidden = $("use-crop").disabled = !(drawn = crop);
  if (crop) place($("drawn"), crop);
  $("drawn-flag").textContent = crop ? `--crop ${crop.map(n => +n.toFixed(3)).join(",")}` : "";
}

function closing(dialog, work) {
  return event => {
    event.preventDefault();
    $(dialog).close();
    work();
  };
}

$("naming").onsubmit = async event => {
  event.preventDefault();
  if (!$("name").value.trim() || !await name($("name").value)) return;
  $("name").value = "";
  $("name").blur();
};
$("suggested").onclick = () => name(group.suggestion);
$("skip").onclick = () => skip(tiles().filter(isChosen));
$("skip-one").onclick = closing("zoom", () => skip([tiles()[cursor]]));
$("undo").onclick = () => act("undo");
$("accept").onclick = () => {
  const warning = `${state.estimate === null ? "Many" : `About ${Math.round(100 * (1 - state.estimate))}%`} of the suggestions may be wrong. Accept them all the same?`;
  if (state.may_stop || confirm(warning)) act("accept");
};
$("clear").onclick = closing("editing", () => act("clear"));
$("previous").onclick = () => go({ ...view, start: view.start - GROUP });
$("next").onclick = () => go({ ...view, start: view.start + GROUP });
$("edit").onclick = () => {
  $("new-name").value = view.label;
  $("editing").showModal();
  $("new-name").select();
};
$("renaming").onsubmit = closing("editing", () => act("rename", { label: view.label, new_label: $("new-name").value }));
$("remove").onclick = closing("editing", () => act("remove", { label: view.label }));
$("crop").onclick = () => {
  load($("frame"), tiles()[cursor].picture.number, "?large&whole");
  showCrop(state.crop);
  $("cropping").showModal();
};
$("frame").onload = () => $("frame").style.setProperty("--shape", $("frame").naturalWidth / $("frame").naturalHeight);
whenDraggedOver($("stage"), showCrop);
$("use-crop").onclick = closing("cropping", () => act("crop", { crop: drawn }));
$("no-crop").onclick = closing("cropping", () => act("crop", { crop: null }));
for (const each of document.querySelectorAll("[data-close]")) each.onclick = () => each.closest("dialog").close();
// After a click, Enter and Space are for the images again, and not for that button.
document.onclick = event => event.detail && event.target.closest("button")?.blur();

const KEYS = {
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  arrowup: () => move(-$("grid").columns),
  arrowdown: () => move($("grid").columns),
  " ": () => tiles().length && (toggle(tiles()[cursor]), move(0)),
  "+": () => $("zoom").open ? $("zoom").close() : zoom(tiles()[cursor]),
};
const KEYS_UNLESS_ZOOMED = {
  enter: () => !$("suggested").hidden && name(group.suggestion),
  "*": () => tiles().forEach(toggle),
  delete: event => skip(event.shiftKey ? tiles().filter(isChosen) : tiles().slice(cursor, cursor + 1)),
};

document.onkeydown = event => {
  const key = event.key.toLowerCase(), isZoomed = $("zoom").open;
  if (key === "escape") return $("name").blur();
  if (event.target.matches("input") || $("cropping").open || $("editing").open || event.altKey) return;
  if (!isZoomed && event.target.matches("button") && (key === "enter" || key === " ")) return;
  const ofClass = /^[1-9]$/.test(key) && state?.classes[key - 1];
  const work = event.ctrlKey || event.metaKey ? key === "z" && !isZoomed && (() => act("undo"))
    : KEYS[key] ?? (!isZoomed && (ofClass ? () => name(ofClass.name) : KEYS_UNLESS_ZOOMED[key]));
  // No letter is a shortcut, so that typing a class can never skip or undo anything.
  if (!work && key.length === 1 && !(isZoomed || event.ctrlKey || event.metaKey)) $("name").focus();
  if (!work) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) work(event);  // a key that is held labels one group
};
window.onresize = arrange;
window.onfocus = refresh;

takeTokenFromLink();
keepUp();
