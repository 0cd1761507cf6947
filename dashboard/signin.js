// Signs in with a link's ticket or a pasted token, and says why if that fails.

import { fetchJson, isSignedIn, NoAnswer, Refusal, send, session, setToken } from "./api.js";
import { guard } from "./buttons.js";
import { byId, messageOf, show } from "./dom.js";

const WHERE = "The API token is in .lf/api-token, unless LF_API_TOKEN is set.";
const WRONG_TOKEN = `That is not this host's API token. ${WHERE}`;
const SCOPED_TOKEN = `That is a scoped token, which cannot sign in to the dashboard. ${WHERE}`;
const EXPIRED_LINK = "This link has expired or has been used. Run `lf dashboard` for a new one.";
const CHANGED_TOKEN = "The host no longer takes this tab's token. Sign in again.";

const field = byId("token", HTMLInputElement);
const problem = byId("sign-in-problem", HTMLElement);

/**
 * @param {unknown} error
 * @param {string} unauthorized What it means if the host does not know the bearer.
 */
function explain(error, unauthorized) {
  if (error instanceof NoAnswer)
    return `${error.message}. See whether it runs, with \`lf status\`.`;
  const code = error instanceof Refusal ? error.code : "";
  if (["insufficient_scope", "invalid_token"].includes(code)) return SCOPED_TOKEN;
  return code === "unauthorized" ? unauthorized : messageOf(error);
}

/**
 * Replaces what a header cannot hold, since `fetch` would fail as it does when the host is down.
 * @param {string} text
 */
const asBearer = (text) => text.trim().replace(/[^ -~]/g, "?");

/** The ticket is in the URL's fragment, which a browser never sends to a server. */
async function redeemTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket === null) return;
  history.replaceState(null, "", location.pathname);
  try {
    const request = { method: "POST", bearer: asBearer(ticket) };
    setToken((await fetchJson("tickets/redeem", request)).token);
  } catch (error) {
    show(problem, explain(error, EXPIRED_LINK));
  }
}

async function tryToken() {
  const bearer = asBearer(field.value);
  show(problem, "");
  try {
    await send("modules", { bearer });
    field.value = "";
    setToken(bearer);
  } catch (error) {
    show(problem, explain(error, WRONG_TOKEN));
  }
}

function render() {
  const signedIn = isSignedIn();
  for (const id of ["signed-in", "sections", "host", "sign-out"])
    byId(id, HTMLElement).hidden = !signedIn;
  byId("sign-in", HTMLElement).hidden = signedIn;
  if (!signedIn) field.focus();
}

export async function signIn() {
  await redeemTicket();
  render();
}

guard(byId("sign-in-button", HTMLButtonElement), tryToken);
byId("sign-out", HTMLElement).addEventListener("click", () => {
  setToken(null);
  location.reload();
});
addEventListener("hashchange", redeemTicket);
session.addEventListener("change", render);
session.addEventListener("refused", () => {
  show(problem, CHANGED_TOKEN);
  setToken(null);
});
