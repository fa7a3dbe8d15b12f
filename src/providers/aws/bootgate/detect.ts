export const GATE_UNIT = "nodetide-boot-gate";
export const PRE_PULL_UNIT = "nodetide-pre-pull";

export interface UserDataTraits {
  /** "bottlerocket" is that system's own gate, which works on the first boot only. */
  gate: "nodetide" | "bottlerocket" | "none";
  prePull: boolean;
  bottlerocket: boolean;
}

// Patterns and not a TOML parser: this is asked of every launch template, whatever it contains.
const SETTINGS = /^[ \t]*(?:\[[ \t]*)?["']?settings["']?[ \t]*[.\]=]/m;
const SHOULD_WAIT = /(?:^|\n)[^#\n]*\bshould-wait["']?[ \t]*=[ \t]*true\b/;
// A script may well write TOML of its own.
const CLOUD_INIT = /^\s*(?:#!|#cloud-|(?:content-type|mime-version):)/i;

/** What decoded user data says about how its machines boot. */
export function inspectUserData(text: string): UserDataTraits {
  const unmarked = text.replace(/^\uFEFF/, "");
  if (!CLOUD_INIT.test(unmarked) && SETTINGS.test(unmarked)) {
    return { gate: SHOULD_WAIT.test(unmarked) ? "bottlerocket" : "none", prePull: false, bottlerocket: true };
  }
  const gated = text.includes(GATE_UNIT);
  return {
    gate: gated ? "nodetide" : "none",
    prePull: gated && text.includes(PRE_PULL_UNIT),
    bottlerocket: false,
  };
}
