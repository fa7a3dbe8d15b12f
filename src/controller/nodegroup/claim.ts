import { cloudOf, declaredCloudGroup, type NodeGroup } from "../../api/node-group.ts";

const olderFirst = ({ metadata: a }: NodeGroup, { metadata: b }: NodeGroup): number =>
  (a.creationTimestamp ?? "").localeCompare(b.creationTimestamp ?? "") || a.name.localeCompare(b.name);

/** The other NodeGroup that this cloud group belongs to: the one that holds it already, else the oldest. */
export function rivalFor(
  group: NodeGroup,
  cloudGroup: string,
  all: readonly NodeGroup[],
): NodeGroup | undefined {
  const others = all.filter(
    (other) => other.metadata.uid !== group.metadata.uid && cloudOf(other) === cloudOf(group),
  );
  const holders = [group, ...others].filter(({ status }) => status?.cloudGroup === cloudGroup);
  const seekers = others.filter(
    (other) => declaredCloudGroup(other) === cloudGroup && !other.metadata.deletionTimestamp,
  );
  const [first] = (holders.length > 0 ? holders : [group, ...seekers]).sort(olderFirst);
  return first === group ? undefined : first;
}
