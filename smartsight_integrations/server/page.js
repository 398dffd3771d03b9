// Whatever comes from a user or the model goes into the page as textContent, never as markup.
const $ = (id) => document.getElementById(id);
let video = null; // the chosen file, and its id once it is uploaded
let asking = null; // stops the running question

function choose(file) {
  if (!file) return;
  asking?.abort();
  video = { file, id: null };
  URL.revokeObjectURL($("player").src);
  $("player").src = URL.createObjectURL(file);
  $("player").hidden = false;
  $("result").hidden = true;
  $("error").textContent = "";
}

function failure(body) {
  return Object.assign(new Error(body.error.message), { code: body.error.code });
}

async function post(path, body, headers, signal) {
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value.trim()}`;
  const response = await fetch(path, { method: "POST", body, headers, signal });
  if (response.status === 401) $("key-row").hidden = false;
  if (!response.ok) throw failure(await response.json());
  return response;
}

async function upload(file, signal) {
  $("status").textContent = "Uploading";
  const form = new FormData();
  form.append("file", file);
  return (await (await post("v1/files", form, {}, signal)).json()).id;
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function ask(asked, question, signal) {
  asked.id ??= await upload(asked.file, signal);
  $("status").textContent = "Waiting for the model";
  const content = [
    { type: "file", file: { file_id: asked.id } },
    { type: "text", text: question },
  ];
  const body = JSON.stringify({ messages: [{ role: "user", content }] });
  const headers = { "Content-Type": "application/json", Accept: "application/x-ndjson" };
  for await (const event of eventsOf(await post("v1/chat/completions", body, headers, signal))) {
    if (event.error) throw failure(event);
    if (event.result) return event.result;
    if (event.progress) {
      const { stage, done, total } = event.progress;
      $("status").textContent = `${stage[0].toUpperCase()}${stage.slice(1)}: ${done} of ${total}`;
    }
  }
  throw new Error("The server stopped before it had answered.");
}

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function evidenceItem({ source, start_s, end_s, text }) {
  const button = document.createElement("button");
  button.textContent = `${clock(start_s)} to ${clock(end_s)}, ${source}${text && `: ${text}`}`;
  button.onclick = () => {
    $("player").currentTime = start_s;
    $("player").play().catch(() => {
      $("error").textContent = "This browser cannot play the file.";
    });
  };
  const item = document.createElement("li");
  item.append(button);
  return item;
}

function show({ choices: [{ message }], smartsight: scores }) {
  const caveat = scores.calibrated ? "" : `, not calibrated: ${scores.why_uncalibrated}`;
  const verdict = scores.accepted === false ? " The gate rejected the answer." : "";
  $("text").textContent = message.refusal ?? message.content;
  $("meter").value = scores.confidence;
  $("confidence").textContent = `Confidence ${scores.confidence.toFixed(2)}${caveat}.${verdict}`;
  $("evidence").replaceChildren(...scores.evidence.map(evidenceItem));
  $("result").hidden = false;
}

function setBusy(isBusy) {
  $("ask").disabled = isBusy;
  $("stop").hidden = !isBusy;
  $("status").textContent = "";
}

$("form").onsubmit = async (event) => {
  event.preventDefault();
  $("error").textContent = video ? "" : "Choose a video first.";
  if (!video) return;
  $("result").hidden = true;
  asking = new AbortController();
  const asked = video;
  const attempt = () => ask(asked, $("question").value, asking.signal);
  setBusy(true);
  try {
    show(
      await attempt().catch((error) => {
        if (error.code !== "UnknownFileError") throw error;
        asked.id = null; // the upload has expired
        return attempt();
      }),
    );
  } catch (error) {
    if (error.name !== "AbortError") $("error").textContent = error.message;
  } finally {
    setBusy(false);
  }
};
$("stop").onclick = () => asking.abort();
$("file").onchange = () => choose($("file").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  $("file").files = event.dataTransfer.files;
  choose(event.dataTransfer.files[0]);
};
