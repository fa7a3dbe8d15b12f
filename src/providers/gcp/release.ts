import type { CloudRelease } from "../cloud.ts";

export const settings = {};

/** There is nothing to undo: VMs keep their labels, so that a NodeGroup can adopt them again. */
export const setUp = (): CloudRelease => async () => true;
