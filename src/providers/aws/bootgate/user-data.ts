import { UsageError } from "../../../runtime/errors.ts";
import { gateAmazonLinux } from "./amazon-linux.ts";
import { gateBottlerocket } from "./bottlerocket.ts";
import { qualifyImage } from "./pre-pull.ts";

export const SYSTEMS = ["al2023", "al2", "bottlerocket"] as const;
export type System = (typeof SYSTEMS)[number];

/** Decoded user data with the boot gate added; the gate alone for "". Changes nothing in its own output. */
export function addBootGate(text: string, os: System, images: string[] = []): string {
  if (os !== "bottlerocket") return gateAmazonLinux(text, os, images.map(qualifyImage));
  if (images.length > 0) {
    throw new UsageError("Bottlerocket runs no script that could pull images. Leave out --pre-pull.");
  }
  return gateBottlerocket(text);
}

/** What the gate cannot do for this user data, for whoever is about to rely on it. */
export function caveatOf(text: string, os: System): string | undefined {
  if (os === "bottlerocket") {
    return "Bottlerocket's gate holds only once, so nodetide does not park its machines for reuse.";
  }
  if (!/(?:^|\n)[^#\n]*\bnodeadm init\b/.test(text)) return undefined;
  return (
    '"nodeadm init" waits for the kubelet, so a script that calls it does not finish while the machine warms. ' +
    "Give the NodeConfig as a MIME part instead."
  );
}
