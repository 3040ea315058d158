// Model output only ever reaches the page through textContent.
const $ = (id) => document.getElementById(id);
const code = $("code");
const DEBOUNCE_MS = 60;

async function* requestLines(path, body, signal) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${$("key").value}` },
    body: body && JSON.stringify(body),
    signal,
  });
  $("unlock").hidden = response.status !== 401;
  $("problem").hidden = true;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", done = false; !done; ) {
    const chunk = await reader.read();
    done = chunk.done;
    const lines = (pending + (chunk.value ?? "\n")).split("\n");
    pending = lines.pop();
    for (const line of lines.map((text) => text.replace(/^data: /, ""))) {
      if (!line || line === "[DONE]") continue;
      const content = JSON.parse(line);
      if (content.error) throw new Error(content.error.message);
      yield content;
    }
  }
}

function report(error) {
  if (error.name === "AbortError") return;
  $("problem").textContent = error.message;
  $("problem").hidden = false;
}

// ---- The editor ----

let suggesting = new AbortController();

function draw(ghost) {
  $("before").textContent = code.value.slice(0, code.selectionStart);
  $("ghost").textContent = ghost;
  $("after").textContent = `${code.value.slice(code.selectionStart)}\n`;
}

function dismiss() {
  suggesting.abort();
  draw("");
}

async function suggest() {
  dismiss();
  const { signal } = (suggesting = new AbortController());
  await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
  const began = performance.now();
  const body = {
    prefix: code.value.slice(0, code.selectionStart),
    suffix: code.value.slice(code.selectionStart),
    language: $("language").value,
  };
  for await (const { text, completion } of requestLines("geex/complete", body, signal)) {
    if (signal.aborted) return;
    if (text) draw($("ghost").textContent + text);
    if (completion) showTimings(completion, performance.now() - began);
  }
}

function showTimings({ usage, timings, confidence, empty_reason }, milliseconds) {
  $("timings").textContent = [
    `${milliseconds.toFixed(0)} ms`,
    `first token in ${(1000 * timings.prompt_seconds).toFixed(0)} ms`,
    `${usage.cached_tokens} of ${usage.prompt_tokens} prompt tokens cached`,
    `${usage.completion_tokens} generated`,
    empty_reason ?? `confidence ${(100 * confidence).toFixed(0)}%`,
  ].join(" · ");
}

// Unlike setting the value, this keeps the browser's undo history.
const insert = (text) => document.execCommand("insertText", false, text);

code.addEventListener("input", () => {
  const [before, ghost] = [$("before").textContent, $("ghost").textContent];
  const now = code.value.slice(0, code.selectionStart);
  const typed = now.startsWith(before) ? now.slice(before.length) : "";
  if (typed && typed !== ghost && ghost.startsWith(typed)) draw(ghost.slice(typed.length));
  else suggest().catch(report);
});

code.addEventListener("keydown", (event) => {
  const ghost = $("ghost").textContent;
  if (event.isComposing) return;
  if (event.key === "Escape") dismiss();
  if (event.key === "Tab" && !event.shiftKey) {
    event.preventDefault();
    insert(ghost || "    ");
  }
  if (event.key === "Enter") {
    event.preventDefault();
    const line = code.value.slice(0, code.selectionStart).split("\n").pop();
    insert(`\n${line.match(/^\s*/)[0]}${/[:{]$/.test(line) ? "    " : ""}`);
  }
});

document.addEventListener("selectionchange", () => {
  if (code.selectionEnd !== $("before").textContent.length) dismiss();
});
$("language").addEventListener("change", () => {
  code.focus();
  suggest().catch(report);
});

// ---- The chat ----

const messages = [];
let answering = null;

function addMessage(role, content) {
  const bubble = document.createElement("div");
  bubble.className = role;
  bubble.textContent = content;
  $("messages").append(bubble);
  return bubble;
}

async function ask(content) {
  messages.push({ role: "user", content });
  addMessage("user", content);
  const body = { messages: [...messages], stream: true, max_tokens: 1024 };
  const answer = { role: "assistant", content: "" };
  messages.push(answer);
  const bubble = addMessage("assistant", "…");
  answering = new AbortController();
  $("send").textContent = "Stop";
  try {
    for await (const { choices } of requestLines("v1/chat/completions", body, answering.signal)) {
      bubble.textContent = answer.content += choices[0].delta.content ?? "";
      $("messages").scrollTop = $("messages").scrollHeight;
    }
  } finally {
    if (!answer.content) {
      messages.splice(-2);
      bubble.remove();
    }
    answering = null;
    $("send").textContent = "Send";
  }
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  const content = $("question").value.trim();
  if (answering) return answering.abort();
  $("question").value = "";
  if (content) ask(content).catch(report);
});
$("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || answering) return;
  event.preventDefault();
  $("ask").requestSubmit();
});
$("clear").addEventListener("click", () => {
  answering?.abort();
  messages.length = 0;
  $("messages").replaceChildren();
});

// ---- Start-up ----

const tabs = document.querySelectorAll("[role=tab]");
for (const chosen of tabs) {
  chosen.addEventListener("click", () => {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      $(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
    }
  });
}

async function connect() {
  for await (const model of requestLines("geex/model")) {
    $("model").textContent = `${model.name} on ${model.backend}`;
    $("language").replaceChildren(...model.languages.map((name) => new Option(name)));
    $("language").value = "Python";
    if (!model.chat) $("question").placeholder = `${model.name} is a base model and cannot chat.`;
  }
  code.focus();
  await suggest();
}

$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  connect().catch(report);
});
code.setSelectionRange(code.value.length, code.value.length);
draw("");
connect().catch(report);
