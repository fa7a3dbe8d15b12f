// Containers need cgroups, and no namespace makes those private. So a run has one of its own in each hierarchy.
import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

const ROOT = "/sys/fs/cgroup";
const PREFIX = "nodetide-nodes-";
const NEEDED = ["cpu", "cpuset", "memory", "pids"];
// Not the freezer: a process that was frozen when the run was killed could never end.
const NEEDED_IN_V1 = [...NEEDED, "cpuacct", "devices"];

const isV2 = () => existsSync(join(ROOT, "cgroup.controllers"));
const rows = (path: string, separator: string) =>
  readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => line.split(separator));

/** Each hierarchy that a kubelet needs, with the `home` in which the run may make its cgroup. */
function hierarchies() {
  const mounts = rows("/proc/self/mountinfo", " ");
  return rows("/proc/self/cgroup", ":").flatMap(([, list, ...path]) => {
    const controllers = list.split(",");
    if (isV2() ? list !== "" : !controllers.some((name) => NEEDED_IN_V1.includes(name))) return [];
    const type = isV2() ? "cgroup2" : "cgroup";
    const mount = mounts.find(
      (row) =>
        row.at(-3) === type &&
        row[4].startsWith(ROOT) &&
        (isV2() || row.at(-1).split(",").includes(controllers[0])),
    );
    if (!mount) return [];
    const [, , , mountRoot, mountPoint] = mount;
    const own = join(mountPoint, relative(mountRoot, path.join(":")));
    if (!isV2()) return { type, options: list, mountPoint, home: own, controllers };
    // In v2 a cgroup that holds processes can give its children no controllers, so an ancestor has to.
    const offeredBy = (cgroup: string) => rows(join(cgroup, "cgroup.subtree_control"), " ")[0];
    let home = own;
    while (home !== mountPoint && !NEEDED.every((name) => offeredBy(home).includes(name)))
      home = dirname(home);
    return { type, options: "rw", mountPoint, home, controllers: offeredBy(home) };
  });
}

function isWritable(path: string) {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export function lackingControllers() {
  const usable = hierarchies().flatMap(({ home, controllers }) => (isWritable(home) ? controllers : []));
  return (isV2() ? NEEDED : NEEDED_IN_V1).filter((name) => !usable.includes(name));
}

/** The cgroups for this process's run, as isolate.sh takes them. */
export const runCgroups = () =>
  hierarchies()
    .map(
      ({ type, options, mountPoint, home }) =>
        `${type} ${options} ${mountPoint} ${home}/${PREFIX}${process.pid}`,
    )
    .join("\n");

/** Empty cgroups are all that stays of a run whose every process was killed at once. */
export function removeAbandonedCgroups() {
  for (const { home } of hierarchies()) {
    for (const name of readdirSync(home)) {
      if (name.startsWith(PREFIX) && !existsSync(`/proc/${name.slice(PREFIX.length)}`)) {
        spawnSync("find", [join(home, name), "-depth", "-type", "d", "-delete"]);
      }
    }
  }
}

/** A container's first process and its memory, in bytes. Undefined once it has ended. */
export function runningContainer(machineId: string, containerId: string) {
  const hierarchy = process.env.NODETIDE_TEST_CGROUPS.split("\n")
    .map((line) => line.split(" "))
    .find(([type, options]) => type === "cgroup2" || options.split(",").includes("memory"));
  const folder = join(hierarchy[3], machineId, "k8s.io", containerId);
  const read = (file: string) => readFileSync(join(folder, file), "utf8");
  const [limit, peak] = isV2() ? ["max", "peak"] : ["limit_in_bytes", "max_usage_in_bytes"];
  try {
    const pid = Number(read("cgroup.procs").split("\n")[0]);
    const [, residentKib] = /^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"));
    return {
      pid,
      limit: Number(read(`memory.${limit}`)),
      peakCharged: Number(read(`memory.${peak}`)),
      peakResident: Number(residentKib) * 1024,
    };
  } catch {
    return undefined;
  }
}
