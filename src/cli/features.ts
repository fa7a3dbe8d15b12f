import type { Feature } from "./feature.ts";
import { adoption } from "./features/adoption.ts";
import { discovery } from "./features/discovery.ts";
import { groups } from "./features/groups.ts";
import { labels } from "./features/labels.ts";
import { tags } from "./features/tags.ts";

export const FEATURES: Feature[] = [
  // One line for each.
  groups,
  labels,
  tags,
  discovery,
  adoption,
];
