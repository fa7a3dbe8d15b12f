import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { parse } from "smol-toml";
import { describe, expect, test } from "vitest";
import { UsageError } from "../../../runtime/errors.ts";
import { inspectUserData } from "./detect.ts";
import { decodeUserData, encodeUserData } from "./encoding.ts";
import { losesImagesOnStop } from "./local-disks.ts";
import { qualifyImage } from "./pre-pull.ts";
import { addBootGate, caveatOf, SYSTEMS } from "./user-data.ts";

const SCRIPT = "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n";
const NODE_CONFIG = "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";
const PARTS = `--//\nContent-Type: application/node.eks.aws\n\n${NODE_CONFIG}\n--//\nContent-Type: text/x-shellscript\n\n${SCRIPT}\n`;
const MIME = `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n${PARTS}--//--\n`;
const TOML = '# ours\n[settings.kubernetes]\ncluster-name = "prod" # the name\n';

const gate = (input, os = "al2023", images = []) =>
  addBootGate(decodeUserData(Buffer.from(input)), os, images);
const base64 = (input) => Buffer.from(input).toString("base64");

describe("Amazon Linux", () => {
  test.each([
    ["a script", SCRIPT, `text/x-shellscript; charset="utf-8"\n\n${SCRIPT}\n--`],
    ["a script with no last line break", "#!/bin/sh\nx", "\n\n#!/bin/sh\nx\n--"],
    ["cloud-config", "#cloud-config\nruncmd: [x]\n", 'text/cloud-config; charset="utf-8"\n\n#cloud-config\n'],
    ["a NodeConfig", NODE_CONFIG, `application/node.eks.aws\n\n${NODE_CONFIG}\n--`],
    ["a NodeConfig in JSON", '{"apiVersion":"node.eks.aws/v1alpha1"}', 'application/node.eks.aws\n\n{"api'],
    ["a script that writes a NodeConfig", `#!/bin/sh\ncat <<E\n${NODE_CONFIG}E\n`, "text/x-shellscript"],
    ["MIME", MIME, `${PARTS}--//--\n`],
    ["MIME after empty lines", `\n\n${MIME}`, `${PARTS}--//--\n`],
    ["MIME that ends on an open delimiter", MIME.replace("--//--\n", "--//"), `${PARTS}--//`],
    ["MIME with a folded header", MIME.replace('; boundary="//"', ";\n\tBOUNDARY=//"), PARTS],
    ["MIME with no version", MIME.replace("MIME-Version: 1.0\n", ""), PARTS],
    ["MIME of one part", `Content-Type: text/x-shellscript\n\n${SCRIPT}`, `text/x-shellscript\n\n${SCRIPT}`],
    ["a script that holds our boundary", "#!/bin/sh\n--==NODETIDE==--\n", 'boundary="==NODETIDE1=="'],
    ["a script that is not ASCII", "#!/bin/sh\n# é→", `base64\n\n${base64("#!/bin/sh\n# é→")}\n`],
  ])("keeps %s, and adds the gate once", (_, input, kept) => {
    const output = gate(input);
    expect(output).toContain(kept);
    expect(output).toMatch(/^MIME-Version: 1.0\n/);
    expect(inspectUserData(output)).toEqual({ gate: "nodetide", prePull: false, bottlerocket: false });
    expect(gate(output)).toBe(output);
  });

  test("keeps an earlier gate's images unless others are named", () => {
    const pulling = gate(MIME, "al2023", ["a", "b:1"]);
    expect(inspectUserData(pulling).prePull).toBe(true);
    expect(gate(pulling)).toBe(pulling);
    expect(gate(pulling.replaceAll("\n", "\r\n"))).toBe(pulling);
    expect(gate(pulling, "al2023", ["b:2"])).toBe(gate(MIME, "al2023", ["b:2"]));
  });

  test("keeps a part of the user's that only mentions the gate", () => {
    const script = '#!/bin/sh\n\n# Content-Disposition: attachment; filename="nodetide-boot-gate"\n';
    expect(gate(gate(script))).toContain(script);
  });

  const storage = (lines) => `${NODE_CONFIG}spec:\n  instance:\n    localStorage:\n      ${lines}\n`;
  test.each([
    [storage("strategy: RAID0"), true],
    [storage('strategy: "RAID10"'), true],
    [storage("strategy: RAID0\n      disabledMounts: [PodLogs]"), true],
    [
      '{"apiVersion":"node.eks.aws/v1alpha1","spec":{"instance":{"localStorage":{"strategy":"RAID0"}}}}',
      true,
    ],
    ["#!/bin/sh\n/bin/setup-local-disks --dir /mnt/x \\\n  raid0\n", true],
    ["#!/bin/sh\n# é\n/etc/eks/bootstrap.sh prod --local-disks raid0\n", true],
    ["#!/bin/sh\nexport LOCAL_DISKS=raid10\n", true],
    [storage("strategy: Mount"), false],
    [storage("strategy: RAID0\n      disabledMounts:\n        - Containerd"), false],
    ["#!/bin/sh\nsetup-local-disks --no-bind-containerd raid0\n", false],
    ["#!/bin/sh\n# setup-local-disks raid0\n", false],
  ])("tells whether a stop wipes what was pre-pulled for %j", (input, wiped) => {
    expect(losesImagesOnStop(gate(input, "al2023", ["nginx"]))).toBe(wiped);
    expect(losesImagesOnStop(gate(input))).toBe(false);
  });

  test("warns of a script that would wait for the kubelet", () => {
    expect(caveatOf("#!/bin/sh\n/usr/bin/nodeadm init -c file:///c\n", "al2023")).toContain("nodeadm init");
    expect(caveatOf("#!/bin/sh\n# no nodeadm init here\n", "al2023")).toBeUndefined();
  });
});

