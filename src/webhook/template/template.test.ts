import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { templateData } from "../notification.ts";
import { FUNCTIONS } from "./functions/table.ts";
import { compileTemplate } from "./template.ts";

const sample = {
  Kind: "SPOT_ITN",
  NodeName: "ip-10-0-0-1.ec2.internal",
  StartTime: new Date("2021-03-02T18:02:05.120Z"),
  NodeLabels: { zone: "b", app: "web" },
  Pods: ["p1", "p2", "p3"],
};
const compile = (source) => compileTemplate(source, templateData({}));
const render = (source, data = {}) => compile(source)(templateData({ ...sample, ...data }));

const likeGo = [
  ["{{ .Pods }} {{ .NodeLabels }} {{ .InProgress }}", "[p1 p2 p3] map[app:web zone:b] false"],
  ["{{ .StartTime }}|{{ .EndTime }}", "2021-03-02 18:02:05.12 +0000 UTC|0001-01-01 00:00:00 +0000 UTC"],
  ["a \n{{- /* }} */ -}}\n b {{- 3 -}} c {{-3}}", "ab3c -3"],
  [
    "{{ range $k, $v := .NodeLabels }}{{ $k }}={{ $v }}@{{ $.Kind }} {{ end }}",
    "app=web@SPOT_ITN zone=b@SPOT_ITN ",
  ],
  ["{{ range $i, $p := .Pods }}{{ if eq $i 0 }}{{ continue }}{{ end }}{{ . }}{{ break }}{{ end }}", "p2"],
  ["{{ range list }}x{{ else }}none{{ end }}{{ range 3 }}{{ . }}{{ end }}", "none012"],
  ['{{ if eq .Kind "a" "b" }}1{{ else if ne .Kind "c" }}2{{ else }}3{{ end }}', "2"],
  ["{{ with .State }}1{{ else with .Kind }}{{ . }}{{ end }}", "SPOT_ITN"],
  ["{{ $n := 0 }}{{ range .Pods }}{{ $n = add1 $n }}{{ $n := 9 }}{{ end }}{{ $n }}", "3"],
  [
    '{{ define "t" }}<{{ . }}{{ $ }}>{{ end }}{{ template "t" 1 }}{{ block "b" .Kind }}{{ lower . }}{{ end }}',
    "<11>spot_itn",
  ],
  [
    '[{{ index .NodeLabels "no" }}] {{ .NodeLabels.app }} {{ index .Pods 1 }} {{ (dict "a" 1).a }}',
    "[] web p2 1",
  ],
  [
    '{{ and .State (index .Pods 9) }}|{{ or 0 "" "x" (index .Pods 9) }}|{{ not .Pods }}|{{ 0 | and 1 }}',
    "|x|false|0",
  ],
  ['{{ len "é" }} {{ slice .Pods 1 }} {{ lt 1 2 }} {{ ge "a" "b" }}', "2 [p2 p3] true false"],
  [
    "{{ 0x1F }} {{ 1_000 }} {{ 017 }} {{ 1.50 }} {{ 1e21 }} {{ 1e6 }} {{ 'a' }} {{ `\\n` }} {{ \"\\u00e9\\x41\" }}",
    "31 1000 15 1.5 1e+21 1e+06 97 \\n éA",
  ],
  ['{{ print 1 2 "a" 3 nil }}|{{ println 1 "a" }}', "1 2a3 <nil>|1 a\n"],
  [
    '{{ printf "%5d|%-4s|%05.1f|%x|%q|%t|%+d|%.2s|%e|%%" 42 "a" -2.26 255 "a\\n" true 1 "abc" 1500.0 }}',
    '   42|a   |-02.3|ff|"a\\n"|true|+1|ab|1.500000e+03|%',
  ],
  [
    '{{ printf "%d %s" "a" }}|{{ printf "x" 1 }}|{{ printf "%[2]v %[1]q" .Pods 1 }}',
    '%!d(string=a) %!s(MISSING)|x%!(EXTRA int=1)|1 ["p1" "p2" "p3"]',
  ],
  [
    '{{ html "<a&\'>" }} {{ js "a\'<\\n" }} {{ urlquery "a b/é" }}',
    "&lt;a&amp;&#39;&gt; a\\'\\u003C\\u000A a+b%2F%C3%A9",
  ],
  [
    '{{ .StartTime.Format "Mon Jan _2 3:04:05.000PM 06 002 Z07:00 -07:00 Monday January" }}',
    "Tue Mar  2 6:02:05.120PM 21 061 Z +00:00 Tuesday March",
  ],
  [
    "{{ .StartTime.UTC.Unix }} {{ .EndTime.IsZero }} {{ .StartTime.Month }} {{ .StartTime.Year }}",
    "1614708125 true March 2021",
  ],
  ['{{ dateInZone "15:04 MST -0700" .StartTime "America/New_York" }}', "13:02 EST -0500"],
  [
    '{{ (.StartTime | dateModify "1h30m").Sub .StartTime }} {{ unixEpoch .StartTime }} {{ duration "95" }}',
    "1h30m0s 1614708125 1m35s",
  ],
  [
    '{{ .State | default "none" | upper }} {{ coalesce "" 0 "c" }} {{ ternary 1 2 (empty .Pods) }}',
    "NONE c 2",
  ],
  [
    '{{ .NodeName | trimPrefix "ip-" | trimSuffix ".ec2.internal" | replace "-" "." }} {{ trimAll "-$" "-$a-b$" }}',
    "10.0.0.1 a-b",
  ],
  [
    '{{ title "a b-c" }} {{ trunc -2 "abc" }} {{ abbrev 5 "abcdefg" }} {{ substr 1 3 "abcd" }}{{ nindent 1 "a\\nb" }}',
    "A B-C bc ab... bc\n a\n b",
  ],
  [
    '{{ snakecase "HTTPServer" }} {{ kebabcase "FirstName" }} {{ camelcase "http_server.io" }} {{ base "a/b" }}',
    "http_server first-name HttpServer.io b",
  ],
  [
    '{{ join ", " .Pods }} {{ (split "." .NodeName)._1 }} {{ splitList "." .NodeName | last }} {{ quote 1 "a" }}',
    'p1, p2, p3 ec2 internal "1" "a"',
  ],
  [
    '{{ regexReplaceAll "(?i)A(x*)b" "-ab-axxb-" "<$1>" }} {{ regexFind "[[:digit:]]+" .NodeName }} {{ regexMatch "^x" "a" }}',
    "-<>-<xx>- 10 false",
  ],
  [
    '{{ without (uniq (concat .Pods .Pods)) "p2" | reverse }} {{ has "p1" .Pods }} {{ keys (dict "zone" 1 "app" 2) | sortAlpha }}',
    "[p3 p1] true [app zone]",
  ],
  [
    '{{ div 7 2 }} {{ mod 7 2 }} {{ mul "3" 2 }} {{ sub 1 2 }} {{ max 1 5 2 }} {{ min 4 2 }} {{ round 1.256 2 }}',
    "3 1 6 -1 5 2 1.26",
  ],
  [
    'x{{ dict "b" .Pods "a" "<" "t" .StartTime | toJson }} {{ b64enc "hi" }}',
    'x{"a":"\\u003c","b":["p1","p2","p3"],"t":"2021-03-02T18:02:05.12Z"} aGk=',
  ],
];

