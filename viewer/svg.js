// Brings the SVG of src/profile/render/svg.c to life: zoom, search, and a width that follows the window.
import { byId, html, readAddress, writeAddress } from "./dom.js";
import { LABEL_PADDING, LabelFitter } from "./labels.js";
import { compileSearch, formatShare, isSearchKey } from "./search.js";

/**
 * @typedef {object} SvgSettings
 * @property {number} total The weight that the full width stands for.
 * @property {boolean} fillsWindow
 * @property {boolean} inverted
 * @property {string} nameType
 * @property {Record<number, [name: string, shortName: string]>} names
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** One frame of the picture. */
class Box {
  /**
   * @param {Element} element
   * @param {SvgSettings} settings
   */
  constructor(element, settings) {
    const [frame, depth, start, weight] = (element.getAttribute("data-box") ?? "").split(" ").map(Number);
    this.element = element;
    this.rect = /** @type {SVGRectElement} */ (element.children[1]);
    this.name = settings.names[frame][0];
    this.shortName = settings.names[frame][1];
    this.depth = depth;
    this.start = start;
    this.weight = weight;
    this.left = start / settings.total;
    this.width = weight / settings.total;
  }

  get description() {
    return this.element.children[0].textContent ?? "";
  }

  /**
   * Whether this is `other` or one of its callers. Comparing with the middle is safe from rounding.
   * @param {Box} other
   */
  holds(other) {
    const middle = other.start + other.weight / 2;
    return this.depth <= other.depth && this.start <= middle && middle < this.start + this.weight;
  }

  /**
   * @param {number} left As a share of the full width, like `width`.
   * @param {number} width
   * @param {string} label
   * @param {number} fontSize
   */
  place(left, width, label, fontSize) {
    // There may be tens of thousands, and each that is touched makes the browser lay it out again.
    if (left === this.left && width === this.width && label === (this.element.children[2]?.textContent ?? "")) return;
    Object.assign(this, { left, width });
    this.rect.setAttribute("x", `${100 * left}%`);
    this.rect.setAttribute("width", `${100 * width}%`);
    this.element.children[2]?.remove();
    if (!label) return;
    const middle = this.rect.y.baseVal.value + this.rect.height.baseVal.value / 2;
    const text = this.element.appendChild(document.createElementNS(SVG_NAMESPACE, "text"));
    text.setAttribute("x", `${100 * left}%`);
    text.setAttribute("dx", `${LABEL_PADDING}`);
    text.setAttribute("y", `${middle + 0.35 * fontSize}`);
    text.textContent = label;
  }
}

class Picture {
  #root = document.documentElement;
  /** @type {SvgSettings} */
  #settings = JSON.parse(byId("settings", SVGElement).textContent ?? "");
  #frames = byId("frames", SVGSVGElement);
  #header = byId("header", SVGGElement);
  #footer = byId("footer", SVGGElement);
  #details = byId("details", SVGTextElement);
  #summary = this.#details.textContent;
  #fontSize = Number(this.#root.getAttribute("font-size"));
  #fitter = new LabelFitter(`${this.#fontSize}px ${this.#root.getAttribute("font-family")}`);
  #boxes = new Map([...this.#frames.children].map((element) => [element, new Box(element, this.#settings)]));
  #search = html("input", { id: "search", type: "search", placeholder: "Search (regex)", spellcheck: false });
  #matched = html("output", { id: "matched" });
  #reset = html("button", { id: "reset" }, "Reset zoom");
  /** @type {Box | undefined} */
  #zoomed;

