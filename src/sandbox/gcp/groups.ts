// Zonal managed instance groups: enough to show that they repair their own members.

import { z } from "zod";
import { lastSegment, link, PROJECT_NUMBER, pathOf, timestamp } from "./catalog.ts";
import { createVm, planVm } from "./creation.ts";
import { alreadyExists, found, invalid, OperationError } from "./errors.ts";
import { inTurn, shutDown, unattended } from "./power.ts";
import type { Project, Resource, Template } from "./project.ts";
import { type Request, type Route, WRITE_PARAMETERS } from "./route.ts";
import { instanceSchema, nameSchema, parseBody } from "./schema.ts";
import { findTemplate, instantiate } from "./templates.ts";

const MAX_SIZE = 1000;

const groupSchema = z.strictObject({
  name: nameSchema,
  baseInstanceName: nameSchema.max(58).optional(),
  instanceTemplate: z.string(),
  targetSize: z.int().min(0).max(MAX_SIZE),
});

interface Member {
  path: string;
  currentAction: "CREATING" | "RECREATING" | "DELETING" | "NONE";
  lastAttempt?: { errors: OperationError["body"] };
}

class Group {
  readonly #project: Project;
  readonly #template: Template;
  readonly #resource: Resource & { zone: string; baseInstanceName: string };
  readonly #members = new Set<Member>();

  constructor(
    project: Project,
    template: Template,
    resource: Resource & { zone: string; baseInstanceName: string },
  ) {
    this.#project = project;
    this.#template = template;
    this.#resource = resource;
  }

  get #wanted(): Member[] {
    return [...this.#members].filter(({ currentAction }) => currentAction !== "DELETING");
  }

  describe(): Resource & Record<string, unknown> {
    return {
      ...this.#resource,
      instanceTemplate: this.#template.selfLink,
      targetSize: this.#wanted.length,
      status: { isStable: [...this.#members].every(({ currentAction }) => currentAction === "NONE") },
    };
  }

  listMembers(): object {
    const managedInstances = [...this.#members].map(({ path, ...state }) => {
      const instance = this.#project.vms.get(path)?.instance;
      const names = { name: lastSegment(path), instance: link(path) };
      return { ...names, id: instance?.id, instanceStatus: instance?.status, ...state };
    });
    return managedInstances.length > 0 ? { managedInstances } : {};
  }

  resize(size: number, caller: string): void {
    for (const member of this.#wanted.slice(size)) {
      member.currentAction = "DELETING";
      unattended(this.#deleteVm(member, caller).finally(() => this.#members.delete(member)));
    }
    while (this.#wanted.length < size) {
      const suffix = BigInt(this.#project.newId()).toString(36).slice(-4);
      const { zone, baseInstanceName } = this.#resource;
      const path = `${pathOf(zone)}/instances/${baseInstanceName}-${suffix}`;
      if (this.#project.vms.has(path)) continue;
      const member: Member = { path, currentAction: "CREATING" };
      this.#members.add(member);
      void this.#keepRunning(member);
    }
  }

  async #keepRunning(member: Member): Promise<void> {
    while (member.currentAction !== "DELETING") {
      const status = this.#project.vms.get(member.path)?.instance.status;
      if (status === undefined || status === "TERMINATED") await this.#repair(member);
      await this.#project.wait(this.#project.settings.repairSeconds);
    }
  }

  async #repair(member: Member): Promise<void> {
    const isWanted = (): boolean => member.currentAction !== "DELETING";
    if (member.currentAction === "NONE") member.currentAction = "RECREATING";
    try {
      if (this.#project.vms.has(member.path)) await this.#deleteVm(member);
      if (isWanted()) await this.#createVm(member);
      if (isWanted()) Object.assign(member, { currentAction: "NONE", lastAttempt: undefined });
    } catch (error) {
      if (!(error instanceof OperationError)) throw error;
      member.lastAttempt = { errors: error.body };
    }
  }

  async #createVm({ path }: Member): Promise<void> {
    const zone = lastSegment(this.#resource.zone);
    const owned = (url: string): string => `projects/${PROJECT_NUMBER}/${pathOf(url)}`;
    const ours = [
      { key: "instance-template", value: owned(this.#template.selfLink) },
      { key: "created-by", value: owned(this.#resource.selfLink) },
    ];
    const body = instantiate(this.#template, zone, { name: lastSegment(path) });
    const request = parseBody(instanceSchema, body);
    const metadata = { items: [...(request.metadata?.items ?? []), ...ours] };
    await createVm(this.#project, planVm(this.#project, zone, { ...request, metadata }));
  }

  async #deleteVm({ path }: Member, caller?: string): Promise<void> {
    const project = this.#project;
    const vm = project.vms.get(path);
    const cause = caller === undefined ? "cloud" : "request";
    if (vm) await inTurn(project, vm, () => shutDown(project, vm, { action: "DELETE", cause, caller }));
  }
}

function insert(groups: Map<string, Group>, request: Request): object {
  const { project, path, scope, caller } = request;
  const { name, baseInstanceName = name.slice(0, 58), ...spec } = parseBody(groupSchema, request.body);
  request.need("compute.instanceTemplates.useReadOnly");
  const template = findTemplate(project, spec.instanceTemplate, "resource.instanceTemplate");
  const target = `${path}/${name}`;
  if (groups.has(target)) throw alreadyExists(target);
  const id = project.newId();
  return request.operate({ type: "compute.instanceGroupManagers.insert", target, targetId: id }, () => {
    if (template.properties.scheduling?.instanceTerminationAction === "DELETE") {
      const message =
        "Spot VMs with the termination action DELETE cannot be used in a managed instance group.";
      throw new OperationError(400, "UNSUPPORTED_OPERATION", message);
    }
    const group = new Group(project, template, {
      kind: "compute#instanceGroupManager",
      id,
      name,
      baseInstanceName,
      zone: link(scope),
      selfLink: link(target),
      creationTimestamp: timestamp(project.now),
    });
    groups.set(target, group);
    group.resize(spec.targetSize, caller);
  });
}

export function groupRoutes(): Route[] {
  const groups = new Map<string, Group>();
  return [
    {
      pattern: "POST zones/*/instanceGroupManagers",
      permission: "compute.instanceGroupManagers.create",
      parameters: WRITE_PARAMETERS,
      handle: (request) => insert(groups, request),
    },
    {
      pattern: "GET zones/*/instanceGroupManagers/*",
      permission: "compute.instanceGroupManagers.get",
      handle: ({ path }) => found(groups.get(path), path).describe(),
    },
    {
      pattern: "POST zones/*/instanceGroupManagers/*/listManagedInstances",
      permission: "compute.instanceGroupManagers.get",
      handle: ({ path }) => found(groups.get(path), path).listMembers(),
    },
    {
      pattern: "POST zones/*/instanceGroupManagers/*/resize",
      permission: "compute.instanceGroupManagers.update",
      parameters: [...WRITE_PARAMETERS, "size"],
      handle({ path, caller, operate, query: { size = "" } }) {
        const group = found(groups.get(path), path);
        if (!/^\d+$/.test(size) || Number(size) > MAX_SIZE)
          throw invalid("size", size, `Must be 0 to ${MAX_SIZE}.`);
        const type = "compute.instanceGroupManagers.resize";
        return operate({ type, target: path, targetId: group.describe().id }, () =>
          group.resize(Number(size), caller),
        );
      },
    },
  ];
}
