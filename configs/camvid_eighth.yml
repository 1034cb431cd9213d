# An eighth of CamVid's labels and an ImageNet backbone: the baseline of the two semi-supervised configs.
_base_: camvid_small.yml
iters: 1000

model:
  backbone: {type: ResNet18, pretrained: "hf://timm/resnet18.a1_in1k"}

optimizer: {_inherited_: false, type: AdamW, weight_decay: 0.01}  # Five points above SGD in a run this short.
lr_scheduler: {learning_rate: 0.001}

loss:
  types: [{type: CrossEntropyLoss, weight: auto}]

train_dataset: {train_path: train_eighth.txt}
