// Fit formulas and tables to a narrow page, and make search results readable.

const overflows = (element) => element.scrollWidth > element.clientWidth + 1;

// A formula that is a little too wide shrinks. Below this size it would be unreadable, and scrolls.
const SMALLEST = 0.68;

function fitFormula(box) {
  const formula = box.querySelector("mjx-container");
  if (!formula || !box.clientWidth) return;
  // An inline box is as wide as its formula until it meets the margin, so measure the formula.
  // A paragraph keeps room for a full stop.
  const line = box.tagName == "SPAN" && !box.closest("table") && box.closest("p, li, dd, div");
  const width = () => formula.querySelector("mjx-math").getBoundingClientRect().width;
  const tooWide = () => {
    if (box.tagName != "SPAN") return overflows(box);
    return width() > (line ? line.clientWidth - 12 : box.clientWidth + 1);
  };
  formula.style.zoom = "";
  for (let zoom = 0.96; tooWide() && zoom >= SMALLEST; zoom -= 0.04) formula.style.zoom = zoom;
}

// Otherwise the full stop after a formula, or the "th" of "nth", can begin the next line.
function keepPunctuation(box) {
  const next = box.nextSibling;
  const ending = next?.nodeType == Node.TEXT_NODE && next.data.match(/^([.,;:)]|th\b)/);
  if (!ending) return;
  const together = document.createElement("span");
  together.style.whiteSpace = "nowrap";
  next.splitText(ending[0].length);
  box.before(together);
  together.append(box, next);
}

// The headings above each column, from the top row down.
function columnNames(table) {
  const names = [];
  for (const row of table.tHead?.rows ?? []) {
    let column = 0;
    for (const cell of row.cells) {
      for (let i = 0; i < cell.colSpan; i++, column++) {
        if (cell.textContent.trim()) (names[column] ??= []).push(cell);
      }
    }
  }
  return names;
}

// A table that is too wide is set tighter. Failing that it becomes one card for each row, so that
// no column is out of sight.
function fitTable(table) {
  const box = table.closest(".text_html") ?? table;
  table.classList.remove("stacked", "tight");
  if (!box.clientWidth || !overflows(box)) return;
  table.classList.add("tight");
  if (!overflows(box)) return;
  table.classList.replace("tight", "stacked");
  if (table.querySelector(".column-name")) return;
  const names = columnNames(table);
  const width = Math.max(...[...table.rows].map((row) => row.cells.length));
  for (const row of table.tBodies[0].rows) {
    const first = width - row.cells.length; // a row name may span several rows
    [...row.cells].forEach((cell, index) => {
      const [name, content] = [document.createElement("span"), document.createElement("span")];
      name.className = "column-name";
      for (const heading of names[first + index] ?? []) {
        name.append(...heading.cloneNode(true).childNodes, " ");
      }
      content.append(...cell.childNodes);
      cell.append(name, content);
    });
  }
}

function fitAll() {
  document.querySelectorAll(".bd-article table").forEach(fitTable);
  document.querySelectorAll(".bd-article .math").forEach(fitFormula);
}

window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  document.querySelectorAll(".bd-article span.math").forEach(keepPunctuation);
  fitAll();
  // Turning the phone or opening a solution changes the article's size.
  const article = document.querySelector(".bd-article");
  if (article) new ResizeObserver(() => requestAnimationFrame(fitAll)).observe(article);
  document.documentElement.dataset.fitted = "";
});

const SYMBOLS = {
  alpha: "α", beta: "β", gamma: "γ", delta: "δ", lambda: "λ", mu: "μ", pi: "π", rho: "ρ",
  sigma: "σ", omega: "ω", Pi: "Π", sum: "Σ", mid: "|", to: "→", le: "≤", ge: "≥", ne: "≠",
  in: "∈", infty: "∞", times: "×", cdot: "·", pm: "±", dots: "…", top: "T",
};

const plainFormula = (tex) =>
  tex
    .replace(/\\[td]?frac\{?(\w+?)\}?\{?(\w+)\}?/g, "$1/$2")
    .replace(/\\([a-zA-Z]+)/g, (_, name) => SYMBOLS[name] ?? "")
    .replace(/\\[()[\],;!]|[{}\\]/g, "");

document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  // Excerpts come from the prose alone, and not from buttons, code or displayed formulas.
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const part = (anchor && page.getElementById(anchor.slice(1))) || page.querySelector("article");
    if (!part) return "";
    part.querySelectorAll("span.math").forEach((m) => (m.textContent = plainFormula(m.textContent)));
    const prose = part.querySelectorAll("p:not(.admonition-title), figcaption");
    return [...prose].map((paragraph) => paragraph.textContent).join(" ");
  };
  // Readers search for a function as they would call it.
  const query = Search.query;
  Search.query = (words) => query(words.replace(/\b(pl|psec_lib)\./g, ""));
  Scorer.objNameMatch = 40;
});
