# An eighth of CamVid's labels and an ImageNet backbone: the baseline of the two semi-supervised configs.
_base_: camvid_small.yml
iters: 1000

model:
  backbone: {type: ResNet18, pretrained: "hf://timm/resnet18.a1_in1k"}

loss:
  types: [{type: CrossEntropyLoss, weight: auto}]

train_dataset: {train_path: train_eighth.txt}
