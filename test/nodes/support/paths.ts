import { fileURLToPath } from "node:url";

export const CNI_FOLDER = "/usr/lib/cni";

export const script = (name: string) => fileURLToPath(new URL(`${name}.sh`, import.meta.url));
