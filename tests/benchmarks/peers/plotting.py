"""The README's plot. It has no background, and its colours are mid-tones, so that it reads on white and dark pages."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from tests.benchmarks.peers.comparing import RECALL, SEARCH, WRITE

COLOURS = {"Memobase": "#2f81f7", "mem0": "#c9700f", "Hindsight": "#2a9473"}
GREY = "#78818c"
STYLE = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color"), GREY),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left", "ytick.left"), False),
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "svg.hashsalt": "memobase",  # Or the ids inside would be random.
}


def label(axes, text, point, offset, colour, **style):
    axes.annotate(text, point, offset, textcoords="offset points", color=colour, va="center", **style)


def draw_recall(axes, recalls):
    axes.set(title="Evidence recall at 10\nhigher is better", xlim=(0, 1), xticks=[0, 0.5, 1], yticks=[])
    axes.set(xlabel="LoCoMo, with no LLM", ylim=(len(recalls) - 0.6, -0.7))
    for place, (name, recall) in enumerate(recalls.items()):
        axes.barh(place, recall, 0.36, color=COLOURS[name])
        label(axes, name, (0, place - 0.18), (0, 8), COLOURS[name], weight="bold")
        label(axes, f"{recall:.3f}", (recall, place), (4, 0), COLOURS[name])


def draw_latency(axes, what, figures, sizes):
    axes.set(title=f"{what}, median ms\nlower is better; log scale", xlabel="Items of one user", yscale="log")
    axes.set(xlim=(-0.3, len(sizes) + 0.1), ymargin=0.17, yticks=[])
    axes.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.spines.bottom.set_bounds(0, len(sizes) - 1)
    for name in figures[RECALL]:
        medians = [figures[what, size][name].percentile(50) for size in sizes]
        axes.plot(medians, "o-", color=COLOURS[name], markersize=4)
        label(axes, name, (len(sizes) - 1, medians[-1]), (15, 0), COLOURS[name], weight="bold")
        for place, (size, median) in enumerate(zip(sizes, medians, strict=True)):
            is_lowest = median == min(figures[what, size][other].percentile(50) for other in figures[RECALL])
            label(axes, f"{median:.1f}", (place, median), (0, -11 if is_lowest else 10), COLOURS[name], ha="center")


def plot(measured, sizes, path):
    """Each peer in its quickest set-up."""
    figures = {row: {name: cells[name] for name in COLOURS if name in cells} for row, cells in measured.items()}
    with rc_context(STYLE):
        figure = Figure((9.6, 3.1), layout="constrained")
        recall, search, write = figure.subplots(1, 3, width_ratios=[3, 4, 4], gridspec_kw={"wspace": 0.08})
        draw_recall(recall, figures[RECALL])
        draw_latency(search, SEARCH, figures, sizes)
        draw_latency(write, WRITE, figures, sizes)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
