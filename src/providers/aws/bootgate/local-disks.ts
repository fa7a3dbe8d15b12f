// EKS's images can move containerd's state onto a RAID of instance store, whose contents no stop outlasts.

import { inspectUserData } from "./detect.ts";

const BASE64_PART = /^content-transfer-encoding: *base64\b.*\n(?:.+\n){0,10}\n([a-z\d+/=\n]+)/gim;
/** In a NodeConfig, for setup-local-disks, and for AL2's bootstrap.sh. */
const RAID =
  /(?:\bstrategy["']?\s*:|setup-local-disks\b[^\n;&|]{0,200}?|--local-disks|\bLOCAL_DISKS=)\s*["']?\braid1?0\b/i;
const SPARES_CONTAINERD =
  /--no-bind-(?:containerd|mounts)\b|\bdisabledMounts["']?\s*:[^:]{0,200}\bContainerd\b/;

/** Whether decoded user data pre-pulls images onto a disk that a stop wipes. */
export function losesImagesOnStop(userData: string): boolean {
  if (!inspectUserData(userData).prePull) return false;
  const plain = userData.replaceAll("\r\n", "\n");
  const decoded = [...plain.matchAll(BASE64_PART)].map(([, body = ""]) =>
    Buffer.from(body, "base64").toString(),
  );
  const text = [plain, ...decoded]
    .join("\n")
    .replace(/(^|\s)#.*/g, "$1")
    .replaceAll("\\\n", " ");
  return RAID.test(text) && !SPARES_CONTAINERD.test(text);
}
