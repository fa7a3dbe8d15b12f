import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;

/** The licences and notices of the libraries that these files belong to. They must travel with the bundle. */
export function licencesOf(files) {
  const folders = new Set(files.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []));
  const entries = [...folders].sort().map((folder) => {
    const read = (name) => readFileSync(join(folder, name), "utf8").trim();
    const { name, version, license } = JSON.parse(read("package.json"));
    const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
    return [`==== ${name} ${version} (${license})`, ...texts.map(read)].join("\n\n");
  });
  return `${entries.join("\n\n")}\n`;
}
