import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";

export const foldersOf = (list: string | undefined): string[] => list?.split(delimiter).filter(Boolean) ?? [];

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Every program called `name` in these folders, in their order. */
export function programsIn(folders: string[], name: string): string[] {
  return folders.map((folder) => resolve(folder, name)).filter(isExecutable);
}
