# STDCSeg: for real time. Its last output learns the boundaries.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: STDCSeg
  backbone: {type: STDC1}

loss:
  types: [{type: CrossEntropyLoss}, {type: CrossEntropyLoss}, {type: CrossEntropyLoss}, {type: DetailAggregateLoss}]
  coef: [1, 1, 1, 1]
