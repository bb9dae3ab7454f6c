const BUSY_MS = 1000, SILENT_MS = 5000, GIVE_UP_MS = 60000;
const REASONS = {
  unfamiliar: "It is unlike the images that the model was trained on. The scores are only guesses.",
  unsure: "The best score is too low for a label.",
  unsteady: "The label keeps changing.",
  unavailable: "No label has held yet.",
};
let turn = 0;  // answers to an earlier photo or watch are dropped
let watching = false;
let lastPhoto = null;
let drawn = null;  // left, top, width and height, as fractions

// Talking to the service

async function ask(path, options = {}) {
  const mine = turn, token = sessionStorage.token;
  const timers = [
    setTimeout(() => mine === turn && setStatus("Waiting…", true), BUSY_MS),
    setTimeout(() => mine === turn && complain("The service is not answering."), SILENT_MS),
  ];
  try {
    const signal = AbortSignal.timeout(GIVE_UP_MS);
    const response = await fetch(path, { ...options, headers: authorization(), signal });
    $("login").hidden = response.status !== 401;
    if (response.status !== 401) return await response.json();
    return { error: token ? "That token is wrong." : "This service needs its token." };
  } catch {
    return { error: "The service does not answer." };
  } finally {
    timers.forEach(clearTimeout);
  }
}

async function start() {
  const mine = setWatching(false), about = await ask("model");
  if (mine !== turn) return;
  if (about.error) {
    complain(about.error);
    return $("token").focus();
  }
  $("problem").textContent = "";
  setStatus("", false);
  $("model").textContent = about.name;
  $("watch").hidden = !about.camera;
  if (lastPhoto) label(lastPhoto);
  else if (about.camera) watch();
}

function setWatching(value) {
  watching = value;
  $("watch").textContent = value ? "Stop watching" : "Watch the camera";
  return ++turn;
}

async function label(file) {
  const mine = setWatching(false);
  lastPhoto = file;
  const answer = await ask("predict?preview=1", { method: "POST", body: file });
  if (mine !== turn) return;
  if (answer.error) showPicture(false);
  show(answer, "");
}

async function watch() {
  const mine = setWatching(true);
  lastPhoto = null;
  while (mine === turn) {
    const answer = await ask("camera");
    if (mine === turn) show(answer, "● Live");
    await new Promise(done => setTimeout(done, answer.error || document.hidden ? 1000 : 100));
  }
}

// Showing an answer

function setStatus(text, stale) {
  $("status").textContent = text;
  document.body.classList.toggle("stale", stale);
}

function showPicture(visible) {
  $("stage").hidden = $("draw").hidden = !visible;
  $("hint").hidden = visible;
}

function complain(message) {
  $("problem").textContent = message;
  setStatus("", true);
  $("regions").replaceChildren();
  $("boxes").replaceChildren();
}

function show(answer, status) {
  if (answer.error) return complain(answer.error);
  setStatus(status, false);
  $("problem").textContent = (answer.warnings ?? []).join("\n");
  $("model").textContent = answer.name;
  $("picture").src = `data:image/jpeg;base64,${answer.jpeg}`;
  $("regions").replaceChildren(...answer.regions.map(card));
  $("boxes").replaceChildren(
    ...answer.regions.filter(r => r.heat).flatMap(defect),
    ...answer.regions.filter(r => r.region || r.crop[2] * r.crop[3] < 1).map(box));
  $("history").hidden = !answer.changes?.length;
  $("changes").replaceChildren(...(answer.changes ?? []).map(change));
}

const state = answer => answer.label ?? answer.reason ?? "no label";

