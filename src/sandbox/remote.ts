// How a second nodetide process finds and calls a running sandbox.

import { readdir, readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../runtime/errors.ts";
import { SECOND } from "../runtime/time.ts";
import type { InterruptionKind } from "./machine.ts";
import { WORKSPACE_PREFIX } from "./workspace.ts";

/** In the workspace of a sandbox that `up` started. */
export const CONTROL_URL_FILE = "control-url";

async function call(url: string, body?: object): Promise<string> {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(url, { ...post, signal: AbortSignal.timeout(30 * SECOND) }).catch((error) => {
    throw new Error(
      'The sandbox does not answer. Start one with "nodetide sandbox up", and use its environment.',
      {
        cause: error,
      },
    );
  });
  const { message } = await response.json();
  if (!response.ok) throw new Error(message);
  return message;
}

async function controlUrlIn(folder: string): Promise<string[]> {
  try {
    if ((await stat(folder)).uid !== process.getuid?.()) return [];
    const url = await readFile(join(folder, CONTROL_URL_FILE), "utf8");
    // A power cut leaves the folder behind.
    await call(url);
    return [url];
  } catch {
    return [];
  }
}

async function onlySandbox(): Promise<string> {
  const names = (await readdir(tmpdir())).filter((name) => name.startsWith(WORKSPACE_PREFIX));
  const [url, ...others] = (
    await Promise.all(names.map((name) => controlUrlIn(join(tmpdir(), name))))
  ).flat();
  if (!url) throw new Error('No sandbox is running. Start one with "nodetide sandbox up".');
  if (others.length > 0) {
    throw new UsageError(
      `${others.length + 1} sandboxes are running. Load the environment of the one that you mean.`,
    );
  }
  return url;
}

/** With an empty `url`, it calls the one sandbox that this user runs. */
export async function interruptRemotely(url: string, node: string, kind?: InterruptionKind): Promise<string> {
  return call(`${url || (await onlySandbox())}/interrupt`, { node, kind });
}
