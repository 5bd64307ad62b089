// Zoom, pan and wipe. Places are shares of the whole picture, from its top left corner.

const element = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const MOST_ZOOM = 64;
const DRAG_PX = 4; // A pointer that moves less has clicked.
const GRIP_PX = 12; // So near the wipe's line, a drag wipes even when zoomed in.

class Stage {
  zoom = 1;
  left = 0;
  top = 0;
  hovered = null;
  picked = null;
  #drag = null;

  // `changed` is called after anything that the pointer does.
  constructor(box, wipe, changed) {
    Object.assign(this, { box, wipe });
    const listen = (type, handle) =>
      box.addEventListener(type, (event) => (handle(event), changed()), { passive: false });
    listen("wheel", (event) => this.#scroll(event));
    listen("pointerdown", (event) => this.#press(event));
    listen("pointermove", (event) => this.#move(event));
    listen("pointerup", (event) => this.#release(event));
    listen("pointercancel", () => (this.#drag = null));
    listen("pointerleave", () => (this.hovered = null));
  }

  // What lies at (x, y) of the stage stays there.
  zoomBy(factor, [x, y] = [0.5, 0.5]) {
    const before = this.zoom;
    this.zoom = clamp(before * factor, 1, MOST_ZOOM);
    const shift = this.zoom / before - 1;
    this.panBy(x * shift, y * shift);
  }

  // In widths and heights of the stage.
  panBy(across, down) {
    this.left = clamp(this.left + across / this.zoom, 0, 1 - 1 / this.zoom);
    this.top = clamp(this.top + down / this.zoom, 0, 1 - 1 / this.zoom);
  }

  centreOn([x, y], zoom) {
    Object.assign(this, { zoom, left: x, top: y });
    this.panBy(-0.5, -0.5);
  }

  fit() {
    this.centreOn([0.5, 0.5], 1);
  }

  draw() {
    for (const name of ["zoom", "left", "top"]) this.box.style.setProperty(`--${name}`, this[name]);
    this.box.style.setProperty("--wipe", `${this.wipe.value}%`);
    this.box.classList.toggle("zoomed", this.zoom > 1);
  }

  #onStage({ clientX, clientY }) {
    const { left, top, width, height } = this.box.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  #inPicture(event) {
    const [x, y] = this.#onStage(event);
    return [this.left + x / this.zoom, this.top + y / this.zoom];
  }

  #scroll(event) {
    if (this.zoom === 1 && event.deltaY >= 0) return; // The page scrolls on.
    event.preventDefault();
    this.zoomBy(2 ** clamp(-event.deltaY / 200, -1, 1), this.#onStage(event));
  }

  #press(event) {
    if (event.button !== 0) return;
    const fromWipe = this.#onStage(event)[0] - this.wipe.value / 100;
    const wipes = this.zoom === 1 || Math.abs(fromWipe * this.box.clientWidth) < GRIP_PX;
    this.#drag = { wipes, last: event, moved: false };
    this.box.setPointerCapture(event.pointerId);
  }

  #move(event) {
    const drag = this.#drag;
    if (drag) {
      const [across, down] = [drag.last.clientX - event.clientX, drag.last.clientY - event.clientY];
      drag.moved ||= Math.hypot(across, down) > DRAG_PX;
      if (drag.moved) {
        if (drag.wipes) this.wipe.value = 100 * this.#onStage(event)[0];
        else this.panBy(across / this.box.clientWidth, down / this.box.clientHeight);
        drag.last = event;
      }
    }
    this.hovered = this.#inPicture(event);
  }

  #release(event) {
    if (this.#drag && !this.#drag.moved) this.picked = this.#inPicture(event);
    this.#drag = null;
  }
}
