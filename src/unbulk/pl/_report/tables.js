const collator = new Intl.Collator(undefined, { numeric: true });
for (const box of document.querySelectorAll("details")) {
  const body = box.querySelector("tbody");
  const headers = [...box.querySelectorAll("th")];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const number = (text) => Number(text.replace("inf", "Infinity"));
    const compare = header.classList.contains("number") ? (a, b) => number(a) - number(b) || 0 : collator.compare;
    const rows = [...body.rows].map((row) => [row.cells[column].textContent, row]);
    rows.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b)); // gaps come last either way
    body.replaceChildren();
    body.append(...rows.map(([, row]) => row));
  }));
  box.querySelector("input")?.addEventListener("input", (event) => {
    const wanted = event.target.value.trim().toLowerCase();
    for (const row of body.rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  });
}