  start() {
    this.#root.classList.add("live");
    if (this.#settings.fillsWindow) {
      this.#root.removeAttribute("viewBox");
      this.#root.setAttribute("width", "100%");
    }
    this.#addControls();
    this.#listen();
    this.#restore();
    if (!this.#settings.inverted) scrollTo(0, this.#root.getBoundingClientRect().height);
    this.#holdBands();
  }

  #addControls() {
    const holder = this.#header.appendChild(document.createElementNS(SVG_NAMESPACE, "foreignObject"));
    holder.setAttribute("width", "100%");
    holder.setAttribute("height", `${3.75 * this.#fontSize}`);
    holder.append(html("div", { id: "controls" }, this.#matched, this.#reset, this.#search));
  }

  #listen() {
    this.#frames.addEventListener("click", (event) => this.#zoomTo(this.#boxAt(event)));
    this.#root.addEventListener("mouseover", (event) => this.#describe(this.#boxAt(event)));
    this.#reset.addEventListener("click", () => this.#zoomTo(undefined));
    this.#search.addEventListener("input", () => {
      this.#highlight();
      this.#save(false);
    });
    addEventListener("keydown", (event) => this.#onKey(event));
    addEventListener("popstate", () => this.#restore());
    addEventListener("scroll", () => this.#holdBands());
    addEventListener("resize", () => {
      this.#layOut();
      this.#holdBands();
    });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (isSearchKey(event)) {
      event.preventDefault();
      this.#search.focus({ preventScroll: true });
      this.#search.select();
    } else if (event.key === "Escape") {
      if (event.target === this.#search || !this.#zoomed) this.#search.value = "";
      this.#zoomTo(event.target === this.#search ? this.#zoomed : undefined);
      this.#search.blur();
    }
  }

  /** @param {Event} event */
  #boxAt({ target }) {
    return target instanceof Element && target.parentElement ? this.#boxes.get(target.parentElement) : undefined;
  }

  /** @param {Box | undefined} box */
  #describe(box) {
    if (!box) {
      this.#details.textContent = this.#summary;
      return;
    }
    // A long name gives way, so that the numbers after it stay in view.
    const { description, name } = box;
    const room = this.#frames.width.baseVal.value - 35 * this.#fontSize;
    const shown = description.replace(name, () => this.#fitter.cut(name, Math.max(room, 200)));
    this.#details.textContent = `${this.#settings.nameType} ${shown}`;
  }

  /** @param {Box | undefined} box */
  #zoomTo(box) {
    this.#zoomed = box?.depth ? box : undefined;
    this.#layOut();
    this.#highlight();
    this.#save(true);
  }

  /** @param {boolean} isStep */
  #save(isStep) {
    const zoom = this.#zoomed ? `${this.#zoomed.depth}_${this.#zoomed.start}` : "";
    writeAddress({ zoom, search: this.#search.value }, isStep);
  }

  #restore() {
    const address = readAddress();
    const [depth, start] = (address.get("zoom") ?? "").split("_").map(Number);
    this.#zoomed = [...this.#boxes.values()].find((box) => box.depth === depth && box.start === start);
    this.#search.value = address.get("search") ?? "";
    this.#layOut();
    this.#highlight();
  }

  #layOut() {
    const zoomed = this.#zoomed;
    const pixels = this.#root.getBoundingClientRect().width - 2 * this.#frames.x.baseVal.value;
    const origin = zoomed?.start ?? 0;
    const span = zoomed?.weight ?? this.#settings.total;
    this.#frames.setAttribute("width", `${Math.max(pixels, 0)}`);
    this.#reset.hidden = !zoomed;
    for (const box of this.#boxes.values()) {
      const isInside = !zoomed || zoomed.holds(box);
      const isCaller = !isInside && box.holds(zoomed);
      box.element.classList.toggle("caller", isCaller);
      if (box.element.classList.toggle("hidden", !isInside && !isCaller)) continue;
      const width = isCaller ? 1 : box.weight / span;
      const label = this.#fitter.fit(box.name, box.shortName, width * pixels);
      box.place(isCaller ? 0 : (box.start - origin) / span, width, label, this.#fontSize);
    }
  }

  #highlight() {
    const matches = compileSearch(this.#search.value);
    const found = [...this.#boxes.values()].filter((box) =>
      box.element.classList.toggle("match", box.depth > 0 && matches(box.name)),
    );
    this.#frames.classList.toggle("searching", found.length > 0);
    // A match inside another is already counted.
    found.sort((a, b) => a.start - b.start || a.depth - b.depth);
    let weight = 0;
    let end = 0;
    for (const box of found) {
      weight += Math.max(0, box.start + box.weight - Math.max(end, box.start));
      end = Math.max(end, box.start + box.weight);
    }
    this.#matched.value = this.#search.value && `Matched: ${formatShare(weight, this.#settings.total)}`;
  }

  /** Keeps the header and the footer in view while a tall graph scrolls between them. */
  #holdBands() {
    const { top, bottom } = this.#root.getBoundingClientRect();
    const shifts = new Map([
      [this.#header, Math.max(0, -top)],
      [this.#footer, Math.min(0, innerHeight - bottom)],
    ]);
    for (const [band, shift] of shifts) {
      band.setAttribute("transform", `translate(0 ${shift})`);
      band.classList.toggle("held", shift !== 0);
    }
  }
}

new Picture().start();
