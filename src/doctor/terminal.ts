import type { Finding, Severity } from "../providers/checks.ts";
import { type Line, type Tone, table, toned } from "../report/terminal/lines.ts";
import { count } from "../runtime/words.ts";
import type { Diagnosis } from "./diagnosis.ts";

const TONES: Record<Severity, Tone> = { error: "red", warning: "yellow", skipped: "dim", ok: "green" };

const problemLines = ({ severity, check, subject, message, fix }: Finding): Line[] => [
  [toned(TONES[severity], severity), " ", toned("bold", subject), toned("dim", ` (${check})`)],
  ["  ", message],
  ...(fix ? [["  ", toned("cyan", "Fix: "), fix]] : []),
];

/** The worst comes last, where a terminal leaves it in view. */
export function diagnosisBlocks({ findings }: Diagnosis): Line[][] {
  const having = (wanted: Severity): Finding[] => findings.filter(({ severity }) => severity === wanted);
  const [errors, warnings, skipped] = [having("error"), having("warning"), having("skipped")];
  const totals = `${count(errors.length, "error")}, ${count(warnings.length, "warning")}`;
  return [
    table(having("ok").map(({ subject, message }) => [toned(TONES.ok, "ok"), subject, message])),
    ...[...skipped, ...warnings, ...errors].map(problemLines),
    [[toned("bold", skipped.length > 0 ? `${totals}, ${skipped.length} not checked.` : `${totals}.`)]],
  ];
}
