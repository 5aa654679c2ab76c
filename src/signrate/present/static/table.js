// A table that sorts, filters and turns pages. It builds only the rows in view.

/** Make an element. Children that are strings become text, never markup. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const FIRST_ROWS = 15;
const MORE_ROWS = 100;

class Table {
  /**
   * `columns` are Columns; one with a `draw(row)` makes its own cells. `rows` are the rows to
   * list, in their first order. `choices` name tests of a row, for a menu. `size` is a column
   * whose absolute value the reader can put a floor under.
   */
  constructor(host, columns, rows, { choices = {}, size = null } = {}) {
    Object.assign(this, { columns, rows, choices, size, start: 0, perPage: FIRST_ROWS });
    const oninput = () => this.filter();
    this.query = element("input", { type: "search", placeholder: "Filter", oninput });
    this.query.ariaLabel = "Filter the table";
    this.choice = element("select", { oninput, ariaLabel: "Which rows to show" });
    this.choice.append(...Object.keys(choices).map((name) => new Option(name)));
    this.floor = element("input", { type: "number", min: 0, step: "any", oninput });
    const tools = element("div", { className: "tools", hidden: rows.length < 6 }, this.query);
    if (this.choice.length) tools.append(this.choice);
    if (size) tools.append(element("label", {}, "Effect of at least ± ", this.floor));

    this.headings = columns.map((column) => this.heading(column));
    this.body = element("tbody");
    const head = element("thead", {}, element("tr", {}, ...this.headings));
    this.footer = element("div", { className: "pages" });
    const table = element("div", { className: "scroll" }, element("table", {}, head, this.body));
    host.replaceChildren(tools, table, this.footer);
    this.filter();
  }

  heading(column) {
    const heading = element("th", { className: column.numeric ? "number" : "", scope: "col" });
    const onclick = () => this.sort(column, heading);
    heading.append(element("button", { title: column.about, onclick }, column.title));
    heading.classList.toggle("one-word", !column.title.includes(" "));
    return heading;
  }

  sort(column, heading) {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : !!column.largestFirst;
    for (const other of this.headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    this.rows = column.sort(this.rows, descending);
    this.filter();
  }

  /** Keep the rows that have every typed word in some column of text or of ids. */
  filter() {
    const searched = this.columns.filter((column) => !column.numeric || column.style === "exact");
    const words = this.query.value.toLowerCase().split(/\s+/).filter(Boolean);
    const tests = words.map((word) => {
      const matches = searched.map(({ levels, codes, numeric }) => {
        const has = (level) => (numeric ? `${level}` === word : level.toLowerCase().includes(word));
        return { codes, found: levels.map(has) };
      });
      return (row) => matches.some(({ codes, found }) => found[codes[row]]);
    });
    const chosen = this.choices[this.choice.value];
    if (chosen) tests.push(chosen);
    const floor = this.floor.valueAsNumber;
    if (floor > 0) tests.push((row) => Math.abs(this.size.value(row)) >= floor);
    this.shown = tests.reduce((rows, test) => rows.filter(test), this.rows);
    this.turnTo(0);
  }

  turnTo(start) {
    const total = this.shown.length;
    const page = this.shown.subarray(start, start + this.perPage);
    this.body.replaceChildren(...Array.from(page, (row) => this.line(row)));

    const end = start + page.length;
    let count = total ? counted(total, "row") : "No rows match";
    if (page.length < total) count = `${formatNumber(start + 1)}–${formatNumber(end)} of ${count}`;
    const button = (name, disabled, onclick) => element("button", { disabled, onclick }, name);
    const short = this.perPage === FIRST_ROWS;
    this.footer.replaceChildren(element("span", {}, count));
    this.footer.hidden = this.rows.length < 6 && total > 0;
    if (total > FIRST_ROWS) {
      this.footer.append(
        button("Previous", start === 0, () => this.turnTo(start - this.perPage)),
        button("Next", end === total, () => this.turnTo(end)),
        button(short ? "Show more" : "Show fewer", false, () => {
          this.perPage = short ? MORE_ROWS : FIRST_ROWS;
          this.turnTo(0);
        }),
      );
    }
  }

  line(row) {
    const cells = this.columns.map((column) => {
      const missing = column.isMissing(row);
      const cell = element("td", {}, column.draw && !missing ? column.draw(row) : column.text(row));
      cell.classList.toggle("number", column.numeric);
      cell.classList.toggle("missing", missing);
      return cell;
    });
    return element("tr", {}, ...cells);
  }
}
