/**
 * Whether taking a machine from `zone` leaves it two or more behind another, which is when AWS rebalances.
 * `zones` has an entry for each machine in service.
 */
export function wouldRebalance(zones: string[], zone: string): boolean {
  const sizeOf = (name: string) => zones.filter((each) => each === name).length;
  const left = sizeOf(zone) - 1;
  return zones.some((other) => other !== zone && sizeOf(other) - left >= 2);
}
