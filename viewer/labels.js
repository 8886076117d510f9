// Fitting names into frames, by the rules of src/profile/render/label.c but with measured widths.
import { contextOf, html } from "./dom.js";

export const LABEL_PADDING = 4;
const LEAST_LABEL_ROOM = 18;
const LEAST_KEPT = 3;

export class LabelFitter {
  #context = contextOf(html("canvas"));
  /** @type {Map<string, number>} */
  #widths = new Map();

  /** @param {string} font */
  constructor(font) {
    this.#context.font = font;
  }

  /**
   * The most that a frame can say, which may be nothing.
   * @param {string} name
   * @param {string} shortName
   * @param {number} frameWidth In pixels.
   */
  fit(name, shortName, frameWidth) {
    const room = frameWidth - 1.5 * LABEL_PADDING;
    if (room < LEAST_LABEL_ROOM) return "";
    if (this.#measure(name) <= room) return name;
    if (this.#measure(shortName) <= room) return shortName;
    const [, type = "", last = shortName] = /^(.*)::([^{].*)$/.exec(shortName) ?? [];
    const start = type && this.cut(type, room - this.#measure(`::${last}`));
    if (start.length > LEAST_KEPT) return `${start}::${last}`;
    const label = this.cut(last, room);
    return label === last || label.length > LEAST_KEPT ? label : "";
  }

  /**
   * @param {string} text
   * @param {number} room In pixels.
   */
  cut(text, room) {
    if (this.#measure(text) <= room) return text;
    let kept = "";
    let width = this.#measure("…");
    for (const character of text) {
      width += this.#measure(character);
      if (width > room) break;
      kept += character;
    }
    return `${kept}…`;
  }

  /** @param {string} text */
  #measure(text) {
    const width = this.#widths.get(text) ?? this.#context.measureText(text).width;
    this.#widths.set(text, width);
    return width;
  }
}
