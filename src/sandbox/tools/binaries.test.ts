import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBinaries } from "./binaries.ts";

const KUBERNETES = ["kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];
const sha256 = (data) => createHash("sha256").update(data).digest("hex");

/** A computer with nothing installed, and a release server on loopback. */
async function computer({ corrupt = "", absent = "" } = {}) {
  const root = mkdtempSync(join(tmpdir(), "nodetide-test-"));
  const install = (folder, names, script = "") => {
    mkdirSync(join(root, folder), { recursive: true });
    for (const name of names)
      writeFileSync(join(root, folder, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
    return join(root, folder);
  };
  const etcd = "etcd-v3.6.5-linux-arm64";
  install(etcd, ["etcd", "etcdctl"], "echo etcd");
  const archive = execFileSync("tar", ["-czf", "-", "-C", root, etcd]);
  const files = { [`${etcd}.tar.gz`]: archive };
  files.SHA256SUMS = `${sha256("")}  etcd-v3.6.5-linux-amd64.tar.gz\n${sha256(archive)}  ${etcd}.tar.gz\n`;
  for (const name of KUBERNETES) {
    files[name] = `#!/bin/sh\necho ${name}`;
    files[`${name}.sha256`] = sha256(name === corrupt ? "" : files[name]);
  }
  delete files[absent];

  const requests = [];
  const server = createServer(({ url }, response) => {
    requests.push(url);
    const file = files[basename(url)];
    if (!url.startsWith("/cdn/")) response.writeHead(302, { location: `/cdn${url}` }).end();
    else if (file) response.end(file);
    else response.writeHead(404).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    rmSync(root, { recursive: true });
  });

  const url = `http://127.0.0.1:${server.address().port}`;
  const cache = join(root, "cache");
  const output = { text: "", write: (text) => (output.text += text) };
  const find = ({ env = {}, platform = "linux" } = {}) =>
    findBinaries({
      env: { NODETIDE_CACHE: cache, ...env },
      platform,
      arch: "arm64",
      output,
      releases: { kubernetes: url, etcd: url },
    });
  return { find, install, cache, requests, output };
}

const run = (path) => execFileSync(path, { encoding: "utf8" }).trim();

test("takes each program from the first folder that has it, NODETIDE_TOOLS before PATH", async () => {
  const { find, install, requests } = await computer();
  const [first, second, path] = [
    install("a", ["etcd"]),
    install("b", ["etcd", "kubectl"]),
    install("c", KUBERNETES),
  ];
  expect(await find({ env: { NODETIDE_TOOLS: first + delimiter + second, PATH: path } })).toMatchObject({
    etcd: join(first, "etcd"),
    kubectl: join(second, "kubectl"),
    "kube-apiserver": join(path, "kube-apiserver"),
  });
  expect(requests).toEqual([]);
});

test("takes the kubectl that came with the API server over a lone one on PATH", async () => {
  const { find, install } = await computer();
  const { kubectl } = await find();
  expect(await find({ env: { PATH: install("old", ["kubectl"]) } })).toMatchObject({ kubectl });
});

test("downloads the releases once, with progress, when two installs start together", async () => {
  const { find, requests, output } = await computer();
  const [one, other] = await Promise.all([find(), find()]);
  expect(other).toEqual(one);
  expect(Object.values(one).map(run)).toEqual(["etcd", ...KUBERNETES]);
  expect(requests.filter((url) => url === "/v1.34.3/bin/linux/arm64/kubectl")).toHaveLength(1);
  expect(output.text).toContain("kubectl [####################] 100%");
});

test.each([
  [{ corrupt: "kube-scheduler" }, /kube-scheduler has the checksum \w+, not \w+/],
  [{ absent: "SHA256SUMS" }, /SHA256SUMS: HTTP 404.*NODETIDE_TOOLS/],
])("keeps nothing of a download that fails: %o", async (fault, message) => {
  const { find, cache } = await computer(fault);
  await expect(find()).rejects.toThrow(message);
  expect(readdirSync(cache)).toEqual([]);
});

test("takes over from an install that was killed", async () => {
  const { find, install, cache } = await computer();
  const dead = execFileSync("sh", ["-c", "echo $$"], { encoding: "utf8" }).trim();
  install(`cache/kubernetes-1.34@${dead}/bin`, ["kubectl"], "echo half");
  symlinkSync(dead, join(cache, "lock"));
  expect(run((await find()).kubectl)).toBe("kubectl");
  expect(readdirSync(cache)).toEqual(["kubernetes-1.34", `kubernetes-1.34@${process.pid}`]);
});

test("prefers conda-forge, and no other channel, where micromamba is present", async () => {
  const { find, install, requests } = await computer();
  const packaged = install("packaged", ["etcd", ...KUBERNETES]);
  const script = `PATH="${process.env.PATH}"; mkdir "$5"; cp -R "${packaged}" "$5/bin"; echo "$@" >"$5/bin/args"`;
  const { etcd } = await find({ env: { PATH: install("conda", ["micromamba"], script) } });
  expect(readFileSync(join(etcd, "../args"), "utf8")).toContain(
    "--override-channels -c conda-forge kubernetes-",
  );
  expect(requests).toEqual([]);
});

test("downloads when conda fails, and shows why", async () => {
  const { find, install, output } = await computer();
  const { etcd } = await find({
    env: { PATH: install("conda", ["mamba"], "echo no such package >&2; exit 1") },
  });
  expect(run(etcd)).toBe("etcd");
  expect(output.text).toContain("no such package");
});

test("says how to get micromamba on macOS", async () => {
  const { find, requests } = await computer();
  await expect(find({ platform: "darwin" })).rejects.toThrow("brew install micromamba");
  expect(requests).toEqual([]);
});
