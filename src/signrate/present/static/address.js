// The address holds all that the reader has chosen: the open entry, the place on the page (`at`),
// and each table's filter, order and page. So reloading, sharing and Back all show the same.

const address = {
  followers: [],

  /** Read an address. A bare "#trust" names a place. */
  read(hash = location.hash) {
    const text = hash.slice(1);
    return new URLSearchParams(text && !text.includes("=") ? { at: text } : text);
  },

  /** Return the current address with some changes. An empty value removes its key. */
  changed(changes) {
    const query = this.read();
    for (const [key, value] of Object.entries(changes)) {
      if (value === undefined || value === "") query.delete(key);
      else query.set(key, value);
    }
    return Object.assign(new URL(location.href), { hash: query.toString() });
  },

  /** Record what is already on screen, without a step for Back. */
  note(changes) {
    history.replaceState("visited", "", this.changed(changes));
  },

  /** Show something else, as a step that Back undoes. */
  go(changes) {
    const next = this.changed(changes);
    if (next.href !== location.href) history.pushState("visited", "", next);
    return this.follow(true);
  },

  async follow(scroll) {
    const query = this.read();
    const namesEntry = query.has("perturbation") || query.has("gene");
    await Promise.all(this.followers.map((follower) => follower(query)));
    const place = document.getElementById(query.get("at") ?? (namesEntry ? "what" : ""));
    if (scroll) place?.scrollIntoView();
    this.note({});
  },

  async start() {
    // The browser itself scrolls back to a step that was visited.
    addEventListener("popstate", ({ state }) => this.follow(state !== "visited"));
    addEventListener("click", (event) => {
      const link = event.target.closest('a[href^="#"]');
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      const query = this.read(link.hash);
      if (query.has("at")) this.go({ at: query.get("at") });
      else this.open(Object.fromEntries(query));
    });
    await this.follow(true);
  },

  /** Open another entry. What was chosen within the last one goes with it. */
  open(entry) {
    const ofLastEntry = /^(perturbation|gene|mark|at)$|^(pairs|entry-\w+)\./;
    const stale = [...this.read().keys()].filter((key) => ofLastEntry.test(key));
    return this.go({ ...Object.fromEntries(stale.map((key) => [key, ""])), ...entry });
  },
};
