// One row at a time, over the public API. A row leaves the screen only once its answer is stored.
import { arrange } from "./choices.js";

const GLANCE_SECONDS = 0.25; // an answer that comes sooner was meant for the row before
const CHECK_SECONDS = 10;
const UNDO_STEPS = 50;
const MOMENT = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const KEY_NAMES = { ArrowRight: "→", ArrowLeft: "←" };
const NOTICES = {
  choosing: ["Choosing the next rows…", "The model is learning from the answers so far."],
  waiting: ["No rows for you yet", "Keep this page open: they will appear as soon as there are some."],
  preparing: ["The campaign is being prepared", "Keep this page open: rows will appear when it is ready."],
  paused: ["The campaign is paused", "Rows will appear here when its owner resumes it."],
  failed: ["The campaign has a problem", "Your answers are saved. Tell its owner; rows will appear once it is fixed."],
  finished: ["All done. Thank you.", "This campaign needs no more labels, so you can close this page."],
  stopped: ["No more rows for now", "Too many were skipped, undone or left unanswered. The owner can let you go on."],
  lapsed: ["These rows are no longer yours", "Their time ran out, or they went to others. Your earlier answers are saved."],
  away: ["Fairloop is not answering", "Your answers so far are saved. This page keeps trying."],
};

const part = (id) => document.getElementById(id);
const element = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent }, more);
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
const backOff = (failures) => pause(Math.min(CHECK_SECONDS, 2 ** failures));

// What outlives a reload. `unsent` is the answer or the undo that the gateway has yet to confirm.
const newSitting = (key) => ({ key, campaign: null, labels: [], undone: [], answered: [], unsent: null });
let sitting = JSON.parse(sessionStorage.getItem("sitting"));
let leased = [];
let me, watching, shownRow, glance, lapse;
let notice = "choosing";
let isSeen = false;
let undosWaiting = 0;

const currentRow = () => sitting.unsent?.row ?? sitting.undone[0] ?? leased[0];

function remember() {
  try {
    sessionStorage.setItem("sitting", JSON.stringify(sitting));
  } catch {
    sessionStorage.setItem("sitting", JSON.stringify(newSitting(sitting.key))); // the rows are too long to keep
  }
}

// The gateway's own "no". Any other failure, such as a proxy's error page, leaves the outcome unknown.
class Refusal extends Error {}

async function call(path, { body, signal } = {}) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sitting.key}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(30_000), ...(signal ? [signal] : [])]),
  });
  const { status, headers } = response;
  const answer = status === 204 ? null : await response.json();
  signal?.throwIfAborted();
  if (response.ok) return { answer, headers };
  const isRefused = status < 500 && headers.get("Content-Type") === "application/problem+json";
  throw isRefused ? Object.assign(new Refusal(answer.detail), { status }) : new Error(`Status ${status}`);
}

function askForKey(why = "") {
  watching?.abort();
  sessionStorage.removeItem("sitting");
  part("enter").hidden = false;
  part("desk").hidden = part("leave").hidden = true;
  part("who").textContent = "";
  part("key-error").textContent = why;
  part("key").focus();
}

const WRONG_KEY = "This key does not work. Ask the campaign's owner for a new one.";
const isShutOut = (error) => [401, 404].includes(error.status);

function cell([name, text]) {
  const box = element("div", "", { className: text?.length > 60 || text?.includes("\n") ? "long" : "" });
  box.append(element("dt", name), element("dd", text || "–", { dir: "auto" }));
  return box;
}

function setKey(button, key) {
  button.querySelector("kbd")?.remove();
  if (!key) return button;
  button.ariaKeyShortcuts = key;
  button.prepend(element("kbd", KEY_NAMES[key] ?? key.toUpperCase(), { ariaHidden: true }));
  return button;
}

function offer(labels) {
  const { choices, skip, undo } = arrange((sitting.labels = labels));
  const button = ({ label, key }) => setKey(element("button", String(label), { onclick: () => answer(label) }), key);
  part("choices").replaceChildren(...choices.map(button));
  setKey(part("skip"), skip);
  setKey(part("undo"), undo);
}

function setText(id, text) {
  if (part(id).textContent !== text) part(id).textContent = text; // or a screen reader would say it again
}

