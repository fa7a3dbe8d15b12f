import { z } from "zod";
import { lastSegment, resourceName } from "./catalog.ts";
import { createVm, permissionsFor, planVm, withLabels, withMetadata } from "./creation.ts";
import { ApiError, found } from "./errors.ts";
import { maintain, preempt } from "./interruptions.ts";
import { aggregatedListOf, listOf } from "./listing.ts";
import { attributesOf } from "./machine-spec.ts";
import { inTurn, shutDown, start } from "./power.ts";
import type { Vm } from "./project.ts";
import { LIST_PARAMETERS, type Request, type Route, WRITE_PARAMETERS } from "./route.ts";
import { instanceSchema, labelsSchema, metadataSchema, parseBody } from "./schema.ts";
import { findTemplate, instantiate } from "./templates.ts";

const FILTER_FIELDS =
  "id name zone status machineType labels scheduling deletionProtection creationTimestamp".split(" ");

const setLabelsSchema = z.strictObject({
  labels: labelsSchema.optional(),
  labelFingerprint: z.string().optional(),
});

function insert({ project, scope, query, body, need, operate }: Request): object {
  const zone = lastSegment(scope);
  let merged = body;
  if (query.sourceInstanceTemplate !== undefined) {
    need("compute.instanceTemplates.useReadOnly");
    const template = findTemplate(project, query.sourceInstanceTemplate, "sourceInstanceTemplate");
    merged = instantiate(template, zone, body);
  }
  const request = parseBody(instanceSchema, merged);
  need(...permissionsFor(request));
  const plan = planVm(project, zone, request);
  return operate({ type: "insert", target: plan.vm.path, targetId: plan.vm.instance.id }, () =>
    createVm(project, plan),
  );
}

function checkFingerprint(what: string, sent: string | undefined, current: string | undefined): void {
  if (sent === current) return;
  throw new ApiError(412, "conditionNotMet", `${what} fingerprint either invalid or resource has changed`);
}

/** A write to one VM. `accept` makes the checks that refuse it at once, and returns the work. */
function write(verb: string, accept: (vm: Vm, request: Request) => () => unknown): Route {
  return {
    pattern: verb === "delete" ? "DELETE zones/*/instances/*" : `POST zones/*/instances/*/${verb}`,
    permission: `compute.instances.${verb}`,
    parameters: WRITE_PARAMETERS,
    handle(request) {
      const { project, path, operate } = request;
      const vm = found(project.vms.get(path), path);
      return operate({ type: verb, target: path, targetId: vm.instance.id }, accept(vm, request));
    },
  };
}

function shutdownBy({ project, caller }: Request, vm: Vm, action: "STOP" | "DELETE"): () => Promise<void> {
  return () => inTurn(project, vm, () => shutDown(project, vm, { action, cause: "request", caller }));
}

export const instanceRoutes: Route[] = [
  {
    pattern: "POST zones/*/instances",
    permission: "compute.instances.create",
    parameters: [...WRITE_PARAMETERS, "sourceInstanceTemplate"],
    handle: insert,
  },
  {
    pattern: "GET zones/*/instances/*",
    permission: "compute.instances.get",
    handle: ({ project, path }) => found(project.vms.get(path), path).instance,
  },
  {
    pattern: "GET zones/*/instances",
    permission: "compute.instances.list",
    parameters: LIST_PARAMETERS,
    handle: (request) => listOf(request, "instance", request.project.listedInstances(), FILTER_FIELDS),
  },
  {
    pattern: "GET aggregated/instances",
    permission: "compute.instances.list",
    parameters: LIST_PARAMETERS,
    handle: (request) =>
      aggregatedListOf(request, "instance", request.project.listedInstances(), FILTER_FIELDS),
  },
  write("delete", (vm, request) => {
    if (!vm.instance.deletionProtection) return shutdownBy(request, vm, "DELETE");
    const message = `Resource '${resourceName(vm.path)}' cannot be deleted if it's protected against deletion.`;
    throw new ApiError(400, "resourceIsProtected", message);
  }),
  write("stop", (vm, request) => shutdownBy(request, vm, "STOP")),
  write("start", (vm, { project }) => {
    const startIfStopped = async (): Promise<void> => {
      if (vm.instance.status === "TERMINATED") await start(project, vm, false);
    };
    return () => inTurn(project, vm, startIfStopped);
  }),
  write("setLabels", (vm, { project, body }) => {
    const { labels, labelFingerprint } = parseBody(setLabelsSchema, body);
    checkFingerprint("Labels", labelFingerprint, vm.instance.labelFingerprint);
    return () => project.update(vm, withLabels(labels));
  }),
  write("setMetadata", (vm, { project, body, need }) => {
    if (vm.instance.serviceAccounts?.length) need("iam.serviceAccounts.actAs");
    const metadata = parseBody(metadataSchema, body);
    checkFingerprint("Metadata", metadata.fingerprint, vm.instance.metadata.fingerprint);
    return () => {
      project.update(vm, withMetadata(metadata));
      vm.run?.metadata.update({ attributes: attributesOf(vm) });
    };
  }),
  write("simulateMaintenanceEvent", (vm, { project, operations }) => {
    if (vm.instance.status !== "RUNNING") {
      throw new ApiError(400, "resourceNotReady", `The resource '${resourceName(vm.path)}' is not ready`);
    }
    return () => (vm.instance.scheduling.preemptible ? preempt : maintain)(project, operations, vm);
  }),
];
