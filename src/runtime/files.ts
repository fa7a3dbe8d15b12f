// Every file that a user can name is read through here, so that none can fill the memory or hang the process.

import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { SECOND } from "./time.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;

interface FileLimit {
  /** 1 MiB by default, which holds any token, key or bundle of certificates. */
  maxBytes?: number;
  /** For a file that is read once: it may then be a pipe, such as the shell's `<(command)`. */
  allowPipe?: boolean;
}

const PIPE_WAIT_MS = 5 * SECOND;

/** Its message is a clause about the file, which the caller has named: "it is larger than 1 MiB". */
export class FileRefusal extends Error {}

const sizeOf = (bytes: number): string => (bytes % MIB === 0 ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`);

/** Undefined while a pipe or a terminal has nothing to give. */
function readSome(descriptor: number, buffer: Buffer): number | undefined {
  try {
    return readSync(descriptor, buffer);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") return undefined;
    throw error;
  }
}

/** Counts as it reads, because a device or a file under /proc states no size. */
function readAll(descriptor: number, maxBytes: number, waitMs: number): Buffer {
  // Not one buffer of the limit's size, which the agent would take twice a minute to read its token.
  const buffer = Buffer.allocUnsafe(16 * KIB);
  const chunks: Buffer[] = [];
  const giveUpAt = performance.now() + waitMs;
  for (let length = 0; length <= maxBytes; ) {
    const count = readSome(descriptor, buffer);
    if (count === 0) return Buffer.concat(chunks);
    length += count ?? 0;
    if (count) chunks.push(Buffer.from(buffer.subarray(0, count)));
    else if (performance.now() < giveUpAt) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    else throw new FileRefusal(waitMs ? `it did not end within ${waitMs / SECOND} s` : "it is not a file");
  }
  throw new FileRefusal(`it is larger than ${sizeOf(maxBytes)}`);
}

export function readLimited(path: string, { maxBytes = MIB, allowPipe = false }: FileLimit = {}): Buffer {
  // Opening a pipe would otherwise wait for a writer.
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const isPipe = fstatSync(descriptor).isFIFO();
    if (isPipe && !allowPipe) throw new FileRefusal("it is a pipe, and must be a file");
    const bytes = readAll(descriptor, maxBytes, allowPipe ? PIPE_WAIT_MS : 0);
    if (isPipe && bytes.length === 0) throw new FileRefusal("it is a pipe, and nothing was written to it");
    return bytes;
  } finally {
    closeSync(descriptor);
  }
}

/** For a caller whose own error would not say which of its files is at fault. */
export function readNamed(path: string): Buffer {
  try {
    return readLimited(path);
  } catch (cause) {
    throw new Error(`cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
}

/** Waits as long as the writer takes, as any filter does. */
export const readStandardInput = (maxBytes: number): Buffer => readAll(0, maxBytes, Number.POSITIVE_INFINITY);
