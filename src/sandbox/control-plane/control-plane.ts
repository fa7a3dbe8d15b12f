import { existsSync } from "node:fs";
import { join } from "node:path";
import { KubeClient } from "../../kube/client.ts";
import type { Connection } from "../../kube/connection.ts";
import { resource } from "../../kube/resources.ts";
import { freePort } from "../ports.ts";
import { Service } from "../service.ts";
import type { Binaries } from "../tools/binaries.ts";
import { waitFor } from "../wait.ts";
import type { Workspace } from "../workspace.ts";
import {
  apiServerArgs,
  controllerManagerArgs,
  ETCD_ARGS,
  ETCD_SOCKET,
  schedulerConfig,
} from "./arguments.ts";
import { kubeconfigText, type Tokens, writeCredentials } from "./credentials.ts";

export interface ControlPlaneOptions {
  /** How long a node may be silent before it is NotReady. */
  nodeGraceSeconds: number;
  /** Added to the API server's own, and stronger. */
  apiServerArgs?: string[];
  /** Added to the controller manager's own. A `--controllers` adds to its list. */
  controllerManagerArgs?: string[];
  /** For each of its processes. */
  env?: Record<string, string>;
  /** Leaves out the scheduler and the controller manager. */
  apiOnly?: boolean;
}

const SERVICE_ACCOUNTS = resource("v1", "ServiceAccount");
const PORT_ATTEMPTS = 5;

/** A real etcd, kube-apiserver, kube-scheduler and kube-controller-manager. */
export class ControlPlane {
  port = 0;
  readonly ca: string;
  readonly tokens: Tokens;
  readonly #workspace: Workspace;
  readonly #binaries: Binaries;
  readonly #env: ControlPlaneOptions["env"];
  readonly #apiServer: Service;

  static async start(
    workspace: Workspace,
    binaries: Binaries,
    options: ControlPlaneOptions,
  ): Promise<ControlPlane> {
    const plane = new ControlPlane(workspace, binaries, options, await writeCredentials(workspace));
    const etcd = await plane.#service("etcd", () => ETCD_ARGS).start();
    await plane.#untilUp(etcd, () => existsSync(join(workspace.folder, ETCD_SOCKET)));
    await plane.#startOnFreePort();
    if (!options.apiOnly) await plane.#startControllers(options);
    return plane;
  }

  private constructor(
    workspace: Workspace,
    binaries: Binaries,
    options: ControlPlaneOptions,
    { ca, tokens }: { ca: string; tokens: Tokens },
  ) {
    this.#workspace = workspace;
    this.#binaries = binaries;
    this.#env = options.env;
    this.ca = ca;
    this.tokens = tokens;
    this.#apiServer = this.#service("kube-apiserver", () => [
      ...apiServerArgs(this.port),
      ...(options.apiServerArgs ?? []),
    ]);
  }

  get server(): string {
    return `https://127.0.0.1:${this.port}`;
  }

  connection(token = this.tokens.admin, namespace = "default"): Connection {
    const credentials = { ca: this.ca, headers: { authorization: `Bearer ${token}` } };
    return { server: this.server, namespace, credentials: async () => credentials };
  }

  /** Returns the file's path. */
  writeKubeconfig(name: string, token: string): string {
    return this.#workspace.write(name, kubeconfigText({ server: this.server, ca: this.ca, token }));
  }

  /** As a crash: connections break, and etcd keeps the data. */
  async stopApiServer(): Promise<void> {
    await this.#apiServer.kill();
  }

  /** Starts it again on the same port, ending it first if it runs, and waits until it is ready. */
  async restartApiServer(): Promise<void> {
    await this.#apiServer.restart();
    await this.#untilServed(this.#apiServer, async (client) => {
      // A ready server answers with the word "ok", which the client fails to read as JSON.
      const answer = await client.request({ method: "GET", path: "/readyz" }).catch((error) => error);
      return answer instanceof SyntaxError;
    });
  }

  #service(name: keyof Binaries, args: () => string[]): Service {
    const env = { HOME: this.#workspace.folder, TMPDIR: this.#workspace.folder, ...this.#env };
    return new Service(this.#workspace, {
      name,
      launch: () => ({ command: this.#binaries[name], args: args(), env }),
    });
  }

  async #startOnFreePort(): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      this.port = await freePort();
      try {
        return await this.restartApiServer();
      } catch (error) {
        const lostThePort = this.#apiServer.tail(3).includes(`:${this.port}: bind: address already in use`);
        if (!lostThePort || attempt === PORT_ATTEMPTS) throw error;
      }
    }
  }

  async #startControllers(options: ControlPlaneOptions): Promise<void> {
    const kubeconfigOf = (user: keyof Tokens): string =>
      this.writeKubeconfig(`pki/${user}.conf`, this.tokens[user]);
    const config = JSON.stringify(schedulerConfig(kubeconfigOf("kube-scheduler")));
    const schedulerArgs = ["--secure-port=0", `--config=${this.#workspace.write("scheduler.json", config)}`];
    const managerArgs = [
      ...controllerManagerArgs(kubeconfigOf("kube-controller-manager"), options.nodeGraceSeconds),
      ...(options.controllerManagerArgs ?? []),
    ];
    const scheduler = await this.#service("kube-scheduler", () => schedulerArgs).start();
    const manager = await this.#service("kube-controller-manager", () => managerArgs).start();
    // No pod is admitted until its namespace has this account.
    await this.#untilServed(manager, (client) =>
      client.get(SERVICE_ACCOUNTS, { namespace: "default", name: "default" }),
    );
    await this.#untilUp(scheduler, () => scheduler.logs().includes("Starting Kubernetes Scheduler"));
  }

  async #untilServed(service: Service, check: (client: KubeClient) => Promise<unknown>): Promise<void> {
    const client = new KubeClient(this.connection());
    await this.#untilUp(service, () => check(client)).finally(() => client.close());
  }

  async #untilUp(service: Service, check: () => unknown): Promise<void> {
    try {
      await waitFor(service.name, () => {
        if (service.pid === undefined) throw new Error(`${service.name} ended as it started.`);
        return check();
      });
    } catch (error) {
      throw new Error(`${service.name} did not start. Its last words:\n${service.tail()}`, { cause: error });
    }
  }
}
