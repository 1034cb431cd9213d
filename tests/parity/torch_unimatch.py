"""UniMatch V2 in PyTorch: transformers' DINOv2, a DPT head, and the method's step."""

import copy
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional
from transformers import Dinov2Config, Dinov2Model

HUB_NAME = "facebook/dinov2-small"
IGNORED = 255


def normalized(pixels):
    mean, deviation = (pixels.new_tensor(v).view(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    return (pixels / 255 - mean) / deviation


def encoder_of(weights):
    """From tensors with the names and shapes of the hub's file, whatever the library calls them inside."""
    width, blocks = len(weights["layernorm.weight"]), sum(name.endswith("norm1.weight") for name in weights)
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"hidden_size": width, "num_hidden_layers": blocks, "num_attention_heads": 6, "image_size": 518}
        Dinov2Config(**sizes).save_pretrained(folder)
        save_file(weights | {"embeddings.mask_token": torch.zeros(1, width)}, Path(folder) / "model.safetensors")
        return Dinov2Model.from_pretrained(folder)


def stages_of(encoder, images):
    states = encoder(images, output_hidden_states=True).hidden_states
    grid = [side // 14 for side in images.shape[2:]]
    quarter = len(states) // 4
    return [encoder.layernorm(x)[:, 1:].transpose(1, 2).unflatten(2, grid) for x in states[quarter::quarter]]


class Segmenter(torch.nn.Module):
    def __init__(self, state):
        """`state` is a model file of dyseg's."""
        super().__init__()
        weights = {
            name.removeprefix("backbone."): value.squeeze((2, 3)) if ".layer." in name and value.ndim == 4 else value
            for name, value in state.items()
            if name.startswith("backbone.")
        }
        self.encoder = encoder_of(weights)
        self.head = torch.nn.ParameterDict(
            {name.replace(".", "/"): value.clone() for name, value in state.items() if name.startswith("head.")}
        )
        # The library may rename tensors as it loads them, so they are found by their values.
        own = [p for name, p in self.encoder.named_parameters() if "mask_token" not in name]
        self.names = {
            f"backbone.{name}": next(i for i, p in enumerate(self.parameters()) if torch.equal(p, value))
            for name, value in weights.items()
        }
        assert len(set(self.names.values())) == len(own)

    def tensors(self):
        """By dyseg's names."""
        parameters = list(self.parameters())
        head = {name.replace("/", "."): value for name, value in self.head.items()}
        return {name: parameters[i] for name, i in self.names.items()} | head

    def layer(self, name):
        prefix = "head/" + name.replace(".", "/")
        return self.head[f"{prefix}/weight"], self.head.get(f"{prefix}/bias")

    def conv(self, name, x, stride=1):
        weight, bias = self.layer(name)
        return functional.conv2d(x, weight, bias, stride, weight.shape[2] // 2)

    def residual(self, name, x):
        return x + self.conv(f"{name}.conv2", self.conv(f"{name}.conv1", x.relu()).relu())

    def forward(self, images, factors=1):
        def resized(x, size):
            return functional.interpolate(x, size, mode="bilinear", align_corners=True)

        levels = [self.conv(f"projects.{i}", x * factors) for i, x in enumerate(stages_of(self.encoder, images))]
        for i, stride in enumerate((4, 2)):
            levels[i] = functional.conv_transpose2d(levels[i], *self.layer(f"resize_layers.{i}"), stride)
        levels[3] = self.conv("resize_layers.3", levels[3], 2)
        levels = [self.conv(f"scratch.layer{i + 1}_rn", x) for i, x in enumerate(levels)]
        sizes = [[2 * side for side in levels[0].shape[2:]], *(x.shape[2:] for x in levels)]
        path = levels[3]
        for i in (3, 2, 1, 0):
            name = f"scratch.refinenet{i + 1}"
            if i < 3:
                path = path + self.residual(f"{name}.resConfUnit1", levels[i])
            path = self.conv(f"{name}.out_conv", resized(self.residual(f"{name}.resConfUnit2", path), sizes[i]))
        logits = self.conv("scratch.output_conv.2", self.conv("scratch.output_conv.0", path).relu())
        return resized(logits, images.shape[2:])


def window_of(pasted):
    """[N, H, W]: the box around the pixels that dyseg's CutMix changed."""

    def spanned(marks):
        return (marks.cumsum(1) > 0) & (marks.flip(1).cumsum(1).flip(1) > 0)

    return spanned(pasted.amax((1, 3)))[:, :, None] & spanned(pasted.amax((1, 2)))[:, None, :]


def steps(student, given, count, options, mixes_labels=True):
    """Yields each step's figures and teacher, on the views and masks in `given`."""
    teacher = copy.deepcopy(student)
    groups = [(student.encoder, options["rate"] / 40), (student.head, options["rate"])]
    optimizer = torch.optim.AdamW([{"params": part.parameters(), "lr": rate} for part, rate in groups])
    for n in range(count):
        with torch.no_grad():
            confidence, guesses = teacher(normalized(given[f"{n}/stream1/images"])).softmax(1).max(1)
        valid = given[f"{n}/stream1/labels"] != IGNORED
        accepted = valid & (confidence >= options["threshold"])
        logits = student(normalized(given[f"{n}/stream0/images"]))
        labeled = functional.cross_entropy(logits, given[f"{n}/stream0/labels"].long(), ignore_index=IGNORED)
        figures = {"loss_seg": labeled, "accepted": accepted.sum() / valid.sum(), "loss": labeled / 2}
        for view, name in enumerate(("loss_semi", "loss_semi_2")):
            box = window_of(given[f"{n}/view{view}/pasted"])
            strong = given[f"{n}/stream{view + 1}/strong"]
            logits = student(
                normalized(torch.where(box[:, None], strong.flip(0), strong)), given[f"{n}/view{view}/factors"]
            )
            labels, kept, counted = (torch.where(box & mixes_labels, x.flip(0), x) for x in (guesses, accepted, valid))
            total = (functional.cross_entropy(logits, labels, reduction="none") * kept).sum()
            figures[name] = total / kept.sum()
            figures["loss"] = figures["loss"] + total / counted.sum() / 4
        figures["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        kept = min(1 - 1 / (n + 1), 0.996)
        with torch.no_grad():
            for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
                average.copy_(kept * average + (1 - kept) * current)
        yield {name: figure.item() for name, figure in figures.items()}, teacher.tensors()
