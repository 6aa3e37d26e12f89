// Dialogs, notices and live updates. Pages are rendered by the server, and htmx swaps them in.
(() => {
  const REFRESH_GAP_MS = 400;
  const MAX_RETRY_MS = 15000;
  const dialog = () => document.getElementById("dialog");

  function notify(text, tone = "") {
    const notice = Object.assign(document.createElement("div"), { className: `notice ${tone}`, textContent: text });
    document.getElementById("notices")?.replaceChildren(notice);
    setTimeout(() => notice.remove(), tone ? 8000 : 3500);
  }

  // A write may delete what this page shows, so no refresh starts during one, or after it has sent us elsewhere.
  let writes = 0;
  document.addEventListener("htmx:beforeSend", ({ detail: { xhr, requestConfig } }) => {
    if (requestConfig.verb !== "post") return;
    writes += 1;
    xhr.addEventListener("loadend", () => (writes -= xhr.getResponseHeader("HX-Redirect") ? 0 : 1));
  });

  let pendingRefresh = null;
  function refreshSoon() {
    pendingRefresh ??= setTimeout(() => {
      pendingRefresh = null;
      if (writes) refreshSoon();
      else htmx.trigger(document.body, "refresh");
    }, REFRESH_GAP_MS);
  }

  function follow(light, retryMs = 500) {
    const layers = ["message", "memory", "scene", "persona", "event", "user"].map((name) => `layers=${name}`);
    const url = new URL(`${light.dataset.socket}?${layers.join("&")}`, location.href.replace(/^http/, "ws"));
    const socket = new WebSocket(url);
    const show = (text, tone) => Object.assign(light, { textContent: text, className: `badge ${tone}` });
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.type === "ready") {
        retryMs = 500;
        show("live", "good");
      }
      // The page itself is the state, so any change that it has not seen means the same thing.
      if ((frame.seq ?? frame.after) > Number(light.dataset.seq)) {
        light.dataset.seq = frame.seq ?? frame.after;
        refreshSoon();
      }
    };
    socket.onclose = ({ code }) => {
      show("offline", "warn");
      const isRefused = code >= 4400 && code < 4500;
      if (!isRefused) setTimeout(() => follow(light, Math.min(retryMs * 2, MAX_RETRY_MS)), retryMs);
    };
  }

  document.addEventListener("DOMContentLoaded", () => {
    const light = document.querySelector("[data-socket]");
    if (light) follow(light);
    // A secret that was shown once must not stay in the page.
    dialog()?.addEventListener("close", () => dialog().replaceChildren());
  });

  document.addEventListener("done", ({ detail }) => {
    dialog().close();
    notify(detail.message);
    htmx.trigger(document.body, "refresh");
  });

  document.addEventListener("htmx:beforeSwap", (event) => {
    // The session has ended, and the answer is the sign-in page.
    if (new URL(event.detail.xhr.responseURL).pathname === "/admin/login/") {
      event.preventDefault();
      location.reload();
    }
  });

  document.addEventListener("htmx:afterSwap", ({ target }) => {
    if (target === dialog() && !target.open) target.showModal();
  });

  document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
    const isExplained = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    dialog()?.close();
    notify(isExplained ? xhr.responseText : `The server answered ${xhr.status}.`, "bad");
    if (xhr.status === 409) refreshSoon();
  });

  document.addEventListener("htmx:sendError", () => notify("The server cannot be reached.", "bad"));

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-close]")) dialog().close();
    if (target.closest("[data-copy]")) {
      const secret = dialog().querySelector(".secret");
      getSelection().selectAllChildren(secret);
      // Browsers offer the clipboard only over HTTPS or on localhost. Elsewhere the text is at least selected.
      navigator.clipboard?.writeText(secret.textContent).then(() => (target.closest("button").textContent = "Copied"));
    }
  });
})();