function showRow(row) {
  [shownRow, isSeen] = [row, false];
  clearTimeout(glance);
  if (!row) return;
  const cells = Object.entries(row.data);
  part("row").dataset.id = row.id;
  part("cells").replaceChildren(...(cells.length ? cells : [["id", row.id]]).map(cell));
  scrollTo(0, 0);
  glance = setTimeout(() => show((isSeen = true)), 1000 * GLANCE_SECONDS);
}

function show() {
  const row = currentRow();
  if (row?.id !== shownRow?.id) showRow(row);
  part("row").hidden = !row;
  part("idle").hidden = Boolean(row);
  part("more").hidden = notice !== "lapsed";
  setText("idle-title", NOTICES[notice][0]);
  setText("idle-text", NOTICES[notice][1]);
  // Unlike `disabled`, this lets a button keep the keyboard's focus between rows.
  for (const button of [part("skip"), ...part("choices").children]) button.ariaDisabled = !isSeen || !!sitting.unsent;
  part("undo").ariaDisabled = !sitting.answered.length && !sitting.unsent;
  if (!me) return;
  const until = me.expires_at ? `, yours until ${MOMENT.format(new Date(me.expires_at))}` : "";
  const left = leased.length ? ` · ${leased.length} left in this batch${until}` : "";
  setText("progress", `${me.labeled.toLocaleString("en")} labeled${left}`);
  setText("who", me.labeler);
  setText("question", `Label this row: ${me.label}`);
  setText("instructions", me.instructions);
  part("guide").hidden = !me.instructions;
  part("practice").hidden = !me.practice;
}

function tell(saved, trouble = "") {
  setText("saved", saved);
  setText("trouble", trouble);
}

// Drops the rows that are no longer this labeler's. The one on show is never swapped for another unasked,
// and a page that was left open takes no new rows from the others.
function keepOnly(held) {
  const isLost = leased.length && !held.includes(leased[0].id);
  leased = isLost ? [] : leased.filter((row) => held.includes(row.id));
  if (isLost) notice = "lapsed";
}

// Asks how things stand, and for a batch if one is wanted. Returns the seconds until it should ask again.
async function check(signal) {
  me = (await call("labeler", { signal })).answer;
  sitting.campaign = me.campaign;
  keepOnly(me.held);
  clearTimeout(lapse);
  if (leased.length) lapse = setTimeout(watch, 1000 * Math.min(me.seconds_left + 0.05, 3600));
  if (me.state === "finished" || (me.state !== "open" && notice !== "lapsed")) notice = me.state;
  else if (["finished", "paused", "preparing", "away"].includes(notice)) notice = "choosing";
  show();
  if (currentRow() || ["finished", "lapsed"].includes(notice)) return CHECK_SECONDS;
  try {
    const { answer: batch, headers } = await call(`campaigns/${me.campaign}/batch?wait=10&written=true`, { signal });
    if (!batch) {
      notice = headers.get("Fairloop-State") === "failed" ? "failed" : me.state === "open" ? "waiting" : me.state;
      return Number(headers.get("Retry-After")) || 1;
    }
    [leased, notice] = [batch.items, "choosing"];
    if (JSON.stringify(batch.choices) !== JSON.stringify(sitting.labels)) offer(batch.choices);
    return 0;
  } catch (error) {
    if (![403, 410].includes(error.status)) throw error;
    notice = error.status === 403 ? "stopped" : "finished";
    return CHECK_SECONDS;
  }
}

async function watch() {
  watching?.abort();
  if (sitting.unsent || part("desk").hidden) return;
  const { signal } = (watching = new AbortController());
  for (let failures = 0; !signal.aborted; ) {
    try {
      const seconds = await check(signal);
      failures = 0;
      show();
      await pause(seconds);
    } catch (error) {
      if (signal.aborted) return;
      if (isShutOut(error) || error.status === 403) return askForKey(isShutOut(error) ? WRONG_KEY : error.message);
      if (notice !== "lapsed") notice = "away";
      show();
      await backOff(failures++);
    }
  }
}

function noteAnswer({ row, label }, receipt) {
  const others = (rows) => rows.filter((each) => each.id !== row.id);
  [leased, sitting.undone] = [others(leased), others(sitting.undone)];
  sitting.answered = [...sitting.answered, { row, isUnused: Boolean(receipt.unused) }].slice(-UNDO_STEPS);
  if (receipt.unused) tell("", `“${label}” came too late or was set aside. It is in the history, but does not count.`);
  else if (label === null) tell("Skipped.");
  else tell(receipt.accepted ? `Saved: ${label}` : `Already received: ${label}`);
}

