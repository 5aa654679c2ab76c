// A table that sorts, filters, turns pages and saves itself. It builds only the rows in view.

/** Make an element. Children that are strings become text, never markup. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/**
 * Make a test of lower-case labels for each typed word. Beside other words, a number must stand
 * alone, so that "drug 1" finds neither "drug / 10" nor "drug / 0.1".
 */
function wordTests(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  return words.map((word) => {
    if (words.length === 1 || !/^\d*\.?\d+$/.test(word)) return (label) => label.includes(word);
    return (label) => label.split(/\s+/).some((part) => parseFloat(part) === Number(word));
  });
}

const PAGE_LENGTHS = [15, 100, 1000];
const LETTERS_ON_PAPER = 124; // Across A4 or Letter, in the type that tables are printed in.
const tables = new Map(); // By their hosts' ids, which also name them in the address.

class Table {
  /**
   * `columns` are Columns; one with a `draw(row)` makes its own cells, and one that is `savedOnly`
   * is not shown. `rows` are the rows to list, in their first order. `choices` name tests of a
   * row, for a menu. `size` is a column whose absolute value the reader can put a floor under.
   * `name` is the ending of a saved file's name.
   */
  constructor(host, columns, rows, { choices = {}, size = null, name = [host.id] } = {}) {
    Object.assign(this, { host, saved: columns, rows, choices, size, name });
    this.columns = columns.filter((column) => !column.savedOnly);
    const field = (tag, key, properties) =>
      element(tag, {
        ...properties,
        oninput: ({ target }) =>
          this.choose({ [key]: target.selectedIndex === 0 ? "" : target.value, page: "" }),
      });
    const ariaLabel = "Filter the table";
    this.fields = {
      find: field("input", "find", { type: "search", placeholder: "Filter", ariaLabel }),
      show: field("select", "show", { ariaLabel: "Which rows to show" }),
      least: field("input", "least", { type: "number", min: 0, step: "any" }),
      rows: field("select", "rows", { ariaLabel: "Rows on a page" }),
    };
    const { find, show, least } = this.fields;
    show.append(...Object.keys(choices).map((choice) => new Option(choice)));
    this.fields.rows.append(...PAGE_LENGTHS.map((count) => new Option(`${count} a page`, count)));
    const tools = element("div", { className: "tools", hidden: rows.length < 6 }, find);
    if (show.length) tools.append(show);
    if (size) tools.append(element("label", {}, "Effect of at least ± ", least));

    this.headings = this.columns.map((column) => this.heading(column));
    this.body = element("tbody");
    const head = element("thead", {}, element("tr", {}, ...this.headings));
    this.footer = element("div", { className: "pages" });
    const table = element("div", { className: "scroll" }, element("table", {}, head, this.body));
    host.replaceChildren(tools, table, this.footer);
    tables.set(host.id, this);
    this.follow(address.read());
  }

  heading(column) {
    const heading = element("th", { className: column.numeric ? "number" : "", scope: "col" });
    const onclick = () => {
      const descending = heading.ariaSort ? heading.ariaSort === "ascending" : column.largestFirst;
      this.choose({ sort: column.title, order: descending ? "down" : "", page: "" });
    };
    const text = column.title.replace(/\S{21,}/g, (word) => `${word.slice(0, 3)}…${word.slice(-13)}`);
    heading.append(element("button", { title: column.about || column.title, onclick }, text));
    heading.classList.toggle("one-word", !column.title.includes(" "));
    return heading;
  }

  /** Write the reader's choice in the address, from which the table is always drawn. */
  choose(changes) {
    const keyed = Object.entries(changes).map(([key, value]) => [`${this.host.id}.${key}`, value]);
    address.note({ ...Object.fromEntries(keyed), at: this.host.id });
    this.follow(address.read());
  }

  follow(query) {
    const chosen = (key) => query.get(`${this.host.id}.${key}`) ?? "";
    for (const [key, field] of Object.entries(this.fields)) {
      if (field.value !== chosen(key)) field.value = chosen(key);
      if (field.selectedIndex < 0) field.selectedIndex = 0;
    }
    const place = this.columns.findIndex(({ title }) => title === chosen("sort"));
    const descending = chosen("order") === "down";
    for (const heading of this.headings) heading.ariaSort = null;
    this.shown = this.filtered();
    if (place >= 0) {
      this.headings[place].ariaSort = descending ? "descending" : "ascending";
      this.shown = this.columns[place].sort(this.shown, descending);
    }
    this.turnTo(parseInt(chosen("page")) || 1, Number(this.fields.rows.value));
  }

