// Comments on the lines of a diff. They wait in the draft, and are sent with the review's decision.

import { $, $$, draft, edited, element } from "./drafts.js";

const placeOf = ({ path, line, removed }) => JSON.stringify([path, line, removed]);
const nameOf = ({ path, line, removed }) => `${removed ? "removed " : ""}line ${line} of ${path}`;
const boxes = new Map();

function lineOf(row) {
  const [old, now] = $$("i", row).map((number) => +number.textContent);
  return { path: row.closest(".file").dataset.path, line: now || old, removed: !now, code: $("code", row).textContent };
}

function removeButton(place) {
  const button = element("button", { type: "button", className: "plain" }, "Remove");
  button.onclick = () => {
    const next = button.closest("form") ? $("[data-review] textarea") : boxes.get(place).opener;
    delete draft.lines[place];
    edited();
    show();
    next.focus({ preventScroll: true });
  };
  return button;
}

function boxFor(place, row) {
  const field = element("textarea", { rows: 2, ariaLabel: `Remark on ${nameOf(draft.lines[place])}` });
  field.oninput = () => {
    draft.lines[place].text = field.value;
    edited();
    list();
  };
  const hint = element("span", {}, "It is sent with ", element("a", { href: "#decision" }, "your decision"), ".");
  const box = element("section", { className: "line-comment" }, field, element("p", { className: "quiet" }, hint, removeButton(place)));
  (row.nextElementSibling?.matches(".fault") ? row.nextElementSibling : row).after(box);
  return Object.assign(box, { field, opener: $(".add-comment", row) });
}

// The form lists every comment, also those on files that are not on this page.
function list() {
  const items = Object.entries(draft.lines).map(([place, comment]) => {
    const value = element("input", { type: "hidden", name: "line", value: JSON.stringify(comment) });
    const where = element("code", { title: comment.path }, `${comment.path.split("/").pop()}:${comment.line}`);
    return element("li", { hidden: !comment.text.trim() }, value, where, element("span", {}, comment.text), removeButton(place));
  });
  const listed = $("[data-review] .line-comments");
  if (!listed) return;
  listed.replaceChildren(...items);
  listed.hidden = items.every((item) => item.hidden);
}

function show() {
  const isOpen = Boolean($("[data-review]"));
  for (const [place, box] of boxes) {
    if (isOpen && box.isConnected && place in draft.lines) continue;
    box.remove();
    boxes.delete(place);
  }
  if (!isOpen) return $$(".add-comment").forEach((button) => button.remove());

  // Beside the last revision, a removed line is one of that revision's, and no longer anywhere.
  for (const row of $$("#diff :is(.added, .same), #diff:not([data-since]) .removed")) {
    const line = lineOf(row);
    const place = placeOf(line);
    if (!$(".add-comment", row)) {
      const button = element("button", { type: "button", className: "add-comment", tabIndex: -1, ariaLabel: `Add a remark on ${nameOf(line)}` });
      button.onclick = () => {
        draft.lines[place] ??= { ...line, text: "" };
        show();
        boxes.get(place).field.focus();
      };
      row.append(button);
    }
    if (!(place in draft.lines)) continue;
    if (!boxes.has(place)) boxes.set(place, boxFor(place, row));
    const { field } = boxes.get(place);
    if (field.value !== draft.lines[place].text) field.value = draft.lines[place].text;
  }
  for (const file of $$("#diff .file")) $(".add-comment", file)?.setAttribute("tabindex", "0");
  list();
}

// Tab stops once in each file, and the arrow keys go from line to line.
addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches(".add-comment")) return;
  event.preventDefault();
  const buttons = $$(".add-comment");
  buttons[buttons.indexOf(event.target) + step]?.focus();
});
addEventListener("drafts", show);
