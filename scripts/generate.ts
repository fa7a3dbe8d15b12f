import { writeFile } from "node:fs/promises";
import { generatedFiles } from "./generated.ts";

for (const [path, content] of Object.entries(await generatedFiles())) await writeFile(path, content);
