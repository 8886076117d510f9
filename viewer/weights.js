// What each node weighs once a thread and a period are chosen.
import { ROOT } from "./data.js";

/** @import { FunctionInfo, Profile } from "./data.js" */
/** @typedef {[first: number, last: number]} Period Slices of the time strip, both included. */
/** @typedef {{ after: number, before: number }} Cost Outside a diff, `before` is 0. */
/** @typedef {{ info: FunctionInfo, self: Cost, total: Cost }} FunctionCost */

/** One number for each node, on both sides of a diff. */
export class NodeCosts {
  /**
   * @param {Float64Array} after
   * @param {Float64Array} before Empty outside a diff.
   */
  constructor(after, before) {
    this.after = after;
    this.before = before;
  }

  /**
   * @param {Cost} sum
   * @param {number} node
   */
  addTo(sum, node) {
    sum.after += this.after[node];
    if (this.before.length) sum.before += this.before[node];
  }

  /** @param {number[]} nodes */
  sum(nodes) {
    const sum = { after: 0, before: 0 };
    for (const node of nodes) this.addTo(sum, node);
    return sum;
  }
}

export class Weights {
  /** @type {FunctionCost[] | undefined} */
  #functionCosts;

  /**
   * @param {Profile} profile
   * @param {number} top The node of one thread, or the root for all.
   * @param {Period | undefined} period
   * @param {keyof Cost} side The side of a diff that widths and shares follow.
   */
  constructor(profile, top, period, side) {
    this.profile = profile;
    this.top = top;
    this.period = period;
    this.side = side;
    this.self = new NodeCosts(this.#underTop(this.#selfInPeriod()), this.#underTop(profile.selfBefore));
    this.total = new NodeCosts(this.#addUp(this.self.after), this.#addUp(this.self.before));
    this.whole = this.total[side][ROOT];
  }

  /** @param {number} node */
  isInThread(node) {
    return node >= this.top && node < this.profile.end[this.top];
  }

  /** @param {number} slice */
  isInPeriod(slice) {
    return !this.period || (slice >= this.period[0] && slice <= this.period[1]);
  }

  #selfInPeriod() {
    if (!this.period) return this.profile.self;
    const { cells } = this.profile.data;
    const self = new Float64Array(this.profile.size);
    for (let i = 0; i < cells.length; i += 3) {
      if (this.isInPeriod(cells[i])) self[cells[i + 1]] += cells[i + 2];
    }
    return self;
  }

  /** @param {Float64Array} self */
  #underTop(self) {
    return this.top === ROOT ? self : self.slice().fill(0, 0, this.top).fill(0, this.profile.end[this.top]);
  }

  /** @param {Float64Array} self */
  #addUp(self) {
    const { parent } = this.profile;
    const total = self.slice();
    for (let node = total.length - 1; node > ROOT; node--) total[parent[node]] += total[node];
    return total;
  }

  /** Every function that has weight. A stack counts once in a function's total, however often it recurses. */
  get functionCosts() {
    return (this.#functionCosts ??= this.#sumFunctions());
  }

  #sumFunctions() {
    const { functions, frame, end, owner } = this.profile;
    const costs = functions.map((info) => ({ info, self: { after: 0, before: 0 }, total: { after: 0, before: 0 } }));
    const countedUntil = new Uint32Array(functions.length);
    for (let node = ROOT + 1; node < frame.length; node++) {
      const index = frame[node];
      this.self.addTo(costs[frame[owner[node]]].self, node);
      if (node < countedUntil[index]) continue;
      countedUntil[index] = end[node];
      this.total.addTo(costs[index].total, node);
    }
    // A thread is no function, but the waits that have no user stack should still be seen.
    return costs.filter(({ info, self, total }) => {
      const cost = info.isThread ? self : total;
      return (!info.isThread || this.profile.data.hasWaits) && (cost.after > 0 || cost.before > 0);
    });
  }

  /**
   * The chosen thread's weight in each slice of time, whatever the period.
   * @param {number[]} nodes Only stacks through these count.
   */
  bySlice(nodes) {
    const { cells, sliceCount } = this.profile.data;
    const counts = new Uint8Array(this.profile.size);
    for (const node of nodes) counts.fill(1, node, this.profile.end[node]);
    const slices = new Float64Array(sliceCount);
    for (let i = 0; nodes.length && i < cells.length; i += 3) {
      if (counts[cells[i + 1]] && this.isInThread(cells[i + 1])) slices[cells[i]] += cells[i + 2];
    }
    return slices;
  }
}
