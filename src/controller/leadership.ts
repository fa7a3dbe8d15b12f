import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { LeaderElection } from "../kube/lease.ts";
import type { Log } from "../runtime/log.ts";
import { SECOND } from "../runtime/time.ts";

export interface Leadership {
  readonly isLeader: boolean;
  /** Runs `lead` for each term of office, until `signal` aborts. */
  run(signal: AbortSignal, lead: (term: AbortSignal) => Promise<void>): Promise<void>;
}

export interface ElectionSettings {
  name: string;
  namespace: string;
  leaseMs: number;
  log: Log;
}

/** For a single replica, and for a dry run, which must not take the lease from a real one. */
export const alone: Leadership = { isLeader: true, run: (signal, lead) => lead(signal) };

export function elected(connection: Connection, { leaseMs, ...options }: ElectionSettings): Leadership {
  const identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  const leaseSeconds = Math.ceil(leaseMs / SECOND);
  return new LeaderElection(new KubeClient(connection), { ...options, identity, leaseSeconds });
}
