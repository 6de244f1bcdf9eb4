// Fetches this page again every few seconds and swaps in the parts that differ, which keeps the scroll position and
// whatever is being typed. If that fails, the page says so, since an old "healthy" is no evidence.
const PERIOD_MS = 5000;
const PATIENCE_MS = 10000;
const filter = document.getElementById("filter");
let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  let fresh = null;
  try {
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const text = await response.text();
    // The head holds only the style sheet, which the policy would refuse under its new nonce.
    const page = new DOMParser().parseFromString(text.replace(/<style.*?<\/style>/s, ""), "text/html");
    if (response.ok) fresh = page;
  } catch {
    // Shown below, as any other failure is.
  }
  if (turn !== latest) return;
  document.body.classList.toggle("lost", !fresh);
  if (fresh) swapIn(fresh);
  if (!document.hidden) refreshIn(PERIOD_MS);
}

function swapIn(fresh) {
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next) return location.reload();
    if (!next.isEqualNode(part)) part.replaceWith(next);
  }
}

function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

filter?.addEventListener("input", () => {
  const query = new URLSearchParams([...new FormData(filter)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refreshIn(150);
});

// A tab that nobody looks at reads nothing from the state.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refreshIn(PERIOD_MS);
