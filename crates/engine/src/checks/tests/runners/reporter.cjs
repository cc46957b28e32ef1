// Makes Jest and Vitest write a report as well, unless the command chooses a report file itself.
"use strict";

const argv = process.argv;
const runner = /\/(jest|vitest)(\.m?js)?$/.exec(argv[1] ?? "")?.[1];

if (runner && !argv.some((word) => word.startsWith("--outputFile") || word === "--json")) {
  const file = `/run/wave/reports/${runner}.${process.pid}.json`;
  /** @type {string[]} */
  const options =
    runner === "jest"
      ? ["--json", `--outputFile=${file}`]
      : ["--reporter=default", "--reporter=json", `--outputFile.json=${file}`];
  argv.splice(argv.includes("--") ? argv.indexOf("--") : argv.length, 0, ...options);
}
