// Previews an upload form without leaving the page. The script keeps the files, so the server is stateless.
"use strict";

{
  const form = document.querySelector("form[data-upload]");
  let files = [];
  let isBusy = false;
  let isEdited = false; // since the pending request was built

  const getPreview = () => document.getElementById("preview");

  function showMessage(text) {
    const alert = Object.assign(document.createElement("div"), { className: "notice fail", role: "alert" });
    alert.textContent = text;
    getPreview().replaceChildren(alert);
  }

  function showResponse(page) {
    const newPreview = page.getElementById("preview");
    const errors = [...page.querySelectorAll("[role=alert]")].filter((alert) => !newPreview?.contains(alert));
    const { name, id } = document.activeElement;
    if (newPreview) {
      getPreview().replaceChildren(...errors, ...newPreview.children);
    } else if (errors.length) {
      getPreview().replaceChildren(...errors);
    } else {
      showMessage(form.dataset.upload);
    }
    const [options, newOptions] = [document, page].map((root) => root.getElementById("read-options"));
    if (newOptions && [options, newOptions].some((element) => element.querySelector(".field-error"))) {
      options.replaceWith(Object.assign(newOptions, { open: true }));
    }
    if (document.activeElement === document.body) {
      (document.getElementById(id) ?? form.elements[name])?.focus?.({ preventScroll: true });
    }
    getPreview().querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }

  async function submitForm(submitter) {
    if (isBusy || !files.length) return;
    const body = new FormData(form, submitter);
    body.delete("files");
    for (const file of files) body.append("files", file);
    [isBusy, isEdited] = [true, false];
    form.setAttribute("aria-busy", "true");
    try {
      const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { "X-Upload": "1" } });
      if (response.status === 204) return location.assign(response.headers.get("Location"));
      if (response.redirected) return location.assign(response.url);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!isEdited) showResponse(page);
    } catch {
      showMessage(form.dataset.upload); // also if a file changed on disk, which the browser refuses to read
    } finally {
      isBusy = false;
      form.removeAttribute("aria-busy");
    }
    if (isEdited) submitForm();
  }

  function selectFiles(input) {
    files = [...input.files];
    input.value = ""; // otherwise, choosing the same name again fires no change event
    input.required = false;
    input.closest(".drop").querySelector("b").textContent = files.map((file) => file.name).join(", ");
    getPreview().replaceChildren();
  }

  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    submitForm(event.submitter);
  });
  form?.addEventListener("input", () => (isEdited = true));
  form?.addEventListener("change", ({ target }) => {
    if (target.type === "file") {
      if (!target.files.length) return;
      selectFiles(target);
    } else if (!target.matches("#read-options *, [data-rereads]")) {
      return;
    }
    isEdited = true;
    submitForm();
  });
  for (const type of ["dragenter", "dragleave", "drop"]) {
    form?.addEventListener(type, ({ target }) => target.closest?.(".drop")?.classList.toggle("over", type === "dragenter"));
  }
}
