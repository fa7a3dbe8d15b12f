import { GcpError } from "../providers/gcp/client/errors.ts";
import { messageOf, TerminalError } from "../runtime/errors.ts";
import { about, type Finding } from "./finding.ts";

const FIXES = {
  AWS: {
    credentials:
      "Check the credentials and the region that this command runs with. In the cluster they come from IRSA or Pod Identity.",
    permissions: "examples/iam has the policy for each feature, and for this command.",
  },
  GCP: {
    credentials:
      "Check this command's Application Default Credentials. In the cluster they come from Workload Identity.",
    permissions: "examples/gcp/role.yaml has the role.",
  },
};

/** Makes a cloud's read calls, and turns each kind of failure into one finding. */
export class CloudReads {
  readonly #cloud: keyof typeof FIXES;
  readonly #failures = new Map<string, Finding>();
  #answered = false;

  constructor(cloud: keyof typeof FIXES) {
    this.#cloud = cloud;
  }

  /** Undefined where it failed. */
  async attempt<T>(subject: string, read: () => Promise<T>): Promise<T | undefined> {
    try {
      const result = await read();
      this.#answered = true;
      return result;
    } catch (error) {
      const finding = this.#findingOf(subject, error);
      this.#failures.set(finding.message, finding);
      return undefined;
    }
  }

  findings(): Finding[] {
    if (this.#failures.size > 0 || !this.#answered) return [...this.#failures.values()];
    const message =
      "This command's credentials may make the read calls. Writes show in the groups' conditions.";
    return [about("permissions", this.#cloud).ok(message)];
  }

  #findingOf(subject: string, error: unknown): Finding {
    const reason = error instanceof TerminalError || error instanceof GcpError ? error.reason : undefined;
    if (reason === "NotFound") {
      return about("groups", subject).error(messageOf(error), "Correct the name, or delete the NodeGroup.");
    }
    const check = reason === "PermissionDenied" ? "permissions" : "credentials";
    return about(check, this.#cloud).error(messageOf(error), FIXES[this.#cloud][check]);
  }
}
