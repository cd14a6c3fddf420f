import torch

from benchmark import BPD

x = torch.rand(512, 1) * 4 - 2
y = torch.sin(3 * x[:, 0]) + 0.1 * torch.randn(512)
net = BPD(inputs=1, rows=len(x))
optimiser = torch.optim.AdamW(net.parameter_groups(), lr=3e-3)
for _ in range(1500):
    batch = torch.randint(len(x), (128,))
    optimiser.zero_grad()
    net.loss(x[batch], y[batch]).backward()
    optimiser.step()
draws = net.eval()(x, draws=100)  # "mean" and "std", each (draws, rows)
print(f"depth {net.depth}, RMSE {(draws['mean'].mean(0) - y).square().mean().sqrt():.3f}")
