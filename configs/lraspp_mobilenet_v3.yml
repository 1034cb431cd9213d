# LRASPP on MobileNetV3: for phones.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: LRASPP
  backbone: {type: MobileNetV3_large_x1_0_os8}

loss:
  coef: [1]
