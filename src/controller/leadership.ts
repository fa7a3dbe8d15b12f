import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { isForbidden } from "../kube/errors.ts";
import { LeaderElection } from "../kube/lease.ts";
import { collectionPath, LEASES, NODES } from "../kube/resources.ts";
import type { Log } from "../runtime/log.ts";
import { keepTrying } from "../runtime/retry.ts";
import { SECOND } from "../runtime/time.ts";
import type { ControllerFlags } from "./settings.ts";

export interface Leadership {
  readonly isLeader: boolean;
  /** Set where nothing keeps a second replica from leading too. Says why no group is sized, and the fix. */
  readonly noLease?: string;
  /** Runs `lead` each time this replica becomes the leader, until `signal` aborts. */
  run(signal: AbortSignal, lead: (leaderSignal: AbortSignal) => Promise<void>): Promise<void>;
}

interface ElectionSettings {
  name: string;
  namespace: string;
  leaseMs: number;
  log: Log;
}

/** For a single replica, and for a dry run, which must not take the lease from a real one. */
const alone: Leadership = { isLeader: true, run: (signal, lead) => lead(signal) };

function elected(connection: Connection, { leaseMs, ...options }: ElectionSettings): Leadership {
  const identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  const leaseSeconds = Math.ceil(leaseMs / SECOND);
  return new LeaderElection(new KubeClient(connection), { ...options, identity, leaseSeconds });
}

async function isLeaseForbidden(
  kube: KubeClient,
  { name, namespace }: ElectionSettings,
  signal: AbortSignal,
): Promise<boolean> {
  const read = (): Promise<boolean> =>
    kube.get(LEASES, { name, namespace }, { signal }).then(
      () => false,
      (error) => isForbidden(error) || Promise.reject(error),
    );
  if (!(await read())) return false;
  // An API server that is just starting refuses everything, so only a refusal after an answer settles it.
  await kube.request({ method: "GET", path: collectionPath(NODES), query: { limit: 1 }, signal });
  return read();
}

/** The termination handler's role has no Leases, and the handler itself holds no election. */
function electedIfAllowed(connection: Connection, settings: ElectionSettings): Leadership {
  const { log, name, namespace } = settings;
  let chosen: Leadership | undefined;
  const noLease =
    `nodetide may not use the Lease ${namespace}/${name}, so it sizes no group: two replicas could both do it. ` +
    `Allow get, create and update on leases in ${namespace} and restart it, or run one replica with --leader-elect=false.`;
  return {
    get noLease() {
      return chosen === alone ? noLease : undefined;
    },
    get isLeader() {
      return chosen?.isLeader ?? false;
    },
    async run(signal, lead) {
      const kube = new KubeClient(connection);
      const forbidden = await keepTrying(`Reading Lease ${namespace}/${name}`, { log, signal }, () =>
        isLeaseForbidden(kube, settings, signal),
      ).catch(() => false);
      kube.close();
      if (forbidden) {
        log.info(
          `Running alone, so keep to one replica; no group is sized. With permission to get, create and update leases in ${namespace}, groups are sized and a second replica can stand by`,
        );
      }
      chosen = forbidden ? alone : elected(connection, settings);
      await chosen.run(signal, lead);
    },
  };
}

export function leadershipOf(
  flags: ControllerFlags,
  given: ReadonlySet<string>,
  connection: Connection,
  log: Log,
): Leadership {
  if (!flags.leaderElect || flags.dryRun) return alone;
  return (given.has("leaderElect") ? elected : electedIfAllowed)(connection, {
    name: flags.leaderElectLeaseName,
    namespace: flags.leaderElectNamespace || connection.namespace,
    leaseMs: flags.leaderElectLeaseDuration,
    log,
  });
}
