"""Trains a small network to tell which points lie inside a circle, saves it to mlp.safetensors, and loads it again."""

from gradine import Context, Tensor, TinyJit, nn


class MLP:
    def __init__(self):
        self.hidden = nn.Linear(2, 32)
        self.head = nn.Linear(32, 2)

    def __call__(self, x):
        return self.head(self.hidden(x).relu())


def batch(size):
    points = Tensor.randn(size, 2)
    return points, (points.square().sum(1) < 1.5).int()


def accuracy(model, points, labels):
    return (model(points).argmax(1) == labels).mean().item()


Tensor.manual_seed(0)
model = MLP()
optimizer = nn.optim.Adam(nn.state.get_parameters(model), lr=0.02)


@TinyJit
def train_step(points, labels):
    optimizer.zero_grad()
    loss = model(points).cross_entropy(labels).backward()
    optimizer.step()
    return loss


with Context(TRAINING=1):
    for step in range(1, 301):
        loss = train_step(*batch(256))
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

test_points, test_labels = batch(1000)
print(f"trained: accuracy {accuracy(model, test_points, test_labels):.1%}")
nn.state.safe_save(nn.state.get_state_dict(model), "mlp.safetensors")

restored = MLP()
nn.state.load_state_dict(restored, nn.state.safe_load("mlp.safetensors"))
print(f"restored: accuracy {accuracy(restored, test_points, test_labels):.1%}")
