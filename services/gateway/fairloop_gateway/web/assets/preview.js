// Shows what the form's settings would make of the table, as they change.
const preview = document.getElementById("preview");
const form = preview.closest("form");
let changes = 0;
let shown = 0;
let busy = false;
let timer;

async function refresh() {
  const asked = changes;
  const { csrf } = await (await fetch(document.getElementById("again").dataset.session)).json();
  const body = new URLSearchParams([...new FormData(form)].filter(([, value]) => typeof value === "string"));
  body.set("csrf", csrf);
  const response = await fetch(preview.dataset.from, { method: "POST", body, redirect: "manual" });
  if (!response.ok) throw new Error(response.statusText);
  preview.innerHTML = await response.text(); // the gateway has escaped every text in it
  shown = asked;
}

// One request at a time, since each reads the table. The preview stays grey while it is out of date.
async function catchUp() {
  if (busy) return;
  busy = true;
  try {
    while (shown !== changes) await refresh();
    preview.ariaBusy = null;
  } catch {
    // The next change tries again.
  }
  busy = false;
}

form.addEventListener("input", () => {
  changes += 1;
  preview.ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(catchUp, 300);
});
