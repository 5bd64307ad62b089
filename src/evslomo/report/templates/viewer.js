// Which scene, frame and layers are shown. The address holds the scene and a linked frame.

const PLAY_MS = 120;
const THUMBNAILS = 6;
const MARK_ZOOM = 8;

const panels = [...document.querySelectorAll("#viewer .plots")];
const [scene, left, right, order, errors, scrubber, wipe, brighten, showMarks] = [
  "view", "left", "right", "order", "errors", "scrubber", "wipe", "brighten", "show-marks",
].map(element);
const stage = new Stage(element("stage"), wipe, drawStage);
let view = { shots: [] };
let shot = null;
let player = null;

const sortedBy = (key) => [...view.shots].sort((a, b) => a[key] - b[key]);
const ordered = () => sortedBy(player === null ? order.value : "frame");
const labelled = (name, note) => (note ? `${name}: ${note}` : name);

function openAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const panel = panels[wanted.get("view")] ?? panels[0];
  scene.selectedIndex = panels.indexOf(panel);
  for (const other of panels) other.hidden = other !== panel;
  view = JSON.parse(panel.querySelector("script").textContent);
  element("pictures").hidden = !view.shots.length;
  element("no-pictures").hidden = view.shots.length > 0;
  if (player !== null) togglePlay();
  shot = sortedBy("score").find(({ frame }) => `${frame}` === wanted.get("frame")) ?? ordered()[0];
  if (!shot) return;

  const names = shot.layers.map((layer) => layer.name);
  listLayers(left, names, 0);
  listLayers(right, names, names.length - 1);
  element("ranked").replaceChildren(...sortedBy("score").slice(0, THUMBNAILS).map(thumbnail));
  element("marks").replaceChildren(...view.marks.map(mark));
  showMarks.parentElement.hidden = !view.marks.length;
  element("spelled").hidden = !view.hasFrames;
  element("easel").style.setProperty("--aspect", view.size[0] / view.size[1]);
  scrubber.max = view.shots.length - 1;
  stage.fit();
  stage.picked = null;
  draw();
}

function listLayers(select, names, fallback) {
  const chosen = select.selectedIndex;
  select.replaceChildren(...names.map((name) => new Option(name)));
  select.selectedIndex = chosen in names ? chosen : fallback;
}

function thumbnail(other) {
  const [layer] = other.layers;
  const button = Object.assign(document.createElement("button"), { type: "button" });
  const image = Object.assign(new Image(), { src: layer.errors ?? layer.picture, alt: "" });
  button.append(image, labelled(`Frame ${other.frame}`, layer.note));
  button.addEventListener("click", () => show(other));
  return button;
}

function mark([className, ...box]) {
  return place(Object.assign(document.createElement("div"), { className }), box);
}

function place(item, box) {
  ["left", "top", "width", "height"].forEach((side, n) => (item.style[side] = `${100 * box[n]}%`));
  return item;
}

function show(other) {
  shot = other ?? shot;
  draw();
}

function step(by) {
  const shots = ordered();
  show(shots[shots.indexOf(shot) + by]);
}

function togglePlay() {
  if (player === null) {
    player = setInterval(() => (shot === ordered().at(-1) ? show(ordered()[0]) : step(1)), PLAY_MS);
  } else {
    clearInterval(player);
    player = null;
  }
  element("play").textContent = player === null ? "Play" : "Pause";
}

function draw() {
  if (!shot) return;
  for (const select of [left, right]) {
    const layer = shot.layers[select.selectedIndex];
    const errorMap = errors.checked && layer.errors;
    const picture = element(`${select.id}-picture`);
    picture.src = errorMap || layer.picture;
    picture.classList.toggle("brightens", layer.brightens && !errorMap);
    element(`${select.id}-note`).textContent = labelled(layer.name, layer.note);
  }
  element("scale").hidden = !errors.checked;
  element("marks").hidden = !showMarks.checked;
  const gain = 2 ** brighten.valueAsNumber;
  element("stage").style.setProperty("--gain", gain);
  element("brightness").value = `×${+gain.toFixed(1)}`;

  scrubber.value = ordered().indexOf(shot);
  const turn = `${scrubber.valueAsNumber + 1} of ${view.shots.length}`;
  element("moment").value = `Frame ${shot.frame} at ${shot.time_s.toFixed(3)} s (${turn})`;
  for (const cursor of document.querySelectorAll(".plots:not([hidden]) .cursor")) {
    const { from, to } = cursor.dataset;
    const x = `${clamp((100 * (shot.time_s - from)) / (to - from), 0, 100)}%`;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x);
  }
  drawStage();
}

