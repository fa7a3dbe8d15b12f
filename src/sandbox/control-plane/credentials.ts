import { randomBytes } from "node:crypto";
import type { Workspace } from "../workspace.ts";
import { makeCertificates } from "./certificates.ts";

// All may do everything. They differ so that an audit log or `managedFields` can tell who did what.
const USERS = [
  "admin",
  "kubelet",
  "kube-scheduler",
  "kube-controller-manager",
  "nodetide-agent",
  "nodetide-controller",
] as const;

export type Tokens = Record<(typeof USERS)[number], string>;

/** Writes the files that the API server's arguments name. */
export async function writeCredentials(workspace: Workspace): Promise<{ ca: string; tokens: Tokens }> {
  const { ca, cert, key, signingKey } = await makeCertificates();
  const tokens = Object.fromEntries(USERS.map((user) => [user, randomBytes(24).toString("hex")])) as Tokens;
  workspace.write("pki/ca.crt", ca);
  workspace.write("pki/server.crt", cert);
  workspace.write("pki/server.key", key);
  workspace.write("pki/signing.key", signingKey);
  workspace.write(
    "pki/tokens.csv",
    USERS.map((user) => `${tokens[user]},${user},${user},system:masters\n`).join(""),
  );
  return { ca, tokens };
}

export function kubeconfigText({ server, ca, token }: { server: string; ca: string; token: string }): string {
  const name = "sandbox";
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(ca) } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
}
