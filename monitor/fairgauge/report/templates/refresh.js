const offline = document.getElementById("offline");
const paused = document.getElementById("paused");
document.addEventListener("selectionchange", () => {
  if (getSelection().isCollapsed) paused.hidden = true;
});
async function refresh() {
  try {
    if (!document.hidden) {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      const fresh = page.querySelector("main");
      if (!answer.ok || !fresh) throw new Error(answer.statusText);
      for (const open of document.querySelectorAll("details[open][id]")) {
        page.getElementById(open.id)?.setAttribute("open", "");
      }
      paused.hidden = getSelection().isCollapsed;
      if (paused.hidden) document.querySelector("main").replaceWith(fresh);
      document.title = page.title;
      offline.hidden = true;
    }
  } catch {
    offline.hidden = false;
    document.title = "Out of date · fairgauge";
  }
  schedule();
}
function schedule() {
  const awaitsCharts = offline.hidden && document.getElementById("drawing");
  setTimeout(refresh, awaitsCharts ? 1000 : offline.dataset.every * 1000);
}
schedule();
