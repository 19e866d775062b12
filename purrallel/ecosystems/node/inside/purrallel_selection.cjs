// Which tests are selected, for each of the JavaScript runners. It is null if all of them are.
const { relative } = require("path");

const selection = require("../selection.json");
const LONGEST_PATTERN = 60000;

const scopes = new Set(selection?.scopes);
const parents = new Set(selection?.parents);
const fileOf = (path) => relative(process.env.PURRALLEL_CHECKOUT, path);

// Whether this file, suite or test is selected, or holds a test that is.
function wants(path, titles = []) {
  const name = Buffer.from([fileOf(path), ...titles].join("::")).toString();
  const boundaries = [...name.matchAll(/::|\[|\/| #|$/g)];
  return parents.has(name) || boundaries.some(({ index }) => scopes.has(name.slice(0, index)));
}

// The source of a pattern for tests' full names, which also requires the command's `own`.
// Where a whole file is selected, or very many tests are, it is `own` alone.
function pattern(own) {
  const ours = [...scopes].filter((scope) => !/^[^:]*\.(py|rs|go)(::|$)/.test(scope));
  const names = ours.map((scope) =>
    scope
      .split("::")
      .slice(1)
      .map((title) => title.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
      .join("(?:::| | > )"),
  );
  const any = names.join("|");
  if (names.includes("") || any.length > LONGEST_PATTERN) return own;
  return `^(?=[^]*?(?:${own ?? ""}))(?:[^]* )?(?:${any})(?:$|[ [/:])`;
}

module.exports = selection && { wants, pattern };
