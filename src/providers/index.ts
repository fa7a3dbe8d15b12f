// The one place that lists the clouds.

import { homedir } from "node:os";
import { join } from "node:path";
import type { CloudName } from "../api/node-group.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { commandForHandler, readsNotices } from "./aws/handler-mode.ts";
import type { Cloud, CloudController, CloudModule } from "./cloud.ts";
import type { ReplicaContext } from "./context.ts";
import { drainsOnAny } from "./installation.ts";

/** The cast is safe because the reconciler gives a provider only what that provider's own `read` returned. */
const eraseGroupType = <G extends CloudGroup>(module: CloudModule<ReplicaContext, CloudController<G>>) =>
  module as unknown as CloudModule<ReplicaContext, CloudController>;

export const CLOUDS: Record<CloudName, Cloud> = {
  aws: {
    planSettings: ["nodeGroupAutoDiscovery", "awsRegion", "awsEndpoint"],
    agent: () => import("./aws/agent/machine.ts"),
    controller: () => import("./aws/controller.ts").then(eraseGroupType),
    doctor: () => import("./aws/doctor/checks.ts"),
    release: () => import("./aws/release.ts"),
    impliedCommand: commandForHandler,
    readsNotices,
    removalCommand: ({ id }) =>
      `aws autoscaling terminate-instance-in-auto-scaling-group --instance-id ${id} --should-decrement-desired-capacity`,
    credentialFiles: () => ({
      AWS_CONFIG_FILE: join(homedir(), ".aws", "config"),
      AWS_SHARED_CREDENTIALS_FILE: join(homedir(), ".aws", "credentials"),
      AWS_WEB_IDENTITY_TOKEN_FILE: "",
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: "",
    }),
  },
  gcp: {
    planSettings: ["gcpEndpoint"],
    agent: () => import("./gcp/agent/machine.ts"),
    controller: () => import("./gcp/controller.ts").then(eraseGroupType),
    doctor: () => import("./gcp/doctor.ts"),
    release: () => import("./gcp/release.ts"),
    readsNotices: (command, invocation) =>
      command === "agent" && drainsOnAny(invocation, ["spot-interruption", "scheduled-event"]),
    removalCommand: ({ id, zone, ...rest }) =>
      `gcloud compute instances delete ${id} --zone ${zone}${"project" in rest ? ` --project ${rest.project}` : ""}`,
    credentialFiles: (env) => ({
      GOOGLE_APPLICATION_CREDENTIALS: join(
        env.CLOUDSDK_CONFIG || join(homedir(), ".config", "gcloud"),
        "application_default_credentials.json",
      ),
    }),
  },
};

export const CLOUD_NAMES = Object.keys(CLOUDS) as CloudName[];

export type PerCloud<T> = Record<CloudName, T>;

export const perCloud = <T>(make: (name: CloudName) => T): PerCloud<T> =>
  Object.fromEntries(CLOUD_NAMES.map((name) => [name, make(name)])) as PerCloud<T>;

/** Loads one module of every cloud, and joins them into one. */
export async function loadClouds<Context, Result>(
  load: (cloud: Cloud) => Promise<CloudModule<Context, Result>>,
): Promise<CloudModule<Context, PerCloud<Result>>> {
  const modules = {} as PerCloud<CloudModule<Context, Result>>;
  for (const name of CLOUD_NAMES) modules[name] = await load(CLOUDS[name]);
  return {
    settings: Object.assign({}, ...CLOUD_NAMES.map((name) => modules[name].settings)),
    async setUp(flags, context, given) {
      const results = {} as PerCloud<Result>;
      for (const name of CLOUD_NAMES) results[name] = await modules[name].setUp(flags, context, given);
      return results;
    },
  };
}
