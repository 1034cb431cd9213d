# LPSNet-M: plain convolutions at two scales, for real time.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: LPSNet
  depths: [1, 3, 3, 10, 10]
  channels: [8, 24, 48, 96, 96]
  scale_ratios: [1, 0.25]

loss:
  coef: [1]
