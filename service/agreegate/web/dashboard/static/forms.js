// Ignores a second click on a submitted form, and moves the focus to the first rejected field.
"use strict";

{
  // The server applies a duplicate only once, but the browser would discard the first response, which may show a secret.
  // The timeout re-enables a form whose submission was stopped.
  const RESUBMIT_TIMEOUT_MILLISECONDS = 10_000;
  const submissionTimes = new Map();

  // On window, so that it runs after the listeners that cancel a submission.
  addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    const elapsedMilliseconds = event.timeStamp - (submissionTimes.get(form) ?? -Infinity);
    if (elapsedMilliseconds < RESUBMIT_TIMEOUT_MILLISECONDS) event.preventDefault();
    else submissionTimes.set(form, event.timeStamp);
  });
  addEventListener("pageshow", () => submissionTimes.clear());

  const expandAncestors = (element) => {
    for (let parent = element; (parent = parent.parentElement?.closest("details")); ) parent.open = true;
  };
  // The browser cannot report a constraint violation of a collapsed field.
  addEventListener("invalid", ({ target }) => expandAncestors(target), { capture: true });

  const invalidFields = document.querySelectorAll("[aria-invalid=true]");
  invalidFields.forEach(expandAncestors);
  invalidFields[0]?.focus({ preventScroll: true });
  document.querySelector(".field-error")?.scrollIntoView({ block: "center" });
}
