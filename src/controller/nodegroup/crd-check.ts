import { CONDITIONS, conditionFalse } from "../../api/conditions.ts";
import { APPLY_CRD, servedSchema, whyOlder } from "../../cluster/crd-schema.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { SubReconciler } from "../../providers/provider.ts";
import { SECOND, sleep } from "../../runtime/time.ts";

const RECHECK_MS = 15 * SECOND;

/** Says, in the log and on every group, that the installed CRD is older than this controller. */
export class CrdCheck {
  readonly #context: LeaderContext;
  readonly #onChange: () => void;
  #problem: string | undefined;

  readonly condition: SubReconciler = {
    condition: CONDITIONS.crd,
    plan: () => ({ condition: this.#problem ? conditionFalse("OldCRD", this.#problem) : undefined }),
  };

  constructor(context: LeaderContext, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** Ends once the CRD is current. Never rejects. */
  async run(): Promise<void> {
    const { kube, cache, log, signal } = this.#context;
    for (; !signal.aborted; await sleep(RECHECK_MS, signal)) {
      if (cache.groups.state !== "current") continue;
      const schema = await servedSchema(kube, signal).catch((error) =>
        log.debug({ error }, "Could not read the CRD's schema"),
      );
      if (!schema) continue;
      const why = whyOlder(schema);
      const problem = why && `${why} The API server drops those fields until you run: ${APPLY_CRD}`;
      if (problem !== this.#problem) {
        this.#problem = problem;
        this.#onChange();
        if (problem) log.warn(problem);
      }
      if (!problem) return;
    }
  }
}
