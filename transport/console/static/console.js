// Keeps a page up to date. Every page also works without this, by its links and forms.
// Markup only ever comes from the server's own pages, and output is only ever added as text.

import { $, $$, draft, edited, element, restore, save, sent } from "./drafts.js";
import "./line_comments.js";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parse = async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html");
const main = $("main");

// A browser has only six connections for all of a site's tabs, so hidden ones use none.
async function whenVisible() {
  while (document.hidden) {
    await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  }
}

// Repeat `step` until it returns true. While the board is unreachable, say so and keep trying.
async function keep(step, every) {
  for (let done = false; !done; await pause(every)) {
    await whenVisible();
    try {
      done = await step();
      $("#offline").hidden = true;
    } catch {
      $("#offline").hidden = false;
      await pause(2000);
    }
  }
}

async function get(url, headers = {}) {
  const answer = await fetch(url, { headers });
  if (answer.status === 401) location.reload(); // The session has ended: show the sign-in page.
  if (!answer.ok) throw new Error(answer.statusText);
  return answer;
}

// Times

function span(seconds) {
  const [h, m, s] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return h ? `${h}h${m}m` : m ? `${m}m${s}s` : `${s}s`;
}

const DAY = { day: "numeric", month: "short" };
const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TIMES = {
  since: (_, age) => span(age),
  clock: (at) => at.toLocaleString([], at.toDateString() === new Date().toDateString() ? TIME : { ...DAY, ...TIME }),
  ago(at, age) {
    if (age < 60) return "just now";
    if (age < 3600) return `${Math.floor(age / 60)}m ago`;
    return age < 86400 ? `${Math.floor(age / 3600)}h ago` : at.toLocaleDateString([], DAY);
  },
};

function showTimes() {
  for (const time of $$("time[data-show]")) {
    const at = new Date(time.dateTime);
    const words = TIMES[time.dataset.show](at, Math.max(0, (Date.now() - at) / 1000));
    if (time.textContent !== words) time.textContent = words;
    time.title ||= at.toString();
  }
}

// Live regions. One is replaced only if it has changed, and the keyboard keeps its place.

const content = (region) => region.dataset.version ?? region.outerHTML.replace(/name="operation" value="\w+"/g, "");
const served = new Map($$("[data-live]").map((region) => [region.id, content(region)]));
const hasChanged = (region) => served.has(region.id) && served.get(region.id) !== content(region);
const identity = (each) => [each.tagName, each.href, each.name, each.matches("button, summary") && each.textContent].join();

function replace(old, region) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const { selectionStart, selectionEnd, scrollTop } = focused ?? {};
  const opened = $$("details[open] > summary", old).map(identity);
  old.replaceWith(region);
  for (const summary of $$("summary", region)) summary.parentElement.open ||= opened.includes(identity(summary));
  restore();
  if (!focused) return;

  const same = $$("*", region).find((each) => identity(each) === identity(focused));
  const next = same ?? $("h1, h2, h3", region) ?? (region.children.length ? region : $("h1"));
  if (next.tabIndex < 0) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  if (same?.matches("textarea")) Object.assign(same, { selectionStart, selectionEnd, scrollTop });
}

function show(page) {
  if (+$("main", page).dataset.revision < +main.dataset.revision) return; // A newer refresh has been shown.
  main.dataset.revision = $("main", page).dataset.revision;
  document.title = page.title;
  for (const region of $$("[data-live]", page).filter(hasChanged)) {
    served.set(region.id, content(region));
    replace(document.getElementById(region.id), region);
  }
  showTimes();
}

// A refresh leaves out the costly regions, which have a version. If one of those has changed, the
// whole page is fetched and shown at once, so that no part of it contradicts another.
async function refresh() {
  const brief = await parse(await get(location.href, { "Purrallel-Refresh": "1" }));
  show($$("[data-version]", brief).some(hasChanged) ? await parse(await get(location.href)) : brief);
}

let quietRounds = 0;
async function watch() {
  const seen = main.dataset.revision;
  const now = await (await get(`${main.dataset.root}/changes?after=${seen}`)).text();
  // Some things change with time alone, such as a host that stays silent, or a run's progress.
  if (now !== seen || $("[data-progress]") || ++quietRounds % 8 === 0) await refresh();
}

