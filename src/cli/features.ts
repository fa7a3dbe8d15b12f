import type { Feature } from "./feature.ts";
import { groups } from "./features/groups.ts";

export const FEATURES: Feature[] = [
  // One line for each.
  groups,
];
