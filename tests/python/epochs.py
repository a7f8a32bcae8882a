"""A plain loop on PoCL: 3 epochs of 3 steps of 2 batches, each with a test and a checkpoint."""

import io

import torch
import torch_on_pocl
from torch import nn


def accuracy():
    with torch.no_grad():
        return sum((model(x).argmax(1) == y).sum().item() for x, y in batches)


torch.set_num_threads(1)
model = nn.Sequential(*[nn.Linear(8, 8) for _ in range(4)])
loss_of, optimiser = nn.CrossEntropyLoss(), torch.optim.Adam(model.parameters())
rows = torch.utils.data.TensorDataset(torch.randn(24, 8), torch.randint(8, (24,)))
batches = torch.utils.data.DataLoader(rows, batch_size=4)
ballast = torch.zeros(10 << 20)  # so that saving outlasts the time between samples
with torch_on_pocl.Operators():
    for _ in range(3):
        for position, (x, y) in enumerate(batches):
            loss_of(model(x), y).backward()
            if position % 2:
                optimiser.step()
                optimiser.zero_grad()
        accuracy()
        torch.save([model.state_dict(), ballast], io.BytesIO())