test.each(likeGo)("renders as Go does: %s", (source, expected) => {
  expect(render(source)).toBe(expected);
});

test("also slices strings and lists the labels' keys, which sprig refuses", () => {
  expect(render('{{ slice "abcd" 1 3 }} {{ keys .NodeLabels }}')).toBe("bc [app zone]");
});

test.each([
  [
    "a\n  {{ if .Pods }}{{ .NodeNam }}{{ end }}",
    "line 2, column 20: unknown field NodeNam; did you mean NodeName?",
  ],
  [
    "{{ if .Pods }}{{ lowr .Kind }}{{ end }}",
    "line 1, column 18: unknown function lowr; did you mean lower?",
  ],
  ["{{ range .Pods }}{{ .Kind }}{{ end }}", "write $.Kind"],
  ["{{ if .Pods }}{{ $t := .StartTime }}{{ $t.UTC.Fromat }}{{ end }}", "no field or method Fromat"],
  ['{{ define "t" }}{{ .Nope }}{{ end }}{{ if .Pods }}{{ template "t" $ }}{{ end }}', "unknown field Nope"],
  ['{{ define "unused" }}{{ nope }}{{ end }}', "unknown function nope"],
  ['{{ template "t" }}', "no template is defined as t"],
  ["{{ if .Pods }}{{ $a := 1 }}{{ end }}{{ $a }}", "$a is not defined"],
  ['{{ .Kind | replace "a" }}', "replace takes 3 argument(s), and is given 2"],
  ["{{ .Kind .State }}", "not a function"],
  ["{{ constructor }}", "unknown function"],
  ["{{ .__proto__ }}", "unknown field"],
  ["{{ if .Kind }}", "lacks its {{end}}"],
  ["{{ end }}", "belongs to no block"],
  ["{{ break }}", "outside any {{range}}"],
  ["{{ .Kind ", "never closed"],
  ['{{ "a }}', "never closed"],
  ["{{ 'ab' }}", "double quotes"],
  ["{{ }}", "expected a value"],
  ["x".repeat(65 * 1024), "larger than 64 KiB"],
  ["{{if 1}}".repeat(5000), "nested more than 64 deep"],
  [`{{ ${"(".repeat(60_000)} }}`, "nested more than 64 deep"],
])("refuses a wrong template before rendering it (%#)", (source, message) => {
  expect(() => compile(source)).toThrow(message);
});

