import type { Feature } from "./feature.ts";
import { adoption } from "./features/adoption.ts";
import { clusterApi } from "../providers/gcp/cluster-api/feature.ts";
import { dashboard } from "./features/dashboard.ts";
import { discovery } from "../providers/aws/discovery/feature.ts";
import { externalgrpc } from "./features/externalgrpc.ts";
import { gcp } from "../providers/gcp/feature.ts";
import { groups } from "./features/groups.ts";
import { labels } from "./features/labels.ts";
import { metrics } from "./features/metrics.ts";
import { queue } from "../providers/aws/queue/feature.ts";
import { tags } from "../providers/aws/tags/feature.ts";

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
