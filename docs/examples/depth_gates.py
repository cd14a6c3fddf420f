"""A residual network of your own that infers its depth: it shuts its blocks for a plane, and opens some for ripples."""

import torch
from torch import nn

from benchmark import DepthGates

ROWS, DRAWS, NOISE = 4096, 8, 0.1


class ResNet(nn.Module):
    def __init__(self, blocks=12, width=16):
        super().__init__()
        self.stem = nn.Linear(2, width)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(blocks))
        self.gates = DepthGates(blocks, width, alpha=2.0)
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        """`x` is (rows, draws, 2), so that a block's gates, (draws, width), broadcast over the rows."""
        h = self.stem(x)
        for block, gates in zip(self.blocks, self.gates(x.shape[1]), strict=True):
            if gates.max() > 0.01:  # a block that is shut in every draw is skipped
                h = h + gates * block(h)
        return self.head(h).squeeze(-1)


def train(x, y, steps=1500):
    net = ResNet()
    weights = [each for name, each in net.named_parameters() if not name.startswith("gates.")]
    gates = {"params": net.gates.parameters(), "lr": 0.005, "weight_decay": 0}
    optimiser = torch.optim.AdamW([{"params": weights}, gates], lr=0.01)
    for _ in range(steps):
        batch = torch.randint(len(x), (16, DRAWS))  # each draw gets 16 rows of its own
        nll = ((net(x[batch]) - y[batch]) / NOISE).square().mean() / 2
        optimiser.zero_grad()
        (nll + net.gates.kl() / len(x)).backward()
        optimiser.step()
    return net.eval()


def plane(x):
    return (x[:, 0] - x[:, 1]) / 2


def ripples(x):
    return torch.sin(5 * x.norm(dim=1))


torch.manual_seed(0)
x, new = torch.rand(2, ROWS, 2) * 4 - 2
print(f"before training: depth {ResNet().gates.depth}")
for surface in (plane, ripples):
    net = train(x, surface(x) + NOISE * torch.randn(ROWS))
    with torch.no_grad():
        mean = net(new.unsqueeze(1).expand(-1, 30, -1)).mean(1)  # every row meets 30 draws
    error = (mean - surface(new)).square().mean().sqrt()
    shares = " ".join(f"{share:.2f}" for share in net.gates.pi[:6])
    print(f"{surface.__name__}: depth {net.gates.depth}, RMSE {error:.2f}, open {shares} ...")
