import type { ClusterCache } from "../cluster/cluster-cache.ts";
import type { Aws } from "../providers/aws/client/clients.ts";
import type { Compute } from "../providers/gcp/client/compute.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Gap, Problem, Report } from "../report/model.ts";
import { checkAws } from "../providers/aws/doctor/checks.ts";
import { checkCrd } from "./crd.ts";
import { about, type Check, type Finding, type Severity } from "./finding.ts";
import { checkGcp } from "../providers/gcp/doctor.ts";
import {
  checkInstallation,
  checkMarkOnly,
  type Installation,
  isFound,
  readInstallation,
  readsQueue,
  settingOf,
} from "./installation.ts";
import { checkRights } from "./rights.ts";
import { checkRivals } from "./rivals.ts";

export interface Patient {
  kube: KubeClient;
  cache: ClusterCache;
  report: Report;
  aws: Aws;
  compute: Compute;
  /** Empty: the controller's. */
  clusterName: string;
}

export interface Diagnosis {
  /** No finding is an error. */
  healthy: boolean;
  /** The worst first. */
  findings: Finding[];
}

const WORST_FIRST: Severity[] = ["error", "warning", "skipped", "ok"];
const UNSEEN: Installation = { agents: [], controllers: [], others: [] };

const CHECK_OF_REASON: Record<string, Check> = {
  PermissionDenied: "permissions",
  NoCredentials: "credentials",
  NoRegion: "credentials",
  AnotherAutoscaler: "second-autoscaler",
};

/** What the controller itself has met, with its own credentials. Its messages include the fix. */
function fromConditions({ severity, reason, subject, message }: Problem): Finding[] {
  if (!subject.startsWith("group ")) return [];
  return [{ check: CHECK_OF_REASON[reason] ?? "groups", severity, subject, message }];
}

function fromGap({ source, state, message }: Gap, controllerExpected: boolean): Finding[] {
  if (state === "forbidden" || state === "stale") return [about("groups", source).skipped(message)];
  if (state !== "stopped" || !controllerExpected) return [];
  return [
    about("install", source).error(message, 'Start it. If it is gone for good, run "nodetide release".'),
  ];
}

/** Only reads. */
export async function diagnose({
  kube,
  cache,
  report,
  aws,
  compute,
  clusterName,
}: Patient): Promise<Diagnosis> {
  const groups = cache.groups.list();
  const findings: Finding[] = [];
  let installation = UNSEEN;
  try {
    installation = await readInstallation(kube);
    findings.push(
      ...checkInstallation(installation),
      ...checkMarkOnly(installation),
      ...checkRivals(installation, groups),
    );
  } catch (error) {
    findings.push(about("install", "cluster").skipped(error));
  }
  const [controller] = installation.controllers;
  const name = clusterName || (controller && settingOf(controller, "cluster-name"));
  const read = await Promise.all([
    checkCrd(kube, !isFound(installation) || installation.controllers.some((one) => !readsQueue(one))),
    checkRights(kube, installation, groups),
    checkAws({ aws, cache, installation, clusterName: name }),
    checkGcp(compute, groups),
  ]);
  findings.push(
    ...read.flat(),
    ...report.problems.flatMap(fromConditions),
    ...report.gaps.flatMap((gap) => fromGap(gap, controller !== undefined || groups.length > 0)),
  );
  // The controller and this command can meet the same failure.
  const said = ({ subject, message }: Finding): string => subject + message;
  const distinct = findings.filter(
    (one, index) => findings.findIndex((each) => said(each) === said(one)) === index,
  );
  const rank = ({ severity }: Finding): number => WORST_FIRST.indexOf(severity);
  distinct.sort(
    (a, b) => rank(a) - rank(b) || a.subject.localeCompare(b.subject) || a.check.localeCompare(b.check),
  );
  return { healthy: !distinct.some(({ severity }) => severity === "error"), findings: distinct };
}
