// One camera's canvas: it shows pictures, and turns the pointer into boxes and clicks.

import { drawMask, drawSelection, drawTag, drawTrail, maskPath } from "./drawing.js";
import { Trails } from "./trails.js";

const SHORTEST_DRAG = 6; // CSS pixels
const FULL_SIZE = 600; // CSS pixels of picture, below which tags and lines get finer
const MOST_DENSITY = 2; // device pixels to a CSS pixel

export class Screen {
  #canvas;
  #context;
  #layers;
  #picture = null;
  #trails = new Trails();
  #pointer = null; // in the frame's pixels
  #press = null;

  // `actions` has follow(box) and click(object or undefined, pixel or null, pointer type).
  constructor(canvas, layers, actions) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d", { alpha: false });
    this.#layers = layers;
    new ResizeObserver(() => this.draw()).observe(canvas);
    const on = (type, act) =>
      canvas.addEventListener(type, (event) => {
        if (!this.#picture || !event.isPrimary) return;
        this.#pointer = this.#inFrame(event);
        act(event);
        this.draw();
      });
    on("pointerdown", (event) => this.#begin(event));
    on("pointermove", (event) => this.#move(event));
    on("pointerup", (event) => this.#finish(event, actions));
    on("pointerleave", () => (this.#pointer = this.#press = null));
  }

  get wish() {
    const { clientWidth, clientHeight } = this.#canvas;
    const side = this.#picture
      ? Math.max(...this.#picture.size) * this.#placement().scale
      : Math.max(clientWidth, clientHeight);
    return { side: Math.max(1, Math.round(side * density())), has: this.#picture?.tag ?? "" };
  }

  show(picture) {
    this.#picture?.bitmap?.close();
    this.#picture = picture;
    for (const object of picture.objects) object.path = maskPath(object);
    this.#trails.extend(picture);
    this.draw();
  }

  // Whether there was a drag to cancel.
  cancel() {
    const wasPressed = Boolean(this.#press);
    this.#press = null;
    this.draw();
    return wasPressed;
  }

  draw() {
    const [canvas, context, layers] = [this.#canvas, this.#context, this.#layers];
    if (!this.#picture || !canvas.clientWidth || !canvas.clientHeight) return;
    const { bitmap, objects, size } = this.#picture;
    const dot = this.#startDrawing();
    if (bitmap) context.drawImage(bitmap, 0, 0, ...size);
    const target = this.#press ? !this.#press.dragged && this.#press.object : this.#pointedAt();
    for (const object of objects) {
      if (layers.trails) drawTrail(context, object, this.#trails.of(object.id), dot);
    }
    for (const object of objects) {
      if (layers.masks || object === target) drawMask(context, object, dot, object === target);
    }
    for (const object of objects) {
      if (layers.tags || object === target) drawTag(context, object, dot, object === target, size);
    }
    if (this.#press?.dragged) drawSelection(context, this.#selection(), dot);
    context.restore();
    canvas.classList.toggle("pointing", Boolean(target));
  }

  // Clears the canvas, makes its units the frame's pixels, and gives a dot's size in them.
  #startDrawing() {
    const [canvas, context] = [this.#canvas, this.#context];
    const width = Math.round(canvas.clientWidth * density());
    const height = Math.round(canvas.clientHeight * density());
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const { left, top, scale } = this.#placement();
    context.clearRect(0, 0, width, height);
    context.save();
    context.scale(density(), density());
    context.transform(scale, 0, 0, scale, left, top);
    context.beginPath();
    context.rect(0, 0, ...this.#picture.size);
    context.clip();
    context.lineJoin = context.lineCap = "round";
    const side = Math.max(...this.#picture.size) * scale;
    return Math.min(1, Math.max(0.8, side / FULL_SIZE)) / scale;
  }

  // Where the frame lies in the canvas, in CSS pixels.
  #placement() {
    const { clientWidth, clientHeight } = this.#canvas;
    const [width, height] = this.#picture.size;
    const scale = Math.min(clientWidth / width, clientHeight / height);
    return { left: (clientWidth - width * scale) / 2, top: (clientHeight - height * scale) / 2, scale };
  }

  #inFrame({ offsetX, offsetY }) {
    const { left, top, scale } = this.#placement();
    return [(offsetX - left) / scale, (offsetY - top) / scale];
  }

  // The object whose mask is under the pointer, or else the smallest whose box is.
  #pointedAt() {
    if (!this.#pointer) return undefined;
    const [x, y] = this.#pointer;
    const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
    const near = this.#picture.objects
      .filter(({ box: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2)
      .sort((one, other) => area(one) - area(other));
    this.#context.save();
    this.#context.resetTransform();
    const hit = near.find(({ path }) => this.#context.isPointInPath(path, x, y, "evenodd"));
    this.#context.restore();
    return hit ?? near[0];
  }

  #selection() {
    const [[x1, y1], [x2, y2]] = [this.#press.at, this.#pointer];
    return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  }

  #begin(event) {
    if (event.button !== 0) return;
    this.#canvas.setPointerCapture(event.pointerId);
    // The object is chosen now, since it may have walked on by the release.
    this.#press = { at: this.#pointer, object: this.#pointedAt(), dragged: false };
  }

  #move() {
    if (!this.#press) return;
    const [x1, y1, x2, y2] = this.#selection();
    this.#press.dragged ||= Math.hypot(x2 - x1, y2 - y1) * this.#placement().scale > SHORTEST_DRAG;
  }

  #finish({ pointerType }, actions) {
    if (this.#press?.dragged) actions.follow(this.#selection().map(Math.round), pointerType);
    else if (this.#press) actions.click(this.#press.object, this.#pressedPixel(), pointerType);
    this.#press = null;
  }

  // Null beside the picture.
  #pressedPixel() {
    const pixel = this.#press.at.map(Math.floor);
    return pixel.every((place, axis) => place >= 0 && place < this.#picture.size[axis]) ? pixel : null;
  }
}

function density() {
  return Math.min(devicePixelRatio, MOST_DENSITY);
}
