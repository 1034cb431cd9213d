# PP-MobileSeg-Tiny: for phones.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: PPMobileSeg
  backbone: {type: MobileSeg_Tiny, out_feat_chs: [32, 64, 128]}

loss:
  coef: [1]

optimizer:
  _inherited_: false
  type: AdamW

lr_scheduler:
  learning_rate: 0.0005
