import { createHash } from "node:crypto";

/** Its results are stored, in names, labels and statuses. */
export const shortHash = (text: string, length: number): string =>
  createHash("sha256").update(text).digest("hex").slice(0, length);
