// Many browsers hide scrollbars, so a clipped element would look complete. Each gets a note while it is clipped.
function attachScrollHint(container) {
  const hint = Object.assign(document.createElement("p"), { className: "scroll-hint", hidden: true });
  container.before(hint);
  new ResizeObserver(() => {
    const directions = [];
    if (container.scrollHeight > container.clientHeight + 1) directions.push("down ↓");
    if (container.scrollWidth > container.clientWidth + 1) directions.push("right →");
    hint.textContent = directions.length ? `Continues: scroll ${directions.join(" and ")}` : "";
    hint.hidden = !directions.length;
  }).observe(container);
}
document.querySelectorAll(".scrollable").forEach(attachScrollHint);
