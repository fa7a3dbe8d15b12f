import type { PlanGroup } from "./types.ts";

const from = (schedule: string | undefined): string => (schedule ? `, from ${schedule}` : "");

export const describeMinimum = ({ minSize, raisedBy }: PlanGroup): string =>
  `minimum size of ${minSize}${from(raisedBy?.minSize)}`;

export const describeSpare = ({ spareNodes, raisedBy }: PlanGroup): string =>
  `spare room (spareNodes: ${spareNodes}${from(raisedBy?.spareNodes)})`;
