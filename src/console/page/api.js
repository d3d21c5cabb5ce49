// Calls the console's server.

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

/** Gives a job's events as they come. */
export async function* submit(order, files, signal) {
  const body = new FormData();
  body.append("order", JSON.stringify([order, [...files.keys()]]));
  files.forEach((content) => body.append("file", content, "file"));
  const response = await call("jobs", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
