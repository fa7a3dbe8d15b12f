import { afterAll, expect, test } from "vitest";
import { silentLog } from "../../runtime/log.ts";
import { startGcp } from "../../sandbox/gcp/cloud.ts";
import { directAccess } from "../access.ts";
import { Compute } from "./client/compute.ts";
import { checkGcp } from "./doctor.ts";

const gcp = await startGcp({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
afterAll(() => gcp.close());
Object.assign(process.env, gcp.env);
const compute = new Compute(directAccess(silentLog), gcp.env.NODETIDE_GCP_ENDPOINT);
const [A, B] = ["us-central1-a", "us-central1-b"];
const UNADOPTED = { type: "VmsAdopted", status: "False", message: "Left alone" };

test.for([
  ["a zone without the machine type", [A, B], [], "warning", `${A} does not offer`],
  ["no zone with it", [A], [], "error", "No zone in spec.gcp.zones offers e2-standard-2"],
  ["a mistyped zone", ["us-central1-z", B], [], "warning", "us-central1-z cannot be read"],
  ["VMs that are left alone", [B], [UNADOPTED], "warning", "Left alone"],
])("reports %s", async ([, zones, conditions, severity, words]) => {
  gcp.settings.zonesLacking = { "e2-": [A] };
  const spec = { gcp: { project: "sandbox", zones, instanceTemplate: "workers" } };
  const findings = await checkGcp(compute, [{ metadata: { name: "g" }, spec, status: { conditions } }]);
  expect(findings.filter((one) => one.severity !== "ok")).toMatchObject([
    { severity, message: expect.stringContaining(words) },
  ]);
});

test.for([[["e2-standrad-2"]], [["e2-standard-4", "e2-standrad-2"]]])(
  "blames the misspelling in %j on no zone",
  async ([machineTypes]) => {
    const spec = { gcp: { project: "sandbox", zones: [A, B], instanceTemplate: "workers", machineTypes } };
    const findings = await checkGcp(compute, [{ metadata: { name: "g" }, spec }]);
    expect(findings.filter((one) => one.severity !== "ok")).toMatchObject([
      { message: expect.stringContaining("offers e2-standrad-2."), fix: "Correct spec.gcp.machineTypes." },
    ]);
  },
);

test.for(["compute.images.getFromFamily", "compute.disks.list"])(
  "asks for %s only under renewal",
  async (missing) => {
    const reads = [
      "instances.list",
      "instanceTemplates.get",
      "machineTypes.get",
      "images.getFromFamily",
      "disks.list",
    ];
    const { caller } =
      gcp.calls.at(-1) ?? (await compute.getTemplate("sandbox", "workers").then(() => gcp.calls[0]));
    gcp.settings.permissions[caller] = reads
      .map((name) => `compute.${name}`)
      .filter((name) => name !== missing);
    const problems = async (renewal) => {
      const spec = { gcp: { project: "sandbox", zones: [B], instanceTemplate: "workers" }, renewal };
      return (await checkGcp(compute, [{ metadata: { name: "g" }, spec }])).filter(
        (one) => one.severity !== "ok",
      );
    };
    expect(await problems(undefined)).toEqual([]);
    expect(await problems({ outdated: true })).toMatchObject([
      { severity: "warning", message: expect.stringContaining(`Grant ${missing}`) },
    ]);
  },
);
