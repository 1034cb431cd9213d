"""The real PaddleSeg, driven from the same config as dyseg. Shims only cast or reshape."""

# Paddle bundles a zlib that crashes later imports unless the system's is loaded first.
import re
import warnings
import zlib  # noqa: F401
from unittest import mock

# isort: split
import numpy as np
import paddle
from paddleseg.core import evaluate, infer
from paddleseg.core.train import loss_computation
from paddleseg.cvlibs import Config, SegBuilder
from paddleseg.models.backbones import strideformer
from paddleseg.models.layers import NMF2D
from paddleseg.utils import logger, metrics

logger.log_level = 0
warnings.filterwarnings("ignore", message="When training, we now always track")

# PaddleSeg 2.8 concatenates sums, which had one axis before Paddle 2.5 and now have none.
paddle_concat = paddle.concat
paddle.concat = lambda parts, axis=0: paddle_concat([p.reshape([1]) if p.ndim == 0 else p for p in parts], axis)

# Its weighted loss one-hot encodes a float label.
paddle_one_hot = paddle.nn.functional.one_hot
paddle.nn.functional.one_hot = lambda x, classes: paddle_one_hot(x.astype("int64"), classes).astype(
    paddle.get_default_dtype()
)


# These gates have been sigmoids since 2.8, and the published weights are for those.
for injection in (strideformer.InjectionMultiSumallmultiallsum, strideformer.InjectionMultiSumallmultiallsumSimpx8):
    injection.__init__ = lambda self, *given, start=injection.__init__, **named: start(
        self, *given, **named | {"activations": paddle.nn.Sigmoid}
    )


def builder(config):
    job = SegBuilder(Config(str(config)))
    for layer in job.model.sublayers():
        if isinstance(layer, NMF2D):
            keep_first_bases(layer, job.model.decode_head.hamburger)
    return job


def keep_first_bases(factorization, owner):
    """PaddleSeg draws them for every image. Stored, they reach dyseg too."""
    owner.register_buffer("bases", paddle.rand([1, factorization.R, owner.ham_in.weight.shape[0]]))
    factorization.rand_init = True
    factorization._build_bases = lambda batch, *_: paddle.nn.functional.normalize(
        owner.bases.transpose([0, 2, 1]).tile([batch, 1, 1]), axis=1
    )


def images_and_labels(dataset):
    samples = [dataset[i] for i in range(len(dataset))]
    return np.stack([s["img"] for s in samples]), np.stack([s["label"] for s in samples])


def write_random_weights(config, path, residual_ends, classifier=None):
    """Randomises every bias and BN tensor. As in a trained network, the statistics stay near a real batch's and the
    residual branches are weak. Otherwise fifty layers amplify rounding until the peer's error would excuse anything.
    `residual_ends` finds the names of those branches' last norms."""
    paddle.seed(0)
    random = np.random.default_rng(0)
    job = builder(config)
    model = job.model
    tensors = model.state_dict()
    for name, tensor in tensors.items():
        if tensor.ndim == 4 and float(tensor.std()) < 0.002:  # So small a start would leave nothing but the biases.
            tensor.set_value(random.normal(0, (2 / np.prod(tensor.shape[1:])) ** 0.5, tensor.shape).astype("float32"))
        elif tensor.ndim == 2:  # Large enough for attention to tell its keys apart.
            tensor.set_value(random.normal(0, tensor.shape[0] ** -0.5, tensor.shape).astype("float32"))
        elif name.endswith(".bias"):
            tensor.set_value(random.normal(0, 0.2, tensor.shape).astype("float32"))
        elif name.endswith(".weight") and tensor.ndim == 1:
            strength = 0.15 if re.search(residual_ends, name) else 1
            tensor.set_value(strength * random.uniform(0.5, 1.5, tensor.shape).astype("float32"))
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer._momentum = 0.0
    with paddle.no_grad():
        model(paddle.to_tensor(images_and_labels(job.train_dataset)[0]))
    for name, tensor in model.state_dict().items():
        if name.endswith("._mean"):
            tensor.set_value(tensor.numpy() + random.normal(0, 0.1, tensor.shape).astype("float32"))
        elif name.endswith("._variance"):
            tensor.set_value(tensor.numpy() * random.uniform(0.9, 1.4, tensor.shape).astype("float32") + 0.1)
    model.eval()
    if classifier:  # Evens out the classes, so that the scores depend on all of them.
        with paddle.no_grad():
            typical = model(paddle.to_tensor(images_and_labels(job.train_dataset)[0]))[0].mean(axis=[0, 2, 3])
            tensors[classifier].set_value(tensors[classifier] - typical)
    paddle.save(model.state_dict(), str(path))


