import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../runtime/errors.ts";
import { MINUTE } from "../../runtime/time.ts";

export interface Output {
  isTTY?: boolean;
  write(text: string): unknown;
}

const BAR_WIDTH = 20;

/** Redraws one line on a terminal; elsewhere it prints a line for each quarter. */
function progressBar(name: string, total: number, output: Output): (received: number) => void {
  const steps = output.isTTY ? 100 : 4;
  let shown = 0;
  return (received) => {
    const step = total > 0 ? Math.min(steps, Math.floor((received / total) * steps)) : 0;
    if (step === shown) return;
    shown = step;
    const bar = "#".repeat(Math.floor((step / steps) * BAR_WIDTH)).padEnd(BAR_WIDTH);
    const line = `${name} [${bar}] ${(step * 100) / steps}% of ${Math.ceil(total / 2 ** 20)} MiB`;
    output.write(`${output.isTTY ? "\r" : ""}${line}${output.isTTY && step < steps ? "" : "\n"}`);
  };
}

async function get(url: string, signal: AbortSignal): Promise<Response> {
  const response = await fetch(url, { signal }).catch((error: Error) => {
    throw new Error(`Could not download ${url}: ${messageOf(error.cause ?? error)}.`, { cause: error });
  });
  if (!response.ok) throw new Error(`Could not download ${url}: HTTP ${response.status}.`);
  return response;
}

/** Reads a lone SHA-256, or the line for `name` in the output of sha256sum. */
function checksumIn(text: string, name: string): string | undefined {
  return text
    .split("\n")
    .map((line) => line.trim().split(/[ *]+/))
    .find(([sum = "", file = name]) => /^[0-9a-f]{64}$/.test(sum) && file === name)?.[0];
}

/** Saves `url` as `path`, and throws unless it matches the published checksum. */
export async function download(
  { url, checksumUrl }: { url: string; checksumUrl: string },
  path: string,
  output: Output,
): Promise<void> {
  const name = basename(url);
  const stalled = new AbortController();
  const timer = setTimeout(() => stalled.abort(new Error(`${url} sent nothing for a minute`)), MINUTE);
  try {
    const expected = checksumIn(await (await get(checksumUrl, stalled.signal)).text(), name);
    if (!expected) throw new Error(`${checksumUrl} holds no checksum for ${name}.`);
    const response = await get(url, stalled.signal);
    const show = progressBar(name, Number(response.headers.get("content-length")), output);
    const hash = createHash("sha256");
    let received = 0;
    async function* measured(): AsyncGenerator<Uint8Array> {
      for await (const chunk of response.body as unknown as AsyncIterable<Uint8Array>) {
        timer.refresh();
        hash.update(chunk);
        received += chunk.length;
        show(received);
        yield chunk;
      }
    }
    await pipeline(measured, createWriteStream(path, { mode: 0o755 }));
    const actual = hash.digest("hex");
    if (actual !== expected) throw new Error(`${url} has the checksum ${actual}, not ${expected}.`);
  } finally {
    clearTimeout(timer);
  }
}
