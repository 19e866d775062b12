// Applies the selection in the process that `node --test` starts for one file.
// Node's own name patterns cannot do it: another would add to the command's, and not narrow them.
const { createHook } = require("async_hooks");
const selection = require("./purrallel_selection.cjs");

const titles = (test) => (test.parent ? [...titles(test.parent), test.name] : []);
const kind = (test) => test?.constructor.name;
const isInATest = (test) => test.parent && (kind(test) === "Test" || isInATest(test.parent));

function skipOthers(prototype, file) {
  const { run } = prototype;
  prototype.run = function (...options) {
    // A test's subtests all run, since its own outcome depends on them.
    const mayGo = kind(this) === "Test" && this.parent && !isInATest(this.parent);
    if (mayGo && !selection.wants(file, titles(this))) {
      Object.assign(this, { fn() {}, skipped: true });
    }
    return run.apply(this, options);
  };
}

module.exports = (file) => {
  if (!selection) return;
  require("./purrallel_events.cjs").say({ selected: true });
  if (!selection.wants(file)) process.exit(0);

  // Node does not export its class of tests, but each is an asynchronous resource.
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type !== "Test") return;
      hook.disable();
      skipOthers(Object.getPrototypeOf(resource), file);
    },
  }).enable();
};
