# DeepLabV3: wide context, and coarse edges.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: DeepLabV3
  backbone:
    type: ResNet50_vd
    multi_grid: [1, 2, 4]
    pretrained: null  # For ImageNet weights: hf://timm/resnet50d.ra2_in1k
  aspp_ratios: [1, 12, 24, 36]

loss:
  coef: [1]
