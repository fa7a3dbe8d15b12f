import { stringify } from "yaml";
import { nodeGroupCrd } from "../src/api/crd.ts";

/** Each generated file by its path. A test fails when one on disk differs. */
export async function generatedFiles(): Promise<Record<string, string>> {
  const crd = stringify(nodeGroupCrd(), { lineWidth: 0, aliasDuplicateObjects: false });
  return {
    "charts/nodetide/crds/nodegroups.yaml": `# Generated from src/api by "npm run generate".\n${crd}`,
  };
}
