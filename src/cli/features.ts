import type { Feature } from "./feature.ts";
import { adoption } from "./features/adoption.ts";
import { groups } from "./features/groups.ts";

export const FEATURES: Feature[] = [
  // One line for each.
  groups,
  adoption,
];
