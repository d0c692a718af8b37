// Requests to the server. Paths are relative, so a proxy may put the page under any prefix.

const token = new URLSearchParams(location.search).get("token");
const TIMEOUT = 15000; // ms; longer than the server waits for a command

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function post(path, body) {
  const response = await fetch(`api/${path}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT),
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

// Every camera's health, and the wished-for pictures that are newer than those on the page.
// The server waits a while for such a picture, unless `wishes` is null.
export async function fetchView(wishes) {
  const response = await post("view", { cameras: wishes && Object.fromEntries(wishes) });
  const bytes = new Uint8Array(await response.arrayBuffer());
  let offset = bytes.indexOf("\n".charCodeAt(0)) + 1;
  const view = JSON.parse(new TextDecoder().decode(bytes.subarray(0, offset)));
  await Promise.all(
    view.pictures.map(async (picture) => {
      const jpeg = bytes.subarray(offset, (offset += picture.bytes));
      if (jpeg.length) picture.bitmap = await createImageBitmap(new Blob([jpeg]));
    }),
  );
  return view;
}
