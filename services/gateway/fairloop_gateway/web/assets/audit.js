// Offers the chosen columns' own values as boxes to tick. A column with too many values leaves them to be typed.
const typed = document.getElementById("positive");
const valuesOf = new Map(JSON.parse(document.querySelector("[data-values]").dataset.values));
const columns = ["prediction", "label"].map((id) => document.getElementById(id));
const boxes = Object.assign(document.createElement("div"), { className: "options", role: "group" });
boxes.ariaLabel = typed.labels[0].textContent;
typed.before(boxes);

function box(value) {
  const label = document.createElement("label");
  const checked = typed.value.split("\n").includes(value);
  label.append(Object.assign(document.createElement("input"), { type: "checkbox", value, checked }), value);
  return label;
}

function write() {
  if (typed.hidden) typed.value = [...boxes.querySelectorAll(":checked")].map((each) => each.value).join("\n");
}

function offer() {
  const lists = columns.filter((column) => column.value).map((column) => valuesOf.get(column.value));
  const values = lists.every(Boolean) ? [...new Set(lists.flat())] : [];
  boxes.replaceChildren(...values.map(box));
  typed.hidden = values.length > 0;
  write();
}

boxes.addEventListener("change", write);
for (const column of columns) column.addEventListener("change", offer);
addEventListener("pageshow", offer); // by then, Back has restored the fields
offer();
