// The viewer. Every control changes the state (state.js), and the page is then drawn from the state alone.
import { formatAmount, formatInstant } from "./amounts.js";
import { Profile, ROOT } from "./data.js";
import { describeBlock, placeTooltip } from "./details.js";
import { byId, html, writeAddress } from "./dom.js";
import { Graph } from "./graph.js";
import { formatShare, isSearchKey } from "./search.js";
import { MERGED_THREADS, Model, stateFromAddress } from "./state.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { Theme } from "./theme.js";

/** @import { State } from "./state.js" */
/** @import { Block } from "./trees.js" */

/** @param {string} id */
function part(id) {
  return byId(id, HTMLElement);
}

class Viewer {
  #model;
  #graph;
  #callers;
  #table;
  #strip;
  #search = byId("search", HTMLInputElement);
  #threads = byId("thread", HTMLSelectElement);
  #widths = byId("widths", HTMLSelectElement);
  #help = byId("help", HTMLDialogElement);
  #tabs = [...part("views").querySelectorAll("button")];
  #prefersDark = matchMedia("(prefers-color-scheme: dark)");
  /** @type {Block | undefined} The one that the footer describes. */
  #selected;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#model = new Model(profile);
    this.#graph = this.#makeGraph("graph", "zoom");
    this.#callers = this.#makeGraph("callers", "callerZoom");
    this.#table = new Table(part("table"), profile.data.isDiff, {
      sort: (sort) => this.#change({ sort }),
      choose: (info, isStep) => this.#change({ function: info.key, zoom: "", callerZoom: "" }, isStep),
    });
    this.#strip = new Strip(byId("strip", HTMLCanvasElement), profile.data, (period, isStep) =>
      this.#change({ period: period?.join("-") ?? "" }, isStep),
    );
  }

  start() {
    this.#fillPage();
    this.#listen();
    this.#restore();
    this.#focus();
  }

  /**
   * @param {string} id
   * @param {"zoom" | "callerZoom"} zoomKey
   */
  #makeGraph(id, zoomKey) {
    const tooltip = part("tooltip");
    return new Graph(part(id), this.#model.profile.data, {
      zoom: (block) => {
        this.#change({ [zoomKey]: block.path });
        this.#select(block);
      },
      select: (block) => this.#select(block),
      inspect: (block) => this.#inspect(block),
      point: (block, event) => {
        tooltip.hidden = !block;
        if (!block) return;
        tooltip.replaceChildren(...describeBlock(block, this.#theme));
        placeTooltip(tooltip, event);
      },
    });
  }

  /** The parts that never change. */
  #fillPage() {
    const { profile, views, weights } = this.#model;
    const { data } = profile;
    document.title = data.title;
    for (const id of /** @type {const} */ (["title", "subtitle", "summary", "notes"])) part(id).textContent = data[id];
    for (const tab of this.#tabs) tab.hidden = !views.includes(tab.value);
    part("time").hidden = !profile.hasTimes;
    part("legend").hidden = this.#widths.hidden = !data.isDiff;

    const totals = weights.total.after;
    this.#threads.hidden = profile.threads.length < 2;
    this.#threads.append(new Option("All threads", ""), new Option("All threads, merged", MERGED_THREADS));
    for (const node of [...profile.threads].sort((a, b) => totals[b] - totals[a])) {
      const { name, key, tid } = profile.functionAt(node);
      const share = formatShare(totals[node], weights.whole);
      this.#threads.append(html("option", { value: key }, `${name} (${tid ? `tid ${tid}, ` : ""}${share})`));
    }
  }

  #listen() {
    const buttons = {
      flip: () => this.#change({ flip: this.#model.state.flip ? "" : "1" }),
      theme: () => this.#change({ theme: this.#theme.isDark ? "light" : "dark" }, false),
      reset: () => this.#change({ zoom: "", callerZoom: "" }),
      inspect: () => this.#inspect(this.#selected),
      "clear-period": () => this.#change({ period: "" }),
    };
    for (const [id, act] of Object.entries(buttons)) {
      part(id).addEventListener("click", () => {
        act();
        this.#focus();
      });
    }
    for (const tab of this.#tabs) tab.addEventListener("click", () => this.#showView({ view: tab.value }));
    part("show-help").addEventListener("click", () => this.#help.showModal());
    this.#search.addEventListener("input", () => this.#change({ search: this.#search.value }, false));
    this.#threads.addEventListener("change", () => this.#change({ thread: this.#threads.value }));
    this.#widths.addEventListener("change", () => this.#change({ widths: this.#widths.value }));
    this.#prefersDark.addEventListener("change", () => this.#draw());
    addEventListener("popstate", () => this.#restore());
    addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (this.#help.open) return;
    if (isSearchKey(event)) {
      event.preventDefault();
      this.#search.focus();
      this.#search.select();
    } else if (event.target === this.#search) {
      if (event.key === "Escape") this.#change({ search: "" }, false);
      if (event.key === "Escape" || event.key === "Enter") this.#focus();
    } else if (!event.ctrlKey && !event.metaKey && !event.altKey && event.target !== this.#threads) {
      this.#onShortcut(event.key);
    }
  }

  /** @param {string} key */
  #onShortcut(key) {
    /** @type {Record<string, string | undefined>} */
    const buttons = { f: "flip", d: "theme", c: "inspect", "?": "show-help" };
    const view = this.#model.views[Number(key) - 1];
    const { options, selectedIndex, hidden } = this.#threads;
    if (buttons[key]) part(buttons[key]).click();
    else if (view) this.#showView({ view });
    else if (key === "t" && !hidden) this.#change({ thread: options[(selectedIndex + 1) % options.length].value });
    else if (key === "Escape") this.#stepBack();
  }

  #stepBack() {
    const { zoom, callerZoom, search } = this.#model.state;
    if (this.#graph.settle() || this.#callers.settle()) return;
    this.#change(zoom || callerZoom ? { zoom: "", callerZoom: "" } : search ? { search: "" } : { period: "" });
  }

  /** @param {Partial<State>} changes */
  #showView(changes) {
    this.#change({ ...changes, zoom: "", callerZoom: "" });
    this.#focus();
  }

  /** @param {Block | undefined} block */
  #inspect(block) {
    if (block?.info.index) this.#showView({ view: "functions", function: block.info.key });
  }

  #focus() {
    (this.#model.view === "functions" ? this.#table : this.#graph).focus();
  }

  /** @param {Block} block */
  #select(block) {
    this.#selected = block;
    part("details").replaceChildren(...describeBlock(block, this.#theme));
    part("inspect").hidden = !block.parent;
  }

  /**
   * @param {Partial<State>} changes
   * @param {boolean} isStep Whether Back should undo them.
   */
  #change(changes, isStep = true) {
    const old = this.#model.state;
    if (Object.entries(changes).every(([key, value]) => old[/** @type {keyof State} */ (key)] === value)) return;
    this.#model.state = { ...old, ...changes };
    writeAddress(this.#model.state, isStep);
    this.#draw();
  }

  #restore() {
    this.#model.state = stateFromAddress();
    this.#draw();
  }

  get #theme() {
    const model = this.#model;
    const isDark = model.state.theme ? model.state.theme === "dark" : this.#prefersDark.matches;
    return model.remember("theme", [isDark], () => new Theme(model.profile.data, isDark));
  }

  #draw() {
    part("tooltip").hidden = true;
    this.#drawControls();
    this.#drawViews();
    if (this.#model.profile.hasTimes) this.#drawStrip();
  }

  #drawControls() {
    const { state, view, weights, matchedNodes, profile } = this.#model;
    for (const tab of this.#tabs) tab.ariaSelected = `${tab.value === view}`;
    if (this.#search.value !== state.search) this.#search.value = state.search;
    this.#threads.value = weights.top !== ROOT || state.thread === MERGED_THREADS ? state.thread : "";
    this.#widths.value = weights.side === "before" ? "before" : "";
    part("flip").hidden = view === "functions";
    const matched = weights.total.sum(matchedNodes)[weights.side];
    part("matched").textContent =
      state.search && `Matched: ${formatShare(matched, weights.whole)} (${formatAmount(profile.data, matched)})`;
  }

  #drawViews() {
    const model = this.#model;
    const { state, weights, matches, trees } = model;
    const theme = this.#theme;
    const zoomed = trees.main.follow(state.zoom);
    // Callers and callees grow away from each other.
    const upward = !trees.callers && model.profile.data.inverted === Boolean(state.flip);
    document.querySelector("main")?.classList.toggle("functions", Boolean(trees.callers));
    this.#graph.show({ root: trees.main, zoomed, upward, theme, matches });
    if (trees.callers) {
      const root = trees.callers;
      this.#callers.show({ root, zoomed: root.follow(state.callerZoom), upward: true, theme, matches });
      this.#table.show({ rows: model.rows, sort: state.sort, weights, theme }, model.chosen);
    }
    part("empty").hidden = trees.main.weight > 0;
    part("reset").hidden = !state.zoom && !state.callerZoom;
    this.#select(this.#graph.selected ?? zoomed);
  }

  #drawStrip() {
    const model = this.#model;
    const { weights, matchedNodes } = model;
    const { period, top } = weights;
    const { data } = model.profile;
    const all = model.remember("slices", [top], () => weights.bySlice([ROOT]));
    const matched = model.remember("matchedSlices", [top, matchedNodes], () => weights.bySlice(matchedNodes));
    this.#strip.show({ all, matched, period, theme: this.#theme });
    part("clear-period").hidden = !period;
    part("period").textContent = period
      ? `From ${formatInstant(period[0] * data.sliceNs)} to ${formatInstant((period[1] + 1) * data.sliceNs)}`
      : "Drag across the strip to see a part of the recording";
  }
}

new Viewer(new Profile(JSON.parse(part("profile").textContent ?? ""))).start();
