import { randomInt } from "node:crypto";
import { GCE_METADATA } from "../../../api/gce-marks.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { SECRETS } from "../../../kube/resources.ts";
import { type Clock, kubeTime, MINUTE } from "../../../runtime/time.ts";
import { metadataValue, type Vm } from "../client/resources.ts";

const LIFETIME_MS = 15 * MINUTE;
const ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789";

const randomText = (length: number): string =>
  Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");

const secretOf = (id: string): { name: string; namespace: string } => ({
  name: `bootstrap-token-${id}`,
  namespace: "kube-system",
});

export const idOfToken = (token: string | undefined): string | undefined =>
  token?.match(/^([a-z0-9]{6})\.[a-z0-9]{16}$/)?.[1];

/** A kubeadm token for each VM. They are created and deleted, so nodetide needs no right to read a Secret. */
export class JoinTokens {
  readonly #kube: KubeClient;
  readonly #clock: Clock;
  /** The tokens that are known to be gone, until they would have expired. */
  readonly #revoked = new Map<string, number>();

  constructor(kube: KubeClient, clock: Clock) {
    this.#clock = clock;
    this.#kube = kube;
  }

  async create(vmName: string, signal: AbortSignal): Promise<string> {
    const [id, secret] = [randomText(6), randomText(16)];
    const stringData = {
      description: `Made by nodetide, for the VM ${vmName} to join with.`,
      "token-id": id,
      "token-secret": secret,
      expiration: kubeTime(this.#clock.now() + LIFETIME_MS),
      "usage-bootstrap-authentication": "true",
      "usage-bootstrap-signing": "true",
      "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    };
    const object = { metadata: secretOf(id), type: "bootstrap.kubernetes.io/token", stringData };
    await this.#kube.create(SECRETS, object, { signal });
    return `${id}.${secret}`;
  }

  async revoke(id: string | undefined, signal: AbortSignal): Promise<void> {
    if (!id || this.#revoked.has(id)) return;
    await this.#kube.delete(SECRETS, secretOf(id), { signal });
    for (const [old, until] of this.#revoked) if (until < this.#clock.now()) this.#revoked.delete(old);
    this.#revoked.set(id, this.#clock.now() + LIFETIME_MS);
  }
}

/** The token that a VM was given, unless it has expired. The VM is the record, so none is lost in a crash. */
export function liveTokenIdOf(vm: Vm, now: number): string | undefined {
  const expired = now > Date.parse(vm.creationTimestamp) + LIFETIME_MS;
  return expired ? undefined : idOfToken(metadataValue(vm, GCE_METADATA.joinToken));
}
