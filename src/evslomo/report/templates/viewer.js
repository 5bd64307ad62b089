"use strict";

const element = (id) => document.getElementById(id);
const views = [...document.querySelectorAll("#viewer .plots")];
const [left, right, order, errors, scrubber, wipe] =
  ["left", "right", "order", "errors", "scrubber", "wipe"].map(element);
let shots = [];
let player = null;

const current = () => shots[scrubber.valueAsNumber];
const sortedBy = (key) => [...shots].sort((a, b) => a[key] - b[key]);

function openView() {
  const view = views[element("view").selectedIndex];
  for (const other of views) other.hidden = other !== view;
  shots = JSON.parse(view.querySelector("script").textContent);
  element("pictures").hidden = !shots.length;
  element("no-pictures").hidden = shots.length > 0;
  if (!shots.length) return;

  const names = shots[0].layers.map((layer) => layer.name);
  listLayers(left, names, 0);
  listLayers(right, names, names.length - 1);
  element("ranked").replaceChildren(...sortedBy("score").slice(0, 6).map(thumbnail));
  scrubber.max = shots.length - 1;
  goTo(sortedBy(order.value)[0]);
}

function listLayers(select, names, fallback) {
  const chosen = select.selectedIndex;
  select.replaceChildren(...names.map((name) => new Option(name)));
  select.selectedIndex = chosen < 0 ? fallback : chosen;
}

function thumbnail(shot) {
  const [layer] = shot.layers;
  const button = Object.assign(document.createElement("button"), { onclick: () => goTo(shot) });
  const image = Object.assign(new Image(), { src: layer.errors ?? layer.picture, alt: "" });
  button.append(image, [`Frame ${shot.frame}`, layer.note].filter(Boolean).join(": "));
  return button;
}

function goTo(shot) {
  shots = sortedBy(order.value);
  scrubber.value = shots.indexOf(shot);
  draw();
}

function draw() {
  const shot = current();
  if (!shot) return;
  for (const select of [left, right]) {
    const layer = shot.layers[select.selectedIndex];
    element(`${select.id}-picture`).src = (errors.checked && layer.errors) || layer.picture;
    element(`${select.id}-note`).textContent = [layer.name, layer.note].filter(Boolean).join(": ");
  }
  element("scale").hidden = !errors.checked;
  element("stage").style.setProperty("--wipe", `${wipe.value}%`);
  const place = `${scrubber.valueAsNumber + 1} of ${shots.length}`;
  element("moment").value = `Frame ${shot.frame} at ${shot.time_s.toFixed(3)} s (${place})`;
  for (const cursor of document.querySelectorAll(".plots:not([hidden]) .cursor")) {
    const { from, to } = cursor.dataset;
    const x = `${(100 * (shot.time_s - from)) / (to - from)}%`;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x);
  }
}

function setOrder(key) {
  order.value = key;
  goTo(current());
}

function togglePlay() {
  if (player === null) {
    setOrder("frame");
    player = setInterval(() => {
      scrubber.value = (scrubber.valueAsNumber + 1) % shots.length;
      draw();
    }, 120);
  } else {
    clearInterval(player);
    player = null;
  }
  element("play").textContent = player === null ? "Play" : "Pause";
}

const keys = {
  arrowleft: () => scrubber.stepDown(),
  arrowright: () => scrubber.stepUp(),
  "[": () => wipe.stepDown(5),
  "]": () => wipe.stepUp(5),
  e: () => errors.closest("[hidden]") || errors.click(),
  o: () => setOrder(order.value === "score" ? "frame" : "score"),
  p: togglePlay,
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (!action || shortcut || !shots.length) return;
  event.preventDefault();
  action();
  draw();
});
for (const control of [left, right, errors, scrubber, wipe]) control.addEventListener("input", draw);
order.addEventListener("change", () => setOrder(order.value));
element("view").addEventListener("change", openView);
element("play").addEventListener("click", togglePlay);
openView();
