for (const slider of document.querySelectorAll(".slider")) {
  const slices = slider.closest(".plane").querySelectorAll(".slice");
  slider.addEventListener("input", () => {
    slices.forEach((slice, index) => { slice.hidden = index !== slider.valueAsNumber; });
  });
}
for (const slider of document.querySelectorAll(".opacity")) {
  slider.addEventListener("input", () => slider.closest(".viewer").style.setProperty("--opacity", slider.value));
}