def keep_relu_inputs_from_zero(config, weights):
    """Moves each norm's bias a little, so that no rounding can switch the ReLU behind it on the training batch.
    Returns the input that is then nearest to zero."""
    job = builder(config)
    model = load_model(job, weights)
    images = paddle.to_tensor(images_and_labels(job.train_dataset)[0])
    norms, nearest = [], []
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer.register_forward_pre_hook(lambda layer, _: norms.append(layer))

    def centred(x, _name=None):
        if norms[-1].bias.shape != x.shape[1:2]:  # It is behind a bare convolution.
            return paddle.clip(x, 0)
        values = np.sort(x.numpy().swapaxes(0, 1).reshape(x.shape[1], -1))
        middles, gaps = (values[:, 1:] + values[:, :-1]) / 2, np.diff(values)
        best = np.where(np.abs(middles) < 0.05, gaps, -1).argmax(1)
        shift = middles[np.arange(len(values)), best] * (np.abs(values).min(1) < 1e-3)
        shift = np.where(np.abs(shift) < 0.05, shift, 0.01).astype("float32")
        norms[-1].bias.set_value(norms[-1].bias.numpy() - shift)
        return paddle.clip(x - paddle.to_tensor(shift).reshape([1, -1, 1, 1]), 0)

    def watched(x, _name=None):
        nearest.append(float(x.abs().min()))
        return paddle.clip(x, 0)

    for relu in (centred, centred, watched):  # A channel without a gap nearby is only moved aside at first.
        with paddle.no_grad(), mock.patch("paddle.nn.functional.relu", relu):
            without_dropout(model)(images)
    biases = {name: tensor for name, tensor in model.state_dict().items() if name.endswith(".bias")}
    paddle.save(paddle.load(str(weights)) | biases, str(weights))
    return min(nearest)


def without_dropout(model):
    """In training mode."""
    model.train()
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.Dropout | paddle.nn.Dropout2D):
            layer.p = 0.0
        elif hasattr(layer, "drop_prob"):
            layer.drop_prob = 0.0
    return model


def load_model(job, weights, dtype="float32"):
    model = job.model
    for tensor in model.parameters():  # PP-LiteSeg makes one as float32 whatever the default is.
        if dtype == "float64" and tensor.dtype == paddle.float32:
            tensor._to(dtype=dtype)
    model.set_state_dict({name: value.astype(dtype) for name, value in paddle.load(str(weights)).items()})
    return model


def logits_of(config, weights):
    job = builder(config)
    model = load_model(job, weights)
    model.eval()
    with paddle.no_grad():
        return [
            model(paddle.to_tensor(sample["img"][None]))[0].numpy()[0]
            for sample in map(job.val_dataset.__getitem__, range(len(job.val_dataset)))
        ]


def evaluation(config, weights, **window):
    """The logits of each validation image, and the scores."""
    job = builder(config)
    model = load_model(job, weights)
    model.eval()
    dataset = job.val_dataset
    miou, accuracy, class_iou, _, kappa = evaluate(model, dataset, print_detail=False, **window)
    logits, areas = [], []
    for sample in (dataset[i] for i in range(len(dataset))):
        with paddle.no_grad():
            prediction, logit = infer.inference(
                model, paddle.to_tensor(sample["img"][None]), sample["trans_info"], **window
            )
        logits.append(logit.numpy()[0])
        areas.append(
            metrics.calculate_area(
                prediction, paddle.to_tensor(sample["label"][None].astype("int64")), dataset.num_classes
            )
        )
    _, dice = metrics.dice(*(sum(area[1:], area[0]) for area in zip(*areas, strict=True)))
    return logits, {"miou": miou, "acc": accuracy, "kappa": kappa, "dice": dice, "class_iou": class_iou}


def cast_loss_operands(loss, dtype):
    """PaddleSeg's loss makes float32 weights whatever the logits are."""
    if getattr(loss, "weight", None) is not None:
        loss.weight = loss.weight.astype(dtype)


def training(config, weights, dtype, steps=2, nudge=0):
    """The loss of each step, the first step's gradients, and the tensors after each step. A `nudge` other than 0 is the
    seed by which the images move to neighbouring floats."""
    paddle.set_default_dtype(dtype)
    job = builder(config)
    model = without_dropout(load_model(job, weights, dtype))
    losses = job.loss
    for loss in losses["types"]:
        if hasattr(loss, "fuse_kernel"):  # PaddleSeg draws these three weights, and never trains them.
            loss.fuse_kernel.set_value(np.float32([0.6, 0.3, 0.1]).reshape(1, 3, 1, 1))
            loss.forward = lambda z, labels, run=loss.forward: run(z.astype("float32"), labels).astype(dtype)
    for loss in losses["types"] if dtype == "float64" else []:
        cast_loss_operands(loss, dtype)
    optimizer = job.optimizer
    images, labels = images_and_labels(job.train_dataset)
    if nudge:
        images = np.nextafter(images, np.random.default_rng(nudge).choice(np.float32([-9, 9]), images.shape))
    result = {"losses": [], "states": []}
    for step in range(steps):
        logits = model(paddle.to_tensor(images.astype(dtype)))
        total = sum(loss_computation(logits, paddle.to_tensor(labels.astype("int64")), None, losses))
        total.backward()
        if step == 0:
            result["gradients"] = {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}
        optimizer.step()
        optimizer._learning_rate.step()
        model.clear_gradients()
        result["losses"].append(float(total))
        result["states"].append({name: tensor.numpy() for name, tensor in model.state_dict().items()})
    paddle.set_default_dtype("float32")
    return result
