// Every form is sent once, and only when the gateway answers and the session stands. Until then the page keeps it.
const again = document.getElementById("again");
const UNANSWERED = "Fairloop is not answering, so nothing was sent. Try again in a moment.";

async function session() {
  const response = await fetch(again.dataset.session, { signal: AbortSignal.timeout(30_000) });
  return response.json();
}

// Resolves when the dialog closes, whether or not the user has signed in.
export function signInAgain() {
  if (!again.open) again.showModal();
  return new Promise((closed) => again.addEventListener("close", closed, { once: true }));
}

async function signIn(form) {
  const body = new URLSearchParams({ token: form.elements.token.value, csrf: (await session()).csrf });
  await fetch(form.action, { method: "POST", body, redirect: "manual" });
  if (!(await session()).signed_in) return void (form.querySelector(".error").textContent = "This is not the token.");
  form.reset();
  again.close();
}

function showBusy(form, button, busy) {
  form.toggleAttribute("data-sending", busy);
  if (!button) return;
  button.ariaDisabled = busy ? "true" : null; // a disabled button's own name and value would not be sent
  button.dataset.title ??= button.textContent;
  button.textContent = (busy && button.dataset.busy) || button.dataset.title;
}

let cleared = null;

async function send(form, button) {
  form.querySelector(".unsent")?.remove();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  showBusy(form, button, true);
  const done = () => showBusy(form, button, false);
  try {
    let now = await session();
    if (!now.signed_in) now = await signInAgain().then(session);
    if (!now.signed_in) return done();
    form.elements.csrf.value = now.csrf;
  } catch {
    form.append(Object.assign(document.createElement("p"), { className: "error unsent", role: "alert", textContent: UNANSWERED }));
    return done();
  }
  cleared = form;
  form.requestSubmit(button);
  cleared = null;
  addEventListener("pageshow", done, { once: true });
  setTimeout(done, button?.dataset.busy ? 30_000 : 3000); // a download leaves the page where it is
}

addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form === cleared || form.method !== "post" || submitter?.formMethod === "dialog") return;
  event.preventDefault();
  if (again.contains(form)) signIn(form).catch(() => (form.querySelector(".error").textContent = UNANSWERED));
  else if (!form.hasAttribute("data-sending")) send(form, submitter);
});

addEventListener("input", (event) => event.target.form?.setAttribute("data-edited", ""));

// The values that a field's box lists, or those of the column that it names.
function valuesOf(field) {
  if (field.type === "textarea") return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  const list = [...document.querySelectorAll("datalist")].find((each) => each.dataset.column === field.value);
  return [...(list?.options ?? [])].map((option) => option.value);
}

// Offers the real values as buttons, from the first field that has at least two.
for (const input of document.querySelectorAll("[data-values-of]")) {
  const sources = input.dataset.valuesOf.split(" ").map((name) => input.form.elements[name]).filter(Boolean);
  const offers = Object.assign(document.createElement("div"), { className: "offers" });
  const choose = (value) => {
    input.value = value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const mark = () => offers.childNodes.forEach((button) => (button.ariaPressed = button.textContent === input.value));
  const offer = () => {
    const values = sources.map(valuesOf).find((each) => each.length > 1) ?? [];
    const button = (textContent) =>
      Object.assign(document.createElement("button"), { type: "button", textContent, onclick: () => choose(textContent) });
    offers.replaceChildren(...values.map(button));
    mark();
    // Where the chosen column shows too few values, the user has to list them.
    const listing = sources.find((each) => each.type === "textarea");
    if (listing) listing.required = !values.length && sources.some((each) => each.value);
  };
  input.after(offers);
  input.addEventListener("input", mark);
  for (const source of sources) source.addEventListener("input", offer);
  offer();
}
