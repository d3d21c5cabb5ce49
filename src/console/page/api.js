// Calls the console's server.

/** Moves the access token from the URL into this tab's storage, so that it is not left in the address bar or history. */
function takeToken() {
  sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", "/");
}

if (location.hash) takeToken();
addEventListener("hashchange", () => {
  takeToken();
  location.reload();
});

async function call(path, options = {}) {
  const headers = { "X-Anvil-Token": sessionStorage.token ?? "" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The console does not answer. Is `anvil console` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path) => (await call(path)).json();

export const file = async (runId, index) => (await call(`runs/${runId}/files/${index}`)).blob();

/** Submits a job, and yields its events as they arrive. */
export async function* submit(job, files, signal) {
  const body = new FormData();
  body.append("job", JSON.stringify([job, [...files.keys()]]));
  files.forEach((content) => body.append("file", content, "file"));
  const response = await call("jobs", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (partialLine + piece.value).split("\n");
    partialLine = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