describe("Bottlerocket", () => {
  const table = "[settings.autoscaling]\nshould-wait = true\n";
  test.each([
    ["", table],
    [TOML, `${TOML}\n${table}`],
    ["settings.motd = 'hi'", `settings.motd = 'hi'\n\n${table}`],
    [`[settings.autoscaling]\n${TOML}`, `${table}${TOML}`],
    [
      "# should-wait = false\n[settings]\nautoscaling.should-wait = false # why\n",
      "# should-wait = false\n[settings]\nautoscaling.should-wait = true # why\n",
    ],
    [`[settings]\nmotd = """\n${table}"""\n`, `[settings]\nmotd = """\n${table}"""\n\n${table}`],
    ["settings = { motd = 'hi' }", "settings = { autoscaling = { should-wait = true }, motd = 'hi' }"],
  ])("sets should-wait and nothing else in %j", (input, output) => {
    expect(gate(input, "bottlerocket")).toBe(output);
    expect(gate(output, "bottlerocket")).toBe(output);
    expect(inspectUserData(output).gate).toBe("bottlerocket");
  });
});

describe("encodings", () => {
  const windows = `\uFEFF${MIME.replaceAll("\n", "\r\n")}`;
  test.each([
    ["CRLF and a BOM", windows],
    ["UTF-16", Buffer.from(windows, "utf16le")],
    ["base64 in lines", `${base64(MIME).replace(/.{76}/g, "$&\r\n")}\n`],
    ["gzip", gzipSync(MIME)],
    ["base64 of gzip of CRLF", base64(gzipSync(windows))],
  ])("reads %s", (_, input) => {
    expect(decodeUserData(Buffer.from(input))).toBe(MIME);
  });

  test("leaves a carriage return in a Unix file", () => {
    expect(decodeUserData(Buffer.from("#!/bin/sh\necho '\r\n'"))).toContain("\r\n");
  });

  test("counts bytes before base64 and after gzip against 16 KB", () => {
    const full = "é".repeat(8192);
    expect(encodeUserData(full, { base64: true }).toString()).toBe(`${base64(full)}\n`);
    expect(() => encodeUserData(`${full}x`, {})).toThrow("Shorten it by 1 bytes, or add --gzip");
    expect(gunzipSync(encodeUserData(`${full}x`, { gzip: true })).toString()).toBe(`${full}x`);
  });
});

test.each([
  ["nginx", "docker.io/library/nginx:latest"],
  ["team/app:v1", "docker.io/team/app:v1"],
  ["localhost:5000/app", "localhost:5000/app:latest"],
  [`ghcr.io/a/b@sha256:${"0".repeat(64)}`, `ghcr.io/a/b@sha256:${"0".repeat(64)}`],
])("names the image %s in full", (image, full) => {
  expect(qualifyImage(image)).toBe(full);
});

test.each(["a b", "$(x)", "-a", "a;b", "a\nb", "a\n", "x.io$y/a", "https://x.io/a", "Upper"])(
  "refuses the image %j",
  (image) => {
    expect(() => qualifyImage(image)).toThrow("--pre-pull");
  },
);

