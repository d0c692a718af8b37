// One camera: its name, state, picture and figures.

import { post, Refusal } from "./api.js";
import { toast, write } from "./messages.js";
import { Screen } from "./screen.js";

const STATES = {
  connecting: ["Connecting", "Waiting for the first frame"],
  live: ["Live"],
  frozen: ["Frozen", "The picture is frozen"],
  reconnecting: ["Reconnecting", "No signal"],
  stalled: ["Stalled", "Tracking has stalled"],
  ended: ["Ended", "The stream has ended"],
};

const inSight = new WeakMap();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight.set(target, isIntersecting);
});

export class Tile {
  constructor(name, layers, toggleEnlarged) {
    this.name = name;
    this.element = document.querySelector("#tile").content.firstElementChild.cloneNode(true);
    Object.assign(this.#part(".name"), { textContent: name, title: name });
    this.#part("canvas").ariaLabel = `Picture of ${name}`;
    this.#part(".enlarge").addEventListener("click", toggleEnlarged);
    // In the grid, a finger scrolls and enlarges, and changes nothing by accident.
    const mayEdit = (pointerType) => pointerType !== "touch" || this.#isLarge;
    this.screen = new Screen(this.#part("canvas"), layers, {
      follow: (box, pointerType) => mayEdit(pointerType) && this.#follow({ box }),
      click: (object, pixel, pointerType) => {
        if (object && mayEdit(pointerType)) this.#drop(object);
        else if (!this.#isLarge) toggleEnlarged();
        else if (pixel) this.#follow({ points: [pixel] });
      },
    });
    watcher.observe(this.element);
  }

  get isInSight() {
    return inSight.get(this.element) ?? true;
  }

  get #isLarge() {
    return this.element.classList.contains("large");
  }

  place({ large, hidden }) {
    this.element.classList.toggle("large", large);
    this.element.hidden = hidden;
    const button = this.#part(".enlarge");
    button.title = button.ariaLabel = large ? "Show all cameras" : "Enlarge";
  }

  show(picture) {
    this.element.style.setProperty("--aspect", picture.size.join(" / "));
    this.screen.show(picture);
  }

  report({ state, problem, fps, latency, received, dropped, objects, detail }) {
    const [word, notice] = STATES[state];
    const live = state === "live";
    this.element.dataset.state = state;
    this.element.classList.toggle("troubled", !live && Boolean(problem));
    this.#write(".state", word);
    this.#write(".fps", live ? fps.toFixed(1) : "–");
    this.#write(".latency", live && latency.p95 ? `${Math.round(latency.p95 * 1000)} ms` : "–");
    this.#write(".dropped", received ? `${((100 * dropped) / received).toFixed(1)}%` : "–");
    this.#write(".objects", live ? `${objects}` : "–");
    this.#write(".reduced", `Under load · ${Math.round(100 * detail)}% detail`);
    this.#part(".reduced").hidden = !live || detail >= 1;
    this.#write(".notice strong", notice ?? "");
    this.#write(".problem", problem ?? "");
    this.#part(".notice").hidden = live;
  }

  #follow(prompt) {
    this.#command("add", prompt, (id) => `Following object ${id}`);
  }

  #drop({ id, label }) {
    this.#command("remove", { id }, () => `Dropped ${label} ${id}`);
  }

  async #command(path, body, describe) {
    try {
      const response = await post(path, { camera: this.name, ...body });
      toast(describe((await response.json()).id));
    } catch (error) {
      toast(error instanceof Refusal ? error.message : "masktrail does not answer", { error: true });
    }
  }

  #write(selector, text) {
    write(this.#part(selector), text);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }
}
