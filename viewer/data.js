// The profile that src/profile/render/html.c puts in the page, unpacked into flat arrays.

/**
 * @typedef {object} ProfileData
 * @property {string} title
 * @property {string} subtitle
 * @property {string} notes
 * @property {string} summary
 * @property {"time" | "bytes" | "count" | "other"} unit A count's name loses its "s" for one; another's never does.
 * @property {string} unitName
 * @property {boolean} isDiff
 * @property {boolean} hasWaits Whether some of the time was spent off the CPU.
 * @property {boolean} inverted Whether the root starts at the top.
 * @property {string} fontFamily
 * @property {number} fontSize
 * @property {number} rowHeight
 * @property {number} matchColor
 * @property {[gone: number, same: number, added: number]} changeColors
 * @property {[name: string, shortName: string, kind: string, color: number, file: string, module: string, tid?: number][]} functions
 * @property {number[]} frames The function of each node, parents before children.
 * @property {number[]} chains Fours: the next nodes' first depth and their number, and the last one's weight and old weight.
 * @property {number} sliceCount
 * @property {number} sliceNs
 * @property {number[]} cells Threes: a slice of time, a node, and its weight in that slice.
 * @property {number[]} runs The same for each sample, in order. Only for a flame chart.
 */

export const ROOT = 0;

export class FunctionInfo {
  /**
   * @param {ProfileData["functions"][number]} fields
   * @param {number} index
   */
  constructor(fields, index) {
    this.index = index;
    this.name = fields[0];
    this.shortName = fields[1];
    this.kind = fields[2];
    this.color = fields[3];
    this.file = fields[4];
    this.module = fields[5];
    /** Only in a flame chart, where threads of one name stay apart. */
    this.tid = fields[6];
  }

  get isThread() {
    return this.kind === "thread";
  }

  /** Whether it is of a kind that follows the function that waited. */
  get isEndOfWait() {
    return this.kind === "kernel" || this.kind === "state" || this.kind === "waker";
  }

  /** Stands for it in the address. Unlike its index, this still holds after the program is profiled again. */
  get key() {
    const text = this.kind + this.name + (this.tid ?? "");
    let hash = 0x811c9dc5;
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    return (hash >>> 0).toString(36);
  }
}

/** The call tree. Nodes are numbered parents first, so those under `node` are the ones before `end[node]`. */
export class Profile {
  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    this.functions = data.functions.map((fields, index) => new FunctionInfo(fields, index));
    this.size = data.frames.length;
    this.frame = data.frames;
    this.parent = new Uint32Array(this.size);
    this.end = new Uint32Array(this.size);
    this.self = new Float64Array(this.size);
    this.selfBefore = new Float64Array(data.isDiff ? this.size : 0);
    this.#unpackChains(data.chains);
    this.owner = this.#findOwners();
    this.threads = this.childrenOf(ROOT).filter((node) => this.functionAt(node).isThread);
    // The older profile of a diff has no times.
    this.hasTimes = data.sliceCount > 1 && !data.isDiff;
  }

  /** @param {number[]} chains */
  #unpackChains(chains) {
    const { parent, end, size } = this;
    /** @type {number[]} */
    const lastAtDepth = [];
    let node = 0;
    for (let i = 0; i < chains.length; i += 4) {
      for (let depth = chains[i]; depth < chains[i] + chains[i + 1]; depth++, node++) {
        parent[node] = depth ? lastAtDepth[depth - 1] : ROOT;
        end[node] = node + 1;
        lastAtDepth[depth] = node;
      }
      this.self[node - 1] = chains[i + 2];
      if (chains[i + 3]) this.selfBefore[node - 1] = chains[i + 3];
    }
    for (node = size - 1; node > ROOT; node--) end[parent[node]] = Math.max(end[parent[node]], end[node]);
  }

  /** For each node, the node whose own cost its samples are, by the rule of src/profile/render/listing.c. */
  #findOwners() {
    const owner = Uint32Array.from(this.parent.keys());
    for (let node = ROOT + 1; this.data.hasWaits && node < this.size; node++) {
      const above = owner[this.parent[node]];
      const { kind, isEndOfWait } = this.functionAt(node);
      const isPart = isEndOfWait && (kind !== "kernel" || !this.functionAt(above).isEndOfWait);
      if (isPart && above !== ROOT) owner[node] = above;
    }
    return owner;
  }

  /** @param {number} node */
  functionAt(node) {
    return this.functions[this.frame[node]];
  }

  /** @param {number} node */
  childrenOf(node) {
    const children = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child]) children.push(child);
    return children;
  }

  /**
   * The nodes whose function passes `test`, except those under another: so no stack has two.
   * @param {(functionIndex: number) => unknown} test
   */
  outermost(test) {
    const nodes = [];
    for (let node = ROOT + 1; node < this.size;) {
      const passes = test(this.frame[node]);
      if (passes) nodes.push(node);
      node = passes ? this.end[node] : node + 1;
    }
    return nodes;
  }
}
