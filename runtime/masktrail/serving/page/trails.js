// Where each object has been while this page watched.

const LENGTH = 4; // seconds
const MOST_POINTS = 80;

export class Trails {
  #paths = new Map();
  #last = null;

  extend({ run, time, size, objects }) {
    const stream = `${run} ${size}`;
    if (stream !== this.#last?.stream || time < this.#last.time) this.#paths.clear();
    this.#last = { stream, time };
    for (const { id, foot: [x, y] } of objects) {
      this.#paths.set(id, [...this.of(id), { x, y, time }].slice(-MOST_POINTS));
    }
    for (const [id, path] of this.#paths) {
      const recent = path.filter((point) => time - point.time < LENGTH);
      if (recent.length) this.#paths.set(id, recent);
      else this.#paths.delete(id);
    }
  }

  of(id) {
    return this.#paths.get(id) ?? [];
  }
}
