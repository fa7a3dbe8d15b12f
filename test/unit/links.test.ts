import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const pages = [
  ...readdirSync(ROOT),
  ...["docs", "charts", "examples"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)),
  ),
].filter((name) => name.endsWith(".md"));

const proseOf = (file) => readFileSync(file, "utf8").replace(/^ *```.*?^ *```/gms, "");

/** As GitHub makes them. */
const anchorsOf = (file) =>
  [...proseOf(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page) =>
  [
    ...proseOf(join(ROOT, page))
      .replace(/`[^`\n]*`/g, "")
      .matchAll(/\]\(([^)\s]+)/g),
  ]
    .map(([, link]) => link)
    .filter((link) => !/^[a-z]+:/.test(link));

function resolves(page, link) {
  const [path, anchor] = link.split("#");
  const target = path ? join(ROOT, dirname(page), path) : join(ROOT, page);
  return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
}

test("a missing file and a missing heading are both found out", () => {
  const links = ["explanation/draining.md", "#layout", "none.md", "architecture.md#none"];
  expect(links.map((link) => resolves("docs/architecture.md", link))).toEqual([true, true, false, false]);
  expect(linksOf("docs/architecture.md")).toContain("explanation/draining.md");
});

test.each(pages)("every relative link in %s resolves", (page) => {
  expect(linksOf(page).filter((link) => !resolves(page, link))).toEqual([]);
});
