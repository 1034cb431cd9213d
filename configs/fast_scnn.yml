# FastSCNN: very small. It needs no pretrained weights.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: FastSCNN

loss:
  coef: [1, 0.4]
