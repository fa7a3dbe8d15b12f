/** What nodetide has set on an Auto Scaling group and must undo when it releases the group. Written before it is set. */
export interface Held {
  /** Present while we protect its instances from scale-in. */
  protection?: {
    /** Whether new instances were protected before we came. */
    newInstances: boolean;
    /** Instances that someone else had protected; they stay so. */
    others: string[];
    since: number;
  };
  hooks?: boolean;
  /** The pool came from `spec.aws.warmPool`. */
  pool?: boolean;
  /** When this last changed. Of the status and the group's tags, the later record counts. */
  at?: number;
  /** The uid of the NodeGroup that copied this into the group's tags. A restored NodeGroup has another. */
  taggedBy?: string;
}

export const holdsAnything = (held: Held | undefined): held is Held =>
  Boolean(held?.protection || held?.hooks || held?.pool);
