# FCN on HRNet: few weights, and good with thin objects.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: FCN
  backbone:
    type: HRNet_W18
    pretrained: null  # For ImageNet weights: https://bj.bcebos.com/paddleseg/dygraph/hrnet_w18_ssld.tar.gz

loss:
  coef: [1]
