// Pages work without JavaScript. This has the helpers that other scripts share, and the behavior of common controls.
"use strict";

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const parseHtml = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function showLocalTimes() {
  const format = new Intl.DateTimeFormat(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
  for (const time of queryAll("time[datetime]")) time.textContent = format.format(new Date(time.dateTime));
}

document.addEventListener("submit", (event) => {
  if (event.submitter?.matches("[data-idle]")) return event.preventDefault();
  const confirmation = event.submitter?.dataset.confirm;
  if (confirmation && !confirm(confirmation)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
});

showLocalTimes();
