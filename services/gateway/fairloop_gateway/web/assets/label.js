// One row at a time, over the public API. A row leaves the screen only once its answer is stored.
const part = (id) => document.getElementById(id);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

let key, me, polling;
let rows = [];
let choices = [];
let busy = false;
const answered = [];

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function call(path, { body, signal = AbortSignal.timeout(30_000) } = {}) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  });
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.detail);
  return answer;
}

const isShutOut = (error) => [401, 403, 404].includes(error.status);

function askForKey(why = "") {
  sessionStorage.removeItem("key");
  part("enter").hidden = false;
  part("desk").hidden = part("leave").hidden = true;
  part("who").textContent = "";
  part("key-error").textContent = why;
  part("key").focus();
}

function shutOut(error) {
  askForKey(error.status === 403 ? error.message : "This key does not work. Ask the campaign's owner for a new one.");
}

async function enter(given) {
  polling?.abort();
  key = given.trim().replace(/.*#/, "");
  if (!/^[!-~]+$/.test(key)) return shutOut({});
  try {
    me = await call("labeler");
  } catch (error) {
    return isShutOut(error) ? shutOut(error) : askForKey("Fairloop is not answering. Try again in a moment.");
  }
  sessionStorage.setItem("key", key);
  rows = [];
  answered.length = 0;
  part("enter").hidden = true;
  part("desk").hidden = part("leave").hidden = false;
  part("key").value = part("saved").textContent = "";
  part("who").textContent = me.labeler;
  part("question").textContent = `Label this row: ${me.label}`;
  advance();
}

function showIdle(title, next) {
  part("idle").firstElementChild.textContent = title;
  part("idle").lastElementChild.textContent = next;
}

function show() {
  const [row] = rows;
  const labeled = answered.filter((answer) => answer.label !== null).length;
  const left = row ? ` · ${rows.length} left in this batch` : "";
  part("progress").textContent = `${labeled} labeled in this sitting${left}`;
  part("row").hidden = !row;
  part("idle").hidden = Boolean(row);
  // Unlike `disabled`, this lets a button keep the keyboard's focus between batches.
  for (const button of [part("skip"), ...part("choices").children]) button.ariaDisabled = !row;
  part("undo").ariaDisabled = !answered.length;
  if (!row) return;
  part("row").dataset.id = row.id;
  part("cells").replaceChildren(...Object.entries({ ...row.data }).map(cell));
  if (!part("cells").children.length) part("cells").append(cell(["id", row.id]));
}

function cell([name, value]) {
  const text = typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  const box = Object.assign(element("div", ""), { className: text.length > 60 || text.includes("\n") ? "long" : "" });
  box.append(element("dt", name), Object.assign(element("dd", text || "–"), { dir: "auto" }));
  return box;
}

function offer(given) {
  if (JSON.stringify(given) === JSON.stringify(choices)) return;
  choices = given;
  const buttons = choices.map((choice, place) => {
    const button = Object.assign(element("button", String(choice)), { onclick: () => answer(choice) });
    if (place < 9) {
      button.prepend(Object.assign(element("kbd", place + 1), { ariaHidden: true }));
      button.ariaKeyShortcuts = place + 1;
    }
    return button;
  });
  part("choices").replaceChildren(...buttons);
}

// Shows the next row, first waiting for a batch if none is left.
async function advance() {
  polling?.abort();
  const { signal } = (polling = new AbortController());
  showIdle("Choosing the next rows…", "The model is learning from the answers so far.");
  show();
  for (let tries = 0; !rows.length && !signal.aborted; tries++) {
    try {
      const { state } = await call("labeler", { signal });
      if (state === "finished") {
        showIdle("All done. Thank you.", "This campaign needs no more labels, so you can close this page.");
        await pause(15);
        continue;
      }
      if (state === "paused") showIdle("The campaign is paused", "Rows will appear here when its owner resumes it.");
      else if (tries) showIdle("No rows for you yet", "Keep this page open: they will appear as soon as there are some.");
      const batch = await call(`campaigns/${me.campaign}/batch?wait=10`, { signal });
      if (batch) {
        rows = batch.items;
        part("instructions").textContent = batch.instructions;
        offer(batch.choices);
        show();
      }
    } catch (error) {
      if (signal.aborted) return;
      if (isShutOut(error)) return shutOut(error);
      if (error.status === 410) continue;
      showIdle("Fairloop is not answering", "Your answers so far are stored. This page keeps trying.");
      await pause(2);
    }
  }
}

async function change(send, done) {
  if (busy) return;
  busy = true;
  try {
    await send();
    part("trouble").hidden = true;
    part("saved").textContent = done();
    advance();
  } catch (error) {
    if (isShutOut(error)) return shutOut(error);
    const why = error instanceof Refusal ? error.message : "Fairloop is not answering.";
    Object.assign(part("trouble"), { hidden: false, textContent: `That was not saved. ${why} Try again.` });
  } finally {
    busy = false;
  }
}

function answer(label) {
  const [row] = rows;
  if (!row) return;
  change(
    () => call(`campaigns/${me.campaign}/labels`, { body: { labels: [{ id: row.id, label }] } }),
    () => {
      answered.push({ row: rows.shift(), label });
      return label === null ? "Skipped." : `Saved: ${label}`;
    },
  );
}

function undo() {
  const last = answered.at(-1);
  if (!last) return;
  change(
    () => call(`campaigns/${me.campaign}/withdrawals`, { body: { ids: [last.row.id] } }),
    () => {
      rows.unshift(answered.pop().row);
      return "Taken back. Answer this row again.";
    },
  );
}

part("skip").onclick = () => answer(null);
part("undo").onclick = undo;
part("leave").onclick = () => {
  sessionStorage.removeItem("key");
  location.reload();
};
part("enter").onsubmit = (event) => {
  event.preventDefault();
  enter(part("key").value);
};
addEventListener("keydown", (event) => {
  if (part("desk").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const pressed = event.key.toLowerCase();
  if (pressed === "s") answer(null);
  else if (pressed === "u") undo();
  else if (/^[1-9]$/.test(pressed) && pressed <= choices.length) answer(choices[pressed - 1]);
});

// A link carries its key after the #, which is never sent to a server, and is wiped from the address at once.
function arrive() {
  const linked = location.hash.startsWith("#flk_") && location.hash.slice(1);
  if (linked) history.replaceState(null, "", location.pathname);
  const given = linked || sessionStorage.getItem("key");
  given ? enter(given) : askForKey();
}

addEventListener("hashchange", () => location.hash.startsWith("#flk_") && arrive());
arrive();