// The zoom, and the options that name what the stage shows, in the frames' own pixels.
function drawStage() {
  stage.draw();
  const [width, height] = view.size;
  const pixel = (at) => at.map((share, n) => clamp(Math.floor(share * view.size[n]), 0, view.size[n] - 1));
  const pointed = stage.hovered ?? stage.picked;
  const [x, y] = pixel(pointed ?? [0, 0]);
  element("pixel").value = pointed ? `x ${x}, y ${y}` : `${width} × ${height} pixels`;
  element("point").textContent = pointed ? `--point ${x},${y}@${+shot.time_s.toFixed(4)}` : "";
  element("pin").hidden = !stage.picked;
  if (stage.picked) {
    const [column, row] = pixel(stage.picked);
    place(element("pin"), [column / width, row / height, 1 / width, 1 / height]);
  }
  const corner = pixel([stage.left, stage.top]);
  const sides = view.size.map((side, n) => Math.min(Math.ceil(side / stage.zoom), side - corner[n]));
  element("crop").textContent = stage.zoom > 1 ? `--crop ${[...corner, ...sides]}` : "";
  element("zoom").value = `×${+stage.zoom.toFixed(1)}`;
}

const keys = {
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  "shift+arrowleft": () => stage.panBy(-0.25, 0),
  "shift+arrowright": () => stage.panBy(0.25, 0),
  "shift+arrowup": () => stage.panBy(0, -0.25),
  "shift+arrowdown": () => stage.panBy(0, 0.25),
  "+": () => stage.zoomBy(2),
  "=": () => stage.zoomBy(2),
  "-": () => stage.zoomBy(0.5),
  0: () => stage.fit(),
  "[": () => wipe.stepDown(5),
  "]": () => wipe.stepUp(5),
  b: () => (brighten.value = brighten.value === brighten.max ? 0 : brighten.valueAsNumber + 1),
  e: () => errors.closest("[hidden]") || errors.click(),
  o: () => (order.selectedIndex = 1 - order.selectedIndex),
  p: togglePlay,
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const arrow = key.startsWith("arrow");
  const action = keys[arrow && event.shiftKey ? `shift+${key}` : key];
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const taken = arrow && event.target.closest("input[type=range], select, .scroll");
  if (!action || shortcut || taken || !shot) return;
  event.preventDefault();
  action();
  draw();
});

const buttons = { play: togglePlay, "zoom-in": keys["+"], "zoom-out": keys["-"], "zoom-fit": keys[0] };
document.addEventListener("click", ({ target }) => {
  const reveal = () => element("viewer").scrollIntoView();
  if (target.id in buttons) {
    buttons[target.id]();
    draw();
  } else if (target.dataset.mark) {
    const [, x, y, width, height] = view.marks[target.dataset.mark];
    stage.picked = [x + width / 2, y + height / 2];
    stage.centreOn(stage.picked, MARK_ZOOM);
    draw();
    reveal();
  } else if (target.matches("a[href^='#view=']")) {
    if (target.hash === location.hash) openAddress();
    setTimeout(reveal); // after the browser has noted where Back leads
  }
});

for (const control of [left, right, order, errors, wipe, brighten, showMarks]) {
  control.addEventListener("input", draw);
}
scrubber.addEventListener("input", () => show(ordered()[scrubber.valueAsNumber]));
scene.addEventListener("change", () => (location.hash = `view=${scene.selectedIndex}`));
element("viewer").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", openAddress);
openAddress();
