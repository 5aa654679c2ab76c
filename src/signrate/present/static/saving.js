// Take a table away: as a workbook, as tab-separated text, or through the clipboard.

const MOST_FOR_A_SHEET = 200_000; // More rows would take the browser too much memory.
// What a spreadsheet would run as a formula, as in export.py. Signed numbers such as "-1" are safe.
const FORMULA = /^(?:[=@\t\r]|[+-](?![\d.]+(?:[eE][+-]?\d+)?$).)/;

/** Name a file for its screen, and for what it holds. */
function fileName(...parts) {
  const name = [document.body.dataset.name, ...parts].filter(Boolean).join("_");
  return name.replace(/[^\p{L}\p{N}.+-]+/gu, "_").slice(0, 120);
}

/** Escape text for HTML and XML, which also forbids most control characters. */
function literal(text) {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return escaped.replace(/[\0-\x08\v\f\x0e-\x1f]/g, " ");
}

/** Return the headings and the rows, as numbers and strings. Missing values are null. */
function cellsOf(columns, rows) {
  const cell = (column, row) => {
    if (column.isMissing(row)) return null;
    const value = column.value(row);
    return Math.abs(value) === Infinity ? String(value) : value;
  };
  const lines = Array.from(rows, (row) => columns.map((column) => cell(column, row)));
  const stamp = document.body.classList.contains("simulated");
  const headings = columns.map(({ title }) => title);
  if (!stamp) return [headings, ...lines];
  return [[...headings, "data"], ...lines.map((line) => [...line, "simulated"])];
}

function asText(cells) {
  const spell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = FORMULA.test(value) && value !== "-Infinity" ? `'${value}` : value;
    return /[\t\n\r"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return cells.map((line) => `${line.map(spell).join("\t")}\n`).join("");
}

/** The style tells Excel, and `sdnum` LibreOffice, that a label such as SEPT2 is no date. */
function asHtml(cells) {
  const spell = (value) =>
    typeof value === "string"
      ? `<td style='mso-number-format:"\\@"' sdnum="1033;0;@">${literal(FORMULA.test(value) ? `'${value}` : value)}</td>`
      : `<td>${value ?? ""}</td>`;
  return `<table>${cells.map((line) => `<tr>${line.map(spell).join("")}</tr>`).join("")}</table>`;
}

/** The least that makes an .xlsx file. Its cells have types, so no label is reinterpreted. */
function asWorkbook(cells) {
  const spell = (value) => {
    if (value === null) return "<c/>";
    if (typeof value === "number") return `<c><v>${value}</v></c>`;
    return `<c t="inlineStr"><is><t xml:space="preserve">${literal(value)}</t></is></c>`;
  };
  const rows = cells.map((line) => `<row>${line.map(spell).join("")}</row>`).join("");
  const schemas = "http://schemas.openxmlformats.org";
  const main = `xmlns="${schemas}/spreadsheetml/2006/main"`;
  const relations = `${schemas}/officeDocument/2006/relationships`;
  const link = (type, target) =>
    `<Relationships xmlns="${schemas}/package/2006/relationships"><Relationship Id="rId1" Type="${relations}/${type}" Target="${target}"/></Relationships>`;
  const part = (name, type) =>
    `<Override PartName="/xl/${name}.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`;
  return zipped({
    "[Content_Types].xml": `<Types xmlns="${schemas}/package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>${part("workbook", "sheet.main")}${part("worksheets/sheet1", "worksheet")}</Types>`,
    "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
    "xl/workbook.xml": `<workbook ${main} xmlns:r="${relations}"><sheets><sheet name="Results" sheetId="1" r:id="rId1"/></sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/sheet1.xml"),
    "xl/worksheets/sheet1.xml": `<worksheet ${main}><sheetData>${rows}</sheetData></worksheet>`,
  });
}

/** Make a ZIP archive of texts. A gzip stream holds both the deflated data and its checksum. */
async function zipped(files) {
  const bytesOf = (width, ...numbers) =>
    numbers.flatMap((number) => Array.from({ length: width }, (_, i) => (number >>> (8 * i)) & 255));
  const [VERSION, DEFLATED, FIRST_DATE] = [20, 8, 33];
  const [entries, directory] = [[], []];
  let offset = 0;
  for (const [path, text] of Object.entries(files)) {
    const stream = new Blob([text]).stream().pipeThrough(new CompressionStream("gzip"));
    const gzip = new Uint8Array(await new Response(stream).arrayBuffer());
    const [data, checksum, size] = [gzip.subarray(10, -8), gzip.slice(-8, -4), gzip.slice(-4)];
    const name = new TextEncoder().encode(path);
    const shared = [
      ...bytesOf(2, VERSION, 0, DEFLATED, 0, FIRST_DATE),
      ...[...checksum, ...bytesOf(4, data.length), ...size],
      ...bytesOf(2, name.length, 0),
    ];
    const header = [...bytesOf(4, 0x04034b50), ...shared, ...name];
    entries.push(Uint8Array.from(header), data);
    directory.push(...bytesOf(4, 0x02014b50), ...bytesOf(2, VERSION), ...shared);
    directory.push(...bytesOf(2, 0, 0, 0), ...bytesOf(4, 0, offset), ...name);
    offset += header.length + data.length;
  }
  const count = entries.length / 2;
  const end = [...bytesOf(4, 0x06054b50), ...bytesOf(2, 0, 0, count, count)];
  end.push(...bytesOf(4, directory.length, offset), ...bytesOf(2, 0));
  return new Blob([...entries, Uint8Array.from(directory), Uint8Array.from(end)]);
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Put text on the clipboard, by its type, and say on the button whether that worked. */
function copy(button, forms) {
  const fill = (event) => {
    for (const [type, text] of Object.entries(forms)) event.clipboardData.setData(type, text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused";
  document.removeEventListener("copy", fill);
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

/** Make the buttons that save these rows of these columns, as a file with this `name`. */
function saveButtons(name, columns, rows) {
  const cells = () => cellsOf(columns, rows);
  const button = (label, title, onclick) => element("button", { title, onclick }, label);
  const scope = `all ${counted(rows.length, "row")}, with numbers rounded as on this page`;
  const workbook = button("Excel", `Download ${scope}`, async () =>
    download(`${name}.xlsx`, await asWorkbook(cells())),
  );
  const text = button("TSV", `Download ${scope}`, () =>
    download(`${name}.tsv`, new Blob([asText(cells())], { type: "text/tab-separated-values" })),
  );
  const clipboard = button("Copy", `Copy ${scope}`, () =>
    copy(clipboard, { "text/plain": asText(cells()), "text/html": asHtml(cells()) }),
  );
  const buttons = rows.length > MOST_FOR_A_SHEET ? [text] : [workbook, text, clipboard];
  return element("span", { className: "saving" }, "Save as ", ...buttons);
}