test.each([
  ['{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}', "nested more than 64 deep"],
  ['{{ $d := dict }}{{ set $d "d" $d }}', "nested more than 64 deep"],
  ["{{ range 1000000000000 }}{{ end }}", "steps"],
  ["{{ until 1000000000 }}", "1 MiB"],
  ['{{ repeat 1000000000 "x" }}', "1 MiB"],
  ['{{ printf "%999999999d" 1 }}', "1 MiB"],
  ['{{ $s := "x" }}{{ range 99 }}{{ $s = cat $s $s }}{{ end }}', "1 MiB"],
  ["{{ $l := list }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}", "1 MiB"],
  ['{{ range 999 }}{{ repeat 9999 "x" }}{{ end }}', "1 MiB"],
  ['{{ regexMatch "(a+)+b" (repeat 99 "a") }}', "timed out"],
])("stops a runaway: %s", (source, message) => {
  expect(() => render(source)).toThrow(message);
});

test("the manual lists every function and field", () => {
  const manual = readFileSync("docs/reference/webhooks.md", "utf8");
  const names = [...FUNCTIONS.keys(), ...templateData({}).fields.keys()];
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

describe("JSON bodies", () => {
  const awkward = fc.string({
    unit: fc.constantFrom(...'"\\\n\t\x07\x1bnu/{}:, é😀\u2028\u{e0001}', '","x":"'),
  });

  test.each([
    '{"text":"{{ .Description }}"}',
    '{"text":"{{ printf "%s" .Description }}"}',
    '{"text":{{ .Description | toJson }}}',
    '{"text":{{ .Description | quote }}}',
    '{"text":{{ printf "%q" .Description }}}',
    '{"text":{{ printf "\\"%s\\"" .Description }}}',
    '{{ printf `{"text":"%s"}` .Description }}',
    '{{ dict "text" .Description | toJson }}',
    '{{ define "t" }}{{ .Description }}{{ end }}{"text":"{{ template "t" . }}"}',
    '{{ $j := toJson .Description }}{"text":{{ $j }}}',
  ])("carry any value unchanged: %s", (source) => {
    const property = fc.property(awkward, (Description) => {
      expect(JSON.parse(render(source, { Description }))).toEqual({ text: Description });
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test.each([
    ['{{ join "\\\\n" .Pods }}', "p1\np2\np3"],
    ['{{ .Description | replace "\\"" "\\\\\\"" }}', 'a "b"\n'],
    ['{{ .Description | toJson | trimAll "\\"" }}', 'a "b"\n'],
    ["{{ .Description | js }}", 'a "b"\n'],
    ["{{ toJson .Pods }}", '["p1","p2","p3"]'],
    ['\\"{{ .Kind }}\\"\nnext', '"SPOT_ITN"\nnext'],
  ])("keep the escapes that the template wrote: %s", (inner, text) => {
    expect(JSON.parse(render(`{"text":"${inner}"}`, { Description: 'a "b"\n' }))).toEqual({ text });
  });

  test.each(['[NTH] said "{{ .Description }}"', '<a b="{{ .Description }}"/>'])(
    "%s is left alone",
    (source) => {
      const Description = 'a "b"\n\\';
      expect(render(source, { Description })).toBe(source.replace("{{ .Description }}", Description));
    },
  );
});

describe("fuzzing", () => {
  const ownError =
    /^line \d+, column \d+: (?!.*(is not a function$|is not iterable|undefined|call stack|Invalid (array|string)))/;
  const survives = (source) => {
    try {
      render(source);
    } catch (error) {
      expect(error.message).toMatch(ownError);
    }
  };

  test("any run of tokens renders, or is refused with a position", () => {
    const words =
      '{{ }} {{- -}} if else end range with define template block break "t" $ $x := = , | ( ) . .Pods .Kind 1 len /* */ " ` \\';
    const token = fc.oneof({ arbitrary: fc.constantFrom(...words.split(" ")), weight: 9 }, fc.string());
    const action = fc.array(token, { maxLength: 4 }).map((tokens) => `{{ ${tokens.join(" ")} }}`);
    fc.assert(
      fc.property(fc.array(action, { maxLength: 4 }), (actions) => survives(actions.join("x"))),
      { seed: 2, numRuns: 3000 },
    );
  });

  test("any function given any arguments renders, or is refused with a position", () => {
    const argument = fc.constantFrom(
      ...'nil true -1 0 3 9223372036854775807 1.5 "" "(" "%*.9[3]v%c" . .Pods .NodeLabels .StartTime'.split(
        " ",
      ),
    );
    const call = fc.tuple(fc.constantFrom(...FUNCTIONS.keys()), fc.array(argument, { maxLength: 3 }));
    fc.assert(
      fc.property(call, ([name, args]) => survives(`{{ ${name} ${args.join(" ")} }}`)),
      { seed: 3, numRuns: 5000 },
    );
  });
});
