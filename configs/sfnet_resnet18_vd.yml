# SFNet: a feature pyramid that learns how to align its levels.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SFNet
  backbone: {type: ResNet18_vd, output_stride: 8}
  backbone_indices: [0, 1, 2, 3]

loss:
  coef: [1]
