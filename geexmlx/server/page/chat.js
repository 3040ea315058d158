// The Chat tab. What the user and the model write only ever reaches the page as text nodes.
import { Disconnected, onModel, request } from "./connection.js";
import { recall, remember } from "./storage.js";

const $ = (id) => document.getElementById(id);
const MAX_TOKENS = 1024;
const NEAR_END_PIXELS = 8;
const NOTES = {
  length: "The answer was cut off at the token limit.",
  stopped: "You stopped this answer.",
  unfinished: "This answer was interrupted.",
};

/** Each has a role and content, and an answer has `ending`: its finish reason or one of NOTES. */
const messages = recall("chat", []).filter((message) => typeof message?.content === "string");
let answering = null;
let obstacle = ""; // why this model cannot chat

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Prose and fenced code. A fence that is still open runs to the end. */
function blocksOf(text) {
  const blocks = [{ fence: "", lines: [] }];
  for (const line of text.split("\n")) {
    const { fence } = blocks.at(-1);
    const opening = line.match(/^\s*(`{3,}(?=[^`]*$)|~{3,})/)?.[1];
    if (!fence && opening) blocks.push({ fence: opening, lines: [] });
    else if (fence && opening === line.trim() && opening.startsWith(fence)) blocks.push({ fence: "", lines: [] });
    else blocks.at(-1).lines.push(line);
  }
  return blocks
    .map(({ fence, lines }) => ({ isCode: fence !== "", text: lines.join("\n") }))
    .filter((block) => block.text.trim());
}

function withInlineCode(text) {
  const parts = text.replace(/^\n+|\n+$/g, "").split(/`([^`\n]+)`/);
  return parts.map((part, index) => (index % 2 ? element("code", "", part) : part));
}

/** Leaves finished blocks alone, so that a selection or a scroll in one outlasts the next token. */
function fill(bubble, text) {
  const blocks = blocksOf(text);
  blocks.forEach((block, index) => {
    const tag = block.isCode ? "PRE" : "P";
    if (bubble.children[index]?.tagName !== tag) {
      bubble.insertBefore(element(tag), bubble.children[index] ?? null);
    }
    const node = bubble.children[index];
    if (node.source === block.text) return;
    node.source = block.text;
    node.replaceChildren(...(block.isCode ? [block.text] : withInlineCode(block.text)));
  });
  while (bubble.children.length > blocks.length) bubble.lastChild.remove();
}

function addBubble({ role, content }) {
  const bubble = element("div", role === "user" ? "user" : "assistant");
  fill(bubble, content);
  $("messages").append(bubble);
  return bubble;
}

function addNote(bubble, { ending }) {
  if (NOTES[ending]) bubble.append(element("p", "note", NOTES[ending]));
}

function scrollToEnd() {
  $("messages").scrollTop = $("messages").scrollHeight;
}

function keepingToEnd(change) {
  const { scrollHeight, scrollTop, clientHeight } = $("messages");
  change();
  if (scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) scrollToEnd();
}

function showState(problem = "") {
  $("chat-problem").textContent = problem || obstacle;
  $("chat-problem").hidden = !(problem || obstacle);
  $("send").disabled = answering !== null || obstacle !== "";
  $("stop").disabled = answering === null;
}

function setDraft(text) {
  $("question").value = text;
  remember("draft", text);
}

async function receive(answer, bubble, signal) {
  const history = messages.slice(0, -1).map(({ role, content }) => ({ role, content }));
  const body = { messages: history, stream: true, max_tokens: MAX_TOKENS };
  for await (const { choices } of request("v1/chat/completions", body, signal)) {
    answer.content += choices[0].delta.content ?? "";
    answer.ending = choices[0].finish_reason ?? answer.ending;
    keepingToEnd(() => fill(bubble, answer.content));
    if (answer.content) remember("chat", messages);
  }
}

async function ask(content) {
  const turn = [
    { role: "user", content },
    { role: "assistant", content: "", ending: "unfinished" },
  ];
  const [answer, bubbles] = [turn[1], turn.map(addBubble)];
  messages.push(...turn);
  const { signal } = (answering = new AbortController());
  setDraft("");
  showState();
  scrollToEnd();

  let problem = "";
  try {
    await receive(answer, bubbles[1], signal);
    if (!answer.content) problem = "The model gave no answer. Try other words.";
  } catch (error) {
    if (signal.aborted) answer.ending = "stopped";
    else if (!answer.content) problem = `Not sent. ${error instanceof Disconnected ? "" : error.message}`;
  }
  if (answer.content) {
    keepingToEnd(() => addNote(bubbles[1], answer));
  } else if (messages.includes(answer)) {
    // The question goes back into the box, ahead of anything typed since.
    messages.splice(-2);
    for (const bubble of bubbles) bubble.remove();
    setDraft([content, $("question").value].filter(Boolean).join("\n"));
  }
  remember("chat", messages);
  answering = null;
  showState(problem);
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  const content = $("question").value.trim();
  if (content && !$("send").disabled) ask(content);
  $("question").focus();
});
$("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
});
$("question").addEventListener("input", () => remember("draft", $("question").value));
$("stop").addEventListener("click", () => answering?.abort());
$("clear").addEventListener("click", () => {
  answering?.abort();
  messages.length = 0;
  remember("chat", messages);
  $("messages").replaceChildren();
  showState();
});
$("chat").addEventListener("shown", scrollToEnd, { once: true });

onModel(({ name, chat }) => {
  const advice = "To chat, run `geex serve -m smollm2-360m-instruct`, or another chat model.";
  obstacle = chat ? "" : `${name} is a base model: it only completes code. ${advice}`;
  showState();
});
$("question").value = recall("draft", "");
for (const message of messages) addNote(addBubble(message), message);
