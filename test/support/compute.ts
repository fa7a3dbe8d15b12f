import type { SimulatedGcp } from "../../src/sandbox/gcp/cloud.ts";

export const ZONE = "us-central1-a";
export const SPOT = {
  provisioningModel: "SPOT",
  preemptible: true,
  automaticRestart: false,
  onHostMaintenance: "TERMINATE",
};

/** The Compute API as a person or another tool calls it, with none of nodetide's code. */
export function computeAs(gcp: SimulatedGcp, caller = "user") {
  /** Undefined for a 404. */
  async function call(method: string, path: string, body?: object) {
    const response = await fetch(`${gcp.env.NODETIDE_GCP_ENDPOINT}/compute/v1/projects/sandbox/${path}`, {
      method,
      headers: { authorization: `Bearer ${caller}` },
      body: JSON.stringify(body),
    });
    const json = await response.json();
    if (response.status === 404) return undefined;
    if (!response.ok) throw new Error(`${method} ${path}: ${json.error.message}`);
    return json;
  }

  return {
    call,
    get: (name: string, zone = ZONE) => call("GET", `zones/${zone}/instances/${name}`),
    delete: (name: string, zone = ZONE) => call("DELETE", `zones/${zone}/instances/${name}`),
    stop: (name: string, zone = ZONE) => call("POST", `zones/${zone}/instances/${name}/stop`),
    insert: (vm: object, zone = ZONE) =>
      call("POST", `zones/${zone}/instances?sourceInstanceTemplate=global/instanceTemplates/workers`, vm),

    /** A copy of the template `workers`, with these properties replaced. */
    async addTemplate(name: string, changes: object) {
      const { properties } = await call("GET", "global/instanceTemplates/workers");
      await call("POST", "global/instanceTemplates", { name, properties: { ...properties, ...changes } });
    },
  };
}
