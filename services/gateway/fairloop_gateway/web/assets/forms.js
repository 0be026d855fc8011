// Every form is sent once, and only when the gateway answers and the session stands. Until then the page keeps it.
const again = document.getElementById("again");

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
    const textContent = "Fairloop is not answering, so nothing was sent. Try again in a moment.";
    form.append(Object.assign(document.createElement("p"), { className: "error unsent", role: "alert", textContent }));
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
  if (again.contains(form)) signIn(form);
  else if (!form.hasAttribute("data-sending")) send(form, submitter);
});

addEventListener("input", (event) => event.target.form?.setAttribute("data-edited", ""));

// Offers the values of the column that is chosen.
for (const input of document.querySelectorAll("[data-values-of]")) {
  const column = document.getElementById(input.dataset.valuesOf);
  const hint = document.getElementById(`${input.id}-hint`);
  const meaning = hint.textContent;
  const offer = () => {
    const list = [...document.querySelectorAll("datalist")].find((each) => each.dataset.column === column.value);
    const values = [...(list?.options ?? [])].map((option) => option.value);
    input.setAttribute("list", list?.id ?? "");
    hint.textContent = values.length ? `${meaning} The file has: ${values.join(", ")}` : meaning;
  };
  column.addEventListener("change", offer);
  offer();
}
