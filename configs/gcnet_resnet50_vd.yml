# GCNet: one vector of context for the whole image.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: GCNet
  backbone: {type: ResNet50_vd}
