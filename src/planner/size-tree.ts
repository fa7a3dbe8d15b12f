/** Bytes for each thousandth of a core in a general-purpose machine. */
const MEMORY_PER_CPU = 2 ** 22;

const lesser = (cpu: number, memory: number): number => Math.min(cpu, memory / MEMORY_PER_CPU);

/**
 * A list of sizes that is searched without a look at each: every node of a binary tree holds the greatest CPU and
 * memory below it. A size that was never set passes every search.
 */
export class SizeTree {
  /** The root is node 1, and the children of node n are 2n and 2n + 1. */
  #cpu = unknown(1);
  #memory = unknown(1);
  /** Without it, a size with only CPU beside one with only memory would look like one with both. */
  #lesser = unknown(1);
  #leaves = 1;

  set(index: number, cpu: number, memory: number): void {
    while (index >= this.#leaves) this.#double();
    const leaf = this.#leaves + index;
    update(this.#cpu, leaf, cpu);
    update(this.#memory, leaf, memory);
    update(this.#lesser, leaf, lesser(cpu, memory));
  }

  /** The first index, from `from` on, that has at least this much of both. */
  next(from: number, cpu: number, memory: number): number {
    const leaves = this.#leaves;
    if (from >= leaves) return from;
    let node = from === 0 ? 1 : leaves + from;
    for (;;) {
      if (this.#mayHave(node, cpu, memory)) {
        if (node >= leaves) return node - leaves;
        node *= 2;
      } else {
        while (node & 1) node >>= 1;
        if (node === 0) return leaves;
        node++;
      }
    }
  }

  #mayHave(node: number, cpu: number, memory: number): boolean {
    return (
      (this.#lesser[node] as number) >= lesser(cpu, memory) &&
      (this.#cpu[node] as number) >= cpu &&
      (this.#memory[node] as number) >= memory
    );
  }

  #double(): void {
    this.#cpu = doubled(this.#cpu);
    this.#memory = doubled(this.#memory);
    this.#lesser = doubled(this.#lesser);
    this.#leaves *= 2;
  }
}

function update(nodes: Float64Array, leaf: number, value: number): void {
  for (let node = leaf, most = value; node > 0 && nodes[node] !== most; node >>= 1) {
    nodes[node] = most;
    most = Math.max(most, nodes[node ^ 1] as number);
  }
}

const unknown = (leaves: number): Float64Array => new Float64Array(2 * leaves).fill(Number.POSITIVE_INFINITY);

/** The old tree becomes the left half of the new one. */
function doubled(nodes: Float64Array): Float64Array {
  const larger = unknown(nodes.length);
  for (let width = 1; width < nodes.length; width *= 2)
    larger.set(nodes.subarray(width, 2 * width), 2 * width);
  return larger;
}
