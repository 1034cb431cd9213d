# PP-LiteSeg-T: the fastest, for cameras and small machines.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: PPLiteSeg
  backbone:
    type: STDC1
    pretrained: null  # For ImageNet weights: https://bj.bcebos.com/paddleseg/dygraph/PP_STDCNet1.tar.gz
  arm_out_chs: [32, 64, 128]
  seg_head_inter_chs: [32, 64, 64]

loss:
  coef: [1, 1, 1]  # One for each level, the finest first.
