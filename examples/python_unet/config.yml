# The demo job with the model and the loss of unet.py.
_base_: ../../configs/demo.yml
plugins: [unet.py]
iters: 200

model: {_inherited_: false, type: TinyUNet}
loss: {_inherited_: false, types: [{type: SoftmaxFocalLoss}], coef: [1]}