// Output

const MOST_OUTPUT = 512 * 1024;
async function follow(output) {
  const { follow: url, position, style = "" } = output.dataset;
  const more = await (await get(`${url}?${new URLSearchParams({ after: position, style })}`)).json();
  const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
  Object.assign(output.dataset, { position: more.position, style: more.style });
  if (!more.whole) output.replaceChildren();
  for (const [className, text] of more.spans) output.append(element("span", { className }, text));
  let length = output.textContent.length;
  const tooLong = length > MOST_OUTPUT;
  while (tooLong && length > MOST_OUTPUT / 2 && output.childNodes.length > 1) {
    length -= output.removeChild(output.firstChild).textContent.length;
  }
  if (tooLong || !more.whole) $("#cut").hidden = false;
  if (atEnd) output.scrollTop = output.scrollHeight;
  return more.ended;
}

// Commands

function complain(message) {
  Object.assign($("#toast"), { textContent: message, hidden: false });
}

const newId = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

// Send a form, and return the board's answer if it was carried out.
async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const isTyped = Boolean($("textarea", form));
  if (isTyped) {
    body.set("operation", (draft.operation ??= newId()));
    save();
  }
  try {
    const answer = await fetch(button?.getAttribute("formaction") ?? form.action, { method: "POST", body });
    if (!answer.ok) return complain($("#problem", await parse(answer)).textContent);
    if (isTyped) sent(body);
    else form.elements.operation.value = newId();
    return answer;
  } catch {
    complain("No answer came, so it is not known whether that was done. It is safe to try again.");
  }
}

// On a form or its button, `data-ask` is a question to ask first, and `data-opens` says that it
// opens a goal, to whose page the browser then goes.
addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const options = { ...form.dataset, ...button?.dataset };
  if (!("command" in options)) return;
  event.preventDefault();
  if (document.body.dataset.sending || (options.ask && !confirm(options.ask))) return;

  $("#toast").hidden = true;
  document.body.dataset.sending = form.ariaBusy = "true";
  const answer = await send(form, button);
  delete document.body.dataset.sending;
  form.ariaBusy = null;
  if (answer && "opens" in options) return location.assign(answer.url);
  restore();
  if (answer && "stays" in options) $(`[action="${form.getAttribute("action")}"] textarea`)?.focus();
  if (answer) await refresh().catch(() => {}); // If this fails, `watch` says so and tries again.
});

// The lines of a form that are about one choice in its list.
addEventListener("change", ({ target }) => {
  if (!target.matches("[data-command] select")) return;
  edited();
  for (const line of $$("[data-for]", target.form)) line.hidden = line.dataset.for !== target.value;
});

// A long diff comes a page at a time.

addEventListener("click", async (event) => {
  const more = event.target.closest("#more");
  if (!more) return;
  event.preventDefault();
  if (more.ariaBusy) return;
  more.ariaBusy = "true";
  try {
    const [first, ...rest] = $("#diff", await parse(await get(more.href))).children;
    const last = more.previousElementSibling;
    if (last.dataset.file === first.dataset.file) $(".rows", last).append(...$(".rows", first).children);
    else last.after(first);
    more.replaceWith(...rest);
    restore();
    $("#more")?.focus({ preventScroll: true });
  } catch {
    more.ariaBusy = null;
    complain("The rest of the diff could not be fetched. Try again.");
  }
});

// Keys: j and k go to the next and the previous item, and / to the search box.

addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("#toast").hidden = true;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  const stops = $$("[data-stop]");
  if (step) stops[Math.max(0, stops.indexOf(document.activeElement) + step)]?.focus();
  if (event.key === "/" && $("[type=search]")) {
    event.preventDefault();
    $("[type=search]").focus();
  }
});

$("#toast").onclick = () => ($("#toast").hidden = true);
$("#theme").onclick = () => {
  const root = document.documentElement;
  const dark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
};

restore();
showTimes();
setInterval(showTimes, 1000);
if ($("main [data-live]")) keep(watch, 400);
const output = $("#output");
if (output) output.scrollTop = output.scrollHeight;
if (output?.dataset.follow) keep(() => follow(output), 500);
