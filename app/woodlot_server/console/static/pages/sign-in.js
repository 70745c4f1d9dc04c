import { field } from "../forms/controls.js";
import { Problem, signIn } from "../lib/api.js";
import { h, reload } from "../lib/dom.js";
import { form } from "../lib/parts.js";

const REFUSALS = {
  401: "This server does not know that key.",
  403: "That key may only predict. The console needs one with the scope `train` or `admin`.",
};

export function signInPage() {
  const key = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
  });
  const submit = () =>
    signIn(key.value).then(reload, (error) => {
      throw error.status in REFUSALS ? new Problem(REFUSALS[error.status]) : error;
    });
  const help =
    "The value of `WOODLOT_API_KEY`, the file `api-key` in the data folder, or a key made for you.";
  return h("section.card.sign-in", h("h1", "Sign in"), form("Sign in", submit, field("API key", key, help)));
}