function noteUndo() {
  sitting.undone.unshift(sitting.answered.pop().row);
  tell("Taken back. Answer this row again.");
}

// Sends until the gateway says yes or no. Sending again is harmless.
async function send(unsent) {
  const own = sitting;
  watching?.abort();
  sitting.unsent = unsent;
  remember();
  tell("Saving…");
  show();
  const { row, label, id } = unsent;
  const [route, body] = row ? ["labels", { labels: [{ id: row.id, label }] }] : ["withdrawals", { ids: [id] }];
  const what = row ? (label === null ? "The skip" : `“${label}”`) : "The undo";
  for (let failures = 0; own === sitting && sitting.unsent; failures++) {
    try {
      const { answer: receipt } = await call(`campaigns/${sitting.campaign}/${route}`, { body });
      if (own !== sitting) return;
      (row ? noteAnswer : noteUndo)(unsent, receipt);
      sitting.unsent = null;
    } catch (error) {
      if (own !== sitting) return;
      if (error instanceof Refusal) {
        const outcome = `${what} ${failures ? "may not have been" : "was not"} saved.`;
        if (isShutOut(error)) return askForKey(`${outcome} ${WRONG_KEY}`);
        tell("", `${outcome} ${error.message}`);
        [sitting.unsent, undosWaiting] = [null, 0];
      } else {
        tell("", `${what} is not confirmed yet, as Fairloop is not answering. Keep this page open: it keeps trying.`);
        await backOff(failures);
      }
    }
  }
  if (own !== sitting) return;
  remember();
  show();
  while (undosWaiting && !sitting.unsent) undo(undosWaiting--);
  watch();
}

function answer(label) {
  if (isSeen && !sitting.unsent) send({ row: shownRow, label });
}

function undo() {
  if (sitting.unsent) return void undosWaiting++;
  const last = sitting.answered.at(-1);
  if (!last) return;
  if (!last.isUnused) return send({ id: last.row.id });
  sitting.answered.pop();
  remember();
  tell("That answer did not count, so there is nothing to take back.");
  show();
}

function enter(given) {
  const key = given.trim().replace(/.*#/, "");
  if (!/^[!-~]+$/.test(key)) return askForKey(WRONG_KEY);
  sitting = key === sitting?.key ? { ...sitting } : newSitting(key);
  [leased, me, notice, undosWaiting] = [[], null, "choosing", 0];
  remember();
  part("enter").hidden = true;
  part("desk").hidden = part("leave").hidden = false;
  part("key").value = "";
  offer(sitting.labels);
  tell("");
  show();
  if (sitting.unsent) send(sitting.unsent);
  else watch();
}

// A link carries its key after the #, which is never sent to a server, and is wiped from the address at once.
function arrive() {
  const linked = location.hash.startsWith("#flk_") && location.hash.slice(1);
  if (linked) history.replaceState(null, "", location.pathname);
  if (linked || sitting) enter(linked || sitting.key);
  else askForKey();
}

part("skip").onclick = () => answer(null);
part("undo").onclick = undo;
part("more").onclick = () => {
  notice = "choosing";
  show();
  watch();
};
part("leave").onclick = () => {
  if (sitting.unsent && !confirm("Your last answer is not confirmed yet. Sign out all the same?")) return;
  sessionStorage.removeItem("sitting");
  location.reload();
};
part("enter").onsubmit = (event) => {
  event.preventDefault();
  enter(part("key").value);
};
// The second half of a double click is no second answer, and nor is a key that is held down.
part("answers").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
addEventListener("keydown", (event) => {
  if (part("desk").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat) return void (event.key === "Enter" && event.preventDefault());
  const isPressed = (button) => button.ariaKeyShortcuts?.toLowerCase() === event.key.toLowerCase();
  [...part("answers").querySelectorAll("button")].find(isPressed)?.click();
});
addEventListener("hashchange", () => location.hash.startsWith("#flk_") && arrive());
document.addEventListener("visibilitychange", () => !document.hidden && sitting && watch());
arrive();
