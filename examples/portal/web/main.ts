import { attachmentOf, createClient, encodeJson, type Interrupt, type Reply, type RunStream } from "belay/client";

const form = document.querySelector("form") as HTMLFormElement;
const fields = document.querySelector("fieldset") as HTMLFieldSetElement;
const messages = document.querySelector("#messages") as HTMLElement;
const status = document.querySelector("#status") as HTMLElement;

let threadId: string | undefined;

/** Text is never set as HTML, because a model can be made to write anything. */
function addParagraph(className: string, textContent = ""): HTMLElement {
  return messages.appendChild(Object.assign(document.createElement("p"), { className, textContent }));
}

async function show(stream: RunStream): Promise<Reply> {
  const answer = addParagraph("answer");
  for await (const event of stream) {
    status.textContent = event.type === "reconnecting" ? "Reconnecting…" : "Working…";
    answer.textContent = stream.text;
  }
  return stream.reply();
}

/** This page's expert asks only for approvals. Other questions have the form of their answer in `schema`. */
function askForApproval({ text, toolCall }: Interrupt): Promise<{ approved: boolean }> {
  const question = addParagraph("question", toolCall ? `${toolCall.name} ${encodeJson(toolCall.arguments)} ` : text);
  return new Promise((resolve) => {
    for (const textContent of ["Approve", "Deny"]) {
      const onclick = (): void => {
        question.remove();
        resolve({ approved: textContent === "Approve" });
      };
      question.append(Object.assign(document.createElement("button"), { textContent, onclick }));
    }
  });
}

async function send(data: FormData): Promise<Reply> {
  const client = createClient({ url: String(data.get("url")), apiKey: String(data.get("key")) });
  const message = String(data.get("message"));
  const files = data.getAll("logs").filter((file): file is File => file instanceof File && file.name !== "");
  const attachments = await Promise.all(files.map((file) => attachmentOf(file)));

  const stream = await client.stream("helpdesk", { message, attachments, threadId });
  addParagraph("user", message);
  for (const input of form.querySelectorAll<HTMLInputElement>("[name=message], [name=logs]")) input.value = "";
  let reply = await show(stream);
  threadId = reply.threadId;
  while (reply.status === "interrupted") {
    status.textContent = "Waiting for you.";
    const answers: Record<string, unknown> = {};
    for (const question of reply.interrupts) answers[question.id] = await askForApproval(question);
    reply = await show(await client.streamResume(threadId, { answers }));
  }
  return reply;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const data = new FormData(form);
  fields.disabled = true;
  status.textContent = await send(data).then(
    (reply) => reply.error?.message ?? `The run is ${reply.status}.`,
    (error: Error) => error.message,
  );
  fields.disabled = false;
});
