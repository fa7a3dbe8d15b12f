// Names run to 253 characters, and those of one group or workload differ only at the end.

import type { VNode } from "preact";

const TAIL = 7;

/** Without the domain that all of a cluster's Nodes share. */
export const shortName = (name: string): string => name.replace(/\.([\w-]+\.)*internal$/, "");

/** On one line. Where there is no room its middle is cut, though it is still copied whole. */
export function Name({ of: name, fits = 24 }: { of: string; fits?: number }): VNode {
  if (name.length <= fits) return <span class="name">{name}</span>;
  return (
    <span class="name" title={name}>
      <span class="start">{name.slice(0, -TAIL)}</span>
      {name.slice(-TAIL)}
    </span>
  );
}

/** A word, with any punctuation before or inside it. */
const WORD = /(["(]?\w[\w./=-]*\w)/;
const isName = (word: string): boolean => WORD.test(word) && (word.includes("-") || word.length > 40);

/** A sentence from the controller, with the names in it kept from breaking across lines. */
export function Prose({ text }: { text: string }): VNode {
  // Other host names than Nodes' stay whole.
  const draw = (word: string): VNode | string =>
    isName(word) ? <Name of={/^\W?ip-/.test(word) ? shortName(word) : word} /> : word;
  return <>{text.split(WORD).map(draw)}</>;
}
