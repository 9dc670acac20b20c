// The dialog in which a person confirms an action, and reads the server's answer.

import { byId, fill, show } from "./dom.js";
import { notice, prose } from "./parts.js";

/**
 * @typedef {object} Action
 * @property {string} title
 * @property {string} effect what confirming will do
 * @property {string} verb on the button
 * @property {boolean} [isFinal] whether it cannot be taken back
 * @property {import("./dom.js").Content} [fields] asked besides `author` and `reason`
 * @property {(values: Record<string, string>) => Promise<Node>} send gives the answer, as a notice
 */

/** @param {Action} action */
export function confirmAction({ title, effect, verb, isFinal, fields, send }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("action"));
  dialog.replaceChildren(fill("action-form", { title, effect, verb, fields, tone: isFinal && "bad" }));
  const form = dialog.querySelector("form");
  const [fieldset, answer] = [form.querySelector("fieldset"), form.querySelector(".answer")];
  const { author, reason, confirm, close } = form.elements;
  author.value = localStorage.getItem("author") ?? "";
  close.addEventListener("click", () => dialog.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    localStorage.setItem("author", values.author);
    fieldset.disabled = confirm.disabled = true;
    show(answer, notice("busy", "Sending…"));
    try {
      show(answer, await send(values));
      fieldset.hidden = confirm.hidden = true;
      close.focus();
    } catch (failure) {
      const wasRefused = failure.status >= 400 && failure.status < 500;
      show(
        answer,
        notice("bad", wasRefused ? "Refused:" : "It may or may not have been done:", prose(failure.message)),
      );
      fieldset.disabled = confirm.disabled = false;
      confirm.focus();
    }
  });
  dialog.showModal();
  if (!fields && author.value) reason.focus();
}
