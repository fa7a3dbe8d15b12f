import { execFileSync, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { checkCredentialFiles } from "../providers/credential-files.ts";
import { Workspace } from "../sandbox/workspace.ts";
import { KIB, readLimited } from "./files.ts";

const workspace = new Workspace();
afterAll(() => workspace.close());

function pipe(name) {
  const path = join(workspace.folder, name);
  execFileSync("mkfifo", [path]);
  return path;
}

test("a file is read up to its limit, and refused past it", () => {
  const read = (bytes) => readLimited(workspace.write("file", "x".repeat(bytes)), { maxBytes: KIB });
  expect([read(0).length, read(KIB).length]).toEqual([0, KIB]);
  expect(() => read(KIB + 1)).toThrow("it is larger than 1 KiB");
  expect(() => readLimited("/dev/zero")).toThrow("it is larger than 1 MiB");
});

test("a pipe is refused unless it is allowed and has a writer that ends", async ({ onTestFinished }) => {
  const path = pipe("pipe");
  expect(() => readLimited(path)).toThrow("it is a pipe, and must be a file");
  expect(() => readLimited(path, { allowPipe: true })).toThrow("nothing was written to it");

  const held = openSync(path, "r+");
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (now += 1000));
  onTestFinished(() => clock.mockRestore());
  expect(() => readLimited(path, { allowPipe: true })).toThrow("it did not end within 5 s");

  clock.mockImplementation(() => 0);
  spawn("sh", ["-c", "sleep 0.1; echo late"], { stdio: ["ignore", held, "ignore"] });
  const reader = openSync(path, "r");
  closeSync(held);
  expect(readLimited(path, { allowPipe: true }).toString()).toBe("late\n");
  closeSync(reader);
});

test.each([
  "AWS_CONFIG_FILE",
  "AWS_SHARED_CREDENTIALS_FILE",
  "AWS_WEB_IDENTITY_TOKEN_FILE",
  "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
  "GOOGLE_APPLICATION_CREDENTIALS",
])("the file in %s has a limit, though a library reads it", (variable) => {
  const check = (path) => () => checkCredentialFiles({ ...process.env, [variable]: path });
  expect(check("/dev/zero")).toThrow(`Cannot read /dev/zero: it is larger than 1 MiB. Check ${variable}.`);
  expect(check(pipe(variable))).toThrow("it is a pipe");
  expect(check(join(workspace.folder, "missing"))).not.toThrow();
});
