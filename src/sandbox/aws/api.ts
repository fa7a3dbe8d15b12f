import { drawFault } from "../faults.ts";
import type { CloudCall } from "../machine.ts";
import type { Account } from "./account.ts";
import type { Action, Service } from "./action.ts";
import { ACCOUNT_ID } from "./catalog.ts";
import { AwsError, notModelled } from "./errors.ts";
import { History } from "./history.ts";
import { type AccessRequest, isAllowed } from "./iam.ts";

export interface ApiRequest {
  /** As IAM spells it, such as `autoscaling`. */
  service: string;
  action: string;
  params: unknown;
  caller: string;
  signal?: AbortSignal;
}

const KEPT_CALLS = 20_000;

/** Thrown in place of the result of a call that has had its effect. */
export class LostReply extends Error {}

function refusal({ codes }: Service, kind: keyof Service["codes"], message: string): AwsError {
  return new AwsError(codes[kind][0], message, codes[kind][1]);
}

const FAULT_REFUSALS: Record<string, [keyof Service["codes"], string]> = {
  rateLimit: ["throttled", "Rate exceeded"],
  serverError: ["internal", "An internal error has occurred."],
  expiredCredentials: ["expired", "The security token included in the request is expired"],
};

/** What all services' calls pass through, whatever their protocol. */
export class Api {
  readonly calls: CloudCall[] = [];
  readonly #account: Account;
  readonly #services: Record<string, Service>;
  readonly #history = new History();
  readonly #resultsByToken = new Map<string, unknown>();

  constructor(account: Account, services: Record<string, Service>) {
    this.#account = account;
    this.#services = services;
  }

  /** Past faults, policies, hooks and lag, and unrecorded. */
  async direct(request: ApiRequest): Promise<unknown> {
    const { action, params } = this.#parse(request);
    const account = this.#account;
    this.#history.viewOf(account);
    return (await action.run(params, { account, view: account, caller: request.caller })) ?? {};
  }

  async serve(request: ApiRequest): Promise<unknown> {
    const { service, action, caller } = request;
    const call: CloudCall = { action: `${service}:${action}`, caller, params: {}, at: this.#account.now() };
    if (this.calls.push(call) > KEPT_CALLS) this.calls.splice(0, KEPT_CALLS / 10);
    try {
      return await this.#run(request, call);
    } catch (error) {
      if (error instanceof AwsError) call.error = error.code;
      throw error;
    }
  }

  async #run(request: ApiRequest, call: CloudCall): Promise<unknown> {
    const account = this.#account;
    const { service, action, params } = this.#parse(request);
    call.params = structuredClone(params);
    await account.settings.beforeCall?.(call);
    const fault = drawFault(account.settings.faults, call, account.random)?.kind;
    const refused = fault && FAULT_REFUSALS[fault];
    if (refused) throw refusal(service, ...refused);
    this.#authorize(service, request.action, call);
    const { caller, signal } = request;
    // A call that is repeated with its idempotency token has no second effect.
    const token = params.ClientToken ?? params.clientRequestToken;
    const key = `${call.action} ${token}`;
    const view = this.#history.viewOf(account);
    const result =
      this.#resultsByToken.get(key) ?? (await action.run(params, { account, view, caller, signal }));
    if (token) this.#resultsByToken.set(key, result);
    await account.settings.afterCall?.(call);
    if (fault === "lostReply") throw new LostReply();
    return result ?? {};
  }

  #parse(request: ApiRequest): { service: Service; action: Action; params: Record<string, unknown> } {
    const name = `${request.service}:${request.action}`;
    const service = this.#services[request.service];
    const action = Object.hasOwn(service?.actions ?? {}, request.action) && service?.actions[request.action];
    if (!service || !action) throw notModelled(`the action ${name}`);
    const { data, error } = action.schema.safeParse(request.params);
    if (data) return { service, action, params: data };
    for (const issue of error?.issues ?? []) {
      if (issue.code !== "unrecognized_keys") continue;
      throw notModelled(`the parameter ${[...issue.path, issue.keys[0]].join(".")} of ${name}`);
    }
    const problems = error?.issues.map(({ path, message }) => `${path.join(".")}: ${message}`);
    throw refusal(service, "invalid", `Invalid request. ${problems?.join("; ")}`);
  }

  #authorize(service: Service, name: string, { action, caller, params }: CloudCall): void {
    const { policies } = this.#account.settings;
    if (!Object.hasOwn(policies, caller) || action === "sts:GetCallerIdentity") return;
    // IAM has no actions of their own for SQS's batches.
    const needed = action.replace(/^(sqs:\w+)Batch$/, "$1");
    const tags = (params.Tags ?? []) as AccessRequest["tags"];
    const resources = service.resourcesOf?.(name, params, this.#account) ?? [];
    const denied = (resources.length > 0 ? resources : [{ arn: "*" }]).find(
      (resource) => !isAllowed(policies[caller] ?? [], { action: needed, resource, tags }),
    );
    if (!denied) return;
    throw refusal(
      service,
      "denied",
      `User: arn:aws:iam::${ACCOUNT_ID}:user/${caller} is not authorized to perform: ${needed} on resource: ` +
        `${denied.arn} because no identity-based policy allows the ${needed} action`,
    );
  }
}
