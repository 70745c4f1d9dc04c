// Not a module, so that it runs before the first paint and the other theme never flashes.
document.documentElement.dataset.theme = localStorage.getItem("woodlot-theme") ?? "";

addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("woodlot-theme", dataset.theme);
});
