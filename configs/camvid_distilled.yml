# A small U-Net for CamVid, to learn from a large model: add --teacher and --unlabeled. See docs/distillation.md.
_base_: camvid_dinov2.yml
iters: 2400

model:
  _inherited_: false
  type: SmpUnet
  backbone: {type: ResNet18, pretrained: "hf://timm/resnet18.a1_in1k"}
  decoder_channels: [128, 96, 64, 32, 16]

optimizer: {backbone_lr_mult: 0.5}
lr_scheduler: {learning_rate: 0.002}

test_config: {_inherited_: false}
