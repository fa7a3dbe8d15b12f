import type { VNode } from "preact";
import { describeBasis, describeSaving, HOURS_A_MONTH } from "../../report/cost.ts";
import type { Report, Saving } from "../../report/model.ts";
import { count, dollars } from "../../runtime/words.ts";
import { Age } from "./clock.tsx";
import type { Filter } from "./filter.ts";
import { MachineLink } from "./links.tsx";
import { Prose } from "./names.tsx";
import { Panel, ShortList, Tally } from "./panel.tsx";

const TITLE = "Savings under way";

const STEPS: Record<Saving["step"], string> = {
  launching: "Waiting for the new machines",
  draining: "Draining",
  rollingBack: "Rolling back",
};

const describeProgress = ({ step, podsMoved }: Saving): string =>
  `${STEPS[step]}${podsMoved && step !== "rollingBack" ? `; moves ${count(podsMoved, "pod")}` : ""}.`;

const textsOf = (saving: Saving): string[] => [
  TITLE,
  saving.reason === "Consolidated" ? "consolidation" : "unneeded",
  describeSaving(saving),
  describeProgress(saving),
  `${dollars(saving.hourlySaving)}/h`,
  ...saving.remove.flatMap(({ node, group }) => [node, group]),
];

/** Consolidations and scale-downs, each with what it saves. */
export function Savings({
  report: { savings, groups },
  filter,
}: {
  report: Report;
  filter: Filter;
}): VNode | null {
  if (savings.length === 0) return null;
  const shown = savings.filter((saving) => filter.keeps(textsOf(saving)));
  const basis = describeBasis(groups.some(({ ownPrices }) => ownPrices));
  const aside = (
    <>
      <Tally all={savings.length} shown={shown.length} />
      <span class="muted end">{basis}</span>
    </>
  );
  return (
    <Panel title={TITLE} aside={aside}>
      <ShortList items={shown} first={3} class="entries">
        {(saving) => (
          <li key={saving.id} class="entry">
            <div class="heading">
              {saving.step === "rollingBack" ? (
                <b>Saves nothing</b>
              ) : (
                <>
                  <b class="saved">Saves {dollars(saving.hourlySaving)}/h</b>
                  <span class="muted">
                    {dollars(Math.round(saving.hourlySaving * HOURS_A_MONTH))} a month
                  </span>
                </>
              )}
              <Age of={saving.since} />
            </div>
            <p>
              <Prose text={`${describeSaving(saving)}. ${describeProgress(saving)}`} />
            </p>
            <ShortList items={saving.remove} first={3} class="names">
              {({ node }) => (
                <li key={node}>
                  <MachineLink id={node} />
                </li>
              )}
            </ShortList>
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
