// Reports the repository files that Node or a runner was told to load, so that they are protected.
const { appendFileSync } = require("fs");
const { relative, resolve } = require("path");

const { env } = process;
const LOADING_OPTION =
  /^(-r|--(require|import|(experimental-)?(loader|config-file)|env-file(-if-exists)?|test-(global-setup|reporter)))(?:=(?<value>.*))?$/;

// `paths` may be nested arrays. Values that are not paths inside the checkout are ignored.
function recordLoadedFiles(...paths) {
  const loaded = paths
    .flat(Infinity)
    .filter((path) => typeof path === "string" && path)
    .map((path) => relative(env.PURRALLEL_CHECKOUT, resolve(path.replace(/^file:\/\//, ""))))
    .filter((path) => !/^\.\.\/|(^|\/)node_modules\//.test(path));
  if (loaded.length) {
    appendFileSync(`${env.PURRALLEL_REPORTS}/node.loaded`, JSON.stringify({ loaded }) + "\n");
  }
}

// Covers the command line, and NODE_OPTIONS wherever it was set.
function recordNodeOptions() {
  const variable = (env.NODE_OPTIONS ?? "").match(/(?:"[^"]*"|\S)+/g) ?? [];
  const words = [...variable.map((word) => word.replace(/"/g, "")), ...process.execArgv];
  const values = words.map((word, index) => {
    const match = LOADING_OPTION.exec(word);
    return match && (match.groups.value ?? words[index + 1]);
  });
  // A bare name such as `tsx` is a package.
  recordLoadedFiles(values.filter((value) => value?.includes(".")));
}

module.exports = { recordLoadedFiles, recordNodeOptions };
