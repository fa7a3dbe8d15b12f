import { existsSync } from "node:fs";
import { mkdir, readdir, readlink, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { sleep } from "../../runtime/time.ts";

export function cacheFolder(env: NodeJS.ProcessEnv): string {
  return resolve(env.NODETIDE_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "nodetide"));
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** False if the link exists. Making a link is atomic, and writes its content in the same step. */
async function tryLink(target: string, path: string): Promise<boolean> {
  try {
    await symlink(target, path);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
    throw error;
  }
}

/** Only saves double work: two processes that both take over a dead one's lock still do no harm. */
async function lock(path: string, onWait: (pid: number) => void): Promise<void> {
  let awaited = 0;
  while (!(await tryLink(String(process.pid), path))) {
    const holder = Number(await readlink(path).catch(() => 0));
    if (holder && !isAlive(holder)) await rm(path, { force: true });
    else if (holder && holder !== awaited) onWait(holder);
    awaited = holder;
    await sleep(100);
  }
}

async function removeAbandoned(cache: string, entry: string): Promise<void> {
  for (const name of await readdir(cache)) {
    const pid = name.startsWith(`${entry}@`) ? Number(name.slice(entry.length + 1)) : 0;
    if (pid && (pid === process.pid || !isAlive(pid))) {
      await rm(join(cache, name), { recursive: true, force: true });
    }
  }
}

/**
 * Fills `cache/entry` unless it exists, and returns its path. The entry is a link that appears only once its
 * folder is complete; the folder is not renamed, because a conda environment cannot be moved.
 */
export async function fillCache(
  { cache, entry, say }: { cache: string; entry: string; say(line: string): void },
  fill: (folder: string) => Promise<void>,
): Promise<string> {
  const path = join(cache, entry);
  if (existsSync(path)) return path;
  await mkdir(cache, { recursive: true });
  const lockPath = join(cache, "lock");
  await lock(lockPath, (pid) => say(`Waiting for process ${pid}, which holds ${lockPath}`));
  const folder = `${path}@${process.pid}`;
  let published = false;
  try {
    if (existsSync(path)) return path;
    await rm(path, { force: true });
    await removeAbandoned(cache, entry);
    try {
      await fill(folder);
      published = await tryLink(basename(folder), path);
    } finally {
      if (!published) await rm(folder, { recursive: true, force: true });
    }
    return path;
  } finally {
    await rm(lockPath, { force: true });
  }
}
