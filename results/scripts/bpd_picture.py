"""Draws docs/how-bpd-works.png from a real `bpd` network. Run it with `python results/scripts/bpd_picture.py`."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from analysis.report.figures import DPI, GREY, PAGE_WIDTH, PALETTE, styled
from benchmark import BPD
from methods.bpd import draw_logits, expected_pi
from methods.core.randomness import Randomness

LAYERS, WIDTH, ROWS, STEPS = 8, 16, 300, 3000
ON, OFF, CURVE = PALETTE[0], "#e4e4e4", PALETTE[1]
NUMBERS = np.arange(1, LAYERS + 1)
TITLES = (
    "1. Each layer draws a share, $\\nu$",
    "2. The shares multiply to $\\pi$",
    "3. A unit is on with chance $\\pi$",
    "4. Many draws predict",
)


def train(net, x, y):
    optimiser = torch.optim.AdamW(net.parameter_groups(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    net.train()
    for _ in range(STEPS):
        batch = torch.randint(len(x), (128,))
        optimiser.zero_grad()
        net.loss(x[batch], y[batch]).backward()
        optimiser.step()
        schedule.step()


def bars(axes, whole, drawn, expected):
    """Of each `whole` stick, the draw keeps the coloured part."""
    axes.bar(NUMBERS, whole, color=OFF, width=0.7, linewidth=0)
    axes.bar(NUMBERS, drawn, color=ON, width=0.7, linewidth=0, label="one draw")
    axes.plot(NUMBERS, expected, "k_", markersize=9, markeredgewidth=1.3, clip_on=False, label="average")
    axes.set(ylim=(0, 1), yticks=(0, 0.5, 1), xticks=NUMBERS, xlabel="layer")


@torch.no_grad()
def draw_row(row, net, x, y, label):
    """The first three panels follow one draw: of 101, that with the median number of units on."""
    method = net.eval()._method
    posterior = method.posterior()
    random = Randomness(0, x.device)
    logit = draw_logits(posterior, 101, random)
    noisy = logit + random.logistic(len(logit), 1, 101, method.problem.width)
    typical = (noisy > 0).sum((0, 1, 3)).argsort(stable=True)[50]
    pi, on = logit[:, 0, typical, 0].double().sigmoid().numpy(), (noisy[:, 0, typical] > 0).numpy()

    before = np.r_[1, pi[:-1]]
    bars(row[0], 1, pi / before, posterior[0, 0] / posterior[0].sum(0))
    bars(row[1], before, pi, expected_pi(posterior)[0])
    row[0].set_ylabel(f"{label}\ndepth {net.depth}", fontsize=8, fontweight="bold")

    layer, unit = np.meshgrid(NUMBERS, np.arange(WIDTH), indexing="ij")
    row[2].scatter(layer, unit, s=22, c=np.where(on, ON, OFF).ravel(), linewidths=0)
    row[2].set(xlim=(0.4, LAYERS + 0.6), xticks=NUMBERS, yticks=(), xlabel="layer", ylabel="units")
    row[2].spines["left"].set_visible(False)

    grid = torch.linspace(-3, 3, 300)
    row[3].plot(x[:, 0], y, ".", color=GREY, markersize=1.5, label="data")
    curves = row[3].plot(grid, net(grid[:, None], draws=30)["mean"].T, color=CURVE, alpha=0.35, linewidth=0.5)
    curves[0].set_label("30 draws")
    row[3].set(xlim=(-3, 3), ylim=(-2.5, 2.5), yticks=(-2, 0, 2), xlabel="x", ylabel="y")


def picture():
    torch.manual_seed(0)
    x = torch.rand(ROWS, 1) * 4 - 2
    y = torch.sin(3 * x[:, 0]) + 0.1 * torch.randn(ROWS)
    net = BPD(inputs=1, rows=ROWS, width=WIDTH, truncation=LAYERS, alpha=2, beta=2)

    figure = Figure(figsize=(PAGE_WIDTH + 0.8, 4), layout="constrained")
    before, after = figure.subplots(2, 4, width_ratios=(1, 1, 1, 1.25))
    draw_row(before, net, x, y, "Before training")
    train(net, x, y)
    draw_row(after, net, x, y, "After training")
    for axes, title in zip(before, TITLES, strict=True):
        axes.set_title(title, parse_math=True, pad=7)
    before[1].legend(loc="upper right")
    before[3].legend(loc="upper center", ncols=2, columnspacing=1, handlelength=1.2, markerscale=2)
    return figure


if __name__ == "__main__":
    with styled():
        picture().savefig(Path(__file__).parents[2] / "docs" / "how-bpd-works.png", dpi=DPI)