function card(region) {
  const alone = region.region === null;
  const bars = (region.top ?? []).slice(0, alone ? 5 : 2)
    .map(each => bar(each.label, each.score, `${(100 * each.score).toFixed(1)}%`));
  for (const name of region.threshold ? ["score", "threshold"] : []) {
    bars.push(bar(name, region[name] / (2 * region.threshold), region[name].toPrecision(3)));
  }
  return element("article", { className: region.label === null ? "unknown" : "" },
    element("header", {},
      !alone && element("h2", {}, region.region),
      element("span", { className: "label", id: alone ? "label" : "" }, state(region))),
    region.reason && element("p", { id: alone ? "reason" : "" }, REASONS[region.reason]),
    element("div", { className: "scores", id: alone ? "scores" : "" }, ...bars),
    region.png && element("p", { className: "seen" },
      element("img", { src: `data:image/png;base64,${region.png}`, alt: "" }), "What the model saw"),
    !alone && element("small", {}, region.model));
}

function bar(name, value, figure) {
  return element("div", {}, element("span", {}, name), element("progress", { value }), element("span", {}, figure));
}

function box(region) {
  const title = [region.region, state(region)].filter(Boolean).join("\n");
  const className = region.label === null ? "box unknown" : "box";
  return place(element("div", { className }, element("span", {}, title)), region.crop);
}

function defect(region) {
  const heat = element("img", { className: "heat", src: `data:image/png;base64,${region.heat}`, alt: "" });
  return region.label === "anomaly" ? [heat, place(element("div", { className: "box defect" }), region.box)] : [heat];
}

function change(each) {
  const when = new Date(1000 * each.time), today = when.toDateString() === new Date().toDateString();
  const time = element("time", {}, today ? when.toLocaleTimeString() : when.toLocaleString());
  return element("li", {}, time, each.region && `${each.region}: `, element("b", {}, state(each)));
}

// Drawing a region

function writeLines() {
  const name = $("name").value.trim() || "new";
  const key = /^[\w-]+$/.test(name) ? name : JSON.stringify(name);
  const usable = drawn && drawn[2] > 0 && drawn[3] > 0;
  $("lines").value = usable
    ? `[regions.${key}]\nmodel = ${JSON.stringify(`runs/${name}`)}\ncrop = [${drawn.join(", ")}]\n`
    : "";
  $("copy").disabled = !usable;
  $("copy").textContent = "Copy";
}

whenDraggedOver($("stage"), crop => {
  if ($("editor").hidden) return;
  place($("drawn"), drawn = crop).hidden = false;
  writeLines();
});
$("name").oninput = writeLines;
$("draw").onclick = () => {
  const drawing = document.body.classList.toggle("drawing");
  $("editor").hidden = !drawing;
  $("drawn").hidden = !(drawing && drawn);
  $("draw").textContent = drawing ? "Stop drawing" : "Draw a region";
  if (drawing && matchMedia("(hover: hover)").matches) $("name").focus({ preventScroll: true });
};
$("copy").onclick = () => {
  $("lines").select();
  // navigator.clipboard needs HTTPS, which a board on the local network does not have.
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};

// The rest of the controls

$("picture").onload = () => {
  const { naturalWidth: width, naturalHeight: height } = $("picture");
  $("stage").style.maxWidth = `${75 * width / height}vh`;
  $("picture").classList.toggle("tiny", Math.max(width, height) <= 64);
  showPicture(true);
};
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  if (file) label(file);
  $("file").value = "";  // or choosing the same photo again would do nothing
};
$("watch").onclick = () => {
  if (!watching) return watch();
  setWatching(false);
  setStatus("Paused", false);
};
$("login").onsubmit = event => {
  event.preventDefault();
  useToken($("token").value);
  start();
};
window.onhashchange = () => {
  takeTokenFromLink();
  start();
};
document.ondragover = event => {
  event.preventDefault();
  document.body.classList.add("over");
};
document.ondragleave = () => document.body.classList.remove("over");
document.ondrop = event => {
  event.preventDefault();
  document.body.classList.remove("over");
  const { files, items } = event.dataTransfer;
  const isFolder = [...items].some(item => item.webkitGetAsEntry()?.isDirectory);
  if (files.length === 1 && !isFolder) return label(files[0]);
  setWatching(false);
  complain(files.length
    ? "Drop one photo at a time. For many, use: edgecls predict MODEL FOLDER"
    : "That is a link or text. Save the photo, and drop its file.");
};

takeTokenFromLink();
start();
