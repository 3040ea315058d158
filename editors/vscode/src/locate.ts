import { accessSync, constants, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

/** Finds `geex`. An editor started from the Dock does not have the shell's PATH. */
export function findGeex(configured: string): string | undefined {
  const home = homedir();
  if (configured.includes("/")) {
    return [configured.replace(/^~(?=\/)/, home)].find(isProgram);
  }
  const folders = [
    ...(process.env.PATH ?? "").split(delimiter).filter(isAbsolute),
    join(home, ".local/bin"), // pipx and uv
    "/opt/homebrew/bin",
    "/usr/local/bin",
    ...[".pyenv/shims", "miniforge3/bin", "miniconda3/bin", "anaconda3/bin"].map((f) => join(home, f)),
    ...versioned(join(home, "Library/Python")),
    ...versioned("/Library/Frameworks/Python.framework/Versions"),
  ];
  return folders.map((folder) => join(folder, configured || "geex")).find(isProgram);
}

function versioned(parent: string): string[] {
  try {
    return readdirSync(parent).map((version) => join(parent, version, "bin"));
  } catch {
    return [];
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
