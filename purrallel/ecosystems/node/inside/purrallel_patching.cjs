// Changes the arguments and the modules of the current process.
const Module = require("module");

// Removes the options that match `remove`, each with a next argument that matches `removeValue`,
// and appends `add`. Arguments after `--` belong to another program, and are not changed.
exports.rewriteArguments = ({ remove, removeValue, add = [] }) => {
  const words = process.argv.splice(2);
  const forwarded = words.includes("--") ? words.splice(words.indexOf("--")) : [];
  const isValue = (word, previous = "=") =>
    remove.test(previous) && !previous.includes("=") && removeValue?.test(word);
  const kept = words.filter((word, index) => !remove.test(word) && !isValue(word, words[index - 1]));
  process.argv.push(...kept, ...add, ...forwarded);
};

// Calls `patch(exports, parentPath)` for each `require` whose argument matches `pattern`.
// If it returns a value, the caller of `require` gets that value.
exports.onLoad = (pattern, patch) => {
  const load = Module._load;
  Module._load = function (request, parent, ...options) {
    const loaded = load.call(this, request, parent, ...options);
    return (pattern.test(request) && patch(loaded, parent?.filename ?? "")) || loaded;
  };
};

// Whether a test started this process, or is running in it. A nested runner does not report.
exports.isNested = () => Boolean(process.env.PURRALLEL_NESTED || process.env.PYTEST_CURRENT_TEST);
