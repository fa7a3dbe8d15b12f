/**
 * A list of pairs of numbers, such as CPU and memory, that is searched without a look at each: every node of a
 * binary tree holds the greatest of each number below it. A pair that was never set passes every search.
 */
export class PairTree {
  /** The root is node 1, and the children of node n are 2n and 2n + 1. */
  #firsts = unknown(1);
  #seconds = unknown(1);
  #leaves = 1;

  set(index: number, first: number, second: number): void {
    while (index >= this.#leaves) this.#double();
    const firsts = this.#firsts;
    const seconds = this.#seconds;
    let [a, b] = [first, second];
    for (
      let node = this.#leaves + index;
      node > 0 && (firsts[node] !== a || seconds[node] !== b);
      node >>= 1
    ) {
      firsts[node] = a;
      seconds[node] = b;
      a = Math.max(a, firsts[node ^ 1] as number);
      b = Math.max(b, seconds[node ^ 1] as number);
    }
  }

  /** The first index, from `from` on, whose numbers are at least these. */
  next(from: number, first: number, second: number): number {
    const leaves = this.#leaves;
    if (from >= leaves) return from;
    for (let node = leaves + from; ; ) {
      if ((this.#firsts[node] as number) >= first && (this.#seconds[node] as number) >= second) {
        if (node >= leaves) return node - leaves;
        node *= 2;
      } else {
        while (node & 1) node >>= 1;
        if (node === 0) return leaves;
        node++;
      }
    }
  }

  #double(): void {
    this.#firsts = doubled(this.#firsts);
    this.#seconds = doubled(this.#seconds);
    this.#leaves *= 2;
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
