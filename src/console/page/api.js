// Calls the console's server.

/** Moves the access token from the URL into this tab's storage, so that it leaves the address bar and history. */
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
  const headers = { ...options.headers, "X-Anvil-Token": sessionStorage.token ?? "" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The console does not answer. Is `anvil console` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const asJson = (content) => ({
  method: "POST",
  body: JSON.stringify(content),
  headers: { "Content-Type": "application/json" },
});

function asForm(content, blobs) {
  const body = new FormData();
  body.append("head", JSON.stringify(content));
  blobs.forEach((blob) => body.append("file", blob, "file"));
  return { method: "POST", body };
}

export const get = async (path) => (await call(path)).json();

export const post = async (path, content) => (await call(path, asJson(content))).json();

/** Fetches a file. `content` is posted, if it is given. */
export const file = async (path, content) => (await call(path, content && asJson(content))).blob();

/** Asks about a grid. A `source` with a `blob` is a file that only this page has, and is sent when the server asks. */
export async function queryGrid({ blob, ...source }, query) {
  const answer = await post("grid", [source, query]);
  return answer ?? (await call("grid/upload", asForm([source, query], [blob]))).json();
}

/** Submits a job, and yields its events as they arrive. */
export async function* submit(job, files, signal) {
  const form = asForm(
    [job, files.map(({ name }) => name)],
    files.map(({ blob }) => blob),
  );
  const reader = (await call("jobs", { ...form, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (partialLine + piece.value).split("\n");
    partialLine = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.event === "error") throw new Error(event.text);
      yield event;
    }
  }
}
