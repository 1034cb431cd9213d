# UNet: for fine detail, as in microscopy. It needs no pretrained weights.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: UNet
  base_channels: 64  # 16 is many times as fast, and often enough.

loss:
  coef: [1]
