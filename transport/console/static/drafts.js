// Whatever is typed into a form is kept in the browser until it has been sent, or discarded.
// So it outlasts a live refresh, a reload and a visit to another page.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const PREFIX = "draft ";
const KEY = `${PREFIX}${$("main").dataset.account} ${location.pathname}`;
const stored = () => ({ texts: {}, lines: {}, ...JSON.parse(localStorage.getItem(KEY)) });

// `texts` has each field's text, and `lines` the comments on lines of a diff. `operation` is the id
// under which exactly this was sent without an answer, so that sending it again does it once.
export const draft = stored();

export function save() {
  const isEmpty = !Object.values(draft.texts).some(Boolean) && !Object.keys(draft.lines).length;
  if (isEmpty) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, JSON.stringify(draft));
}

export function edited() {
  delete draft.operation;
  save();
}

const fields = (within = document) => $$("[data-command] textarea", within);
const announce = () => dispatchEvent(new Event("drafts"));

// Put the draft into the page. If its form has gone, show it, so that it can still be copied.
export function restore() {
  for (const field of fields()) {
    const text = draft.texts[field.name] ?? "";
    if (field.value !== text) field.value = text;
  }
  const names = fields().map((field) => field.name);
  const texts = Object.entries(draft.texts).filter(([name, text]) => text.trim() && !names.includes(name));
  const lines = $("[data-review]") ? [] : Object.values(draft.lines).filter((each) => each.text.trim());
  const unsent = [...texts.map(([, text]) => text), ...lines.map((each) => `${each.path}:${each.line} ${each.text}`)];
  $("#unsent").hidden = !unsent.length || Boolean(document.body.dataset.sending);
  if ($("#unsent .prose").textContent !== unsent.join("\n\n")) $("#unsent .prose").textContent = unsent.join("\n\n");
  announce();
}

// Forget what a form has sent. What has been typed since then stays.
export function sent(body) {
  for (const [name, text] of Object.entries(draft.texts)) {
    if (body.get(name) === text) delete draft.texts[name];
  }
  for (const [place, comment] of Object.entries(draft.lines)) {
    if (body.getAll("line").includes(JSON.stringify(comment))) delete draft.lines[place];
  }
  edited();
}

function reread() {
  Object.assign(draft, { operation: undefined }, stored());
  restore();
}

addEventListener("input", ({ target }) => {
  if (!fields().includes(target)) return;
  draft.texts[target.name] = target.value;
  edited();
});
addEventListener("storage", (event) => event.key === KEY && reread()); // The same page, in another tab.
addEventListener("pageshow", (event) => event.persisted && reread());

$("#unsent button").onclick = () => {
  Object.assign(draft, { texts: {}, lines: {} });
  edited();
  restore();
};
$("#leave").onsubmit = () => {
  for (const key of Object.keys(localStorage)) if (key.startsWith(PREFIX)) localStorage.removeItem(key);
};

// What was typed before this script had loaded.
for (const field of fields()) if (field.value) draft.texts[field.name] ??= field.value;
