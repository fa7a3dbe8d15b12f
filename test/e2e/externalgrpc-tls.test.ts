import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { autoscalerAt, freeAddress } from "../support/externalgrpc.ts";
import { outsideTool } from "../support/tools.ts";
import { retry, waitFor } from "../support/wait.ts";

const cluster = await useCluster();
const write = (name, text) => cluster.workspace.write(name, text);

/** An authority, and one certificate from it that serves both ends. Returns their PEM. */
async function issue(name) {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const newKeys = () => webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const [authority, leaf] = [await newKeys(), await newKeys()];
  const common = { issuer: `CN=${name}`, signingAlgorithm: algorithm, signingKey: authority.privateKey };
  const sign = async (subject, { publicKey }, extension) => {
    const params = { ...common, subject, publicKey, extensions: [extension] };
    return (await x509.X509CertificateGenerator.create(params, webcrypto)).toString("pem");
  };
  return {
    ca: await sign(common.issuer, authority, new x509.BasicConstraintsExtension(true, undefined, true)),
    cert: await sign(
      "CN=leaf",
      leaf,
      new x509.SubjectAlternativeNameExtension([{ type: "ip", value: "127.0.0.1" }]),
    ),
    key: KeyObject.from(leaf.privateKey).export({ type: "sec1", format: "pem" }).toString(),
  };
}

/** The key goes last: a reload between two of the writes then finds nothing that it could use. */
const install = ({ cert, key, ca }) => [
  `--externalgrpc-client-ca-file=${write("clients.crt", ca)}`,
  `--externalgrpc-cert-file=${write("server.crt", cert)}`,
  `--externalgrpc-key-file=${write("server.key", key)}`,
];

test("admits only clients of its authority, and follows a renewal but not half of one", async (context) => {
  await outsideTool("grpcurl", context);
  const address = await freeAddress();
  const [first, second] = [await issue("first"), await issue("second")];
  // A client that is refused may go on dialling for all of this time.
  const refreshOver = (...transport) =>
    autoscalerAt(cluster, address, [...transport, "-connect-timeout", "8"]).call("Refresh");
  const refresh = (trusted, own?) => {
    const identity = own
      ? ["-cert", write("client.crt", own.cert), "-key", write("client.key", own.key)]
      : [];
    return refreshOver("-cacert", write("ca.crt", trusted.ca), ...identity);
  };
  const args = ["controller", `--externalgrpc-address=${address}`, ...install(first)];
  const controller = await cluster.startNodetide(args);
  await retry(() => refresh(first, first));
  await Promise.all([
    expect(refresh(first)).rejects.toThrow(/Failed to dial|Unavailable/),
    expect(refresh(first, second)).rejects.toThrow(/Failed to dial|Unavailable/),
    expect(refreshOver("-plaintext")).rejects.toThrow(/Failed to dial|Unavailable/),
  ]);

  install({ ...first, cert: second.cert });
  await waitFor(() => controller.logs().includes("Reloading the externalgrpc certificates failed"));
  expect(await refresh(first, first)).toEqual({});

  install(second);
  await waitFor(() => controller.logs().includes("Reloaded the externalgrpc certificates"));
  expect(await refresh(second, second)).toEqual({});
  await expect(refresh(second, first)).rejects.toThrow(/Failed to dial|Unavailable/);
  expect(await controller.kill("SIGTERM")).toBe(0);
});

test("refuses to start with settings that would leave the port open, or useless", async () => {
  const loopback = `--externalgrpc-address=${await freeAddress()}`;
  const refusal = async (...args) => {
    const { code, stderr } = await cluster.nodetide(["controller", ...args]);
    expect(code).toBe(2);
    return stderr;
  };
  expect(await refusal("--externalgrpc-address=:0")).toContain("--externalgrpc-insecure");
  expect(await refusal(loopback, "--externalgrpc-cert-file=a")).toContain("needs all of");
  expect(await refusal(loopback, ...install({ ...(await issue("any")), ca: "" }))).toContain(
    "is not a PEM file",
  );
});
