# The demo job with the plugin's model.
_base_: ../../configs/demo.yml
plugins: [build/libsmall_unet.so]
iters: 200

model: {_inherited_: false, type: SmallUnet}
loss: {coef: [1]}
