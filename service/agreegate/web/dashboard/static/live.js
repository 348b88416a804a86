// Replaces the page's content when the project changes, and keeps the focus, scroll positions and expanded sections.
"use strict";

const POLL_MILLISECONDS = 3000;
const MAX_POLL_MILLISECONDS = 30_000;
const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/** Return a key that is equal for controls that do the same thing, so that the focus never moves to another action. */
function getControlKey(element) {
  const identity = element.getAttribute("href") ?? element.getAttribute("name") ?? element.textContent;
  const value = element.matches("button, [type=checkbox], [type=radio]") ? element.value : null;
  return JSON.stringify([element.tagName, identity, value, element.form?.getAttribute("action")]);
}

function findCounterpart(element, main, newMain) {
  const key = getControlKey(element);
  const listMatches = (root) => queryAll(FOCUSABLE, root).filter((other) => getControlKey(other) === key);
  return listMatches(newMain)[listMatches(main).indexOf(element)];
}

/** Return `element` and its ancestors below `root`, innermost first. */
const listAncestors = (element, root) => (element === root ? [] : [element, ...listAncestors(element.parentElement, root)]);

function copyAttributes(source, target) {
  for (const name of target.getAttributeNames()) if (!source.hasAttribute(name)) target.removeAttribute(name);
  for (const { name, value } of source.attributes) if (target.getAttribute(name) !== value) target.setAttribute(name, value);
}

function replaceSiblings(kept, counterpart) {
  const nodes = [...counterpart.parentNode.childNodes];
  const index = nodes.indexOf(counterpart);
  for (const node of [...kept.parentNode.childNodes]) if (node !== kept) node.remove();
  kept.before(...nodes.slice(0, index));
  kept.after(...nodes.slice(index + 1));
  copyAttributes(counterpart, kept);
}

/** The focused control stays attached if it can, because detaching it would close its list or discard typed text. */
function replaceContent(main, newMain) {
  const focused = document.activeElement;
  const hasFocus = focused !== main && main.contains(focused);
  const counterpart = hasFocus ? findCounterpart(focused, main, newMain) : undefined;
  if (counterpart) {
    const [path, newPath] = [listAncestors(focused, main), listAncestors(counterpart, newMain)];
    const joinTags = (elements) => elements.map((element) => element.tagName).join();
    if (joinTags(path) === joinTags(newPath)) {
      if (!focused.matches("input, select, textarea")) focused.replaceChildren(...counterpart.childNodes);
      return path.forEach((element, index) => replaceSiblings(element, newPath[index]));
    }
  }
  main.replaceChildren(...newMain.childNodes);
  if (hasFocus) (counterpart ?? main).focus({ preventScroll: true });
}

async function refreshIfChanged() {
  const main = document.querySelector("main");
  const latest = await fetch(main.dataset.follow);
  if (latest.redirected) return location.reload(); // the session has ended
  if (!latest.ok) throw new Error(latest.statusText);
  if (String((await latest.json()).position) === main.dataset.position) return;
  const newMain = (await parseHtml(await fetch(location.href))).querySelector("main[data-follow]");
  if (!newMain) throw new Error("The page is unavailable.");
  const open = queryAll("details", main).map((details) => details.open);
  queryAll("details", newMain).forEach((details, index) => (details.open = open[index] ?? details.open));
  const pageOffsets = [scrollX, scrollY];
  const tableOffsets = queryAll(".scroll", main).map((table) => table.scrollLeft);
  replaceContent(main, newMain);
  main.dataset.position = newMain.dataset.position;
  showLocalTimes();
  document.dispatchEvent(new Event("live-refresh"));
  queryAll(".scroll", main).forEach((table, index) => (table.scrollLeft = tableOffsets[index] ?? 0));
  scrollTo(...pageOffsets);
}

async function pollPosition() {
  const started = performance.now();
  try {
    if (!document.hidden) await refreshIfChanged();
    document.body.classList.remove("offline");
  } catch {
    document.body.classList.add("offline"); // marks the displayed verdict as stale
  }
  // The delay scales with the response time, to limit the load from an open tab on a large project.
  setTimeout(pollPosition, Math.max(POLL_MILLISECONDS, Math.min(10 * (performance.now() - started), MAX_POLL_MILLISECONDS)));
}

setTimeout(pollPosition, POLL_MILLISECONDS);
