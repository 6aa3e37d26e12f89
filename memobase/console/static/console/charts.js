// Draws each <canvas data-plot> with the Chart.js that Unfold ships. The colours suit both themes.
(() => {
  const [MAIN, SECOND, TEXT, GRID] = ["#6474ee", "#e59a2f", "#8a92a3", "#8a92a326"];

  function draw(canvas) {
    const { kind, labels, series } = JSON.parse(canvas.dataset.plot);
    const datasets = Object.entries(series).map(([label, data], place) => ({
      label,
      data,
      borderColor: place ? SECOND : MAIN,
      backgroundColor: place ? SECOND : MAIN,
      borderWidth: kind === "bar" ? 0 : 2,
      borderDash: label === "Quota" ? [5, 4] : [],
      borderRadius: 3,
      pointRadius: label === "Quota" && data.length > 1 ? 0 : 2,
    }));
    const ticks = { color: TEXT, font: { family: "Inter", size: 11 }, maxRotation: 0, maxTicksLimit: 5 };
    new Chart(canvas, {
      type: kind,
      data: { labels, datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        plugins: {
          legend: { display: datasets.length > 1, align: "end", labels: { color: TEXT, font: ticks.font, boxWidth: 8, boxHeight: 8 } },
        },
        scales: {
          x: { ticks, grid: { display: false }, border: { display: false } },
          y: { ticks: { ...ticks, precision: 0 }, beginAtZero: true, grid: { color: GRID }, border: { display: false } },
        },
      },
    });
  }

  window.addEventListener("load", () => document.querySelectorAll("canvas[data-plot]").forEach(draw));
})();
