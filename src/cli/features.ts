import type { Feature } from "./feature.ts";
import { adoption } from "./features/adoption.ts";
import { clusterApi } from "./features/cluster-api.ts";
import { dashboard } from "./features/dashboard.ts";
import { discovery } from "./features/discovery.ts";
import { externalgrpc } from "./features/externalgrpc.ts";
import { gcp } from "./features/gcp.ts";
import { groups } from "./features/groups.ts";
import { labels } from "./features/labels.ts";
import { metrics } from "./features/metrics.ts";
import { queue } from "./features/queue.ts";
import { tags } from "./features/tags.ts";

/** The parts of the controller. They are set up, and their flags are listed, in this order. */
export const FEATURES: Feature[] = [
  groups,
  labels,
  tags,
  discovery,
  externalgrpc,
  adoption,
  queue,
  gcp,
  clusterApi,
  dashboard,
  metrics,
];
