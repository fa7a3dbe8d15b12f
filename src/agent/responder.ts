import type { Node } from "../api/objects.ts";
import {
  mayBeSameMachine,
  type RecordedNotice,
  recordOf,
  type TerminationReason,
} from "../api/termination.ts";
import type { LocalMachine, Reading } from "../providers/metadata-source.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { type Clock, MINUTE, SECOND, sleep } from "../runtime/time.ts";
import { recordedNotice } from "../termination/marks.ts";
import { fromRecorded, type Notice, type Outcome } from "../termination/notice.ts";
import type { Terminator } from "../termination/terminator.ts";
import type { OwnNode } from "./own-node.ts";

export interface ResponderParts {
  own: OwnNode;
  terminator: Terminator;
  machine: LocalMachine;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

interface Response {
  notice: Notice;
  scope: AbortController;
  done: Promise<unknown>;
  /** When to start over, if the notice still stands. */
  retryAt: number;
}

const isWorthRepeating = ({ result }: Outcome): boolean => result === "gone" || result === "withdrawn";

/** Turns repeated readings into one termination for each notice, and one withdrawal at its end. */
export class Responder {
  readonly #parts: ResponderParts;
  readonly #responses = new Map<string, Response>();
  readonly #withdrawing = new Set<string>();
  readonly #outage: Outage;

  constructor(parts: ResponderParts) {
    this.#parts = parts;
    this.#outage = new Outage(parts.log, "Removing the marks of a notice that has ended");
    parts.own.informer.onChange((node, previous) => this.#onNodeChange(node, previous));
  }

  recorded(reason: TerminationReason, instanceId: string): RecordedNotice[] {
    const { node } = this.#parts.own;
    const record = node && recordOf(node, "agent");
    if (!record || !mayBeSameMachine(record.instanceId, instanceId)) return [];
    return record.notices.filter((each) => each.reason === reason);
  }

  /** Returns at once. */
  respond(about: Pick<Notice, "reason" | "instanceId" | "details">, { active, isOver }: Reading): void {
    const nodeName = this.#parts.own.name;
    for (const notice of active) {
      this.#terminate({ ...about, ...notice, nodeName, details: { ...about.details, ...notice.details } });
    }
    const known = [
      ...[...this.#responses.values()]
        .map(({ notice }) => notice)
        .filter(({ reason }) => reason === about.reason),
      ...this.recorded(about.reason, about.instanceId).map((each) =>
        fromRecorded(each, nodeName, about.instanceId),
      ),
    ];
    for (const notice of known) {
      if (!active.some(({ eventId }) => eventId === notice.eventId) && isOver(notice))
        void this.#withdraw(notice);
    }
  }

  /** The notices that have been taken up, each with the end of its work. */
  underWay(): Pick<Response, "notice" | "done">[] {
    return [...this.#responses.values()];
  }

  #terminate(notice: Notice): void {
    const { own, terminator, machine, clock, signal } = this.#parts;
    const known = this.#responses.get(notice.eventId);
    if (own.isAbsent || this.#withdrawing.has(notice.eventId)) return;
    if (known && clock.now() < known.retryAt) {
      if (known.notice.deadline !== notice.deadline) terminator.reschedule(notice);
      known.notice = notice;
      return;
    }
    const scope = childController(signal);
    const end = (retryAfterMs: number): void => {
      scope.abort();
      response.retryAt = clock.now() + retryAfterMs;
    };
    const done = terminator.handle(notice, machine.stepsFor?.(notice, scope.signal)).then(
      (outcome) => end(isWorthRepeating(outcome) ? 2 * SECOND : Infinity),
      // The terminator has logged the error.
      () => end(MINUTE),
    );
    const response: Response = { notice, scope, done, retryAt: Infinity };
    this.#responses.set(notice.eventId, response);
  }

  async #withdraw({ nodeName, eventId }: Notice): Promise<void> {
    const { own, terminator } = this.#parts;
    if (this.#withdrawing.has(eventId)) return;
    this.#withdrawing.add(eventId);
    try {
      const withdrawal = terminator.withdraw(nodeName, eventId);
      this.#responses.get(eventId)?.scope.abort();
      own.informer.observe(await withdrawal);
      this.#responses.delete(eventId);
      this.#outage.succeeded();
    } catch (error) {
      this.#outage.failed(error);
    }
    if (own.node && recordedNotice(own.node, "agent", eventId)) await sleep(2 * SECOND, this.#parts.signal);
    this.#withdrawing.delete(eventId);
  }

  /** A Node that registers again has lost its marks, though the notice stands. */
  #onNodeChange(node: Node | undefined, previous: Node | undefined): void {
    for (const [eventId, response] of this.#responses) {
      const isLost =
        previous &&
        recordedNotice(previous, "agent", eventId) &&
        !(node && recordedNotice(node, "agent", eventId));
      if (isLost && response.scope.signal.aborted) response.retryAt = 0;
    }
  }
}
