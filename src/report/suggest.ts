import { distance } from "fastest-levenshtein";
import { compareText } from "../planner/order.ts";

const MAX_SUGGESTIONS = 3;

/** The names nearest to a mistyped one. The start of a name counts too: few remember a pod's suffix. */
export function suggest(typed: string, names: Iterable<string>): string[] {
  const allowed = Math.min(Math.ceil(typed.length / 4), typed.length - 1, 4);
  const distanceTo = (name: string): number =>
    Math.min(distance(typed, name), distance(typed, name.slice(0, typed.length)) + 0.5);
  const near = [...new Set(names)]
    .map((name) => ({ name, distance: distanceTo(name) }))
    .filter((each) => each.distance <= allowed + 0.5)
    .sort((a, b) => a.distance - b.distance || compareText(a.name, b.name));
  return near
    .filter((each) => each.distance === near[0]?.distance)
    .slice(0, MAX_SUGGESTIONS)
    .map(({ name }) => name);
}
