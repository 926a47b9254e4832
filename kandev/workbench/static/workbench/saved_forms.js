/**
 * Reloads a saved form when Back returns to it. The browser would restore the person's changes as if they were unsaved,
 * and the next Save would apply them over whatever has happened since. A form that failed keeps them.
 */

const SAVING = "kandev.saving";

/** @param {string} id */
const savedKey = (id) => `kandev.saved.${id}`;

addEventListener("submit", (event) => {
  const form = /** @type {HTMLElement} */ (event.target);
  if (event.defaultPrevented || !form.querySelector("[name=shown]")) return;
  const saving = String(Math.random());
  history.replaceState({ saving }, "");
  sessionStorage.setItem(SAVING, saving);
});

addEventListener("pageshow", ({ persisted }) => {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const saving = sessionStorage.getItem(SAVING);
  sessionStorage.removeItem(SAVING);
  // A form that is saved answers with a redirect. So does one whose sign-in has ended.
  const wasSaved = !persisted && arrival?.redirectCount && location.pathname !== "/sign-in";
  if (saving && wasSaved) sessionStorage.setItem(savedKey(saving), "yes");

  const key = savedKey(history.state?.saving);
  if (!sessionStorage.getItem(key)) return;
  sessionStorage.removeItem(key);
  document.body.inert = true;
  // Not `reload`, which would post again if this page was itself the answer to a post.
  location.replace(location.pathname + location.search);
});
