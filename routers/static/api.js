// Calls to the gateway. Paths are relative, so the page also works under a proxy's prefix.

const STORED_KEY = "ragdial-key";

/** Fires "denied" when a call needs another key. */
export const access = new EventTarget();

export const useKey = (key) => sessionStorage.setItem(STORED_KEY, key);

export async function call(method, path, body, signal) {
  const key = sessionStorage.getItem(STORED_KEY);
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const request = new Request(path, { method, headers, body, signal, cache: "no-store" });
  const response = await fetch(request).catch(() => {
    throw new Error("The gateway can't be reached.");
  });
  if (response.ok) return response;
  if ([401, 403].includes(response.status)) access.dispatchEvent(new Event("denied"));
  if (response.status === 401) throw new Error(key ? "That key was refused." : "This needs a key.");
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The gateway answered ${response.status}.`);
}

export const json = async (...request) => (await call(...request)).json();

/** The server-sent events of a response, as [name, data]. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
      if (name) yield [name, JSON.parse(data)];
    }
  }
}
