import { CONDITIONS } from "../../../api/conditions.ts";
import { type Held, holdsAnything } from "../../../api/held.ts";
import { awsErrorOf, isDenied } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { HELD_TAG, heldOn, heldTagsFor, protectionOf, writeHeldTags } from "../client/held-tags.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { MINUTE } from "../../../runtime/time.ts";
import type { Step } from "../../provider.ts";
import { recallHeld } from "./recall.ts";
import type { AwsPass } from "./size-calls.ts";

const RETRY_MS = 10 * MINUTE;

const essenceOf = ({ protection, hooks, pool }: Held = {}): string =>
  JSON.stringify([protection?.newInstances, protection?.others, hooks, pool]);

/** False where AWS refuses: the role lacks the right, or the group has no room for another tag. */
async function tag(pass: AwsPass, held: Held | undefined): Promise<boolean> {
  const { term, cloud, group, status } = pass;
  const by = { cluster: term.clusterName, group: group.metadata.name };
  const former = status.held?.taggedBy ? heldTagsFor(status.held, by).keys() : [];
  try {
    await writeHeldTags(term.aws, cloud.asg, heldTagsFor(held, by), former);
    return true;
  } catch (error) {
    if (!isDenied(error) && !/^(LimitExceeded|ValidationError)$/.test(awsErrorOf(error)?.code ?? ""))
      throw error;
    const outcome = held
      ? `Without the tag ${HELD_TAG}, only this NodeGroup's status says what nodetide has set on "${cloud.name}".`
      : `The tag ${HELD_TAG} stays on "${cloud.name}".`;
    pass.tell("NotRecorded", `${outcome} ${messageOf(error)}`, true);
    return false;
  }
}

async function store(pass: AwsPass, next: Held): Promise<void> {
  const at = Math.max(pass.now, (next.at ?? 0) + 1);
  const held = holdsAnything(next) ? { ...next, at } : undefined;
  const taggedBy = (await tag(pass, held)) ? pass.group.metadata.uid : undefined;
  await pass.amend(() => ({ held: held && { ...held, taggedBy } }));
}

/** Records what we hold, in the group's tags and in the status: before taking it, and after letting it go. */
export async function hold(pass: AwsPass, change: Held): Promise<void> {
  const next = { ...pass.status.held, protection: protectionOf(pass.cloud.asg, pass.group), ...change };
  if (essenceOf(next) !== essenceOf(pass.status.held)) await store(pass, next);
}

/** Whether the status and the group's tags agree, as far as this reading can tell. */
function isInStep({ cloud, status: { held }, group, readAt, timings, term }: AwsPass): boolean {
  const at = heldOn(cloud.asg)?.held.at;
  if (!held) return at === undefined;
  const lagging = (at ?? 0) < (held.at ?? 0) && (term.dryRun || readAt < (held.at ?? 0) + timings.settleMs);
  return held.taggedBy === group.metadata.uid && (at === held.at || lagging);
}

/** Brings the status and the group's tags to what we really hold. */
export async function mendHeld(pass: AwsPass): Promise<void> {
  const { term, cloud, group, machines, status } = pass;
  const withNodes = new Set(machines.flatMap(({ id, node }) => (node ? id : [])));
  const witness = {
    aws: term.aws,
    cluster: term.clusterName,
    hasNode: ({ id }: { id: string }) => withNodes.has(id),
  };
  const { held, foreign } = await recallHeld(witness, cloud, group);
  if (foreign) await pass.amend(() => ({ held: undefined }));
  else if (!isInStep(pass)) await store(pass, held);
  else if (held.hooks && !status.held?.hooks) await hold(pass, { hooks: true });
}

/** Runs before every step that asks what we hold. */
export class HeldStep implements Step<AwsGroup> {
  readonly condition = CONDITIONS.protection;
  /** What could not be mended, and until when it is left. */
  readonly #tried = new Map<string, number>();

  async run(pass: AwsPass): Promise<undefined> {
    if (isInStep(pass)) return;
    for (const [key, until] of this.#tried) if (until < pass.now) this.#tried.delete(key);
    const keyOf = ({ group, cloud, status, machines }: AwsPass): string =>
      [
        group.metadata.uid,
        heldOn(cloud.asg)?.held.at,
        status.held?.at,
        status.held?.taggedBy,
        machines.some(({ node }) => node),
      ].join();
    if (this.#tried.has(keyOf(pass))) return;
    await mendHeld(pass);
    if (!pass.status.held?.taggedBy) this.#tried.set(keyOf(pass), pass.now + RETRY_MS);
  }
}
