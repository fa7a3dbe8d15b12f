import type { ClusterCache } from "../cluster/cluster-cache.ts";
import type { KubeClient } from "../kube/client.ts";
import { about, type Check, type CloudCheck, type Finding, type Severity } from "../providers/checks.ts";
import { type Installation, isFound, settingOf } from "../providers/installation.ts";
import type { Problem, Report, Warning } from "../report/model.ts";
import { checkConflicts } from "./conflicts.ts";
import { checkCrd } from "./crd.ts";
import { checkInstallation, checkMarkOnly } from "./installation.ts";
import { checkRbac } from "./rbac.ts";
import { readInstallation } from "./read-installation.ts";

export interface DiagnosisOptions {
  kube: KubeClient;
  cache: ClusterCache;
  report: Report;
  clouds: CloudCheck[];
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
const NOTHING_INSTALLED: Installation = { agents: [], controllers: [], others: [] };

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

function fromWarning({ source, state, message }: Warning, controllerExpected: boolean): Finding[] {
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
  clouds,
  clusterName,
}: DiagnosisOptions): Promise<Diagnosis> {
  const groups = cache.groups.list();
  const findings: Finding[] = [];
  let installation = NOTHING_INSTALLED;
  try {
    installation = await readInstallation(kube);
    findings.push(
      ...checkInstallation(installation),
      ...checkMarkOnly(installation),
      ...checkConflicts(installation, groups),
    );
  } catch (error) {
    findings.push(about("install", "cluster").skipped(error));
  }
  const [controller] = installation.controllers;
  const name = clusterName || (controller && settingOf(controller, "cluster-name"));
  const read = await Promise.all([
    checkCrd(kube, !isFound(installation) || installation.controllers.some((one) => !one.readsNotices)),
    checkRbac(kube, installation, groups),
    ...clouds.map((check) => check({ cache, installation, clusterName: name })),
  ]);
  findings.push(
    ...read.flat(),
    ...report.problems.flatMap(fromConditions),
    ...report.gaps.flatMap((gap) => fromWarning(gap, controller !== undefined || groups.length > 0)),
  );
  // The controller and this command can meet the same failure.
  const keyOf = ({ subject, message }: Finding): string => subject + message;
  const distinct = findings.filter(
    (one, index) => findings.findIndex((each) => keyOf(each) === keyOf(one)) === index,
  );
  const rank = ({ severity }: Finding): number => WORST_FIRST.indexOf(severity);
  distinct.sort(
    (a, b) => rank(a) - rank(b) || a.subject.localeCompare(b.subject) || a.check.localeCompare(b.check),
  );
  return { healthy: !distinct.some(({ severity }) => severity === "error"), findings: distinct };
}
