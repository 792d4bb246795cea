import { hash } from "node:crypto";

/** Each name has a sequence of its own, so that loops which run side by side do not take each other's numbers. */
export class Random {
  #drawn = 0;

  /**
   * @param {number} seed
   * @param {string} name
   */
  constructor(seed, name) {
    this.key = `${seed} ${name}`;
  }

  /**
   * A whole number from `least` to `most`.
   * @param {number} least
   * @param {number} most
   */
  between(least, most) {
    return least + (hash("sha256", `${this.key} ${this.#drawn++}`, "buffer").readUInt32BE() % (most - least + 1));
  }

  /**
   * @template T
   * @param {T[]} items
   */
  shuffled(items) {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length - 1), 1)[0]);
  }
}
