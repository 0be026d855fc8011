// Keeps a page current: fetches it again, and swaps in the parts that have changed.
import { signInAgain } from "./forms.js";

const live = document.querySelector("[data-live]");
const offline = document.getElementById("offline");
const FOCUSABLE = "a, button, summary, [tabindex]";
const IN_USE = "[data-edited], [data-sending], .error, [role=alert]";
const text = (part) => part.outerHTML.replaceAll(/name="once" value="\w+"/g, "");
const shown = [...live.children].map(text);
let version = "";

// What the reader has opened, scrolled or focused stays so.
function swap(old, fresh) {
  const pairs = (selector) =>
    [...old.querySelectorAll(selector)].map((each, place) => [each, fresh.querySelectorAll(selector)[place] ?? {}]);
  const focused = pairs(FOCUSABLE).find(([each]) => each === document.activeElement);
  const scrolled = pairs(".scroll").map(([{ scrollTop, scrollLeft }, twin]) => [twin, { scrollTop, scrollLeft }]);
  for (const [each, twin] of pairs("details")) twin.open = each.open;
  old.replaceWith(fresh);
  for (const [twin, position] of scrolled) Object.assign(twin, position);
  focused?.[1].focus?.({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(live.dataset.live, {
    headers: { "If-None-Match": version },
    signal: AbortSignal.timeout(30_000),
  });
  if (response.status === 404) return location.assign(live.dataset.live);
  if (response.redirected) return signInAgain();
  offline.hidden = response.status < 400;
  if (response.status !== 200) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = [...page.querySelector("[data-live]").children];
  const olds = [...live.children];
  parts.forEach((part, place) => {
    const old = olds[place];
    if (old && (text(part) === shown[place] || old.querySelector(IN_USE))) return;
    shown[place] = text(part);
    if (old) swap(old, part);
    else live.append(part);
  });
  for (const old of olds.slice(parts.length)) old.remove();
  version = response.headers.get("ETag") ?? "";
}

async function watch() {
  if (!document.hidden) await refresh().catch(() => (offline.hidden = false));
  setTimeout(watch, 1000 * live.dataset.seconds);
}

setTimeout(watch, 1000 * live.dataset.seconds);
