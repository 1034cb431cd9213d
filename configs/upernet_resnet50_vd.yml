# PaddleSeg's UPerNet: large, for many labels.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: UPerNet
  backbone: {type: ResNet50_vd, output_stride: 32}
  backbone_indices: [0, 1, 2, 3]
  enable_auxiliary_loss: true

loss:
  coef: [1, 0.4]
