// What every report does last: build its plain tables, and let the reader copy text.

for (const host of document.querySelectorAll(".packed")) {
  const columns = await Promise.all(JSON.parse(host.textContent).map(Column.unpack));
  new Table(host, columns, rowsWhere(columns[0].length));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: now copy it";
    }
  };
}

document.body.classList.add("ready");