test.each([
  ["al2023", "yum install -y jq\n", "no known kind"],
  ["al2023", "None\n", "no known kind"],
  ["al2023", TOML, "--os bottlerocket"],
  ["al2023", `${NODE_CONFIG}spec:\n\tcluster: {}\n`, "Line 5: the NodeConfig is not valid YAML"],
  ["al2023", `cat >config <<EOF\n${NODE_CONFIG}EOF\n`, "not valid YAML"],
  ["al2023", `${NODE_CONFIG}spec: ${"[".repeat(20_000)}`, "nested more than 64"],
  ["al2", NODE_CONFIG, "--os al2023"],
  ["al2", MIME.replace('; boundary="//"', ""), "names no boundary"],
  ["al2", MIME.replace('"//"', "other"), 'the line "--other"'],
  ["al2", MIME.replace('"\n\n', '"\n'), "an empty line"],
  ["al2", Buffer.from("#!/bin/sh\n# é", "latin1"), "Save it as UTF-8"],
  ["al2", gzipSync(MIME).subarray(0, 40), "cut short"],
  ["al2", base64(MIME).slice(0, 101), "cut short"],
  ["al2", "#".repeat(256 * 1024 + 1), "larger than 256 KiB"],
  ["al2", gzipSync(Buffer.alloc(20_000_000)), "larger than 256 KiB"],
  ["al2", [1, 2, 3, 4, 5].reduce(base64, SCRIPT), "more than 4 layers"],
  ["bottlerocket", "#!/bin/sh\n", "holds no settings"],
  ["bottlerocket", "[setings.kubernetes]\n", "holds no settings"],
  ["bottlerocket", `${TOML}token = s3cret\n`, /^Line 4, column \d+: (?!.*s3cret)/s],
  ["bottlerocket", `settings.a = ${"[".repeat(100_000)}`, "nested"],
  ["bottlerocket", `[settings.${"a.".repeat(5000)}b]\nx = 1`, "nested more than 64"],
  [
    "al2023",
    `apiVersion: node.eks.aws/v1alpha1\nspec: ${"[".repeat(65)}${"]".repeat(65)}`,
    "nested more than 64",
  ],
  ["bottlerocket", 'settings.autoscaling.should-wait = "yes"', "no safe place"],
])("refuses wrong user data, and says why (%#)", (os, input, message) => {
  expect(() => gate(input, os)).toThrow(UsageError);
  expect(() => gate(input, os)).toThrow(message);
});

describe("fuzzing", () => {
  const outputOf = (input, os) => {
    try {
      return gate(input, os);
    } catch (error) {
      expect(error).toBeInstanceOf(UsageError);
    }
  };
  const stray = fc.oneof(
    fc.string({ unit: "grapheme", maxLength: 6 }),
    fc.constantFrom(
      ..."--//|--//--|--==NODETIDE==|| |\r|[settings]|[settings.autoscaling]|a = '''".split("|"),
    ),
  );
  /** The sample with lines dropped, and others put in. */
  const damaged = (sample) =>
    fc
      .array(fc.tuple(fc.nat(20), fc.nat(1), fc.array(stray, { maxLength: 2 })), { maxLength: 4 })
      .map((edits) =>
        edits
          .reduce((lines, [at, drop, added]) => lines.toSpliced(at, drop, ...added), sample.split("\n"))
          .join("\n"),
      );

  test("damaged MIME is refused, or keeps every line in order and is stable", () => {
    const property = fc.property(damaged(MIME), (input) => {
      const output = outputOf(input, "al2023");
      fc.pre(output !== undefined);
      let at = 0;
      for (const line of input.split("\n").map((one) => one.trim())) {
        at = output.indexOf(line, at);
        expect(at).not.toBe(-1);
      }
      expect(gate(output)).toBe(output);
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  test("damaged TOML is refused, or gains the one setting and is stable", () => {
    const property = fc.property(damaged(TOML), (input) => {
      const output = outputOf(input, "bottlerocket");
      fc.pre(output !== undefined);
      expect(parse(output)).toMatchObject(parse(decodeUserData(Buffer.from(input))));
      expect(parse(output).settings.autoscaling["should-wait"]).toBe(true);
      expect(gate(output, "bottlerocket")).toBe(output);
    });
    fc.assert(property, { seed: 2, numRuns: 1000 });
  });

  // A pattern that rescans the rest at each such character would need minutes, and time out.
  test.each(["\r", "\u2028", "\n", " "])("a long run of %j is read in one pass", (character) => {
    const run = character.repeat(1_000_000);
    expect(caveatOf(`#!${run}`, "al2")).toBeUndefined();
    expect(inspectUserData(`[settings]${run}`).gate).toBe("none");
  });

  test("any bytes are refused in our own words, or gated", () => {
    const start = fc.constantFrom("", "#!", "\x1f\x8b\b", "\xff\xfe", "H4sI", "Content-Type:");
    const property = fc.property(start, fc.uint8Array(), fc.constantFrom(...SYSTEMS), (first, rest, os) => {
      const output = outputOf(Buffer.concat([Buffer.from(first, "latin1"), rest]), os);
      if (output) expect(inspectUserData(output).gate).not.toBe("none");
    });
    fc.assert(property, { seed: 3, numRuns: 3000 });
  });
});
