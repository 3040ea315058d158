// Colours comments, strings, numbers and common keywords. Text only ever becomes text nodes.

const MAX_CHARACTERS = 50_000; // beyond this, colouring would slow typing
const KEYWORDS = `as async await break case catch class const continue def defer elif else enum
  except export extends false False finally fn for from func function if impl import in interface
  let match new nil None null package private protected pub public raise return static struct
  switch this throw true True try use var void while with yield`.split(/\s+/);

const literally = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

function pattern(comments) {
  const comment = comments.map(([opening, closing]) =>
    closing ? `${literally(opening)}[^]*?(?:${literally(closing)}|$)` : `${literally(opening)}.*`,
  );
  const kinds = {
    comment: comment.join("|") || "(?!)",
    string: String.raw`"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'`,
    number: String.raw`\b\d[\w.]*`,
    keyword: String.raw`\b(?:${KEYWORDS.join("|")})\b`,
  };
  const groups = Object.entries(kinds).map(([kind, source]) => `(?<${kind}>${source})`);
  return new RegExp(groups.join("|"), "g");
}

/** Nodes for `text` from `start` to `end`. `comments` has pairs of opening and closing markers. */
export function highlighted(text, comments, start = 0, end = text.length) {
  if (start >= end) return [];
  const nodes = [];
  let done = start;
  for (const found of text.length > MAX_CHARACTERS ? [] : text.matchAll(pattern(comments))) {
    const from = Math.max(found.index, start);
    const to = Math.min(found.index + found[0].length, end);
    if (from >= to) continue;
    const span = document.createElement("span");
    span.className = Object.keys(found.groups).find((kind) => found.groups[kind] !== undefined);
    span.textContent = text.slice(from, to);
    nodes.push(text.slice(done, from), span);
    done = to;
  }
  return [...nodes, text.slice(done, end)];
}