  /** Keep the rows that have every typed word in some column of text or of ids. */
  filtered() {
    const { find, show, least } = this.fields;
    const searched = this.columns.filter((column) => !column.numeric || column.style === "exact");
    const typed = find.value.split(/\s+/).filter(Boolean);
    const tests = wordTests(find.value).map((hasWord, word) => {
      const matches = searched.map(({ levels, codes, numeric }) => {
        const has = (level) => (numeric ? level === Number(typed[word]) : hasWord(level.toLowerCase()));
        return { codes, found: levels.map(has) };
      });
      return (row) => matches.some(({ codes, found }) => found[codes[row]]);
    });
    if (this.choices[show.value]) tests.push(this.choices[show.value]);
    const floor = least.valueAsNumber;
    if (this.size && floor > 0) tests.push((row) => Math.abs(this.size.value(row)) >= floor);
    return tests.reduce((rows, test) => rows.filter(test), this.rows);
  }

  turnTo(wanted, length) {
    const total = this.shown.length;
    const page = Math.max(1, Math.min(wanted, Math.ceil(total / length)));
    const [start, end] = [(page - 1) * length, Math.min(page * length, total)];
    this.body.replaceChildren(...Array.from(this.shown.subarray(start, end), this.line, this));

    let count = total ? counted(total, "row") : "No rows match";
    if (end - start < total) count = `${formatNumber(start + 1)}–${formatNumber(end)} of ${count}`;
    const turn = (label, disabled, to) =>
      element("button", { disabled, onclick: () => this.choose({ page: to }) }, label);
    this.footer.replaceChildren(element("span", { className: "count" }, count));
    if (total > PAGE_LENGTHS[0]) {
      const buttons = [turn("Previous", page === 1, page - 1), turn("Next", end === total, page + 1)];
      this.footer.append(...buttons, this.fields.rows);
    }
    if (total) this.footer.append(saveButtons(fileName(...this.name), this.saved, this.shown));
  }

  line(row) {
    const cells = this.columns.map((column) => {
      const missing = column.isMissing(row);
      const cell = element("td", {}, column.draw && !missing ? column.draw(row) : column.text(row));
      cell.classList.toggle("number", column.numeric);
      cell.classList.toggle("missing", missing);
      cell.classList.toggle("long", !column.draw && cell.textContent.length > 28);
      return cell;
    });
    return element("tr", {}, ...cells);
  }

  /** Print a filtered list whole. Columns that do not fit are left off, so the type stays legible. */
  fitPaper() {
    const most = PAGE_LENGTHS.at(-1);
    if (this.shown.length < this.rows.length && this.shown.length <= most) this.turnTo(1, most);
    const lines = [...this.body.rows].map((line) => line.cells);
    const [longest, leftOff] = [(texts) => Math.max(...texts.map(({ length }) => length)), []];
    let used = 0;
    this.columns.forEach(({ title }, place) => {
      const cells = lines.map((line) => line[place]);
      const texts = [...title.split(" "), ...cells.map((cell) => cell.textContent)];
      used += Math.min(longest(texts), 24) + 2;
      const fits = used <= LETTERS_ON_PAPER;
      for (const cell of [this.headings[place], ...cells]) cell.classList.toggle("unprinted", !fits);
      if (!fits) leftOff.push(title);
    });
    if (leftOff.length) this.footer.firstChild.append(`. Not printed: ${leftOff.join(", ")}`);
  }
}

/** List every row of plain columns. A column of yes and no gets a menu that keeps the former. */
function plainTable(host, columns, options = {}) {
  const choices = {};
  for (const column of columns.filter(({ levels }) => /^(no,)?yes$/.test(levels.slice(0, 3)))) {
    choices["All rows"] = null;
    choices[`Only ${column.title}: yes`] = (row) => column.value(row) === "yes";
  }
  return new Table(host, columns, rowsWhere(columns[0].length), { choices, ...options });
}

function redrawTables() {
  for (const table of tables.values()) table.follow(address.read());
}

address.followers.push(redrawTables);
addEventListener("beforeprint", () => tables.forEach((table) => table.fitPaper()));
addEventListener("afterprint", redrawTables);
