// The sign-in page, for a link, a token or the OIDC provider.

import { isUnauthenticated, sendRequest } from "../api.js";
import { getProviderName, provider, renderProviderLink } from "../oidc.js";
import { h, renderNotice } from "../ui/dom.js";
import { renderField, renderForm, renderInput } from "../ui/form.js";

export function createSignInPage(errorMessage) {
  const secretInput = renderInput({ type: "password", required: true });
  async function submit() {
    try {
      await sendRequest("POST", "api/session", {
        secret: secretInput.value.split("#link=").at(-1),
      });
    } catch (error) {
      throw isUnauthenticated(error)
        ? new Error("That link or token is unknown, used or expired.")
        : error;
    }
    location.reload();
  }
  const body = [
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", "Sign in to CHAP"),
    h("p.muted", "Review what your agents want to do, before they do it."),
    errorMessage && renderNotice("danger", errorMessage),
    provider.issuer && [
      renderProviderLink(`Sign in with ${getProviderName()}`),
      h("p.separator", "or"),
    ],
    renderField(
      "Sign-in link or token",
      secretInput,
      "An admin of your workspace can make you a link.",
    ),
  ];
  const tone = provider.issuer ? "plain" : "primary";
  return {
    title: "Sign in",
    node: h("div.card.sign-in", renderForm({ body, confirmLabel: "Sign in", tone, submit })),
  };
}
