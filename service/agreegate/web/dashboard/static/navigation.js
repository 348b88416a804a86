// Keeps the filters equal to the URL, and makes the menu, tables and tooltips usable on a touch screen.
"use strict";

/** After Back, a browser restores the last input, which belongs to the next page's figures. */
function resetQueryForms() {
  for (const form of queryAll("form:not([method=post])")) {
    form.setAttribute("autocomplete", "off"); // for a page that is loaded again
    form.reset(); // for a page from the back/forward cache
  }
}

addEventListener("pageshow", ({ persisted }) => persisted && resetQueryForms());
addEventListener("pagehide", resetQueryForms);

function getTooltip(element) {
  if (!element || element.closest("a, button, input, select, textarea, summary, label")) return null;
  const text = element.getAttribute("title") || (element instanceof SVGElement && element.querySelector(":scope > title")?.textContent);
  return text || getTooltip(element.parentElement);
}

function showTooltip(text) {
  document.querySelector(".tooltip")?.remove();
  if (text) document.body.append(Object.assign(document.createElement("p"), { className: "tooltip", role: "status", textContent: text }));
}

document.addEventListener("pointerup", ({ target, pointerType }) => showTooltip(pointerType !== "mouse" && getTooltip(target)));

document.querySelector(".menu-toggle")?.addEventListener("click", ({ currentTarget: button }) => {
  button.ariaExpanded = String(button.ariaExpanded !== "true");
});

const phoneQuery = matchMedia("screen and (max-width: 640px)");

/** Wrap the rows of each table that overflows a phone, and label their cells. A matrix needs its columns, so it scrolls. */
function wrapWideTables() {
  if (!phoneQuery.matches) return;
  const containers = queryAll(".scroll:not(.wrapping):has(> table:not(.heatmap) > thead > tr:only-child)");
  for (const container of containers.filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth + 1)) {
    const headings = queryAll("thead tr > *", container).flatMap((cell) => Array(cell.colSpan).fill(cell.textContent.trim()));
    for (const row of queryAll("tbody tr", container)) {
      let columnIndex = 0;
      for (const cell of row.cells) {
        if (columnIndex > 0 && headings[columnIndex] && cell.textContent.trim()) cell.dataset.label = headings[columnIndex];
        columnIndex += cell.colSpan;
      }
    }
    container.classList.add("wrapping");
  }
}

wrapWideTables();
addEventListener("resize", wrapWideTables);
document.addEventListener("live-refresh", wrapWideTables); // before the scroll position is restored
new MutationObserver(wrapWideTables).observe(document.body, { subtree: true, childList: true, attributeFilter: ["open"] });
