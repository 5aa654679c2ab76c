// What every report does last: build its plain tables, and show what the address names.

for (const host of document.querySelectorAll(".packed")) {
  plainTable(host, await Promise.all(JSON.parse(host.textContent).map(Column.unpack)));
}

for (const table of document.querySelectorAll("table[data-save]")) {
  const [head, ...lines] = [...table.rows].map(({ cells }) => [...cells].map((c) => c.textContent));
  const texts = (place) => lines.map((line) => line[place]);
  const columns = head.map((title, place) => Column.of(title, texts(place)));
  const buttons = saveButtons(fileName(table.dataset.save), columns, rowsWhere(lines.length));
  table.parentElement.after(element("div", { className: "pages" }, buttons));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  const source = document.getElementById(button.dataset.copy);
  button.onclick = () => copy(button, { "text/plain": source.textContent.replace(/\s+/g, " ").trim() });
}

for (const link of document.querySelectorAll("a[download]")) link.download = fileName(link.download);

for (const details of document.querySelectorAll("details[id]")) {
  const key = `${details.id}.open`;
  address.followers.push((query) => (details.open = query.has(key)));
  details.addEventListener("toggle", () => address.note({ [key]: details.open ? "yes" : "" }));
}

await address.start();
document.body.classList.add("ready");
