"""Hung et al.'s training loop on ResNet18_vd-PSPNet, in plain PyTorch. Networks are functions of a dict of tensors."""

import torch
from torch.nn import functional

IGNORED = 255


def unit(w, name, x, stride=1, relu=True):
    weight = w[f"{name}._conv.weight"]
    x = functional.conv2d(x, weight, w.get(f"{name}._conv.bias"), stride, weight.shape[2] // 2)
    x = functional.batch_norm(x, None, None, w[f"{name}._batch_norm.weight"], w[f"{name}._batch_norm.bias"], True)
    return x.relu() if relu else x


def enlarged(x, like, align_corners=False):
    return functional.interpolate(x, like.shape[2:], mode="bilinear", align_corners=align_corners)


def segmenter(w, image):
    """The main and the auxiliary logits, at output stride 32."""
    x = unit(w, "backbone.conv1_3", unit(w, "backbone.conv1_2", unit(w, "backbone.conv1_1", image, 2)))
    x = functional.max_pool2d(x, 3, 2, 1)
    stages = []
    for stage in range(4):
        for index in range(2):
            block, stride = f"backbone.bb_{stage}_{index}", 2 if stage > 0 and index == 0 else 1
            shortcut = functional.avg_pool2d(x, 2, ceil_mode=True, count_include_pad=False) if stride == 2 else x
            if index == 0:
                shortcut = unit(w, f"{block}.short", shortcut, relu=False)
            x = (unit(w, f"{block}.conv1", unit(w, f"{block}.conv0", x, stride), relu=False) + shortcut).relu()
        stages.append(x)
    levels = [
        enlarged(unit(w, f"head.psp_module.stages.{i}.1", functional.adaptive_avg_pool2d(x, bins)), x)
        for i, bins in enumerate((1, 2, 3, 6))
    ]
    heads = {
        "head.conv": unit(w, "head.psp_module.conv_bn_relu2", torch.cat([x, *reversed(levels)], 1)),
        "head.auxlayer.conv": unit(w, "head.auxlayer.conv_bn_relu", stages[2]),
    }
    return [enlarged(functional.conv2d(y, w[f"{name}.weight"], w[f"{name}.bias"]), image) for name, y in heads.items()]


def discriminator(w, maps):
    x = maps
    for layer in ("conv1", "conv2", "conv3", "conv4", "classifier"):
        x = functional.conv2d(x, w[f"discriminator.{layer}.weight"], w[f"discriminator.{layer}.bias"], 2, 1)
        x = x if layer == "classifier" else functional.leaky_relu(x, 0.2)
    return enlarged(x, maps, align_corners=True)[:, 0]


def bce(scores, target):
    return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))


def iteration(g, d, data, options, inverts_mask):
    """Leaves both networks' gradients, and returns the figures that dyseg logs."""
    images, labels, unlabeled = data
    counted = labels != IGNORED
    frozen = {name: tensor.detach() for name, tensor in d.items()}
    terms = {}

    guess = segmenter(g, unlabeled)[0]
    scores = discriminator(frozen, guess.softmax(1))
    accepted = (scores.sigmoid() >= options["mask_T"]) != inverts_mask
    terms["loss_semi_adv"] = bce(scores, 1)
    terms["loss_semi"] = functional.cross_entropy(guess, guess.argmax(1), reduction="none")[accepted].mean()
    terms["accepted"] = accepted.double().mean()

    main, auxiliary = segmenter(g, images)
    main_loss, auxiliary_loss = (functional.cross_entropy(z, labels, ignore_index=IGNORED) for z in (main, auxiliary))
    terms["loss_seg"] = main_loss + 0.4 * auxiliary_loss
    terms["loss_adv"] = bce(discriminator(frozen, main.softmax(1))[counted], 1)
    weighted = [options[f"lambda_{name}"] * terms[f"loss_{name}"] for name in ("adv", "semi_adv", "semi")]
    terms["loss"] = terms["loss_seg"] + sum(weighted)
    terms["loss"].backward()

    predicted = discriminator(d, torch.cat([main, guess]).softmax(1).detach())
    predicted = predicted[torch.cat([counted, torch.ones_like(accepted)])]
    one_hot = torch.stack([labels == c for c in range(main.shape[1])], 1).to(main.dtype)
    real = discriminator(d, one_hot)[counted]
    terms["loss_d"] = bce(predicted, 0) / 2 + bce(real, 1) / 2
    terms["loss_d"].backward()
    terms["score_real"], terms["score_predicted"] = real.sigmoid().mean(), predicted.sigmoid().mean()
    return {name: term.item() for name, term in terms.items()}


def trainable(state, dtype):
    buffers = ("._mean", "._variance")
    return {name: t.to(dtype, copy=True).requires_grad_() for name, t in state.items() if not name.endswith(buffers)}


def train(model, state, data, options, steps, dtype, inverts_mask=False):
    """Goes on from a dyseg checkpoint. For each step, gives the figures and both networks' gradients and weights."""
    g = trainable(model, dtype)
    d = trainable({name: t for name, t in state.items() if name.endswith((".weight", ".bias"))}, dtype)
    sgd = torch.optim.SGD(g.values(), momentum=0.9)
    adam = torch.optim.Adam(d.values(), betas=(0.9, 0.99))
    for name, tensor in g.items():
        sgd.state[tensor]["momentum_buffer"] = state[f"{name}.velocity"].to(dtype, copy=True)
    for name, tensor in d.items():
        first, second = (state[f"{name}.moment{i}"].to(dtype, copy=True) for i in (1, 2))
        adam.state[tensor] = {"step": state[f"{name}.steps"].float(), "exp_avg": first, "exp_avg_sq": second}
    data = [tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in data]
    results = []
    for step in steps:
        for optimizer, rate in ((sgd, options["rate"]), (adam, options["discriminator_rate"])):
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] = rate * (1 - step / options["iters"]) ** 0.9
        figures = iteration(g, d, data, options, inverts_mask)
        gradients = {name: tensor.grad.numpy().copy() for name, tensor in (g | d).items()}
        sgd.step()
        adam.step()
        weights = {name: tensor.detach().numpy().copy() for name, tensor in (g | d).items()}
        results.append({"figures": figures, "gradients": gradients, "weights": weights})
    return results
